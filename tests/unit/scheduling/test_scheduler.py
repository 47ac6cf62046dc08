"""What becomes of one scheduled message, on a node in simulated time."""

import asyncio

import pytest

from gateway.ingress.cancelling import Result
from gateway.model.stops import Replacement
from gateway.scheduling import scheduler
from tests.unit.builders import HOUR_MS, NOW_MS, customer, message, messages
from tests.unit.scheduling.cluster import Cluster, now_ms, simulate


@pytest.fixture
def run(monkeypatch):
    """Runs a story with a cluster whose one node has all the work."""

    def run(story, entry=None, **provider):
        async def with_cluster():
            cluster = Cluster(entry, **provider)
            cluster.start("scheduler", "provider")
            await story(cluster)

        simulate(with_cluster(), monkeypatch)

    return run


def steps(cluster, id_="m1"):
    return [event for _, event, _ in cluster.history(id_).steps]


def test_it_leaves_at_its_time_and_its_timeline_says_so(run):
    async def story(cluster):
        cluster.route(message(scheduled_at=NOW_MS + 5000))
        await asyncio.sleep(4)
        assert (cluster.history("m1").status, cluster.nodes[1].assignments[0].waiting()) == ("scheduled", {"clinic": 1})
        await asyncio.sleep(2)
        assert 5000 <= cluster.sent[0].at - NOW_MS < 5200
        assert steps(cluster) == ["scheduled", "due", "submitted"]

    run(story)


def test_a_replay_under_another_configuration_is_not_scheduled_again(run):
    async def story(cluster):
        cluster.route(reminder := message(scheduled_at=NOW_MS + 1000))
        cluster.configure(customer())
        cluster.route(reminder)
        await asyncio.sleep(2)
        assert cluster.copies() == {"m1": 1}

    run(story)


def test_a_removed_customers_message_is_not_sent(run):
    async def story(cluster):
        cluster.route(message(scheduled_at=NOW_MS + 1000))
        cluster.configure(customer(), generations={"clinic": 1})
        await asyncio.sleep(2)
        assert (cluster.sent, cluster.history("m1").status) == ([], "cancelled")

    run(story)


def test_one_whose_validity_ended_while_nothing_ran_expires(run):
    async def story(cluster):
        cluster.route(message(scheduled_at=NOW_MS - 2, expires_at=NOW_MS - 1))
        await asyncio.sleep(1)
        assert (cluster.sent, cluster.history("m1").status) == ([], "expired")

    run(story)


def test_bulk_that_is_still_queued_when_quiet_hours_begin_waits_for_the_morning(run):
    async def story(cluster):
        cluster.route(*messages(2, traffic_class="bulk", expires_at=NOW_MS + 24 * HOUR_MS), message("normal"))
        await asyncio.sleep(1)
        assert cluster.copies() == {"normal": 1}
        assert (steps(cluster), cluster.history("m1").due_at) == (["quiet hours", "scheduled"], NOW_MS + HOUR_MS)

    run(story, customer(quiet_hours="12:00-13:00"))


def test_a_second_replacement_keeps_what_the_first_changed_and_a_new_owner_obeys_both(run):
    async def story(cluster):
        cluster.route(message(scheduled_at=NOW_MS + HOUR_MS))
        for changes in ({"data": b"new"}, {"data": b"", "scheduled_at": NOW_MS + 4000}):
            await asyncio.sleep(0.5)
            order = Replacement(name="m1", customer="clinic", at=now_ms(), receipt=0, **changes)
            result = await cluster.cancellations.replace_all("clinic", [cluster.standing("m1")], lambda _, o=order: o)
            assert result is Result.DONE
        await cluster.nodes[1].hand_over()
        cluster.start("scheduler", "provider")
        await asyncio.sleep(4)
        assert [(submit.text, submit.at >= NOW_MS + 4000) for submit in cluster.sent] == [(b"new", True)]

    run(story)


def test_a_cancellation_is_undecided_while_a_connection_has_no_owner_and_holds_all_the_same(run):
    async def story(cluster):
        await cluster.nodes[1].hand_over()
        cluster.route(message())
        assert await cluster.cancellations.cancel_all("clinic", [cluster.standing("m1")]) is Result.UNDECIDED
        cluster.start("provider")
        await asyncio.sleep(1)
        assert await cluster.cancellations.cancel_all("clinic", [cluster.standing("m1")]) is Result.DONE
        assert cluster.sent == []

    run(story)


def test_a_scheduler_that_is_behind_says_so_until_it_has_caught_up(run, monkeypatch):
    async def story(cluster):
        cluster.route(*messages(20, scheduled_at=NOW_MS - 180_000))
        grant = cluster.nodes[1].assignments[0].grant
        await asyncio.sleep(1.5)
        assert str(grant.status) == "running: 3 min late"
        await asyncio.sleep(3)
        assert (str(grant.status), len(cluster.sent)) == ("running", 20)

    monkeypatch.setattr(scheduler, "BATCH", 1)
    run(story)
