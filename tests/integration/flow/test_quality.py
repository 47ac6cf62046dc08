"""Live quality from end to end: trackers count, Spark judges, and routers and holds act."""

import asyncio
import itertools
import json
import random
from contextlib import asynccontextmanager

import pytest

from gateway.operations.holding import holds_in_force, release
from gateway.operations.quality import stored_picture
from gateway.runtime.clock import monotonic
from gateway.simulator.habits import Habits, Reaction
from tests.integration.platform import until
from tests.integration.scene import accepted

RATE = 20


def mobiles(start):
    """Scattered numbers that begin so."""
    chance = random.Random(start)
    return (f"{start}{chance.randrange(10**7):07}" for _ in itertools.count())


async def send_to(scene, numbers):
    batch = [{"from": scene.number, "to": number, "text": "Your code is 1234"} for number in numbers]
    answer = await scene.http("POST", "/v1/messages/batch", json={"messages": batch})
    assert answer.status == 202, answer.body
    return [message["id"] for message in answer.body["messages"]]


async def send_steadily(scene, numbers, ids):
    """RATE messages a second, until it is cancelled."""
    began = monotonic()
    for tick in itertools.count(1):
        ids += await send_to(scene, itertools.islice(numbers, RATE // 4))
        await asyncio.sleep(began + tick / 4 - monotonic())


def share_of(smsc, other, last_s):
    own, others = (sum(submit.at > monotonic() - last_s for submit in one.submits) for one in (smsc, other))
    return own / max(1, own + others)


async def shown(scene, *arguments):
    return json.loads((await scene.cli(*arguments, "--json")).stdout)


async def published(scene, find, timeout_s=60):
    """What `find` makes of the picture, once that is true."""
    kafka = await asyncio.to_thread(scene.platform.kafka)

    async def look():
        await asyncio.sleep(1)
        return find(await asyncio.to_thread(stored_picture, kafka))

    return await until(look, timeout_s)


@asynccontextmanager
async def steered(scene, **settings):
    """Steady traffic on a route by quality. Gives its providers and the ids so far, and checks that none repeats."""
    first, second, ids = await scene.smsc(), await scene.smsc(), []
    providers = [scene.provider(smsc, **settings) for smsc in (first, second)]
    await scene.apply(scene.customer(), *providers, scene.route(first, second, strategy="quality"))
    await scene.bound(first, second)
    sending = asyncio.create_task(send_steadily(scene, mobiles("44740"), ids))
    try:
        await until(lambda: len(first.submits) > 3 * RATE)
        assert not second.submits
        yield first, second, ids
    finally:
        sending.cancel()
    await until(lambda: len(first.submits) + len(second.submits) >= len(ids))
    assert len(first.submits) + len(second.submits) <= len(ids) + RATE // 4  # the last request may have been cut off


@pytest.mark.long
async def test_a_provider_that_accepts_everything_and_delivers_nothing_loses_its_traffic_within_three_minutes(scene):
    async with steered(scene) as (first, second, ids):
        first.habits, silent_at = Habits(receipts=False), monotonic()
        await until(lambda: len(second.submits) > RATE, 180)
        shifted_at = monotonic()
        print(f"The traffic moved {shifted_at - silent_at:.0f} s after the provider fell silent.")
        await until(lambda: monotonic() > shifted_at + 20)
        assert 0 < share_of(first, second, 20) <= 0.1

        (row,) = (await shown(scene, "quality", "--provider", first.name))["providers"]
        assert (row["country"], row["delivery_rate"] < 0.2, row["overdue_share"] > 0.8) == ("GB", True, True)
        assert f"{first.name} delivered 0% of" in (await scene.cli("status")).stdout
        said = (await scene.cli("route", "447400123456", "--customer", scene.name)).stdout
        assert f"{first.name} is demoted" in said
        assert said.rindex(second.name) < said.rindex(first.name)
        await scene.status(ids[-2 * RATE], "sent")
        assert "had no receipt in time" in await scene.detail(ids[-2 * RATE], "steered")
        audit = json.loads((await scene.cli("audit", "--json", check=False)).stdout)
        assert next(p["delivery_rate"] for p in audit["figures"]["providers"] if p["name"] == first.name) < 0.2
        assert ("quality", first.name) in {(finding["check"], finding["subject"]) for finding in audit["findings"]}


@pytest.mark.long
async def test_a_failing_provider_wins_its_traffic_back_by_itself(scene):
    async with steered(scene, receipt_overdue_seconds=5) as (first, second, _):
        first.habits = Habits(misbehaviours=("undelivered",), every=1)
        await until(lambda: len(second.submits) > 3 * RATE, 90)
        first.habits, mended_at = Habits(), monotonic()
        await until(lambda: share_of(first, second, 3) == 1, 180)
        print(f"It returned {monotonic() - mended_at:.0f} s after the provider recovered.")


@pytest.mark.long
async def test_a_stolen_key_is_noticed_within_a_minute_and_only_its_slice_is_held(scene):
    smsc = await scene.start(customer={"on_pumping": "hold"})
    home, kafka = mobiles("44740"), await asyncio.to_thread(scene.platform.kafka)
    await scene.status((await send_to(scene, itertools.islice(home, 40)))[-1])
    usual_at = monotonic()
    await until(lambda: monotonic() > usual_at + 10)  # so that the theft is in a later slot

    stolen, stolen_at = [], monotonic()
    thief = asyncio.create_task(send_steadily(scene, mobiles("99290"), stolen))
    try:
        (alarm,) = await published(scene, lambda picture: [a for a in picture.alarms if a.customer == scene.name])
        print(f"The alarm came {monotonic() - stolen_at:.0f} s after the theft began.")
        assert (alarm.country, alarm.kind) == ("TJ", "new-country")
        before = len(stolen)
        await until(lambda: len(stolen) > before + 3 * RATE)  # a hold takes up to 2 s to bite
    finally:
        thief.cancel()

    (honest,) = await send_to(scene, [next(home)])
    assert (await scene.status(honest))["status"] == "delivered"
    assert (await scene.http("GET", f"/v1/messages/{stolen[-1]}")).body["provider"] is None
    assert len(accepted(smsc)) <= 41 + before + 2 * RATE
    metrics = (await scene.http("GET", "/metrics")).body
    assert f'heliograph_pumping_messages{{country="TJ",customer="{scene.name}",kind="new-country"}}' in metrics
    audit = json.loads((await scene.cli("audit", "--json", check=False)).stdout)
    assert ("pumping", scene.name, "critical") in {(f["check"], f["subject"], f["severity"]) for f in audit["findings"]}

    # It was the customer after all. What an operator has released is not held again.
    assert alarm.hold in {hold.id for hold in await asyncio.to_thread(holds_in_force, kafka)}
    await asyncio.to_thread(release, kafka, [alarm.hold], None, "operator")
    assert (await scene.status(stolen[-1]))["status"] == "delivered"
    await send_to(scene, itertools.islice(mobiles("99291"), 100))
    await published(scene, lambda p: any(a.hold == alarm.hold and a.messages >= len(stolen) + 100 for a in p.alarms))
    assert scene.name not in {hold.selection.customer for hold in await asyncio.to_thread(holds_in_force, kafka)}


async def test_adjacent_numbers_raise_an_alarm_in_a_country_that_the_customer_uses(scene):
    await scene.start()
    await send_to(scene, [*itertools.islice(mobiles("44740"), 200), *(str(447411220000 + 2 * n) for n in range(100))])
    (alarm,) = await published(scene, lambda picture: [a for a in picture.alarms if a.customer == scene.name])
    assert (alarm.kind, alarm.prefix, alarm.hold) == ("adjacent-numbers", "44741122", "")


@pytest.mark.long
async def test_reports_of_use_expose_a_provider_whose_receipts_are_false(scene):
    honest, liar = await scene.smsc(), await scene.smsc()
    providers = [scene.provider(smsc, receipt_overdue_seconds=5) for smsc in (honest, liar)]
    routes = scene.route(honest, prefix="44740"), scene.route(liar, name="-b", prefix="44741")
    await scene.apply(scene.customer(), *providers, *routes)
    await scene.bound(honest, liar)
    arrived = await send_to(scene, itertools.islice(mobiles("44740"), 60))
    await send_to(scene, itertools.islice(mobiles("44741"), 60))
    await until(lambda: len(honest.submits) == len(liar.submits) == 60)
    await scene.status(arrived[-1])
    for id_ in arrived[:45]:
        assert (await scene.http("POST", f"/v1/messages/{id_}/used")).status == 200

    async def exposed():
        await asyncio.sleep(3)
        found = await shown(scene, "quality", "--country", "gb")
        shares = {row["provider"]: (row["delivery_rate"], row["used_share"]) for row in found["providers"]}
        return (shares.get(honest.name), shares.get(liar.name)) == ((1, 0.75), (1, 0)) and found["false_receipts"]

    assert [doubt["provider"] for doubt in await until(exposed, 90)] == [liar.name]


async def test_a_use_is_reported_once_and_only_of_a_message_that_has_left(scene):
    smsc = await scene.start()
    sent = await scene.send()
    await scene.status(sent)
    smsc.script = lambda _: Reaction(status=0x0B, receipts=())
    refused = await scene.send()
    await scene.status(refused)

    answers = [await scene.http("POST", f"/v1/messages/{id_}/used") for id_ in (sent, refused, "m" + "0" * 31)]
    assert [answer.status for answer in answers] == [200, 409, 404]
    assert (await scene.http("POST", f"/v1/messages/{sent}/used", login=f"{scene.name}:wrong")).status == 401

    async def uses():
        return [step for step in (await scene.status(sent))["timeline"] if step["event"] == "used"]

    await until(uses)
    assert (await scene.http("POST", f"/v1/messages/{sent}/used", node=2)).body == {"id": sent, "used": True}
    assert len(await uses()) == 1
