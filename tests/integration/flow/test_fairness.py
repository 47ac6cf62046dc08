"""One customer's backlog, and one recipient's throttles, delay nobody else."""

import asyncio
from collections import Counter

import pytest

from gateway.audit.brokers import describe_brokers
from gateway.audit.lag import positions
from gateway.model.config import Config
from gateway.runtime.clock import wall_ms
from gateway.simulator.habits import Habits, Reaction
from gateway.smpp.constants import Status
from tests.integration.platform import until
from tests.integration.scene import Scene, accepted

BACKLOG = 9000  # more than a queue keeps in memory


@pytest.fixture
async def neighbour(scene):
    neighbour = Scene(scene.platform)
    yield neighbour
    await neighbour.close()


def sent(smsc):
    return [message.data.decode() for message in accepted(smsc)]


async def lag_in_the_audit(scene, smsc):
    def measure():
        kafka, config = scene.platform.kafka(), Config(format=2, providers={smsc.name: scene.provider(smsc)})
        config.queue_partitions[smsc.name] = 1
        found = positions(kafka, config, describe_brokers(kafka, config), wall_ms())
        return sum(position.lag for position in found if position.consumer == f"provider/{smsc.name}")

    return await asyncio.to_thread(measure)


async def test_a_neighbour_passes_a_backlog_also_after_a_handover_and_the_backlog_leaves_whole(scene, neighbour):
    smsc = await scene.start(Habits(receipts=False), rate=50)
    await neighbour.apply(neighbour.customer(), neighbour.route(smsc))
    backlog = [f"offer {number}" for number in range(BACKLOG)]
    await scene.send_many(backlog)
    await neighbour.send("code 1")
    await until(lambda: "code 1" in sent(smsc))

    await scene.apply(scene.provider(smsc, rate=50, binds=2))  # which gives the queue to another unit
    await until(lambda: len(smsc.binds) == 3)
    await neighbour.send_many(codes := [f"code {number}" for number in range(2, 12)])
    await until(lambda: set(codes) <= set(sent(smsc)))
    assert len(smsc.submits) < BACKLOG / 2

    await scene.apply(scene.provider(smsc, binds=2, window=200))
    await until(lambda: len(smsc.submits) >= BACKLOG + 11)
    assert Counter(sent(smsc)) == Counter([*backlog, "code 1", *codes])


async def test_only_the_recipients_that_are_throttled_wait_and_the_audit_counts_only_them(scene):
    smsc = await scene.start(Habits(receipts=False))
    statuses = {"447700900001": Status.THROTTLED, "447700900002": Status.THROTTLED}
    smsc.script = lambda submit: Reaction(statuses[to]) if (to := submit.message.destination) in statuses else None
    [first] = await scene.send_many(["stuck"], to="447700900001")
    await scene.send_many(["stuck"] * 20, to="447700900002")
    await until(lambda: smsc.submits)
    await scene.send_many(others := [f"other {number}" for number in range(100)])
    await until(lambda: len(accepted(smsc)) == 100)
    assert sorted(sent(smsc)) == sorted(others)

    async def is_counted():
        return await lag_in_the_audit(scene, smsc) == 21

    await until(is_counted)
    statuses.clear()
    await scene.status(first, "sent")
    await until(lambda: sent(smsc).count("stuck") == 21)
