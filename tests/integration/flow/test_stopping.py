"""An operator sees what waits, and holds, releases, cancels and resends it."""

import asyncio
import json
import re
from collections import Counter

import pytest

from gateway.database.engine import Database
from gateway.model.selections import Selection
from gateway.operations import holding, resending
from gateway.runtime.clock import monotonic
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Habits, Reaction
from gateway.smpp.constants import Status
from tests.integration.platform import until
from tests.integration.scene import HANDSET, Scene, accepted, receipts, texts

CAMPAIGN = 20_000
ICELAND = "3546111234"


@pytest.fixture
async def neighbour(scene):
    neighbour = Scene(scene.platform)
    yield neighbour
    await neighbour.close()


async def cli_json(scene, *arguments):
    return json.loads((await scene.cli(*arguments, "--json")).stdout)


async def waiting(scene, id_, cause, having="detail"):
    async def found():
        wait = (await scene.http("GET", f"/v1/messages/{id_}")).body["waiting"]
        return wait if wait and wait["for"] == cause and wait[having] else None

    return await until(found, 30)


async def balance(scene):
    return float((await cli_json(scene, "credit", "show", scene.name))["balance"])


@pytest.mark.long
async def test_a_wrong_campaign_of_20000_is_seen_held_and_cancelled(scene, neighbour):
    smsc = await scene.start(customer={"prepaid": True, "prices": {"44": "0.01"}, "deliver_by": "smpp"}, rate=20)
    await neighbour.apply(neighbour.customer(), neighbour.route(smsc))
    await scene.cli("credit", "add", scene.name, "500")
    bind = await scene.bind()
    ids = await scene.send_many([f"wrong {number}" for number in range(CAMPAIGN)])

    # The operator sees it.
    last = await waiting(scene, ids[-1], "provider", having="ahead")
    last = await waiting(scene, ids[-1], "provider", having="seconds")
    assert last["provider"] == smsc.name
    assert CAMPAIGN / 2 < last["ahead"] < CAMPAIGN
    assert last["seconds"] > 400
    [row] = [row for row in await cli_json(scene, "queues", "--customer", scene.name) if row["provider"]]
    assert (row["provider"], row["class"], row["waits_for"]) == (smsc.name, "normal", "provider")
    assert CAMPAIGN - len(smsc.submits) - 20 <= row["depth"] < CAMPAIGN
    asked = await scene.cli("cancel", "--customer", scene.name, check=False)
    assert "Nothing was cancelled" in asked.stderr
    queued = int(re.match(r"([0-9,]+) queued, 0 held and 0 scheduled", asked.stdout)[1].replace(",", ""))
    assert CAMPAIGN - len(smsc.submits) - 20 <= queued <= row["depth"]

    # A hold bites at once, and the provider's other customer goes on.
    kafka = await asyncio.to_thread(scene.platform.kafka)
    await asyncio.to_thread(holding.hold_slice, kafka, scene.name, reason="wrong list", author="ana")
    held_at = monotonic()
    await neighbour.send("code")
    await until(lambda: b"code" in [message.data for message in accepted(smsc)])
    await waiting(scene, ids[-1], "hold")
    assert "ana placed hold" in (await scene.cli("messages", ids[-1])).stdout
    left = [submit for submit in smsc.submits if submit.message.data.startswith(b"wrong")]
    assert left[-1].at < held_at + 2

    # Cancelled, each has one outcome, its receipt and its refund.
    done = await scene.cli("cancel", "--customer", scene.name, "--reason", "wrong list", "--yes")
    assert "Every connection obeys it" in done.stdout
    await until(lambda: len(bind.delivered) >= CAMPAIGN, 120)
    told = receipts(bind)
    assert Counter(one.state for one in told) == {"DELIVRD": len(left), "DELETED": CAMPAIGN - len(left)}
    assert {one.message_id for one in told} == set(ids)

    async def is_refunded():
        return await balance(scene) == pytest.approx(500 - 0.01 * len(left))

    await until(is_refunded)

    # The right campaign goes once the hold has ended, and the wrong one does not.
    right = await scene.send("right")
    await scene.cli("release", "--customer", scene.name, "--yes")
    assert (await scene.status(right))["status"] == "delivered"
    assert len(smsc.submits) == len(left) + 2
    actions = [row for row in await cli_json(scene, "holds", "--history") if scene.name in row["selection"]]
    assert [(row["action"], row["reason"]) for row in actions] == [
        ("hold", "wrong list"),
        ("cancel", "wrong list"),
        ("release", ""),
    ]
    assert all(row["author"] for row in actions)


