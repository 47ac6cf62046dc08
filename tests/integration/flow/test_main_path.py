"""From a customer's submit to the provider, through both nodes and Spark."""

import asyncio

import pytest
from confluent_kafka import KafkaException

from gateway.local.processes import is_running
from gateway.simulator.esme import text_messages
from gateway.smpp import constants as c
from gateway.smpp.codec import ShortMessage, decode_string, encode_data_sm
from gateway.smpp.constants import Status
from tests.integration.platform import until
from tests.integration.scene import HANDSET, accepted, receipts, texts

LONG = "".join(f"Sentence {number} of a long message, at £{number} {{each}}. " for number in range(9))


async def submit_all(binds, parts):
    answers = [await binds[index % len(binds)].submit(part) for index, part in enumerate(parts)]
    assert [status for status, _ in answers] == [0] * len(parts)
    return [id_ for _, id_ in answers]


async def test_parts_spread_over_both_nodes_arrive_whole_and_once(scene):
    smsc = await scene.start()
    binds = [await scene.bind(1), await scene.bind(2)]
    parts = text_messages(scene.number, HANDSET, LONG, 0x2A, registered_delivery=1)
    short = text_messages(scene.number, HANDSET, "Short", registered_delivery=1)
    ids = await submit_all(binds, [parts[2], parts[0], parts[0], *short, parts[1]])

    await until(lambda: len(receipts(*binds)) == 5)
    assert sorted((r.message_id, r.state) for r in receipts(*binds)) == sorted((id_, "DELIVRD") for id_ in ids)
    assert (sorted(texts(smsc)), len(smsc.submits), len(smsc.binds)) == ([LONG, "Short"], 4, 1)
    assert {(await scene.status(id_))["text"] for id_ in ids} == {LONG, "Short"}


async def test_an_even_route_never_parts_a_message_and_uses_both_providers(scene):
    left, right = await scene.smsc(), await scene.smsc()
    route = scene.route(left, right, weights={left.name: 1, right.name: 1})
    await scene.apply(scene.customer(), scene.provider(left), scene.provider(right), route)
    binds = [await scene.bind(1), await scene.bind(2)]
    sent = [f"{number} {LONG}" for number in range(40)]
    for number, text in enumerate(sent):  # one reference, for two recipients at a time
        await submit_all(binds, text_messages(scene.number, f"{HANDSET}{number % 2}", text, 0x2A))

    await until(lambda: len(texts(left) + texts(right)) == 40)
    assert sorted(texts(left) + texts(right)) == sorted(sent)
    assert texts(left)
    assert texts(right)


async def test_an_incomplete_message_expires_while_nothing_else_happens(scene):
    smsc = await scene.start()
    bind = await scene.bind()
    (id_,) = await submit_all([bind], text_messages(scene.number, HANDSET, LONG, 1, registered_delivery=1)[1:2])

    assert [(r.message_id, r.state) for r in await until(lambda: receipts(bind))] == [(id_, "EXPIRED")]
    assert (await scene.status(id_))["error"] == "incomplete"
    assert not smsc.submits


async def test_sar_parts_in_latin1_leave_as_one_gsm_payload_with_their_permitted_tlvs(scene):
    smsc = await scene.start(customer={"alphabet": "latin1"}, concatenation="payload", tlvs=[0x1400])
    bind = await scene.bind()

    def part(number, data):
        sar = ((c.TLV_SAR_REFERENCE, b"\1\2"), (c.TLV_SAR_TOTAL, b"\2"), (c.TLV_SAR_NUMBER, bytes([number])))
        return ShortMessage("Clinic", HANDSET, data, 5, 0, 1, 1, tlvs=(*sar, (0x1400, b"123"), (0x1401, b"no")))

    await submit_all([bind], [part(2, b"\xa35" * 50), part(1, b"@\xfc" * 50)])
    (got,) = await until(lambda: accepted(smsc))
    assert (got.data, got.data_coding, got.tlvs) == (b"\0\x7e" * 50 + b"\x015" * 50, 0, ((0x1400, b"123"),))
    assert (got.source, got.source_ton, got.destination_ton) == ("Clinic", 5, 1)


