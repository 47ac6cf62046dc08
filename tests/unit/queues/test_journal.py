"""The order of a journal's writes, with a crash after each one, and the runner's fence and handover."""

import asyncio
import math

import pytest

from gateway.kafka.writer import Batch
from gateway.model.records import (
    Ended,
    MessageSummary,
    Stamp,
    decode_dead_letter,
    decode_events,
    decode_message,
    encode,
)
from gateway.queues.backlog import decode_checkpoint
from gateway.queues.journal import Journal, Source
from gateway.queues.runner import Worker, open_runner
from gateway.runtime.clock import monotonic
from tests.unit.builders import NOW_MS, drain, message, messages, queue_of
from tests.unit.queues.memory import MemoryKafka
from tests.unit.queues.nodes import Node, assignment, end, until

IDS = ["m0", "m1", "m2"]


@pytest.fixture
async def kafka():
    return MemoryKafka()


class Copier(Worker):
    """Has every kind of effect: it sends to a peer, writes a stamped record, and adds an event."""

    def __init__(self, runner, topics, peer):
        self.runner, self._topics, self._peer = runner, topics, peer

    def prepare(self, now):
        return [job for queue in self.runner.backlog.queues for job in drain(queue)]

    def send(self, batch, now):
        for job in batch:
            self._peer.append(job.item.id)
            job.item.stamp = Stamp(job.queue.topic, job.offset)
            self.runner.backlog.writes.append((self._topics.replies, 0, encode(job.item), None))
            self.runner.backlog.events.append(Ended(MessageSummary.of(job.item), NOW_MS, "delivered"))
            job.queue.finish(job)


class Owner:
    """One node's tenure of two queues."""

    def __init__(self, kafka, peer, *, epoch=1, budget=math.inf, worker=Copier):
        self.node, self.assignment, self.runner = Node(kafka, budget), assignment(epoch=epoch), None
        self.task = asyncio.create_task(self._run(kafka.topics, peer, worker))

    async def _run(self, topics, peer, worker):
        sources = [Source(self.node.reader, topic, 0) for topic in (topics.messages, topics.keyed_messages)]
        async with open_runner(self.node.storage, self.assignment, sources, decode_message, 0.005) as self.runner:
            self.worker = worker(self.runner, topics, peer)
            await self.runner.run(self.worker)

    def has_read(self, *ends):
        return self.runner and [queue.position for queue in self.runner.backlog.queues] == list(ends)

    async def hand_over(self):
        end(self.assignment)
        await self.task

    async def crash(self):
        self.task.cancel()
        await asyncio.wait([self.task])

    def stored(self, topic):
        return [record for record in self.node.writer.stored if record[0] == topic]


async def fill(kafka):
    """Two messages and an unreadable record in one queue, and a message in the other."""
    first, second, third = map(encode, messages(3))
    records = [(kafka.topics.messages, 0, value, None) for value in (first, b"\xc1", second)]
    await kafka.clients()[1].store([*records, (kafka.topics.keyed_messages, 0, third, None)])


async def assert_each_effect_is_there_once(kafka):
    topics = kafka.topics
    assert sorted(job.item.id for job in drain(queue_of(await kafka.values(topics.replies)))) == IDS
    events = [event for value in await kafka.values(topics.events) for event in decode_events(value).events]
    assert sorted({event.summary.id for event in events}) == IDS
    letters = {decode_dead_letter(value).name for value in await kafka.values(topics.dead_letters)}
    assert letters == {f"{topics.messages}/0/1"}


# An owner writes 3 stamped records, its events, a dead letter, 2 checkpoints, and 2 deletions of the epoch before. If
# its first checkpoint is due before the records have come, it writes 2 more.
@pytest.mark.parametrize("writes", range(12))
async def test_a_crash_after_any_write_loses_nothing_and_repeats_only_what_no_checkpoint_covers(kafka, writes):
    topics, peer = kafka.topics, []
    nothing_read = encode(queue_of().checkpoint(0))
    earlier = [(topics.checkpoints, 0, nothing_read, f"{t}/0@0".encode()) for t in topics.whole[:2]]
    await kafka.clients()[1].store(earlier)
    await fill(kafka)

    class AllAtOnce(Copier):
        def prepare(self, now):
            return super().prepare(now) if sum(len(q.records) for q in self.runner.backlog.queues) == 4 else []

    first = Owner(kafka, peer, budget=writes, worker=AllAtOnce)
    await until(lambda: first.node.writer.dead or (peer and first.has_read(3, 1)))
    if not first.node.writer.dead:
        end(first.assignment)
        await until(lambda: first.node.writer.dead or first.task.done())
    await first.crash()
    before = len(peer)
    covered = {key.partition(b"/")[0].decode(): value for _, _, value, key in first.stored(topics.checkpoints) if value}
    done = {topic for topic, value in covered.items() if decode_checkpoint(value).frontier}

    second = Owner(kafka, peer, epoch=2)
    await until(lambda: second.has_read(3, 1))
    await second.hand_over()
    await assert_each_effect_is_there_once(kafka)
    expected = ["m0", "m1"] * (topics.messages not in done) + ["m2"] * (topics.keyed_messages not in done)
    assert sorted(peer[before:]) == expected


