"""Receipts and replies, from a provider back to a customer."""

import asyncio
import base64
import hmac
import json

import pytest
from aiohttp import web

from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Habits, Reaction
from gateway.smpp.codec import ShortMessage
from gateway.smpp.constants import Status
from gateway.smpp.receipts import build_receipt
from tests.integration.platform import until
from tests.integration.scene import HANDSET, receipts, replies

REPLY = "Спасибо! " * 20


class Hook:
    def __init__(self):
        self.taken, self.tries, self.statuses = [], 0, []
        self.release = asyncio.Event()

    async def handle(self, request):
        self.tries += 1
        if request.path == "/slow":
            await self.release.wait()
        if self.statuses:
            return web.Response(status=self.statuses.pop(0))
        self.taken.append((request.headers, await request.read()))
        return web.Response()

    @property
    def bodies(self):
        return [json.loads(body) for _, body in self.taken]


@pytest.fixture
async def hook():
    hook = Hook()
    runner = web.ServerRunner(web.Server(hook.handle))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    hook.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield hook
    hook.release.set()
    await runner.cleanup()


async def test_receipts_wait_for_a_customer_that_is_away_and_for_its_acknowledgement(scene):
    await scene.start(Habits(receipt_ids="hex-to-decimal"), receipt_ids="hex-to-decimal")
    sender = await scene.bind(1, "transmitter")
    message = ShortMessage(scene.number, HANDSET, b"hello", registered_delivery=1)
    ids = [(await sender.submit(message))[1] for _ in range(5)]
    for id_ in ids:
        await scene.status(id_)

    busy, offered = await scene.bind(1, "receiver"), []
    busy.on_delivery = lambda pdu: offered.append(pdu) or Status.TEMPORARY_ERROR
    await until(lambda: len(offered) >= 5)
    busy.close("gone")
    elsewhere = await scene.bind(2, "receiver")
    await until(lambda: len(receipts(elsewhere)) >= 5)
    assert sorted(receipt.message_id for receipt in receipts(elsewhere)) == sorted(ids)


async def test_a_receipt_may_come_early_on_another_bind_and_repeat(scene):
    smsc = await scene.start(binds=2)
    smsc.script = lambda _: Reaction(answer_s=1, receipts=("ACCEPTD", "DELIVRD", "ENROUTE", "DELIVRD"))
    bind = await scene.bind()
    message = ShortMessage(scene.number, HANDSET, b"hello", registered_delivery=1)
    ids = [(await bind.submit(message))[1] for _ in range(15)]
    await until(lambda: len(receipts(bind)) >= 15)
    smsc.script = None
    ids.append((await bind.submit(message))[1])
    await until(lambda: len(receipts(bind)) >= 16)

    assert sorted((r.message_id, r.state) for r in receipts(bind)) == [(id_, "DELIVRD") for id_ in sorted(ids)]
    assert {submit.bind for submit in smsc.submits} == {0, 1}  # the simulator reports on the last bind alone


async def test_one_failed_part_fails_the_message_with_a_stable_error_and_the_original(scene):
    smsc = await scene.start(errors={"001": "absent_subscriber"})
    smsc.script = lambda submit: Reaction(receipts=("UNDELIV",)) if submit.number == 2 else None
    found = await scene.status(await scene.send("a" * 400))
    assert (found["status"], found["error"]) == ("undelivered", "absent_subscriber")
    assert "err:001" in found["detail"]


async def test_no_receipt_within_the_validity_ends_as_unknown_and_an_orphan_expires_with_a_count(scene):
    async def orphans():
        pages = [(await scene.http("GET", "/metrics", node=node)).body for node in (1, 2)]
        lines = [line for page in pages for line in page.splitlines()]
        return sum(float(line.split()[1]) for line in lines if line.startswith("heliograph_orphan_receipts_total"))

    async def counted():
        return await orphans() > before

    smsc, before = await scene.start(Habits(receipts=False)), await orphans()
    smsc.deliver(build_receipt(HANDSET, scene.number, "nobodys", "DELIVRD", 0, 0, 0))
    found = await scene.status(await scene.send(validity=6))
    assert (found["status"], found["error"]) == ("unknown", "no_receipt")
    await until(counted)


async def test_a_reply_whose_last_part_comes_early_reaches_its_customer_whole(scene):
    smsc = await scene.start()
    first, second, third = text_messages(HANDSET, scene.number, REPLY, 9)
    smsc.deliver(first, third, second, *text_messages(HANDSET, scene.number, "STOP"))
    await until(lambda: smsc.acknowledged == 4)
    bind = await scene.bind(2)
    await until(lambda: len(replies(bind)) == 2)
    assert sorted(replies(bind)) == ["STOP", REPLY]


async def test_webhooks_are_signed_and_retried(scene, hook):
    smsc = await scene.start(customer={"webhook": hook.url})
    hook.statuses = [500]
    id_ = await scene.send()
    await until(lambda: hook.taken)
    smsc.deliver(*text_messages(HANDSET, scene.number, REPLY, 9))
    await until(lambda: len(hook.taken) == 2)

    receipt, reply = hook.bodies
    assert (receipt["type"], receipt["id"], receipt["status"], hook.tries) == ("receipt", id_, "delivered", 3)
    assert (reply["type"], reply["from"], reply["text"]) == ("reply", HANDSET, REPLY)
    key = base64.b64decode((await scene.cli("webhook-secret", scene.name)).stdout.strip().removeprefix("whsec_"))
    for headers, body in hook.taken:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        assert headers["webhook-signature"] == "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()


async def test_a_slow_webhook_delays_no_other_customer(scene, hook):
    smsc = await scene.start(customer={"webhook": hook.url})
    await scene.apply(
        scene.customer(name=f"{scene.name}-slow", numbers=["9" + scene.number], webhook=f"{hook.url}/slow")
    )
    smsc.deliver(*text_messages(HANDSET, "9" + scene.number, "slow") * 100)
    await until(lambda: hook.tries >= 10)
    id_ = await scene.send()
    assert [body["id"] for body in await until(lambda: hook.bodies)] == [id_]
    hook.release.set()
    await until(lambda: len({body["id"] for body in hook.bodies}) == 101)
