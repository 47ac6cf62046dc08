"""Receipts for SMPP's other kinds of submit, and deliveries beside dead addresses and removed customers."""

import asyncio

from gateway.operations import configure
from gateway.registry.secrets import Vault
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Reaction
from gateway.smpp import constants as c
from gateway.smpp.codec import ShortMessage, decode_string, encode_string
from gateway.smpp.multi import Recipient, encode_submit_multi
from tests.integration.platform import until
from tests.integration.scene import HANDSET, receipts, replies
from tests.unit.delivery.hooks import HookServer

OTHER = "447700900999"


async def test_a_submit_multi_with_a_short_id_gets_each_recipients_receipts_and_can_be_queried(scene):
    smsc = await scene.start(customer={"short_ids": True})
    smsc.script = lambda _: Reaction(receipts=("ENROUTE", "DELIVRD"))
    bind = await scene.bind()
    message = ShortMessage("12345", "", b"hello", source_ton=3, registered_delivery=0x11)
    body = encode_submit_multi(message, [Recipient(ton=1, npi=1, address=number) for number in (HANDSET, OTHER)])
    id_ = decode_string((await bind.request(c.SUBMIT_MULTI, body)).body)
    await until(lambda: len(bind.delivered) == 4)
    got = {
        (m.source, m.destination_ton, r.message_id, r.state)
        for m, r in zip(bind.delivered, receipts(bind), strict=True)
    }
    assert got == {(number, 3, id_, state) for number in (HANDSET, OTHER) for state in ("ENROUTE", "DELIVRD")}
    answer = await bind.request(c.QUERY_SM, encode_string(id_) + b"\0\0\0")
    assert (len(id_), answer.status, decode_string(answer.body), answer.body[-2]) == (8, 0, id_, 2)


async def test_a_webhook_and_a_callback_are_called_beside_3000_receipts_for_one_that_hangs(scene):
    async with HookServer("127.0.0.9") as hooks:
        await scene.start(customer={"webhook": f"{hooks.url}/hook"}, window=100)
        dead = await scene.send_many(["dead"] * 3000, callback=f"{hooks.url}/hook?hang")
        await scene.status(dead[-1])
        live = {await scene.send(), await scene.send(callback=f"{hooks.url}/hook?id=1")}
        await until(lambda: set(hooks.taken) == live)
        assert hooks.most_open < 40


async def test_a_new_customer_of_an_old_name_gets_only_its_own_replies(scene):
    smsc = await scene.start()
    old = await scene.bind(kind="transmitter")
    smsc.deliver(*text_messages(HANDSET, scene.number, "for the old one"))

    async def queued():
        return (await scene.http("GET", "/v1/messages")).body["messages"]

    await until(queued)
    await asyncio.to_thread(configure.remove, scene.platform.settings, customers=[scene.name], routes=[scene.name])
    await scene.apply(scene.customer(), scene.route(smsc))
    await old.lost.wait()
    new = await scene.bind()
    smsc.deliver(*text_messages(HANDSET, scene.number, "for the new one"))
    assert await until(lambda: replies(new)) == ["for the new one"]
    printed = (await scene.cli("webhook-secret", scene.name)).stdout.strip()
    assert printed == Vault(scene.platform.settings).webhook_secret(scene.customer(), generation=1)
