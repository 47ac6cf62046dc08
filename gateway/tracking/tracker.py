"""Passes messages and events from Kafka to the tracking store, and publishes its outbox to customers' queues."""

import asyncio
import secrets
from contextlib import aclosing
from dataclasses import dataclass, field
from itertools import count, islice

from confluent_kafka import KafkaException

from gateway.cluster.signals import UnitState
from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Feed, Reader
from gateway.kafka.writer import Writer
from gateway.model.records import Stamp
from gateway.queues.assignment import Assignment
from gateway.routing.live import LiveConfig
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log
from gateway.tracking.observing import ReceiptClock
from gateway.tracking.outbox import records_of
from gateway.tracking.recall import deliveries_since, finished_offsets
from gateway.tracking.store_process import StoreProcess
from gateway.tracking.store_requests import RecordRange, StoreRequest, StoreResult, decode_outbox_entry

# One transaction's share of the records. A receipt waits for the transaction before its own, so they are kept short.
_BATCH_BYTES = 600_000
_EVENTS_SHARE = 0.75  # while both wait: finishing messages comes before listing new ones
_PUBLISHED_AT_ONCE = 1000  # records; they are built on the event loop
_GATHER_S = 0.02  # between transactions that were small, so that a trickle does not cost one each
_SWEEP_S = 5


class _Superseded(Exception):
    """This tracker must stop: another has moved its positions, or its unit is being taken away."""


@dataclass(frozen=True)
class Tracking:
    """What all of a node's trackers share."""

    store: StoreProcess
    kafka: Kafka
    reader: Reader
    writer: Writer
    live: LiveConfig
    recalling: asyncio.Lock = field(default_factory=asyncio.Lock)  # the reader can give a partition to only one feed

    async def run(self, assignment: Assignment) -> None:
        await Tracker(self, assignment).run()