async def test_no_checkpoint_is_written_while_an_effect_is_unstored_and_sending_pauses(kafka):
    await fill(kafka)
    peer, topics = [], kafka.topics
    owner, refusals = Owner(kafka, peer), []
    owner.node.writer.refuses = lambda records: records[0][0] == topics.replies and not refusals.append(records)
    await until(lambda: len(refusals) >= 2)  # a second try comes later than the allowed lag
    assert owner.stored(topics.checkpoints) == []

    await kafka.clients()[1].store([(topics.messages, 0, encode(message("late")), None)])
    await until(lambda: owner.runner.backlog.queues[0].records)
    assert "late" not in peer
    owner.node.writer.refuses = lambda records: False
    await until(lambda: owner.has_read(4, 1))
    await owner.hand_over()
    assert sorted(peer) == ["late", *IDS]


async def test_a_partition_that_keeps_refusing_does_not_multiply_what_was_written_to_the_others(kafka):
    await fill(kafka)
    owner, refusals = Owner(kafka, []), []
    write = owner.node.writer.write

    def refuse_events_twice(records, done):
        good = [record for record in records if record[0] != kafka.topics.events or len(refusals) == 2]
        batch = Batch(records, done)
        batch.failed = {record[2] for record in records if record not in good}
        if batch.failed:
            batch.error = "refused by the test"
            refusals.append(batch)
        write(good, lambda _: done(batch))

    owner.node.writer.write = refuse_events_twice
    await until(lambda: owner.has_read(3, 1))
    await owner.hand_over()
    assert (len(refusals), len(owner.stored(kafka.topics.replies))) == (2, 3)
    await assert_each_effect_is_there_once(kafka)


async def test_a_checkpoint_that_fails_is_written_again_before_the_handover_ends(kafka):
    await fill(kafka)
    peer, failed = [], []
    first = Owner(kafka, peer)
    first.node.writer.refuses = lambda r: r[0][0] == kafka.topics.checkpoints and not failed and not failed.append(r)
    await until(lambda: first.has_read(3, 1))
    await first.hand_over()
    second = Owner(kafka, peer, epoch=2)
    await until(lambda: second.has_read(3, 1))
    await second.hand_over()
    assert (len(failed), sorted(peer)) == (1, IDS)


async def test_a_former_owners_late_checkpoint_does_not_take_its_successor_back(kafka):
    await fill(kafka)
    peer = []
    second = Owner(kafka, peer, epoch=2)
    await until(lambda: second.has_read(3, 1))
    await second.hand_over()
    late = kafka.topics.checkpoints, 0, encode(queue_of().checkpoint(0)), f"{kafka.topics.messages}/0@1".encode()
    await kafka.clients()[1].store([late])
    third = Owner(kafka, peer, epoch=3)
    await until(lambda: third.has_read(3, 1))
    await third.hand_over()
    assert sorted(peer) == IDS


async def test_nothing_is_sent_when_the_lease_runs_out_between_preparing_and_sending(kafka):
    class Frozen(Copier):
        def prepare(self, now):
            if batch := super().prepare(now):
                owner.assignment.grant.member.lease_until = 0
                owner.assignment.wake.set()
            return batch

    await fill(kafka)
    peer = []
    owner = Owner(kafka, peer, worker=Frozen)
    await owner.task
    successor = Owner(kafka, peer, epoch=2)
    assert peer == []
    await until(lambda: successor.has_read(3, 1))
    await successor.hand_over()
    assert sorted(peer) == IDS


async def test_a_handover_waits_for_answers_and_stores_them(kafka):
    class AnswersLate(Copier):
        handover_s, awaited = 30, ()

        def send(self, batch, now):
            self.awaited = [*self.awaited, *batch]

        def wind_down(self):
            if batch := self.awaited:
                asyncio.get_running_loop().call_soon(self.answer, batch)
            return not batch

        def answer(self, batch):
            self.awaited = []
            Copier.send(self, batch, 0)
            self.runner.pump()

    await fill(kafka)
    peer = []
    first = Owner(kafka, peer, worker=AnswersLate)
    await until(lambda: first.runner and len(first.worker.awaited) == 3)
    await first.hand_over()
    second = Owner(kafka, peer, epoch=2)
    await until(lambda: second.has_read(3, 1))
    await second.hand_over()
    assert sorted(peer) == IDS
    await assert_each_effect_is_there_once(kafka)


async def test_a_workers_failure_ends_the_unit_as_a_crash_even_when_a_callback_met_it(kafka):
    class Broken(Copier):
        def send(self, batch, now):
            super().send(batch, now)
            raise ZeroDivisionError

    await fill(kafka)
    owner = Owner(kafka, [], worker=Broken)
    with pytest.RaisesGroup(ZeroDivisionError):
        await owner.task
    assert owner.stored(kafka.topics.checkpoints) == []


async def test_arrivals_do_not_pause_a_worker_whose_checkpoints_are_slow_but_its_results_do(kafka):
    node, work = Node(kafka), assignment(epoch=1)
    journal = Journal(node.storage, work, 0.005)
    await fill(kafka)
    await journal.open([Source(node.reader, kafka.topics.messages, 0, shared=True)], decode_message)
    node.writer.write = lambda records, done: None  # no checkpoint is ever confirmed
    [shared] = journal.backlog.queues
    await until(lambda: len(shared.records) == 3)
    [key] = shared.distribute(10)
    journal.touch()
    assert (shared.changed, journal.lagging(monotonic() + 60)) == (True, False)
    shared.subqueues[key].advance()
    journal.touch()
    assert journal.lagging(monotonic() + 60)
    journal.close()
