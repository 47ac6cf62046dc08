"""Passes messages and events from Kafka to the tracking store, and publishes its outbox to customers' queues."""

import asyncio
from dataclasses import dataclass

from confluent_kafka import KafkaException

from gateway.cluster.signals import UnitState
from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Feed, Reader
from gateway.kafka.writer import Writer
from gateway.model.records import Outgoing, Stamp
from gateway.queues.assignment import Assignment
from gateway.queues.journal import dead_letter_record
from gateway.routing.live import LiveConfig
from gateway.routing.return_path import delivery_record, receipt_way
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log
from gateway.tracking.store_process import StoreProcess
from gateway.tracking.store_requests import RecordRange, StoreRequest, StoreResult, decode_outbox_entry

_MAX_RANGE_BYTES = 1_000_000
_GATHER_S = 0.02  # between transactions that were small, so that a trickle does not cost one each
_SWEEP_S = 5
_OUTBOX_ENTRY_SPAN = 2**24  # a stamp is its entry's number times this, plus its place in the entry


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

    async def run(self, assignment: Assignment) -> None:
        await Tracker(self, assignment).run()


def _take_range(feed: Feed) -> RecordRange:
    span = RecordRange(topic=feed.topic, partition=feed.partition, start=feed.position, end=feed.position, records=[])
    size = 0
    while feed.records and size < _MAX_RANGE_BYTES:
        offset, value, _ = feed.records.popleft()
        span.end = offset
        if value is not None:
            span.records.append((offset, value))
            span.end += 1
            size += len(value)
    span.read_before_ms = feed.since_ms
    return span


class Tracker:
    """Tracks some partitions of the message and event topics.

    It needs no runner, as its positions are in the database: a transaction that finds them moved changes nothing,
    which is what stops a former owner.
    """

    def __init__(self, tracking: Tracking, assignment: Assignment) -> None:
        self._store, self._kafka, self._topics = tracking.store, tracking.kafka, tracking.kafka.topics
        self._reader, self._writer, self._live = tracking.reader, tracking.writer, tracking.live
        self._assignment, self._slot = assignment, assignment.unit.slot
        self._partitions = assignment.unit.partitions(self._live.config.partitions)
        self._feeds: list[Feed] = []
        self._published = 0  # to be deleted from the outbox by the next request
        self._sweep_at = monotonic() + _SWEEP_S
        self._sweep_after: tuple[int, dict[tuple[str, int], int]] | None = None

    async def run(self) -> None:
        assignment, topics, partitions = self._assignment, self._topics, self._live.config.partitions
        opening = [(t, p) for t in (*topics.fragments, *topics.whole, topics.events) for p in self._partitions]
        try:
            result = await self._execute(StoreRequest(self._slot, wall_ms(), opening=opening))
            for (topic, partition), (offset, read_before) in zip(opening, result.positions, strict=True):
                feed = Feed(topic, partition, offset, assignment.wake.set, offset, read_before)
                feed.position = offset
                self._feeds.append(self._reader.open(feed))
            assignment.depth = lambda: {"tracker": sum(max(0, feed.end - feed.position) for feed in self._feeds)}
            while assignment.active and self._live.config.partitions == partitions:
                await self._track_batch()
            if self._published:
                await self._execute(StoreRequest(self._slot, wall_ms()))
        except _Superseded:
            return
        finally:
            assignment.depth = dict
            for feed in self._feeds:
                self._reader.drop(feed)

    async def _track_batch(self) -> None:
        request = StoreRequest(self._slot, wall_ms())
        if (swept_until := await self._sweepable()) is not None:
            request.now_ms, request.sweep = swept_until, list(self._partitions)
        feeds = [feed for feed in self._feeds if feed.records]
        if not (feeds or request.sweep or self._published):
            await self._assignment.wait(1)
            return
        request.ranges = [_take_range(feed) for feed in feeds]
        result = await self._execute(request)
        for feed, span in zip(feeds, request.ranges, strict=True):
            feed.position = span.end
        if result.more_to_sweep:
            self._sweep_at = 0
        if sum(len(span.records) for span in request.ranges) < 500:
            await asyncio.sleep(_GATHER_S)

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
        request.published, assignment, failures = self._published, self._assignment, 0
        while (result := await self._store.give(request)).error:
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
        self._published = 0
        for provider, status, count in result.outcomes:
            metrics.OUTCOMES.labels(provider, status).inc(count)
        metrics.ORPHANS.inc(result.orphans_expired)
        # The outbox is committed. A crash before it is cleared publishes it again, under the same stamps.
        for number, entry in result.outbox:
            records = self._unpack(number, entry)
            for at in range(0, len(records), 10_000):
                await self._writer.store(records[at : at + 10_000])
            self._published = number
        return result

    def _unpack(self, number: int, value: bytes) -> list[Outgoing]:
        config, topics, entry = self._live.config, self._topics, decode_outbox_entry(value)
        records = [dead_letter_record(topics.dead_letters, letter) for letter in entry.dead_letters]
        source = f"tracker{self._slot}@{config.version}"
        for place, item in enumerate(entry.receipts):
            if customer := config.customers.get(item.customer):
                item.receipt.stamp = Stamp(source, number * _OUTBOX_ENTRY_SPAN + place)
                way = receipt_way(customer, item.receipt, over_http=item.over_http)
                records.append(delivery_record(topics, config, customer.name, way, item.receipt))
        return records
