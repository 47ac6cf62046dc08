"""Carriers with habits, through the whole platform: one on someone else's SMPP library, and the simulator."""

import asyncio

import pytest

from gateway.audit.scraping import unmapped_states
from gateway.model.records import DeadLetter, encode
from gateway.operations import dead_letters
from gateway.operations.status import running_nodes
from gateway.runtime.clock import wall_ms
from gateway.simulator.habits import Habits, Reaction
from gateway.simulator.quirks import RECEIPT_FORMS
from gateway.smpp.receipts import build_receipt
from tests.integration.certificates import make_certificate
from tests.integration.node_smsc import node_smsc
from tests.integration.platform import until
from tests.integration.scene import HANDSET, replies

LONG = "Too long for one SMS, at £5 {a part}. " * 6


@pytest.mark.parametrize("tls", [False, True])
async def test_messages_receipts_and_replies_pass_through_an_smsc_on_npms_smpp(scene, tmp_path, tls):
    files = make_certificate(tmp_path) if tls else ()
    habits = {
        "address_range": "8080",
        "country": "GB",
        "destination_format": "plus",
        "service_type": "VAS",
        "source_ton": 3,
        "receipt_states": {"NOCRED": "rejected"},
        "replies_to": scene.name,
    } | ({"tls": True, "tls_ca_file": str(files[0])} if tls else {})
    async with node_smsc(f"{scene.name}-node", *files) as smsc:
        await scene.apply(scene.customer(), scene.provider(smsc, **habits), scene.route(smsc))
        bind, sent = await scene.bind(), ["Odd", "Придёте?", "No credit", LONG]
        ids = await scene.send_many(sent, **{"from": "8080"})
        assert [(await scene.status(id_))["status"] for id_ in ids[1:]] == ["delivered", "rejected", "delivered"]
        await until(lambda: replies(bind))

    assert [(m.source, m.destination) for m in bind.delivered] == [(HANDSET, "8080")]
    assert replies(bind) == ["Да"]
    assert smsc.seen[0] == {"range": "8080"}
    submits = [seen for seen in smsc.seen if "text" in seen]
    assert sorted("".join(seen["text"] for seen in submits)) == sorted("".join(sent))
    assert {(*seen["from"], seen["to"], seen["service"]) for seen in submits} == {("8080", 3, "+" + HANDSET, "VAS")}
    assert (await scene.status(ids[0], "sent"))["status"] == "sent"
    counts = await asyncio.to_thread(lambda: unmapped_states(running_nodes(scene.platform.kafka())))
    assert counts[smsc.name] == {"LIMBO": 1}


async def test_every_form_of_receipt_gives_its_own_message_its_outcome(scene):
    smsc = await scene.start(unmarked_receipts=True)
    smsc.script = lambda submit: Reaction(receipts=("EXPIRED",), receipt_form=submit.message.data.decode())
    ids = await scene.send_many(list(RECEIPT_FORMS))
    assert {(await scene.status(id_))["status"] for id_ in ids} == {"expired"}


async def test_a_receipt_that_an_earlier_release_set_aside_is_replayed(scene):
    smsc, kafka = await scene.start(Habits(receipts=False)), scene.platform.kafka()
    id_ = await scene.send()
    await scene.status(id_, "sent")
    value = RECEIPT_FORMS["cut-tlv"](build_receipt(HANDSET, "1", smsc.ids_of(smsc.submits[0])[1], "DELIVRD", 0, 0, 0))
    letter = DeadLetter(topic=f"provider:{smsc.name}", partition=0, offset=1, value=value, reason="", at=wall_ms())
    await asyncio.to_thread(kafka.write, [(kafka.topics.dead_letters, 0, encode(letter), letter.name.encode())])
    await scene.cli("dead-letters", "replay", letter.name)
    assert (await scene.status(id_))["status"] == "delivered"
    assert letter not in await asyncio.to_thread(dead_letters.dead_letters, kafka)
