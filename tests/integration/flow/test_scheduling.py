"""Scheduled messages leave on time, and what has not left can be cancelled or replaced at any node."""

import asyncio
import json
from collections import Counter
from datetime import UTC, datetime, timedelta

from gateway.runtime.clock import iso_time, wall_ms
from gateway.simulator.habits import Habits, Reaction
from gateway.smpp import constants as c
from gateway.smpp.codec import ShortMessage
from gateway.smpp.constants import Status
from gateway.smpp.times import absolute_time
from tests.integration.platform import until
from tests.integration.scene import HANDSET, accepted, receipts, texts

DAY_MS = 86_400_000


async def delete(scene, id_, node=2):
    return await scene.http("DELETE", f"/v1/messages/{id_}", node=node)


async def test_scheduled_messages_wait_for_their_time_and_can_be_listed_and_cancelled(scene):
    smsc = await scene.start(customer={"prepaid": False, "prices": {"44": "0.07"}})
    arrived = {}
    smsc.on_submit = lambda submit: arrived.setdefault(submit.message.data, wall_ms())
    due = wall_ms() + 2500
    soon = await scene.send("soon", send_at=iso_time(due))
    answer = await scene.post("far", send_at=(far_at := iso_time(due + 34 * DAY_MS)))
    assert (answer.body["status"], answer.body["send_at"]) == ("scheduled", far_at)
    far = answer.body["id"]
    assert (await scene.status(far, "scheduled"))["send_at"] == far_at
    listed = json.loads((await scene.cli("scheduled", "--customer", scene.name, "--json")).stdout)
    assert listed["messages"][-1]["id"] == far

    assert [(await delete(scene, far)).status for _ in range(2)] == [200, 200]
    cancelled = await scene.status(far)
    assert (cancelled["status"], float(cancelled["price"])) == ("cancelled", 0)

    events = [step["event"] for step in await scene.steps(soon, "scheduled", "due", "delivered")]
    assert [event for event in events if event != "charged"][:4] == ["accepted", "scheduled", "due", "submitted"]
    assert arrived[b"soon"] >= due
    assert [(message.data, message.schedule) for message in accepted(smsc)] == [(b"soon", "")]
    assert (await delete(scene, soon)).body["code"] == "too_late"
    assert (await delete(scene, "0" * 32)).status == 404


async def test_a_cancellation_that_races_with_sending_tells_the_truth(scene):
    smsc = await scene.start(Habits(delay_s=0.05), rate=6)
    names = [f"offer {number}" for number in range(30)]
    ids = await scene.send_many(names)
    await until(lambda: len(smsc.submits) > 1)
    answers = await asyncio.gather(*(delete(scene, id_, node=1 + at % 2) for at, id_ in enumerate(ids)))
    outcomes = [(await scene.status(id_))["status"] for id_ in ids]
    assert set(zip((answer.status for answer in answers), outcomes, strict=True)) == {
        (200, "cancelled"),
        (409, "delivered"),
    }
    assert texts(smsc) == [name for name, answer in zip(names, answers, strict=True) if answer.status == 409]


async def test_cancel_sm_and_replace_sm_act_on_the_schedule_and_on_a_providers_queue(scene):
    async def submit(text, **fields):
        status, id_ = await bind.submit(ShortMessage(scene.number, HANDSET, text, registered_delivery=1, **fields))
        assert status == Status.OK
        return id_

    async def cancel_sm(id_, destination=""):
        return (await bind.request(c.CANCEL_SM, f"\0{id_}\0\0\0{scene.number}\0\0\0{destination}\0".encode())).status

    async def replace_sm(id_, text, schedule=""):
        body = f"{id_}\0\0\0{scene.number}\0{schedule}\0\0\1\0{chr(len(text))}{text}"
        return (await bind.request(c.REPLACE_SM, body.encode())).status

    smsc = await scene.start(window=1)
    smsc.script = lambda submit: Reaction(status=Status.THROTTLED)
    bind, tomorrow = await scene.bind(node=2), absolute_time(wall_ms() + DAY_MS)
    retried, queued, put_off = [await submit(text) for text in (b"retried", b"queued", b"put off")]
    scheduled = await submit(b"scheduled", schedule=tomorrow)
    assert (
        await asyncio.gather(
            replace_sm(retried, "retried anew"),
            cancel_sm(queued),
            replace_sm(put_off, "", tomorrow),
            replace_sm(scheduled, "brought forward", "000000000001000R"),
        )
        == [Status.OK] * 4
    )
    smsc.script = None
    await until(lambda: len(receipts(bind)) == 3)
    assert sorted(texts(smsc)) == ["brought forward", "retried anew"]
    assert (await scene.status(put_off, "scheduled"))["status"] == "scheduled"

    assert await cancel_sm("", HANDSET) == Status.OK
    await until(lambda: len(receipts(bind)) == 4)
    states = {receipt.message_id: receipt.state for receipt in receipts(bind)}
    assert states == {retried: "DELIVRD", queued: "DELETED", put_off: "DELETED", scheduled: "DELIVRD"}
    assert (await cancel_sm(retried), await replace_sm(retried, "late")) == (
        Status.CANCEL_FAILED,
        Status.REPLACE_FAILED,
    )


async def test_quiet_hours_hold_only_bulk_and_the_operator_cancels_a_campaign(scene):
    now, iceland = datetime.now(UTC), "3546111234"  # its clocks show UTC all year
    morning = (now + timedelta(hours=2)).replace(second=0, microsecond=0)
    smsc = await scene.start(customer={"quiet_hours": f"{now - timedelta(hours=2):%H:%M}-{morning:%H:%M}"}, rate=2)
    held = await scene.post("offer", to=iceland, **{"class": "bulk"})
    assert datetime.fromisoformat(held.body["send_at"]) == morning
    campaign = await scene.send_many(["wrong"] * 300, to=iceland)
    spared = await scene.send("spared")

    await scene.cli("cancel", "--customer", scene.name, "--country", "is", "--yes")
    later = await scene.send("later", to=iceland)
    ended = [(await scene.status(id_))["status"] for id_ in (held.body["id"], campaign[-1], spared, later)]
    assert ended == ["cancelled", "cancelled", "delivered", "delivered"]
    sent = Counter(texts(smsc))
    assert set(sent) == {"wrong", "spared", "later"}
    assert sent["wrong"] < 100
