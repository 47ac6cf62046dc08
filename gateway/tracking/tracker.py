"""Feeds the books from Kafka, and publishes their outbox to customers' queues."""

import asyncio

from confluent_kafka import KafkaException

from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Feed
from gateway.kafka.topics import BY_SMPP, BY_WEBHOOK
from gateway.model.config import Customer
from gateway.model.records import Outgoing, Stamp, encode
from gateway.queues.context import Context, Duty
from gateway.queues.journal import dead_letter_record
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log
from gateway.tracking.correlation import Mail
from gateway.tracking.store_process import Clerk
from gateway.tracking.store_requests import Order, Result, Slice, decode_parcel

_MAX_SLICE_BYTES = 1_000_000
_GATHER_S = 0.02  # between transactions that were small, so that a trickle does not cost one each
_SWEEP_S = 5
_PARCEL_SPAN = 2**24  # a stamp is its parcel's number times this, plus its place in the parcel


class _Superseded(Exception):
    pass


def receipt_partition(customer: Customer, mail: Mail) -> int:
    """Unless the customer says otherwise, a receipt goes back the way that its message came."""
    if mail.notice.callback or customer.deliver_by == "webhook":
        return BY_WEBHOOK
    return BY_WEBHOOK if customer.deliver_by == "auto" and mail.over_http else BY_SMPP


def _take_slice(feed: Feed) -> Slice:
    piece, size = Slice(feed.topic, feed.partition, feed.position, feed.position, []), 0
    while feed.records and size < _MAX_SLICE_BYTES:
        offset, value, _ = feed.records.popleft()
        piece.end = offset
        if value is not None:
            piece.records.append((offset, value))
            piece.end += 1
            size += len(value)
    piece.read_before_ms = feed.since_ms
    return piece


class Tracker:
    def __init__(self, clerk: Clerk, kafka: Kafka, context: Context, duty: Duty) -> None:
        self._clerk, self._kafka, self._context, self._duty = clerk, kafka, context, duty
        self._slot = duty.grant.unit.slot
        self._partitions = duty.grant.unit.partitions(context.config.partitions)
        self._feeds: list[Feed] = []
        self._published = 0  # to be deleted from the outbox by the next order
        self._sweep_at = monotonic() + _SWEEP_S
        self._sweep_after: tuple[int, dict[tuple[str, int], int]] | None = None

    async def run(self) -> None:
        context, duty, topics = self._context, self._duty, self._context.topics
        partitions = context.config.partitions
        opening = [(t, p) for t in (*topics.fragments, *topics.whole, topics.events) for p in self._partitions]
        try:
            result = await self._give(Order(self._slot, wall_ms(), opening=opening))
            for (topic, partition), (offset, read_before) in zip(opening, result.positions, strict=True):
                feed = Feed(topic, partition, offset, duty.wake.set, offset, read_before)
                feed.position = offset
                self._feeds.append(context.readers["tracker"].open(feed))
            duty.depth = lambda: {"tracker": sum(max(0, feed.end - feed.position) for feed in self._feeds)}
            while self._on_duty() and context.config.partitions == partitions:
                await self._turn()
            if self._published:
                await self._give(Order(self._slot, wall_ms()))
        except _Superseded:
            return
        finally:
            duty.depth = dict
            for feed in self._feeds:
                context.readers["tracker"].drop(feed)

    def _on_duty(self) -> bool:
        return not self._duty.ending and self._duty.grant.valid(monotonic())

    async def _turn(self) -> None:
        order = Order(self._slot, wall_ms())
        if (swept_until := await self._sweepable()) is not None:
            order.now_ms, order.sweep = swept_until, list(self._partitions)
        feeds = [feed for feed in self._feeds if feed.records]
        if not (feeds or order.sweep or self._published):
            await self._duty.wait(1)
            return
        order.slices = [_take_slice(feed) for feed in feeds]
        result = await self._give(order)
        for feed, piece in zip(feeds, order.slices, strict=True):
            feed.position = piece.end
        if result.more_to_sweep:
            self._sweep_at = 0
        if sum(len(piece.records) for piece in order.slices) < 500:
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

    async def _give(self, order: Order) -> Result:
        order.published, duty, failures = self._published, self._duty, 0
        while (result := await self._clerk.give(order)).error:
            failures += 1
            if failures == 2:  # a single failure is usually two trackers meeting on one row
                duty.grant.state = "waiting for the database"
                log.warning("tracking waits for the database", reason=result.error)
            if not self._on_duty():
                raise _Superseded
            await asyncio.sleep(1 if failures > 1 else 0.01)
        if result.superseded:
            raise _Superseded
        duty.grant.state, self._published = "running", 0
        for provider, status, count in result.outcomes:
            metrics.OUTCOMES.labels(provider, status).inc(count)
        metrics.ORPHANS.inc(result.orphans_expired)
        # The outbox is committed. A crash before it is cleared publishes it again, under the same stamps.
        for number, parcel in result.outbox:
            records = self._unpack(number, parcel)
            for at in range(0, len(records), 10_000):
                await self._context.writer.store(records[at : at + 10_000])
            self._published = number
        return result

    def _unpack(self, number: int, value: bytes) -> list[Outgoing]:
        config, topics, parcel = self._context.config, self._context.topics, decode_parcel(value)
        records = [dead_letter_record(topics.dead_letters, letter) for letter in parcel.dead_letters]
        source = f"tracker{self._slot}@{config.version}"
        for place, mail in enumerate(parcel.mail):
            if customer := config.customers.get(mail.customer):
                mail.notice.stamp = Stamp(source, number * _PARCEL_SPAN + place)
                partition = receipt_partition(customer, mail)
                records.append((topics.customer(customer.name), partition, encode(mail.notice), None))
        return records


async def run_tracker(clerk: Clerk, kafka: Kafka, context: Context, duty: Duty) -> None:
    await Tracker(clerk, kafka, context, duty).run()