def take_ranges(feeds: list[Feed], events_topic: str) -> dict[Feed, RecordRange]:
    """One transaction's records. Feeds get equal shares, so a busy partition does not delay a quiet one."""
    ranges: dict[Feed, RecordRange] = {}
    waiting = sorted((feed for feed in feeds if feed.records), key=lambda feed: len(feed.records))
    events = [feed for feed in waiting if feed.topic == events_topic]
    others = [feed for feed in waiting if feed.topic != events_topic]
    reserved = int(_BATCH_BYTES * (1 - _EVENTS_SHARE)) if others else 0
    room = 0
    for group, share in ((events, _BATCH_BYTES - reserved), (others, reserved)):
        room = max(0, room) + share
        for taken, feed in enumerate(group):  # the shortest first, which leave what they do not need to the rest
            ranges[feed], size = _take_range(feed, max(1, room // (len(group) - taken)))
            room -= size
    return ranges


def _take_range(feed: Feed, max_bytes: int) -> tuple[RecordRange, int]:
    span = RecordRange(topic=feed.topic, partition=feed.partition, start=feed.position, end=feed.position, records=[])
    size = 0
    while feed.records and size < max_bytes:
        offset, value, _ = feed.records.popleft()
        span.end = offset
        if value is not None:
            span.records.append((offset, value))
            span.end += 1
            size += len(value)
    span.read_before_ms = feed.since_ms
    return span, size


class Tracker:
    """Tracks some partitions of the message and event topics.

    It needs no runner, as its positions are in the database: a transaction that finds them moved changes nothing,
    which is what stops a former owner.
    """

    def __init__(self, tracking: Tracking, assignment: Assignment) -> None:
        self._store, self._kafka, self._topics = tracking.store, tracking.kafka, tracking.kafka.topics
        self._reader, self._writer, self._live = tracking.reader, tracking.writer, tracking.live
        self._recalling = tracking.recalling
        self._assignment, self._slot = assignment, assignment.unit.slot
        self._partitions = assignment.unit.partitions(self._live.config.partitions)
        self._feeds: list[Feed] = []
        self._published = 0  # to be deleted from the outbox by the next request
        self._publishing: list[int] = []  # the outbox's rows that `_publisher` has yet to finish
        self._publisher: asyncio.Task[None] | None = None
        self._run_name, self._requests = secrets.token_hex(4), count(1)
        self._sweep_at = monotonic() + _SWEEP_S
        self._receipt_clock = ReceiptClock()
        self._sweep_after: tuple[int, dict[tuple[str, int], int]] | None = None

    async def run(self) -> None:
        assignment, topics, partitions = self._assignment, self._topics, self._live.config.partitions
        opening = [(t, p) for t in (*topics.fragments, *topics.whole, topics.events) for p in self._partitions]
        try:
            # Kafka first: read second, it could be ahead only because a former owner was still at work.
            finished = await asyncio.to_thread(finished_offsets, self._kafka, opening)
            result = await self._execute(StoreRequest(self._slot, wall_ms(), opening=opening, finished=finished))
            if result.restored_by:
                metrics.RESTORES.inc()
                log.warning("the database was restored, so tracking reads Kafka again", records=result.restored_by)
            if result.recall_since is not None:
                await self._recall(opening)
            for (topic, partition), (offset, read_before) in zip(opening, result.positions, strict=True):
                feed = Feed(topic, partition, offset, assignment.wake.set, offset, read_before)
                feed.position = offset
                self._feeds.append(self._reader.open(feed))
            assignment.depth = lambda: {"tracker": sum(max(0, feed.end - feed.position) for feed in self._feeds)}
            while assignment.active and self._live.config.partitions == partitions:
                await self._track_batch()
            await self._await_publisher()
            if self._published:
                await self._execute(StoreRequest(self._slot, wall_ms()))
        except _Superseded:
            return
        finally:
            if self._publisher:
                self._publisher.cancel()  # what it has not finished stays in the outbox, for the next owner
            assignment.depth = dict
            for feed in self._feeds:
                self._reader.drop(feed)

    async def _recall(self, opening: list[tuple[str, int]]) -> None:
        """Gives the store the receipts that customers were sent since the backup, so that the replay keeps to them."""
        async with self._recalling:
            since_ms = (await self._execute(StoreRequest(self._slot, wall_ms(), opening=opening))).recall_since
            if since_ms is None:
                return  # another tracker has done it meanwhile
            async with aclosing(deliveries_since(self._kafka, self._reader, self._assignment, since_ms)) as batches:
                async for deliveries in batches:
                    await self._execute(StoreRequest(self._slot, wall_ms(), deliveries=deliveries))
            if not self._assignment.active:
                raise _Superseded  # the next owner begins again
            await self._execute(StoreRequest(self._slot, wall_ms(), recalled_since=since_ms))

    async def _track_batch(self) -> None:
        request = StoreRequest(self._slot, wall_ms())
        swept_until = await self._sweepable()
        ranges = take_ranges(self._feeds, self._topics.events)
        if swept_until is not None:
            request.now_ms, request.sweep = swept_until, list(self._partitions)
            # An empty range checks its position too, so that no sweep runs on a database that was restored meanwhile.
            ranges |= {feed: _take_range(feed, 0)[0] for feed in self._feeds if feed not in ranges}
        if not ranges:
            await self._await_publisher()
        if not (ranges or self._published):
            await self._assignment.wait(min(1, max(_GATHER_S, self._sweep_at - monotonic())))
            return
        request.ranges = list(ranges.values())
        result = await self._transact(request)
        for feed, span in ranges.items():
            feed.position = span.end
        # Beside the next transaction, so that the store does not wait for Kafka, but after the last, to keep the order.
        await self._await_publisher()
        if result.outbox:
            self._publishing = [number for number, _ in result.outbox]
            self._publisher = asyncio.create_task(self._publish(result.outbox))
        self._tell_quality(result, swept_until)
        if result.sweep_in_ms is not None:
            self._sweep_at = min(self._sweep_at, monotonic() + result.sweep_in_ms / 1000)
        if sum(len(span.records) for span in request.ranges) < 500 and not any(feed.pause_at for feed in ranges):
            await asyncio.sleep(_GATHER_S)

    def _tell_quality(self, result: StoreResult, read_to: int | None) -> None:
        """Not through the outbox: a crash loses one transaction's counts, which is too little to move a verdict."""
        self._receipt_clock.saw(result.observed, wall_ms())
        values = result.observations, read_to and self._receipt_clock.record(read_to, self._live.config)
        if records := [(self._topics.observations, 0, value, None) for value in values if value]:
            self._writer.write(records, lambda _: None)

    async def _sweepable(self) -> int | None:
        """A time up to which every event has been read, if a sweep is due. A receipt still in Kafka is not overdue."""
        events = [feed for feed in self._feeds if feed.topic == self._topics.events]
        if self._sweep_after is None and monotonic() >= self._sweep_at:
            self._sweep_at, now_ms = monotonic() + _SWEEP_S, wall_ms()
            try:
                ends = await asyncio.to_thread(self._kafka.end_offsets, [(f.topic, f.partition) for f in events], 1)
            except KafkaException:
                return None
            self._sweep_after = now_ms, ends
        if self._sweep_after is None:
            return None
        at, ends = self._sweep_after
        if any(feed.position < ends[feed.topic, feed.partition] for feed in events):
            return None
        self._sweep_after = None
        return at

    async def _execute(self, request: StoreRequest) -> StoreResult:
        """One transaction, and then the publishing of the outbox."""
        result = await self._transact(request)
        await self._publish(result.outbox)
        return result

    async def _transact(self, request: StoreRequest) -> StoreResult:
        request.published, request.publishing, self._published = self._published, self._publishing, 0
        assignment, failures = self._assignment, 0
        while (result := await self._give(request)).error:
            failures += 1
            if failures == 2:  # a single failure is usually two trackers meeting on one row
                assignment.report(UnitState.WAITING_FOR_DATABASE)
                log.warning("tracking waits for the database", reason=result.error)
            if not assignment.active:
                raise _Superseded
            await asyncio.sleep(1 if failures > 1 else 0.01)
        if result.superseded:
            raise _Superseded
        assignment.report(UnitState.RUNNING)
        for provider, status, number in result.outcomes:
            metrics.OUTCOMES.labels(provider, status).inc(number)
        metrics.ORPHANS.inc(result.orphans_expired)
        for account in result.ambiguous:
            metrics.AMBIGUOUS.labels(account).inc()
        return result

    async def _publish(self, outbox: list[tuple[int, bytes]]) -> None:
        """A crash before the next transaction has deleted these rows publishes them again, under the same stamps."""
        for number, entry in outbox:
            records = records_of(decode_outbox_entry(entry), number, self._slot, self._topics, self._live.config)
            while some := list(islice(records, _PUBLISHED_AT_ONCE)):
                await self._writer.store(some)
            self._published = number
        self._publishing = []

    async def _await_publisher(self) -> None:
        """Raises WriteFailed."""
        if self._publisher:
            await self._publisher
            self._publisher = None

    async def _give(self, request: StoreRequest) -> StoreResult:
        # A new number for each try: one that seemed to fail may have been committed.
        request.origin, request.config_format = Stamp(self._run_name, next(self._requests)), self._live.config.format
        request.is_spread = any(provider.spread_tracking for provider in self._live.config.providers.values())
        return await self._store.give(request)
