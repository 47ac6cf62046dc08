"""Writes batches to Kafka from the event loop.

Delivery reports are polled on the loop, and only while a write is outstanding. A polling thread would
have to win the interpreter lock back for each record.

A partition has one request under way at a time, and further records wait here for the next. There are two reasons:

- librdkafka sends a request for each partition, and a broker serves one connection's requests one after another, each
  until it is replicated. Several small requests for a partition therefore only make all partitions wait longer.
- Its idempotent producer (2.16) sends a partition nothing more while five records await their answer. If it is given
  further ones meanwhile, its thread spins, and takes a whole core until the answer comes.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from operator import itemgetter

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from gateway.kafka import clients
from gateway.model.records import Outgoing
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

_GRACE_S = 0.25  # for which a producer that is being given up may still get the answers that are on their way
_JOIN_S = 0.0008  # records that come this soon after others still join their request, as the client lingers for 1 ms
_MAX_HELD = 20_000  # records of one partition. Beyond it the client gets them, so that its limits bound the memory
_POLL_S, _SLOW_POLL_S, _STALLED_POLL_S = 0.001, 0.005, 0.02
_POLLS_A_WRITE = 8  # a slower Kafka is polled less often, within those bounds
_STALLED_POLLS = 50  # in a row, that finished nothing
_PLACE = itemgetter(0, 1)


class WriteFailed(Exception):
    """Kafka did not confirm a batch. Some or all of it may have been stored all the same."""


class Batch:
    """One call's records and their result. `failed` holds the values that Kafka did not confirm."""

    __slots__ = ("began_at", "done", "error", "failed", "last_offset", "left", "records")

    def __init__(self, records: Sequence[Outgoing], done: Callable[["Batch"], None]) -> None:
        self.records = records
        self.done = done
        self.began_at = monotonic()
        self.left = len(records)
        self.failed: set[bytes | None] = set()
        self.error = ""
        self.last_offset = -1

    def fail(self, records: Sequence[Outgoing], reason: str) -> None:
        self.failed.update(record[2] for record in records)
        self.left -= len(records)
        self.error = reason


class _Partition:
    """How many of one partition's records the client has, and those that wait to be given to it."""

    __slots__ = ("given_at", "held", "held_records", "unanswered")

    def __init__(self) -> None:
        self.unanswered = self.held_records = 0
        self.given_at = 0.0  # the first of the unanswered ones
        self.held: list[tuple[Batch, list[Outgoing]]] = []

    def report(self, batch: Batch, error: KafkaError | None, message: Message) -> None:
        self.unanswered -= 1
        batch.left -= 1
        if error is not None:
            batch.failed.add(message.value())
            batch.error = f"{message.topic()}: {error.str()}"
        elif not batch.left:
            batch.last_offset = message.offset() or 0


