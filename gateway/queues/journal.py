"""Feeds a backlog from Kafka, and stores its effects and its checkpoints in the order that survives a crash."""

import asyncio
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, cast

from gateway.kafka.reader import Feed, Reader
from gateway.kafka.rereader import Rereader
from gateway.kafka.topics import Topics
from gateway.kafka.writer import Batch, Writer
from gateway.model.records import DeadLetter, Outgoing, encode
from gateway.queues import checkpoints
from gateway.queues.assignment import Assignment
from gateway.queues.backlog import Backlog, PartitionQueue, T, checkpoint_name
from gateway.queues.checkpoints import Checkpoints
from gateway.queues.effects import Effects, encode_events
from gateway.queues.fair import FairPartition
from gateway.queues.subqueues import SharedPartition
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log

# A sender pauses while a result older than this is not in a checkpoint, which bounds duplicates.
MAX_LAG_S = 0.1
_RETRY_WRITE_S = 0.25
_RETRY_CHECKPOINT_S = 1


@dataclass(frozen=True)
class QueueStorage:
    """Where a node's queues keep their effects and checkpoints."""

    topics: Topics
    # For effects. It has no timeout: it retries while Kafka is away, and stores no record after one that failed.
    writer: Writer
    checkpoints: Checkpoints
    rereader: Rereader  # for providers' queues


class Source(NamedTuple):
    """A partition to read as a queue."""

    reader: Reader
    topic: str
    partition: int
    weight: int = 1
    shared: bool = False  # its records' keys name subqueues
    # For a provider's queue, which its customers share: whether it may have subqueues, which older nodes cannot read.
    may_split: Callable[[], bool] | None = None
    own_queue: Callable[[], PartitionQueue[Any]] | None = None  # makes a queue of a stage's own kind


def dead_letter_record(topic: str, letter: DeadLetter) -> Outgoing:
    """Also counts and logs it."""
    letter.at = wall_ms()
    metrics.DEAD_LETTERS.labels(letter.topic).inc()
    log.warning("set a record aside", record=letter.name, reason=letter.reason)
    return topic, 0, encode(letter), letter.name.encode()


def take_records(effects: Effects, topics: Topics) -> list[Outgoing]:
    """Empties `effects`, as the records to write."""
    records, effects.writes = effects.writes, []
    for partition, events in effects.take_events().items():
        records += [(topics.events, partition, value, None) for value in encode_events(events)]
    while effects.dead_letters:
        records.append(dead_letter_record(topics.dead_letters, effects.dead_letters.pop()))
    return records


