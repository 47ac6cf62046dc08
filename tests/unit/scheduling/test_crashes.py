"""Random histories of crashes and handovers: each message leaves once, none early, and every answer is true.

Set SEEDS for more histories than a quick run has.
"""

import asyncio
import os
import random

import pytest

from gateway.ingress.cancelling import Result
from gateway.model.stops import Replacement
from gateway.scheduling import scheduler
from tests.unit.builders import HOUR_MS, NOW_MS, customer, message
from tests.unit.scheduling.cluster import Cluster, now_ms, simulate

SEEDS = int(os.environ.get("SEEDS", "5"))


def scheduled(rng, count, span_ms):
    return [message(f"m{n}", scheduled_at=NOW_MS + rng.randrange(1, span_ms)) for n in range(count)]


async def suffer(cluster, rng, kind, tenures, most_records):
    """Gives the unit one owner after another. Each dies at a random write or time, or hands over."""
    for _ in range(tenures):
        node = cluster.start(kind)
        node.writer.budget = rng.randrange(most_records)
        await asyncio.wait([node.task], timeout=rng.uniform(0, 0.8))
        if rng.random() < 0.3:
            await node.hand_over()
        node.crash()
        await node.ended()
        if kind == "scheduler" and rng.random() < 0.5:
            cluster.kafka.compact(cluster.kafka.topics.scheduled)
    return cluster.start(kind)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_scheduled_message_leaves_once_and_none_early(seed, monkeypatch):
    async def route_with_replays(cluster, rng, messages):
        for at in range(0, len(messages), 5):
            cluster.route(*messages[max(0, at - rng.randrange(8)) : at + 5])
            await asyncio.sleep(rng.uniform(0, 0.3))

    async def story():
        rng, cluster = random.Random(seed), Cluster()
        messages = scheduled(rng, 30, 3000)
        cluster.start("provider")
        await asyncio.gather(route_with_replays(cluster, rng, messages), suffer(cluster, rng, "scheduler", 12, 25))
        await asyncio.sleep(4)
        due = {one.id: one.scheduled_at for one in messages}
        assert cluster.copies() == dict.fromkeys(due, 1)
        assert [submit for submit in cluster.sent if submit.at < due[submit.id]] == []
        assert cluster.kafka.live(cluster.kafka.topics.scheduled) == []

    monkeypatch.setattr(scheduler, "BATCH", 4)
    simulate(story(), monkeypatch)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_answer_to_a_cancellation_or_a_replacement_is_true(seed, monkeypatch):
    async def change(cluster, rng, one):
        """Returns what it asked for, its answer and, for a new time, that time."""
        await asyncio.sleep(max(0, ((one.scheduled_at or NOW_MS + 800) - now_ms()) / 1000 + rng.uniform(-0.6, 0.4)))
        found, action = [cluster.standing(one.id)], rng.choice(["cancel", "rewrite", "put off"])
        if action == "cancel":
            return action, await cluster.cancellations.cancel_all("clinic", found), 0
        later = now_ms() + 2000 if action == "put off" else 0
        order = Replacement(one.id, "clinic", now_ms(), b"new", 0, later, later and later + HOUR_MS)
        return action, await cluster.cancellations.replace_all("clinic", found, lambda _: order), later

    async def story():
        rng = random.Random(seed)
        cluster = Cluster(customer(), rate=rng.choice([10, 50]), window=rng.choice([1, 5]))
        messages = scheduled(rng, 12, 2500) + [message(f"now{n}") for n in range(12)]
        cluster.route(*messages)
        owners = asyncio.gather(suffer(cluster, rng, "scheduler", 5, 40), suffer(cluster, rng, "provider", 4, 30))
        answers = await asyncio.gather(*(change(cluster, rng, one) for one in messages))
        await owners
        await asyncio.sleep(6)
        for one, (action, result, later) in zip(messages, answers, strict=True):
            sent, status = [s for s in cluster.sent if s.id == one.id], cluster.history(one.id).status
            about = one.id, action, result, sent, cluster.history(one.id).steps
            assert status in (("sent", "unknown") if sent else ("cancelled", "unknown")), about
            assert sent or action == "cancel", about
            if result is Result.DONE and action == "cancel":
                assert (sent, status) == ([], "cancelled"), about
            elif result is Result.DONE:
                assert all(s.text == b"new" and s.at >= (later or one.scheduled_at) for s in sent), about
            elif result is Result.TOO_LATE:
                assert status != "cancelled", about
        assert Result.DONE in {result for _, result, _ in answers}

    simulate(story(), monkeypatch)