class Writer:
    """A Kafka producer for the event loop.

    With a timeout, a write fails after that long, and others of that moment may be stored twice. With None it is
    retried until Kafka takes it, and no record is stored after one that failed, so a reader never sees a later record
    without the earlier.
    """

    def __init__(self, settings: dict[str, str], timeout_s: float | None, *, may_repeat: bool = False) -> None:
        self._create = partial(clients.producer, settings, timeout_s, may_repeat=may_repeat)
        self._producer = self._create()
        self._loop = asyncio.get_running_loop()
        self._batches: list[Batch] = []
        self._partitions: dict[tuple[str, int], _Partition] = {}  # those with records that are unanswered or held
        self._join_s = math.inf if may_repeat else _JOIN_S  # waiting here would add to the time of heartbeats
        self._timer: asyncio.TimerHandle | None = None
        self._idle_polls, self._poll_s = 0, _POLL_S

    def write(self, records: Sequence[Outgoing], done: Callable[[Batch], None]) -> None:
        """Calls `done` later, on the loop. After a record that is refused outright, none of its partition is tried."""
        batch, by_place = Batch(records, done), dict[tuple[str, int], list[Outgoing]]()
        for place, run in groupby(records, _PLACE):
            by_place.setdefault(place, []).extend(run)
        for place, some in by_place.items():
            partition = self._partitions.get(place) or self._partitions.setdefault(place, _Partition())
            partition.held.append((batch, some))
            partition.held_records += len(some)
            self._release(partition)
        self._batches.append(batch)
        if self._timer is None or self._idle_polls > _STALLED_POLLS:
            self._idle_polls = 0
            self._poll_in(self._poll_s)

    async def store(self, records: Sequence[Outgoing]) -> int:
        """Returns the last record's offset. Raises WriteFailed."""
        # Not the batch itself: that cycle would keep its records until the next collection, which is rare.
        future: asyncio.Future[tuple[str, int]] = self._loop.create_future()
        self.write(records, lambda b: None if future.done() else future.set_result((b.error, b.last_offset)))
        error, last_offset = await future
        if error:
            raise WriteFailed(error)
        return last_offset

    def close(self) -> None:
        self._producer.purge()
        if self._timer:
            self._timer.cancel()

    def refresh(self, topic: str | None = None) -> None:
        """Fetches metadata for the topic, or for all. The client would take minutes to notice a new partition."""
        asked = self._loop.run_in_executor(None, self._producer.list_topics, topic, 2)
        asked.add_done_callback(lambda future: future.exception())

    def _release(self, partition: _Partition) -> None:
        """Gives the client all the partition's held records, unless a request is under way."""
        now = monotonic()
        if not partition.unanswered:
            partition.given_at = now
        elif now - partition.given_at > self._join_s and partition.held_records <= _MAX_HELD:
            return
        held, partition.held, partition.held_records = partition.held, [], 0
        produce = self._producer.produce
        for batch, records in held:
            report, queued = partial(partition.report, batch), 0
            try:
                for topic, number, value, key in records:
                    produce(topic, value, key, number, report)
                    queued += 1
            except (BufferError, KafkaException) as error:
                batch.fail(records[queued:], f"{topic}: {error}")
                self.refresh(topic)
            partition.unanswered += queued

    def _replace_producer(self) -> None:
        """The caller must fail every batch that is left, as nothing more of those is written."""
        self._producer, self._partitions = self._create(), {}

    def _poll_in(self, delay_s: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(delay_s, self._poll)

    def _poll(self) -> None:
        self._timer = None
        try:
            self._producer.poll(0)
        except (KafkaException, SystemError) as error:
            log.error("replacing a failed Kafka producer", reason=str(error.__cause__ or error))
            self._replace_producer()
            for batch in self._batches:
                batch.fail(batch.records, "the producer failed")
        for place, partition in list(self._partitions.items()):
            if partition.held:
                self._release(partition)
            elif not partition.unanswered:
                del self._partitions[place]
        finished = [batch for batch in self._batches if batch.left <= 0]
        self._idle_polls = 0 if finished else self._idle_polls + 1
        if finished:
            self._batches = [batch for batch in self._batches if batch.left > 0]
            took_s = monotonic() - finished[-1].began_at
            self._poll_s = min(_SLOW_POLL_S, max(_POLL_S, took_s / _POLLS_A_WRITE))
        if self._batches:
            self._poll_in(self._poll_s if self._idle_polls <= _STALLED_POLLS else _STALLED_POLL_S)
        for batch in finished:
            batch.done(batch)


class AtMostOnceWriter(Writer):
    """A writer whose writes fail after `timeout_s`, and never store a record twice.

    When a record times out in Kafka's client, the client starts a new producer epoch. It then sends again the younger
    records that still await their answer, and the broker cannot tell those from new ones. So the client's own timeout
    is never reached here: the producer is replaced shortly before ours, and all that it has left then fails.
    """

    def __init__(self, settings: dict[str, str], timeout_s: float) -> None:
        super().__init__(settings, 20 * timeout_s)
        self._timeout_s = timeout_s
        self._abandoning: set[asyncio.Task[None]] = set()

    def _poll(self) -> None:
        super()._poll()
        if self._batches and monotonic() > self._batches[0].began_at + self._timeout_s - _GRACE_S:
            task = self._loop.create_task(self._abandon([self._producer], self._batches))
            self._abandoning.add(task)
            task.add_done_callback(self._abandoning.discard)
            self._replace_producer()
            self._batches = []
            self.refresh()

    async def _abandon(self, only_reference: list[Producer], batches: list[Batch]) -> None:
        """Purging and destroying a producer wait for its threads, so neither is done on the loop."""

        def purge() -> None:
            with suppress(KafkaException, SystemError):
                only_reference[0].purge()
                only_reference[0].flush(1)  # serves the reports, which touch nothing but these batches

        await asyncio.sleep(_GRACE_S)
        await asyncio.to_thread(purge)
        for batch in batches:
            if batch.left > 0:
                batch.fail(batch.records, "no report")
            if batch.error:
                batch.error = f"no answer within {self._timeout_s:g} s ({batch.error})"
            self._loop.call_soon(batch.done, batch)
        await asyncio.to_thread(only_reference.clear)
