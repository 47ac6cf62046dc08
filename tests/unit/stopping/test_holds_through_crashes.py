"""Holds and bulk cancellations on a real connection and scheduler, in simulated time."""

import asyncio
import random
from collections import Counter

import pytest
from msgspec import structs

from gateway.model.bulk_orders import BulkCancellation, Hold, HoldRelease
from gateway.model.records import encode
from gateway.model.selections import Selection
from tests.unit.builders import NOW_MS, message, messages
from tests.unit.scheduling.cluster import Cluster, now_ms, simulate

CLINIC = Selection(customer="clinic")
RATE = 10


def store(cluster, order):
    cluster.kafka.write([(cluster.kafka.topics.stops, 0, encode(order), order.key)], lambda _: None)
    return order


def hold(cluster, selection=CLINIC, id_="h1"):
    return store(cluster, Hold(id=id_, selection=selection, at=now_ms(), author="ana"))


def release(cluster, held, selection=None):
    return store(cluster, structs.replace(held, releases=(*held.releases, HoldRelease(selection, now_ms(), "ana"))))


def cancel(cluster, **filters):
    store(
        cluster, BulkCancellation(id="c1", selection=Selection(until_ms=now_ms(), **filters), at=now_ms(), author="a")
    )


def statuses(cluster, sent):
    return Counter((history := cluster.history(one.id)) and history.status for one in sent)


def steps(cluster, id_):
    return [event for _, event, _ in cluster.history(id_).steps]


async def running(**provider_settings):
    cluster = Cluster(**provider_settings)
    cluster.scheduler, cluster.connection = cluster.start("scheduler"), cluster.start("provider")
    await asyncio.sleep(0.2)
    return cluster


@pytest.mark.parametrize("seed", range(12))
def test_a_held_message_leaves_once_though_its_connection_dies_while_holding_it(seed, monkeypatch):
    """The release comes before the takeover, which is the worst case: the first copy has left the schedule."""

    async def story():
        rng, cluster = random.Random(seed), await running()
        held = hold(cluster)
        await asyncio.sleep(0.3)
        cluster.connection.writer.budget = rng.randrange(1, 45)
        cluster.route(*(campaign := messages(40)))
        await asyncio.sleep(0.3)
        cluster.connection.crash()
        assert not cluster.sent
        release(cluster, held)
        await asyncio.sleep(0.5)
        if seed % 2:
            cluster.scheduler.crash()
            cluster.start("scheduler")
        cluster.start("provider")
        await asyncio.sleep(3)
        assert cluster.copies() == Counter(one.id for one in campaign)

    simulate(story(), monkeypatch)


@pytest.mark.parametrize(("crash_after_s", "is_vouched_for"), [(0, False), (0.5, True)])
def test_a_crash_during_a_cancel_leaves_doubt_only_if_the_owner_had_not_obeyed(
    crash_after_s, is_vouched_for, monkeypatch
):
    async def story():
        cluster = await running(rate=RATE)
        cluster.route(*(campaign := messages(60)))
        await asyncio.sleep(0.5)
        cancel(cluster, customer="clinic")
        await asyncio.sleep(crash_after_s)
        cluster.connection.crash()
        cluster.route(*(unread := [message(f"late{n}") for n in range(30)]))
        await asyncio.sleep(0.1)
        cluster.start("provider")
        await asyncio.sleep(2)
        found = statuses(cluster, [*campaign, *unread])
        assert set(found) == {"sent", "cancelled", *([] if is_vouched_for else ["unknown"])}
        assert all(cluster.history(submit.id).status != "cancelled" for submit in cluster.sent)

    simulate(story(), monkeypatch)


def test_a_message_behind_a_held_campaign_does_not_wait_for_the_rate(monkeypatch):
    async def story():
        cluster = await running(rate=RATE)
        cluster.route(*messages(500, source="Offers"), message("code"))
        await asyncio.sleep(0.3)
        hold(cluster, Selection(sender="Offers"))
        held_at = now_ms()
        await asyncio.sleep(2)
        assert [submit.id for submit in cluster.sent if submit.at > held_at + 50] == ["code"]

    simulate(story(), monkeypatch)


def test_a_message_under_two_holds_waits_for_both_and_can_be_released_in_parts(monkeypatch):
    async def story():
        cluster = await running()
        whole, to_iceland = hold(cluster), hold(cluster, Selection(country="IS"), "h2")
        await asyncio.sleep(0.1)
        cluster.route(message("both", destination="3546111234"), message("bulk", traffic_class="bulk"), message("one"))
        await asyncio.sleep(0.5)
        for ended, part, sent in (
            (whole, Selection(traffic_class="bulk"), ["bulk"]),
            (whole, None, ["bulk", "one"]),
            (to_iceland, None, ["bulk", "one", "both"]),
        ):
            release(cluster, ended, part)
            await asyncio.sleep(1.5)
            assert [submit.id for submit in cluster.sent] == sent
        assert steps(cluster, "both") == ["on hold", "released", "on hold", "released", "submitted"]

    simulate(story(), monkeypatch)


def test_a_held_message_expires_at_the_end_of_its_validity_and_is_cancelled_by_its_provider(monkeypatch):
    async def story():
        cluster = await running()
        hold(cluster, Selection(provider="acme"))
        await asyncio.sleep(0.1)
        cluster.route(
            message("brief", expires_at=NOW_MS + 1500), message("held"), message("later", scheduled_at=NOW_MS + 99_000)
        )
        await asyncio.sleep(2.5)
        cancel(cluster, provider="acme")
        await asyncio.sleep(0.5)
        assert [cluster.history(id_).status for id_ in ("brief", "held", "later")] == [
            "expired",
            "cancelled",
            "scheduled",
        ]
        assert (steps(cluster, "brief"), cluster.sent) == (["on hold"], [])

    simulate(story(), monkeypatch)


def test_a_cancel_by_provider_takes_what_was_just_released_and_spares_what_was_scheduled(monkeypatch):
    async def story():
        cluster = await running()
        held = hold(cluster)
        await asyncio.sleep(0.1)
        cluster.route(message("held"), message("later", scheduled_at=NOW_MS + 2000))
        await asyncio.sleep(0.3)
        release(cluster, held)
        await asyncio.sleep(0.01)
        cancel(cluster, provider="acme")
        await asyncio.sleep(3)
        assert [cluster.history(id_).status for id_ in ("held", "later")] == ["cancelled", "sent"]

    simulate(story(), monkeypatch)
