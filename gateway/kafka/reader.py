"""Reads assigned partitions on a thread, into bounded buffers that the event loop drains.

The consumer is touched by that thread alone. It joins no group: ownership comes from `gateway.cluster`,
and offsets are committed only so that standard tools can show lag. A commit's metadata says how many records after its
offset are finished too.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from operator import methodcaller

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, Message, TopicPartition

from gateway.kafka import clients
from gateway.model.records import REWOUND, Incoming
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.cpu_priority import batch_threads
from gateway.runtime.logs import log

_BUFFERED_RECORDS = 60_000  # shared by a reader's feeds
_BUFFERED_BYTES = 16_000_000  # for each feed
_STALLED_S = 15
_METADATA_S = 0.25  # for which the topics' leaders are not looked up again
_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)
_PASSED = "passed="
_timestamp = methodcaller("timestamp")


class Feed:
    """The buffer into which a reader puts one partition's records, from `start`, which may be a logical offset.

    An earlier owner read up to `seen_to`, and all that it read was appended before `since_ms`. A newer record
    below that offset shows that a broker lost the log's tail, and has given its offsets out again.
    """

    def __init__(
        self, topic: str, partition: int, start: int, wake: Callable[[], None], seen_to: int = 0, since_ms: int = 0
    ) -> None:
        self.topic, self.partition = topic, partition
        self.wake = wake
        self.records: deque[Incoming] = deque()
        self.position = -1  # set by the owner: everything below is finished
        self.passed = 0  # and so are this many records after it
        self.end = -1  # the partition's end, as last heard
        self.problem = ""
        # The rest belongs to the reader's thread.
        self.next_offset, self.since_ms = start, since_ms
        self.unchecked = (seen_to, since_ms) if seen_to and since_ms else None
        self.committed = -1, 0
        self.pause_at = 0  # the buffer's length when it was paused, or 0
        self.out_of_range = self.reused = False

    def at(self, offset: int = -1001) -> list[TopicPartition]:
        return [TopicPartition(self.topic, self.partition, offset)]


class Reader:
    """One Kafka consumer and its thread, which fill any number of feeds.

    A feed that is full is paused until it is half empty. `on_death` is called on the loop if the thread fails.
    """

    def __init__(
        self, settings: dict[str, str], group: str, on_death: Callable[[BaseException], None], **tuning: int
    ) -> None:
        self._consumer: Consumer = clients.consumer(settings, group, **tuning)
        self._loop = asyncio.get_running_loop()
        self._on_death = on_death
        self._feeds: dict[tuple[str | None, int | None], Feed] = {}
        self._changes: deque[tuple[Feed, bool]] = deque()  # for the thread: a feed, and whether to open or drop it
        self._changed = threading.Event()
        self._partitions: dict[str, int] = {}
        self._closing = self._doubts_leaders = False
        self._polled_at = self._committed_at = self._learned_at = self._refreshed_at = monotonic()
        self._thread = threading.Thread(target=self._run, name=group, daemon=True)
        with batch_threads():
            self._thread.start()

    def open(self, feed: Feed) -> Feed:
        self._changes.append((feed, True))
        self._changed.set()
        return feed

    def drop(self, feed: Feed) -> None:
        self._changes.append((feed, False))

    def refresh(self) -> None:
        """Has the leaders looked up soon. Reading waits for that, so call it only when nothing is coming."""
        self._doubts_leaders = True

    def close(self) -> None:
        self._closing = True
        self._changed.set()

    def join(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def feeds(self) -> list[Feed]:
        return list(self._feeds.values())

    def paused(self) -> list[Feed]:
        return [feed for feed in self.feeds() if feed.pause_at]

    def problems(self) -> list[str]:
        found = [f"{feed.topic}: {feed.problem}" for feed in self.feeds() if feed.problem]
        if monotonic() - self._polled_at > _STALLED_S:
            found.append(f"the consumer {self._thread.name} is stalled")
        return found

    def _run(self) -> None:
        try:
            while not self._closing:
                self._apply_changes()
                self._polled_at = monotonic()
                if self._feeds:
                    self._read()
                    self._maintain()
                else:
                    self._changed.wait(1)
                    self._changed.clear()
                    self._consumer.poll(0)
            self._apply_changes()
            self._consumer.close()
        except Exception as error:  # noqa: BLE001 (the node must not outlive its reader)
            if not self._closing:
                self._loop.call_soon_threadsafe(self._on_death, error)

    def _apply_changes(self) -> None:
        changes = [self._changes.popleft() for _ in range(len(self._changes))]
        for feed, opening in changes:
            key = feed.topic, feed.partition
            if opening:
                self._feeds[key] = feed
                start = min(feed.next_offset, feed.unchecked[0] - 1) if feed.unchecked else feed.next_offset
                self._consumer.incremental_assign(feed.at(start))
            elif self._feeds.get(key) is feed:
                del self._feeds[key]
                self._commit([feed])
                self._consumer.resume(feed.at())  # a pause would outlast the assignment
                self._consumer.incremental_unassign(feed.at())
        self._learn([feed for feed, opening in changes if opening])
        if self._doubts_leaders and monotonic() - self._refreshed_at >= _METADATA_S:
            self._refresh_leaders()

    def _learn(self, feeds: list[Feed]) -> None:
        """Left alone, the client takes a second to find a new topic or leader, and minutes to find a new partition."""
        known = self._partitions if monotonic() - self._learned_at < _METADATA_S else {}
        if any(feed.partition >= known.get(feed.topic, 0) for feed in feeds):
            try:
                topics = self._consumer.list_topics(timeout=2).topics
            except KafkaException:
                return
            self._partitions = {name: len(topic.partitions) for name, topic in topics.items()}
            self._learned_at = monotonic()

    def _refresh_leaders(self) -> None:
        """Asks only for the topics that are read, as this is repeated for as long as the brokers are in trouble."""
        self._doubts_leaders = False
        with suppress(KafkaException):
            for topic in {feed.topic for feed in self._feeds.values()}:
                self._consumer.list_topics(topic, timeout=1)
        self._refreshed_at = monotonic()

    def _read(self) -> None:
        # consume() alone would wait out its timeout for a full batch.
        paused = any(feed.pause_at for feed in self._feeds.values())
        first = self._consumer.poll(0.01 if paused else 0.1)
        if first is None:
            return
        by_feed: dict[tuple[str | None, int | None], list[Message]] = {}
        for message in (first, *self._consumer.consume(2000, 0)):
            if (error := message.error()) is not None:
                self._note(error, self._feeds.get((message.topic(), message.partition())))
            else:
                by_feed.setdefault((message.topic(), message.partition()), []).append(message)
        woken = [self._append(self._feeds[key], batch) for key, batch in by_feed.items() if key in self._feeds]
        self._loop.call_soon_threadsafe(_wake, woken)

    def _append(self, feed: Feed, batch: list[Message]) -> Feed:
        if feed.unchecked and not (batch := _check(feed, feed.unchecked, batch)):
            return feed
        records = [(m.offset() or 0, m.value() or b"", m.key()) for m in batch]
        feed.next_offset, feed.problem = records[-1][0] + 1, ""
        # The last record is not the latest if the broker's clock stepped back.
        feed.since_ms = max(feed.since_ms, max(map(_timestamp, batch))[1] + 1)
        feed.records.extend(records)
        feed.end = max(feed.next_offset, self._consumer.get_watermark_offsets(feed.at()[0], cached=True)[1])
        limit = max(500, min(20_000, _BUFFERED_RECORDS // len(self._feeds)))
        waiting = len(feed.records)
        if not feed.pause_at and (waiting > limit or waiting * len(records[-1][1]) > _BUFFERED_BYTES):
            feed.pause_at = waiting
            self._consumer.pause(feed.at())
        return feed

    def _note(self, error: KafkaError, feed: Feed | None) -> None:
        if error.fatal():
            raise KafkaException(error)
        if feed is not None and error.code() in _OUT_OF_RANGE:
            feed.out_of_range = True
        elif feed is not None and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            feed.problem = error.str()
        log.warning("Kafka reports a read error", reason=error.str(), topic=feed and feed.topic)

    def _maintain(self) -> None:
        for feed in self._feeds.values():
            if feed.pause_at and len(feed.records) <= feed.pause_at // 2:
                self._resume(feed)
            if feed.out_of_range:
                self._recover(feed)
        if self._polled_at - self._committed_at > 2:
            self._committed_at = self._polled_at
            self._commit(self.feeds())

    def _resume(self, feed: Feed) -> None:
        feed.pause_at = 0
        self._consumer.resume(feed.at())
        # Resuming does not wake the client's fetcher, which would sleep on for up to a second. Seeking does.
        with suppress(KafkaException):
            self._consumer.seek(feed.at(feed.next_offset)[0])

    def _commit(self, feeds: list[Feed]) -> None:
        offsets = []
        for feed in feeds:
            if (latest := (feed.position, feed.passed)) != feed.committed:
                feed.committed = position, passed = latest
                offsets.append(TopicPartition(feed.topic, feed.partition, position, f"{_PASSED}{passed}"))
        if offsets:
            self._consumer.commit(offsets=offsets, asynchronous=True)

    def _recover(self, feed: Feed) -> None:
        """The position is not in the log: retention passed it, or a broker lost the log's tail."""
        try:
            low, high = self._consumer.get_watermark_offsets(feed.at()[0], timeout=2) or (-1, -1)
            target = low
            rewound = feed.reused or feed.next_offset > high
            if rewound:
                found = self._consumer.offsets_for_times(feed.at(feed.since_ms), timeout=2)[0].offset
                target = high if found == OFFSET_END else found
            elif feed.next_offset >= low:
                target = feed.next_offset
        except KafkaException:
            return
        if target < 0:
            return
        if rewound or 0 <= feed.next_offset != target:
            lost = abs(target - (feed.unchecked[0] if rewound and feed.unchecked else feed.next_offset))
            metrics.LOST.labels(feed.topic).inc(lost)
            log.error("records are gone from Kafka", topic=feed.topic, partition=feed.partition, count=lost)
            feed.records.append((target, None, REWOUND if rewound else None))
            self._loop.call_soon_threadsafe(feed.wake)
            feed.unchecked = None if rewound else feed.unchecked
        feed.next_offset, feed.out_of_range, feed.reused = target, False, False
        self._consumer.incremental_unassign(feed.at())
        self._consumer.incremental_assign(feed.at(target))


def passed_in(metadata: str | None) -> int:
    """How many records after a committed offset were finished, by its metadata. An earlier release does not say."""
    count = (metadata or "").removeprefix(_PASSED)
    return int(count) if count.isdecimal() else 0


def _check(feed: Feed, seen: tuple[int, int], batch: list[Message]) -> list[Message]:
    """The records that are wanted, up to the first whose offset was used before."""
    seen_to, since_ms = seen
    wanted: list[Message] = []
    for message in batch:
        offset = message.offset() or 0
        if feed.reused or (offset < seen_to and message.timestamp()[1] >= since_ms):
            feed.reused = feed.out_of_range = True
            return wanted
        if offset >= feed.next_offset:
            wanted.append(message)
    if offset >= seen_to - 1:
        feed.unchecked = None
    return wanted


def _wake(feeds: list[Feed]) -> None:
    for feed in feeds:
        feed.wake()