class Journal(Generic[T]):
    """The durable side of one unit's backlog. Only `Runner` uses it.

    A checkpoint is written about `interval_s` after the first change that no checkpoint has, and never before the
    effects of the records that it calls finished. `on_progress` is called when records arrive, and when
    `lagging` may be over. `on_queues` is called when records arrive, and when checkpoints have been stored.
    """

    def __init__(self, storage: QueueStorage, assignment: Assignment, interval_s: float) -> None:
        self.backlog: Backlog[T] = Backlog([])
        self.on_progress: Callable[[], None] = lambda: None
        self.on_queues: Callable[[], None] = lambda: None
        self._storage, self._assignment, self._interval_s = storage, assignment, interval_s
        self._feeds: list[tuple[Reader, PartitionQueue[T], Feed]] = []
        self._epoch = 0
        self._serials = itertools.count()
        self._superseded: set[bytes] = set()  # keys of earlier epochs that we have deleted
        self._waiters: list[Callable[[], None]] = []
        self._changed_at: float | None = None  # of the oldest change that no checkpoint has taken up
        self._result_at = math.inf  # of the oldest of those changes that is a result
        self._unconfirmed: deque[float] = deque()  # the same, for each checkpoint on its way
        self._has_subqueues = False
        self._saved_results = 0  # `_count_results` at the last checkpoint
        self._checkpoint_due = self._held_up = False
        self._work = asyncio.Event()
        self._confirmed = asyncio.Event()

    async def open(self, sources: Iterable[Source], decode: Callable[[bytes], T]) -> None:
        """Starts reading each source from its latest checkpoint. Opens none if the lease runs out meanwhile."""
        saved = self._storage.checkpoints
        await saved.catch_up()
        if not self._assignment.leased:
            return  # what we just read may be a successor's, which we must not outrank
        self._epoch = self._assignment.grant.epoch
        for reader, topic, partition, weight, shared, may_split, own_queue in sources:
            name = checkpoint_name(topic, partition)
            checkpoint, self._epoch = saved.latest(name), max(self._epoch, saved.next_epoch(name))
            queue: PartitionQueue[T]
            if own_queue is not None:
                queue = own_queue()
            elif may_split is not None:
                fair = FairPartition(topic, partition, checkpoint, saved.subqueues(name), weight, may_split)
                queue = cast(PartitionQueue[T], fair)
            elif shared:
                queue = SharedPartition(topic, partition, checkpoint, decode, saved.subqueues(name))
            else:
                queue = PartitionQueue(topic, partition, checkpoint, decode, weight)
            # Written again under our epoch at once, so that the former owner's late writes count for nothing.
            queue.changed = bool(saved.epochs(name))
            feed = Feed(topic, partition, queue.start, self._arrived, checkpoint.frontier, checkpoint.at)
            queue.records, queue.dead_letters = feed.records, self.backlog.dead_letters
            if isinstance(queue, FairPartition):
                queue.log_end = partial(getattr, feed, "end")
            self._has_subqueues |= isinstance(queue, SharedPartition)
            self.backlog.queues.append(queue)
            self._feeds.append((reader, queue, reader.open(feed)))
        self._assignment.depth = self._depths
        self._assignment.finished = lambda: sum(queue.finished for queue in self.backlog.queues)
        self.touch()

    def close(self) -> None:
        """Stops reading. What `settle` has not stored is lost, as in a crash."""
        self.on_progress, assignment = lambda: None, self._assignment
        assignment.depth = assignment.waiting = assignment.finished_by = dict
        assignment.finished = int
        for reader, _, feed in self._feeds:
            reader.drop(feed)

    def touch(self) -> None:
        """Schedules a checkpoint if the backlog has changed."""
        if self._changed_at is None:
            backlog = self.backlog
            if backlog.pending or any(queue.changed for queue in backlog.queues):
                self._changed_at = now = monotonic()
                # At a multiple of the interval, so that all of a node's journals share their requests to Kafka. A
                # timer may fire early, so a multiple that is very near is the one that was just served.
                soonest_s = self._interval_s / 4
                delay_s = soonest_s + -(now + soonest_s) % self._interval_s
                asyncio.get_running_loop().call_later(delay_s, self._checkpoint_now)
        # Subqueues also change when records arrive. If that paused the worker, steady arrivals would stop it for good
        # whenever a checkpoint takes longer than MAX_LAG_S.
        is_open = self._changed_at is not None and self._result_at == math.inf
        if is_open and (not self._has_subqueues or self._count_results() != self._saved_results):
            self._result_at = monotonic()

    def _count_results(self) -> int:
        return sum([queue.finished + queue.advanced for queue in self.backlog.queues])

    def when_stored(self, callback: Callable[[], None]) -> None:
        """Stores the backlog's effects without waiting for the next checkpoint, then calls back."""
        self._waiters.append(callback)
        self._work.set()

    def lagging(self, now: float) -> bool:
        """Whether a result older than MAX_LAG_S is still in no stored checkpoint."""
        oldest = min(self._result_at, *self._unconfirmed) if self._unconfirmed else self._result_at
        self._held_up = now - oldest > MAX_LAG_S
        return self._held_up

    async def settle(self) -> None:
        """Returns once every effect and the final checkpoints are stored."""
        self.touch()
        self._checkpoint_now()
        stored = asyncio.Event()
        self.when_stored(stored.set)
        await stored.wait()
        while self._changed_at is not None or self._unconfirmed:
            self._confirmed.clear()
            await self._confirmed.wait()

    async def save_forever(self) -> None:
        while True:
            await self._work.wait()
            self._work.clear()
            await self._save()

    async def _save(self) -> None:
        # 1. Take the effects and the checkpoints at one instant, so that no checkpoint is ahead of the effects.
        #    After a crash here nothing is stored, and the successor does the same work again.
        waiters, self._waiters = self._waiters, []
        effects = take_records(self.backlog, self._storage.topics)
        due, self._checkpoint_due = self._checkpoint_due and self._changed_at is not None, False
        serial = next(self._serials)
        saves = self._take_checkpoints(serial) if due else []
        # 2. Store the effects. After a crash from here on they are made again: readers drop stamped records,
        #    the tracker absorbs repeated events, and a peer gets the duplicate that SMPP forces.
        if effects:
            await self._store(effects)
        for waiter in waiters:
            waiter()
        # 3. Store the checkpoints. One producer and one partition keep them in order, so there is no need to wait.
        #    A crash between two leaves some queues to be done again, as in step 2.
        if due:
            saved = self._storage.checkpoints
            records = [(saved.topic, 0, value, checkpoints.key(name, self._epoch)) for name, value in saves]
            saved.writer.write(records, partial(self._checkpointed, serial, [name for name, _ in saves]))

    def _arrived(self) -> None:
        self.on_progress()
        self.on_queues()

    def _checkpointed(self, serial: int, names: list[str], batch: Batch) -> None:
        self._unconfirmed.popleft()
        if batch.error:
            log.error("a checkpoint was not stored", unit=str(self._assignment.unit), reason=batch.error)
            for queue in self.backlog.queues:
                queue.changed = True
            self._unconfirmed.appendleft(0)  # keeps `lagging` true until the retry
            asyncio.get_running_loop().call_later(_RETRY_CHECKPOINT_S, self._retry_checkpoint)
            return
        for queue in self.backlog.queues:
            queue.confirm(serial)
        # 4. Delete the earlier owners' checkpoints, now that ours outrank them. A crash before this leaves litter.
        saved = self._storage.checkpoints
        older = {checkpoints.key(name, epoch) for name in names for epoch in saved.epochs(name) if epoch < self._epoch}
        if older := older - self._superseded:
            self._superseded |= older
            saved.writer.write([(saved.topic, 0, None, key) for key in older], lambda _: None)
        self._confirmed.set()
        self.on_queues()
        if self._held_up:
            self.on_progress()

    def _take_checkpoints(self, serial: int) -> list[tuple[str, bytes]]:
        assert self._changed_at is not None
        self.touch()
        self._unconfirmed.append(self._result_at)
        self._changed_at, self._result_at, self._saved_results = None, math.inf, self._count_results()
        saves = []
        for _, queue, feed in self._feeds:
            if queue.changed:
                saves += [(name, encode(state)) for name, state in queue.take_checkpoints(feed.since_ms, serial)]
                feed.position, feed.passed = queue.progress()
                metrics.REPEATS.inc(queue.repeats)
                queue.repeats = 0
        return saves

    def _checkpoint_now(self) -> None:
        self._checkpoint_due = True
        self._work.set()

    def _retry_checkpoint(self) -> None:
        self._unconfirmed.popleft()
        self._changed_at = self._result_at = 0
        self._checkpoint_now()

    async def _store(self, records: list[Outgoing]) -> None:
        """After a failure, writes again all the records of each partition that did not confirm one.

        A reader drops whatever is stamped below the highest that it has seen, so it would drop a missing record that
        came alone after its successors.
        """
        assignment = self._assignment
        timer = asyncio.get_running_loop().call_later(5, setattr, assignment, "problem", "Kafka is not storing")
        try:
            while True:
                error, failed = await self._write(records)
                if not error:
                    return
                log.warning("a write failed", unit=str(assignment.unit), reason=error)
                partitions = {record[:2] for record in records if record[2] in failed}
                records = [record for record in records if record[:2] in partitions] or records
                await asyncio.sleep(_RETRY_WRITE_S)
        finally:
            timer.cancel()
            assignment.problem = ""

    def _write(self, records: list[Outgoing]) -> asyncio.Future[tuple[str, set[bytes | None]]]:
        """Resolves to the error, if any, and the values that Kafka did not confirm."""
        result: asyncio.Future[tuple[str, set[bytes | None]]] = asyncio.get_running_loop().create_future()
        self._storage.writer.write(records, lambda b: None if result.done() else result.set_result((b.error, b.failed)))
        return result

    def _depths(self) -> dict[str, int]:
        depths: dict[str, int] = {}
        for _, queue, feed in self._feeds:
            depths[queue.topic] = depths.get(queue.topic, 0) + queue.depth(feed.end)
        return depths