async def test_a_hold_keeps_only_its_slice_and_is_released_in_parts(scene):
    smsc = await scene.start()
    hold = ("hold", "--customer", scene.name, "--country", "is", "--reason", "pumping?", "--yes")
    hold_id = re.search(r"Hold (\w+) is in force", (await scene.cli(*hold)).stdout)[1]
    kafka = await asyncio.to_thread(scene.platform.kafka)
    again = await asyncio.to_thread(holding.hold_slice, kafka, scene.name, country="IS", reason="", author="bo")
    assert again.id == hold_id
    urgent = await scene.send("urgent", to=ICELAND, **{"class": "priority"})
    rest = await scene.send_many(["rest"] * 3, to=ICELAND)
    wrong = [{"from": scene.number, "to": ICELAND, "text": "wrong"}] * 2
    batch = (await scene.http("POST", "/v1/messages/batch", json={"messages": wrong})).body
    assert (await scene.status(await scene.send("elsewhere")))["status"] == "delivered"
    for id_ in (urgent, *rest, batch["messages"][1]["id"]):
        assert (await waiting(scene, id_, "hold"))["hold"] == hold_id
    assert "pumping" not in json.dumps((await scene.http("GET", f"/v1/messages/{urgent}")).body)

    cancelled, released = await asyncio.gather(
        scene.cli("cancel", "--batch", batch["id"], "--yes"),
        scene.cli("release", hold_id, "--class", "priority", "--yes"),
    )
    assert cancelled.stdout.startswith("0 queued, 2 held and 0 scheduled")
    assert released.stdout.startswith("1 held messages match")
    steps = await scene.steps(urgent, "on hold", "released", "delivered")
    assert [step["event"] for step in steps[:4]] == ["accepted", "on hold", "released", "submitted"]
    assert [(await scene.status(one["id"]))["status"] for one in batch["messages"]] == ["cancelled"] * 2
    assert (await scene.http("DELETE", f"/v1/messages/{rest[0]}")).status == 200
    assert texts(smsc) == ["elsewhere", "urgent"]

    await asyncio.to_thread(holding.release, kafka, [hold_id], None, "ana")
    assert [(await scene.status(id_))["status"] for id_ in rest] == ["cancelled", "delivered", "delivered"]
    assert texts(smsc) == ["elsewhere", "urgent", "rest", "rest"]


async def test_a_message_says_what_it_waits_for_and_a_throttle_does_not_delay_its_cancellation(scene):
    smsc = await scene.start()
    smsc.script = lambda submit: Reaction(status=Status.THROTTLED)
    bind = await scene.bind()
    _, part = await bind.submit(text_messages(scene.number, HANDSET, "x" * 400, 7)[0])
    assert "3 parts" in (await waiting(scene, part, "part"))["detail"]
    ids = await scene.send_many(["stuck"] * 500)
    assert (await waiting(scene, ids[-1], "throttle"))["provider"] == smsc.name
    [row] = await cli_json(scene, "queues", "--provider", smsc.name)
    assert (row["customer"], row["depth"], row["waits_for"]) == (scene.name, 500, "throttle")
    assert (await scene.cli("cancel", "--provider", smsc.name, "--yes")).stdout.startswith("500 queued")
    assert [(await scene.status(id_))["status"] for id_ in (ids[0], ids[-1])] == ["cancelled"] * 2


async def test_failed_messages_are_resent_once_through_another_provider_and_charged_once(scene):
    bad, good = await scene.smsc(Habits(receipts=False)), await scene.smsc()
    customer = scene.customer(prepaid=False, prices={"44": "0.07"})
    await scene.apply(customer, scene.provider(bad), scene.provider(good), scene.route(bad, good))
    await scene.bound(bad, good)
    bad.script = lambda submit: Reaction(status=Status.INVALID_DESTINATION) if submit.message.data == b"no" else None
    long_text = "long " * 50
    refused, silent = await scene.send("no"), await scene.send(long_text)
    assert (await scene.status(refused))["status"] == "rejected"
    assert (await scene.status(silent, "sent"))["waiting"]["for"] == "receipt"

    kafka, database = await asyncio.to_thread(scene.platform.kafka), Database(scene.platform.settings.database)
    selection = Selection(customer=scene.name)
    plan = await asyncio.to_thread(resending.plan_resend, kafka, database, selection)
    assert [(one.failed.id, one.via) for one in plan.resends] == [(refused, good.name)]
    for _ in range(2):  # as by two operators at once
        await asyncio.to_thread(resending.resend, kafka, plan, "ana")
    done = await scene.cli("resend", "--provider", bad.name, "--status", "sent", "--status", "rejected", "--yes")
    assert f"can be resent: 1 through {good.name}" in done.stdout
    assert "1 cannot, as they were resent before" in done.stdout

    copies = [await scene.status((await scene.detail(id_, "resent")).split()[1]) for id_ in (refused, silent)]
    # The first was refunded, so its copy is charged. The second was paid for.
    assert [(one["status"], one["price"] and float(one["price"])) for one in copies] == [
        ("delivered", 0.07),
        ("delivered", None),
    ]
    assert texts(good) == ["no", long_text]
