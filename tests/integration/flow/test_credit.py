"""Prepaid credit on two nodes: each way in, refunds, the race for the last cents, top-ups and the audit's facts."""

import asyncio
import json

from gateway.audit.accounts import recent_entries, stored_accounts
from gateway.audit.checks.credit import check_entries
from gateway.operations.credit import add_credit, new_top_up
from gateway.registry.store import published_config
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Reaction
from gateway.smpp.constants import Status
from tests.integration.platform import until
from tests.integration.scene import HANDSET, receipts, texts
from tests.unit.delivery.hooks import HookServer

PREPAID = {"prepaid": True, "prices": {"44": "0.07"}, "currency": "EUR"}


async def top_up(scene, amount):
    def add():
        config = published_config(kafka := scene.platform.kafka())
        return add_credit(kafka, config, new_top_up(config, scene.name, amount, None, "finance"))

    await asyncio.to_thread(add)


async def balance_becomes(scene, amount):
    async def on_both_nodes():
        return {(await scene.http("GET", "/v1/balance", node=node)).body["balance"] for node in (1, 2)} == {amount}

    await until(on_both_nodes)


async def test_each_way_in_is_charged_once_and_a_refused_message_is_refunded(scene):
    smsc = await scene.start(customer=PREPAID)
    smsc.script = lambda submit: Reaction(status=Status.INVALID_DESTINATION) if b"refuse" in submit.body else None
    assert (await scene.post()).body["code"] == "no_credit"
    payment = ("credit", "add", scene.name, "1.00", "--reference", "bank 17", "--author", "finance")
    assert "The balance is 1.00 EUR" in (await scene.cli(*payment)).stdout
    assert "Nothing was added" in (await scene.cli(*payment)).stdout
    await balance_becomes(scene, "1.00")

    binds = [await scene.bind(1), await scene.bind(2)]
    for turn, part in enumerate(text_messages(scene.number, HANDSET, "a" * 400, 7)):
        assert (await binds[turn % 2].submit(part))[0] == Status.OK
    [keyed] = {await scene.send("keyed", node=node, headers={"Idempotency-Key": "order-1"}) for node in (1, 2)}
    refused = await scene.status(await scene.send("refuse"))
    assert [step["event"] for step in refused["timeline"]] == ["accepted", "charged", "refunded", "rejected"]
    assert ((await scene.status(keyed))["price"], refused["price"]) == ("0.07", "0.00")
    await until(lambda: sorted(texts(smsc)) == ["a" * 400, "keyed"])
    await balance_becomes(scene, "0.72")

    shown = json.loads((await scene.cli("credit", "show", scene.name, "--json")).stdout)
    assert [shown[key] for key in ("balance", "topped_up", "charged", "refunded")] == ["0.72", "1.00", "0.35", "0.07"]
    assert [(t["amount"], t["reference"], t["author"]) for t in shown["top_ups"]] == [("1.00", "bank 17", "finance")]
    config = published_config(kafka := scene.platform.kafka())
    recent = [batch for batch in await asyncio.to_thread(recent_entries, kafka, config) if batch.customer == scene.name]
    assert sum(len(batch.entries) for batch in recent) == 5
    assert list(check_entries(config, recent, await asyncio.to_thread(stored_accounts, kafka, config))) == []


async def test_of_two_nodes_that_accept_the_last_cents_one_is_rejected_with_a_receipt(scene):
    async with HookServer("127.0.0.9") as hooks:
        smsc = await scene.start(customer=PREPAID | {"webhook": f"{hooks.url}/hook", "low_balance": "0.10"})
        await top_up(scene, "0.35")
        await balance_becomes(scene, "0.35")
        binds = [await scene.bind(1), await scene.bind(2)]
        [message] = text_messages(scene.number, HANDSET, "race", registered_delivery=1)
        answers = await asyncio.gather(*(bind.submit(message) for bind in binds for _ in range(8)))
        ids = [id_ for status, id_ in answers if status == Status.OK]
        assert {status for status, _ in answers} == {Status.OK, Status.SUBMIT_FAILED}

        await until(lambda: len(receipts(*binds)) == len(ids))
        assert sorted(r.state for r in receipts(*binds)) == ["DELIVRD"] * 5 + ["REJECTD"] * (len(ids) - 5)
        assert len(texts(smsc)) == 5
        await balance_becomes(scene, "0.00")
        assert await until(lambda: hooks.taken) == ["low-balance-0-5"]
