"""Writes batches to Kafka from the event loop.

Delivery reports are polled on the loop, and only while a write is outstanding. A polling thread would
have to win the interpreter lock back for each record.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from gateway.kafka import clients
from gateway.model.records import Outgoing
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

_GRACE_S = 0.25  # for which a producer that is being given up may still get the answers that are on their way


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

    def report(self, error: KafkaError | None, message: Message) -> None:
        self.left -= 1
        if error is not None:
            self.failed.add(message.value())
            self.error = f"{message.topic()}: {error.str()}"
        elif not self.left:
            self.last_offset = message.offset() or 0

    def fail_from(self, index: int, reason: str) -> None:
        self.failed.update(record[2] for record in self.records[index:])
        self.left -= len(self.records) - index
        self.error = reason


class Writer:
    """A Kafka producer for the event loop.

    With a timeout, a write fails after that long, and others of that moment may be stored twice. With None it is
    retried until Kafka takes it, and no record is stored after one that failed, so a reader never sees a later record
    without the earlier.
    """

    def __init__(self, settings: dict[str, str], timeout_s: float | None) -> None:
        self._create = partial(clients.producer, settings, timeout_s)
        self._producer = self._create()
        self._loop = asyncio.get_running_loop()
        self._batches: list[Batch] = []
        self._timer: asyncio.TimerHandle | None = None
        self._idle_polls = 0

    def write(self, records: Sequence[Outgoing], done: Callable[[Batch], None]) -> None:
        """Calls `done` later, on the loop. After a record that is refused outright, none is tried."""
        batch = Batch(records, done)
        produce, report = self._producer.produce, batch.report
        queued = 0
        try:
            for topic, partition, value, key in records:
                produce(topic, value, key, partition, report)
                queued += 1
        except (BufferError, KafkaException) as error:
            batch.fail_from(queued, f"{records[queued][0]}: {error}")
            self.refresh(records[queued][0])
        self._batches.append(batch)
        if self._timer is None or self._idle_polls > 50:
            self._idle_polls = 0
            self._poll_in(0.001)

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
            self._producer = self._create()
            for batch in self._batches:
                batch.fail_from(0, "the producer failed")
        finished = [batch for batch in self._batches if batch.left <= 0]
        self._idle_polls = 0 if finished else self._idle_polls + 1
        if finished:
            self._batches = [batch for batch in self._batches if batch.left > 0]
        if self._batches:
            self._poll_in(0.001 if self._idle_polls <= 50 else 0.02)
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
            self._producer, self._batches = self._create(), []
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
                batch.fail_from(0, "no report")
            if batch.error:
                batch.error = f"no answer within {self._timeout_s:g} s ({batch.error})"
            self._loop.call_soon(batch.done, batch)
        await asyncio.to_thread(only_reference.clear)
