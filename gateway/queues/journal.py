"""Keeps a backlog fed from Kafka, and stores its effects and its checkpoints in the order that is safe."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Generic, NamedTuple

from gateway.kafka.reader import Feed
from gateway.kafka.writer import Batch, WriteFailed
from gateway.model.records import DeadLetter, Event, Events, Outgoing, encode
from gateway.queues import checkpoints
from gateway.queues.backlog import Backlog, PartitionQueue, T
from gateway.queues.context import Assignment, Context
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log

# A sender pauses while a result older than this is not in a checkpoint, which bounds duplicates.
MAX_LAG_S = 0.1
_MAX_EVENTS_BYTES = 400_000


class Source(NamedTuple):
    reader: str
    topic: str
    partition: int
    weight: int = 1


def dead_letter_record(topic: str, letter: DeadLetter) -> Outgoing:
    letter.at = wall_ms()
    metrics.DEAD_LETTERS.labels(letter.topic).inc()
    log.warning("set a record aside", record=letter.name, reason=letter.reason)
    return topic, 0, encode(letter), letter.name.encode()


def _encode_events(events: list[Event]) -> list[bytes]:
    value = encode(Events(events))
    if len(value) <= _MAX_EVENTS_BYTES or len(events) == 1:
        return [value]
    half = len(events) // 2
    return _encode_events(events[:half]) + _encode_events(events[half:])


class Journal(Generic[T]):
    def __init__(self, context: Context, assignment: Assignment, interval_s: float) -> None:
        self.backlog: Backlog[T] = Backlog([])
        self.events_partition = 0
        self.on_progress: Callable[[], None] = assignment.wake.set
        self._context, self._assignment, self._interval_s = context, assignment, interval_s
        self._feeds: list[tuple[Source, PartitionQueue[T], Feed]] = []
        self._epoch = 0
        self._superseded: list[Outgoing] = []
        self._waiters: list[Callable[[], None]] = []
        self._changed_at: float | None = None  # of the oldest change that no checkpoint has taken up
        self._unconfirmed: deque[float] = deque()  # the same, for each checkpoint on its way
        self._checkpoint_due = self._held_up = False
        self._work = asyncio.Event()
        self._confirmed = asyncio.Event()

    def touch(self) -> None:
        """Call after changing the backlog."""
        if self._changed_at is None:
            backlog = self.backlog
            if backlog.events or backlog.writes or any(queue.changed for queue in backlog.queues):
                self._changed_at = monotonic()
                asyncio.get_running_loop().call_later(self._interval_s, self._checkpoint_now)

    def when_stored(self, callback: Callable[[], None]) -> None:
        """Stores the backlog's writes and events without delay, then calls back."""
        self._waiters.append(callback)
        self._work.set()

    async def stored(self) -> None:
        done = asyncio.Event()
        self.when_stored(done.set)
        await done.wait()

    def lagging(self, now: float) -> bool:
        """If true, `on_progress` is called when it may have changed."""
        oldest = self._unconfirmed[0] if self._unconfirmed else self._changed_at
        self._held_up = oldest is not None and now - oldest > MAX_LAG_S
        return self._held_up

    def depths(self) -> dict[str, int]:
        depths: dict[str, int] = {}
        for _, queue, feed in self._feeds:
            depths[queue.topic] = depths.get(queue.topic, 0) + queue.depth(feed.end)
        return depths

    async def _attach(self, sources: Iterable[Source], decode: Callable[[bytes], T]) -> None:
        saved = self._context.checkpoints
        await saved.catch_up()
        if not self._assignment.grant.valid(monotonic()):
            return  # what we just read may be a successor's, which we must not outrank
        self._epoch = self._assignment.grant.epoch
        for source in sources:
            name = f"{source.topic}/{source.partition}"
            checkpoint = saved.latest(name)
            for epoch in saved.epochs(name):
                self._epoch = max(self._epoch, epoch + 1)
                self._superseded.append((saved.topic, 0, None, checkpoints.key(name, epoch)))
            queue = PartitionQueue(source.topic, source.partition, checkpoint, decode, source.weight)
            queue.changed = bool(saved.epochs(name))
            seen = checkpoint.frontier, checkpoint.at
            feed = Feed(source.topic, source.partition, queue.start, lambda: self.on_progress(), *seen)
            queue.records = feed.records
            self.backlog.queues.append(queue)
            self._feeds.append((source, queue, feed))
            self._context.readers[source.reader].open(feed)
        self._assignment.depth = self.depths
        self.touch()

    def _checkpoint_now(self) -> None:
        self._checkpoint_due = True
        self._work.set()

    async def _save_forever(self) -> None:
        while True:
            await self._work.wait()
            self._work.clear()
            await self._save()

    async def _save(self) -> None:
        # 1. Take the effects and the checkpoints at one instant, so that no checkpoint is ahead of them.
        waiters, self._waiters = self._waiters, []
        effects = self._take_effects()
        due, self._checkpoint_due = self._checkpoint_due and self._changed_at is not None, False
        saves = self._take_checkpoints() if due else []
        # 2. Store the effects. After a crash from here on they are made again: readers drop stamped
        #    records, the tracker absorbs events, and a peer gets the duplicate that SMPP forces.
        if effects:
            await self._store(effects)
        for waiter in waiters:
            waiter()
        # 3. Store the checkpoints. One producer and one partition keep them in order, so do not wait.
        if due:
            self._context.writer.write(saves, self._checkpointed)

    def _take_effects(self) -> list[Outgoing]:
        backlog, topics = self.backlog, self._context.topics
        effects, backlog.writes = backlog.writes, []
        if backlog.events:
            effects += [(topics.events, self.events_partition, v, None) for v in _encode_events(backlog.events)]
            backlog.events.clear()
        for queue in backlog.queues:
            while queue.dead_letters:
                effects.append(dead_letter_record(topics.dead_letters, queue.dead_letters.pop()))
        return effects

    def _take_checkpoints(self) -> list[Outgoing]:
        assert self._changed_at is not None
        self._unconfirmed.append(self._changed_at)
        self._changed_at = None
        saves: list[Outgoing] = []
        for _, queue, feed in self._feeds:
            if queue.changed:
                key = checkpoints.key(f"{queue.topic}/{queue.partition}", self._epoch)
                saves.append((self._context.checkpoints.topic, 0, encode(queue.checkpoint(feed.since_ms)), key))
                feed.position = queue.position
                metrics.REPEATS.inc(queue.repeats)
                queue.repeats = 0
        return saves

    def _checkpointed(self, batch: Batch) -> None:
        self._unconfirmed.popleft()
        if batch.error:
            log.error("a checkpoint was not stored", unit=str(self._assignment.grant.unit), reason=batch.error)
            for queue in self.backlog.queues:
                queue.changed = True
            self._unconfirmed.appendleft(0)
            asyncio.get_running_loop().call_later(1, self._retry_checkpoint)
            return
        if self._superseded and batch.records:
            self._context.writer.write(self._superseded, lambda _: None)
            self._superseded = []
        self._confirmed.set()
        if self._held_up:
            self.on_progress()

    def _retry_checkpoint(self) -> None:
        self._unconfirmed.popleft()
        self._changed_at = 0
        self._checkpoint_now()

    async def _store(self, records: list[Outgoing]) -> None:
        """Repeats the whole batch until it is stored, which leaves readers no gap to mistake for a replay."""
        assignment = self._assignment
        timer = asyncio.get_running_loop().call_later(5, setattr, assignment, "problem", "Kafka is not storing")
        try:
            while True:
                try:
                    await self._context.writer.store(records)
                    return
                except WriteFailed as error:
                    log.warning("a write failed", unit=str(assignment.grant.unit), reason=str(error))
                    await asyncio.sleep(0.25)
        finally:
            timer.cancel()
            assignment.problem = ""

    async def _settle(self) -> None:
        self.touch()
        self._checkpoint_now()
        await self.stored()
        while self._changed_at is not None or self._unconfirmed:
            self._confirmed.clear()
            await self._confirmed.wait()


@asynccontextmanager
async def open_journal(
    context: Context,
    assignment: Assignment,
    sources: Iterable[Source],
    decode: Callable[[bytes], T],
    interval_s: float = 0.03,
) -> AsyncIterator[Journal[T]]:
    """Leaving normally waits for the last checkpoint. Leaving by an exception counts as a crash."""
    journal: Journal[T] = Journal(context, assignment, interval_s)
    try:
        await journal._attach(sources, decode)
        async with asyncio.TaskGroup() as tasks:
            saving = tasks.create_task(journal._save_forever())
            yield journal
            journal.on_progress = lambda: None
            await journal._settle()
            saving.cancel()
    finally:
        journal.on_progress = lambda: None
        assignment.depth = dict
        for source, _, feed in journal._feeds:
            context.readers[source.reader].drop(feed)
