"""A connection's queues with the real runner, journal and workers, on Kafka in memory."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest

from gateway.cluster.member import Grant
from gateway.cluster.signals import Unit
from gateway.model.records import decode_message, encode
from gateway.providers.failover import Failover
from gateway.providers.queues import QUEUES, open_queues
from gateway.providers.submitter import Submitter
from gateway.providers.transport import Answer, Result
from gateway.providers.workers import FailoverWorker, SubmitWorker
from gateway.queues import fair
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table
from gateway.runtime.clock import monotonic, wall_ms
from tests.unit.builders import HOUR_MS, config, message, provider, route
from tests.unit.queues.memory import MemoryKafka
from tests.unit.queues.nodes import Node, assignment, end, until

ENTRIES = provider(window=1), provider("backup"), route(), route("both", ("acme", "backup"), customer="roaming")


class Owner:
    """One node's tenure of acme's connection. Its provider answers `credit` submits, and then none."""

    def __init__(self, kafka, sent, *, epoch=1, credit=0, is_up=True, **settings):
        self.live, self.sent, self.credit = LiveConfig(Table(config(*ENTRIES, **settings))), sent, credit
        self.assignment, self._unanswered = assignment(), []
        self.assignment.grant = Grant(Unit("provider", "acme"), epoch, self.assignment.grant.member)
        self.task = asyncio.create_task(self._run(Node(kafka), is_up))

    async def _run(self, node, is_up):
        readers, settings = dict.fromkeys(QUEUES, node.reader), ENTRIES[0]
        async with open_queues(node.storage, readers, self.live, self.assignment) as self.runner:
            backlog = self.runner.backlog
            failover = Failover(backlog, node.storage.topics, "acme", 0, lambda: self.live.table, lambda _: [0])
            self.submitter = Submitter(backlog, settings, 0, 0, lambda _: lambda *_: [b""], lambda *_: False)
            transport = SimpleNamespace(
                provider=settings, can_send=True, failure="", is_open=False, segments=len, send=self._take
            )
            worker = SubmitWorker(transport, self.submitter, failover, self.live)
            await self.runner.run(worker if is_up else FailoverWorker(failover, start_at=0))

    def _take(self, attempts, now):
        self.sent += [attempt.job.item.id for attempt in attempts]
        self._unanswered += attempts
        asyncio.get_running_loop().call_soon(self.answer)

    def answer(self, more=0):
        self.credit += more
        while self._unanswered and self.credit and not self.task.done():
            self.credit -= 1
            self.submitter.answered(self._unanswered.pop(), Answer(Result.ACCEPTED), monotonic(), wall_ms())
            self.runner.pump()

    async def stop(self, *, crash=False):
        self.task.cancel() if crash else end(self.assignment)
        await asyncio.wait([self.task])
        assert crash or not self.task.exception()


@pytest.fixture
async def kafka(monkeypatch):
    monkeypatch.setattr(fair, "WATCH_S", 0.001)
    monkeypatch.setattr(fair, "_BUFFERED", 100)
    return MemoryKafka()


async def queue(kafka, customer, count, **fields):
    fields |= {"customer": customer, "accepted_at": wall_ms(), "expires_at": wall_ms() + HOUR_MS}
    items = [message(f"{customer}{number}", **fields) for number in range(count)]
    await kafka.store([(kafka.topics.provider("acme", "normal"), 0, encode(item), None) for item in items])
    return [item.id for item in items]


FORMAT_2 = {"format": 2, "queue_partitions": {"acme": 1}}


@pytest.mark.parametrize("crash", [False, True], ids=["handover", "crash"])
async def test_a_neighbour_passes_a_backlog_at_its_next_owner_and_the_backlog_leaves_whole(kafka, crash):
    sent, backlog = [], await queue(kafka, "bulk", 300)
    first = Owner(kafka, sent, credit=5, **FORMAT_2)
    await until(lambda: first.assignment.waiting() == {"bulk": 295})
    await first.stop(crash=crash)

    second = Owner(kafka, sent, epoch=2, **FORMAT_2)
    await queue(kafka, "clinic", 1)
    await until(lambda: second.assignment.waiting() == {"bulk": 295, "clinic": 1})
    assert second.assignment.depth()[kafka.topics.provider("acme", "normal")] == 296
    second.answer(1000)
    await until(lambda: not second.assignment.waiting())
    await second.stop()
    assert sent.index("clinic0") < 10
    assert Counter(sent) == Counter([*backlog, "clinic0", "bulk5"])  # which was unanswered


async def test_sharing_begins_with_the_format_that_older_nodes_do_not_run_on(kafka):
    sent, _ = [], await queue(kafka, "bulk", 50)
    await queue(kafka, "clinic", 1)
    owner = Owner(kafka, sent, credit=5, queue_partitions={"acme": 1})
    await until(lambda: len(sent) == 6 and len(kafka.logs[kafka.topics.checkpoints, 0]) > 1)
    assert not any(b"#" in (key or b"") for _, key in kafka.logs[kafka.topics.checkpoints, 0])
    owner.live.adopt(Table(config(*ENTRIES, **FORMAT_2)))
    owner.answer(1)
    await until(lambda: "clinic" in owner.assignment.waiting())
    await owner.stop()


async def test_while_it_is_down_a_backlog_with_no_fallback_is_counted_and_does_not_hold_back_one_that_has(kafka):
    await queue(kafka, "bulk", 1100)
    await queue(kafka, "gone", 7)
    await queue(kafka, "gone", 2, generation=1)
    moving = await queue(kafka, "roaming", 150)
    owner = Owner(kafka, [], is_up=False, generations={"gone": 1}, **FORMAT_2)
    moved = kafka.logs[kafka.topics.provider("backup", "normal"), 0]
    await until(lambda: len(moved) == 150 and owner.assignment.waiting() == {"bulk": 1100, "gone": 2})
    await owner.stop()
    assert [(decode_message(value).id, key) for value, key in moved] == [(id_, b"roaming") for id_ in moving]
