"""Feeds the store from Kafka, and publishes their outbox to customers' queues."""

import asyncio

from confluent_kafka import KafkaException

from gateway.cluster.signals import UnitState, UnitStatus
from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Feed
from gateway.kafka.topics import BY_SMPP, BY_WEBHOOK
from gateway.model.config import Customer
from gateway.model.records import Outgoing, Stamp, encode
from gateway.queues.context import Assignment, Context
from gateway.queues.journal import dead_letter_record
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log
from gateway.tracking.correlation import OutboxReceipt
from gateway.tracking.store_process import StoreProcess
from gateway.tracking.store_requests import RecordRange, StoreRequest, StoreResult, decode_outbox_entry

_MAX_RANGE_BYTES = 1_000_000
_GATHER_S = 0.02  # between transactions that were small, so that a trickle does not cost one each
_SWEEP_S = 5
_OUTBOX_ENTRY_SPAN = 2**24  # a stamp is its entry's number times this, plus its place in the entry


class _Superseded(Exception):
    pass


def receipt_partition(customer: Customer, item: OutboxReceipt) -> int:
    """Unless the customer says otherwise, a receipt goes back the way that its message came."""
    if item.receipt.callback or customer.deliver_by == "webhook":
        return BY_WEBHOOK
    return BY_WEBHOOK if customer.deliver_by == "auto" and item.over_http else BY_SMPP


def _take_range(feed: Feed) -> RecordRange:
    span, size = RecordRange(feed.topic, feed.partition, feed.position, feed.position, []), 0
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
    def __init__(self, store: StoreProcess, kafka: Kafka, context: Context, assignment: Assignment) -> None:
        self._store, self._kafka, self._context, self._assignment = store, kafka, context, assignment
        self._slot = assignment.grant.unit.slot
        self._partitions = assignment.grant.unit.partitions(context.config.partitions)
        self._feeds: list[Feed] = []
        self._published = 0  # to be deleted from the outbox by the next request
        self._sweep_at = monotonic() + _SWEEP_S
        self._sweep_after: tuple[int, dict[tuple[str, int], int]] | None = None

    async def run(self) -> None:
        context, assignment, topics = self._context, self._assignment, self._context.topics
        partitions = context.config.partitions
        opening = [(t, p) for t in (*topics.fragments, *topics.whole, topics.events) for p in self._partitions]
        try:
            result = await self._give(StoreRequest(self._slot, wall_ms(), opening=opening))
            for (topic, partition), (offset, read_before) in zip(opening, result.positions, strict=True):
                feed = Feed(topic, partition, offset, assignment.wake.set, offset, read_before)
                feed.position = offset
                self._feeds.append(context.readers["tracker"].open(feed))
            assignment.depth = lambda: {"tracker": sum(max(0, feed.end - feed.position) for feed in self._feeds)}
            while self._on_assignment() and context.config.partitions == partitions:
                await self._turn()
            if self._published:
                await self._give(StoreRequest(self._slot, wall_ms()))
        except _Superseded:
            return
        finally:
            assignment.depth = dict
            for feed in self._feeds:
                context.readers["tracker"].drop(feed)

    def _on_assignment(self) -> bool:
        return not self._assignment.ending and self._assignment.grant.valid(monotonic())

    async def _turn(self) -> None:
        request = StoreRequest(self._slot, wall_ms())
        if (swept_until := await self._sweepable()) is not None:
            request.now_ms, request.sweep = swept_until, list(self._partitions)
        feeds = [feed for feed in self._feeds if feed.records]
        if not (feeds or request.sweep or self._published):
            await self._assignment.wait(1)
            return
        request.ranges = [_take_range(feed) for feed in feeds]
        result = await self._give(request)
        for feed, span in zip(feeds, request.ranges, strict=True):
            feed.position = span.end
        if result.more_to_sweep:
            self._sweep_at = 0
        if sum(len(span.records) for span in request.ranges) < 500:
            await asyncio.sleep(_GATHER_S)

    async def _sweepable(self) -> int | None:
        """A time up to which every event has been read. A receipt that waits in Kafka is not missing."""
        events = [feed for feed in self._feeds if feed.topic == self._context.topics.events]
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

    async def _give(self, request: StoreRequest) -> StoreResult:
        request.published, assignment, failures = self._published, self._assignment, 0
        while (result := await self._store.give(request)).error:
            failures += 1
            if failures == 2:  # a single failure is usually two trackers meeting on one row
                assignment.grant.status = UnitStatus(UnitState.WAITING_FOR_DATABASE)
                log.warning("tracking waits for the database", reason=result.error)
            if not self._on_assignment():
                raise _Superseded
            await asyncio.sleep(1 if failures > 1 else 0.01)
        if result.superseded:
            raise _Superseded
        assignment.grant.status, self._published = UnitStatus(UnitState.RUNNING), 0
        for provider, status, count in result.outcomes:
            metrics.OUTCOMES.labels(provider, status).inc(count)
        metrics.ORPHANS.inc(result.orphans_expired)
        # The outbox is committed. A crash before it is cleared publishes it again, under the same stamps.
        for number, entry in result.outbox:
            records = self._unpack(number, entry)
            for at in range(0, len(records), 10_000):
                await self._context.writer.store(records[at : at + 10_000])
            self._published = number
        return result

    def _unpack(self, number: int, value: bytes) -> list[Outgoing]:
        config, topics, entry = self._context.config, self._context.topics, decode_outbox_entry(value)
        records = [dead_letter_record(topics.dead_letters, letter) for letter in entry.dead_letters]
        source = f"tracker{self._slot}@{config.version}"
        for place, item in enumerate(entry.receipts):
            if customer := config.customers.get(item.customer):
                item.receipt.stamp = Stamp(source, number * _OUTBOX_ENTRY_SPAN + place)
                partition = receipt_partition(customer, item)
                records.append((topics.customer(customer.name), partition, encode(item.receipt), None))
        return records


async def run_tracker(store: StoreProcess, kafka: Kafka, context: Context, assignment: Assignment) -> None:
    await Tracker(store, kafka, context, assignment).run()