async def test_data_sm_is_split_for_the_provider_and_query_sm_follows_it(scene):
    smsc = await scene.start()
    bind = await scene.bind(kind="transmitter")
    answer = await bind.request(c.DATA_SM, encode_data_sm(ShortMessage(scene.number, HANDSET, b"a" * 400)))
    id_ = decode_string(answer.body)

    assert (await scene.status(id_))["segments"] == 3
    assert texts(smsc) == ["a" * 400]
    found = await bind.request(c.QUERY_SM, id_.encode() + b"\0\0\0\0")
    assert (found.status, decode_string(found.body), found.body[-2]) == (0, id_, 2)
    assert (await bind.request(c.QUERY_SM, b"0" * 32 + b"\0\0\0\0")).status == Status.QUERY_FAILED


async def test_a_submit_with_no_route_is_refused_and_gets_no_receipt(scene):
    smsc = await scene.smsc()
    await scene.apply(scene.customer(), scene.provider(smsc), scene.route(smsc, prefix="44"))
    bind = await scene.bind()
    refused = await bind.submit(ShortMessage(scene.number, "33612345678", b"no", registered_delivery=1))
    _, id_ = await bind.submit(ShortMessage(scene.number, HANDSET, b"yes", registered_delivery=1))

    assert refused == (Status.INVALID_DESTINATION, "")
    assert [receipt.message_id for receipt in await until(lambda: receipts(bind))] == [id_]


async def test_changing_the_bind_count_both_ways_strands_and_repeats_nothing(scene):
    smsc = await scene.start(rate=300)
    sent = []
    for count in (3, 2, 1):
        sent += (batch := [f"{count} {number}" for number in range(500)])
        before = len(smsc.submits)
        await scene.send_many(batch)
        await until(lambda before=before: len(smsc.submits) > before)
        await scene.apply(scene.provider(smsc, binds=count, rate=300))
        await until(lambda count=count: len(smsc.links) == count)
        # Whether any of the backlog is left for the new binds is chance, so they get a batch of their own.
        sent += (batch := [f"{count} new {number}" for number in range(30)])
        await scene.send_many(batch)
        await until(lambda batch=batch: set(batch) <= set(texts(smsc)))
    await until(lambda: len(smsc.submits) >= len(sent))
    await scene.status(await scene.send("last"))
    assert sorted(texts(smsc)) == sorted([*sent, "last"])
    assert len({submit.bind for submit in smsc.submits}) >= 4


@pytest.mark.long
async def test_down_and_up_with_a_backlog_delivers_every_acknowledged_message_once(scene):
    smsc = await scene.start(rate=5)  # so that the backlog outlasts any shutdown
    bind = await scene.bind()
    sent = [f"backlog {number}" for number in range(2000)]
    await scene.send_many(sent)
    await until(lambda: smsc.submits)
    await asyncio.to_thread(scene.platform.processes.stop, ["spark"])
    await submit_all([bind], text_messages(scene.number, HANDSET, LONG, 7))
    started = [scene.platform.processes.pid(name) for name in ("kafka", "node-1", "node-2")]
    kafka = scene.platform.kafka()
    log = [(kafka.topics.config, 0)]
    ends = kafka.end_offsets(log, 5)

    await asyncio.to_thread(scene.platform.down)
    with pytest.raises(KafkaException):
        kafka.end_offsets(log, 0.5)
    assert len(smsc.submits) < len(sent)
    assert not any(map(is_running, started))
    await asyncio.to_thread(scene.platform.up)
    assert kafka.end_offsets(log, 5) == ends, "a client that outlives the broker finds its new epoch"
    await scene.apply(scene.provider(smsc))
    await until(lambda: len(texts(smsc)) > len(sent))
    await scene.status(await scene.send("last"))
    assert sorted(texts(smsc)) == sorted([*sent, LONG, "last"])
