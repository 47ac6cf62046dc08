"""Follows the heartbeats and the configuration on one consumer, and gives snapshots of the cluster."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from confluent_kafka import KafkaException, Message, TopicPartition

from gateway.audit.facts import Cluster, Gone
from gateway.cluster.member import BEAT_S, LEASE_S
from gateway.cluster.signals import Heartbeat, SparkBeat, decode_signal, decode_spark_beat
from gateway.kafka import clients
from gateway.kafka.blocking import Kafka
from gateway.local.processes import has_ended_here
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.model.records import UNREADABLE
from gateway.registry.config_record import ConfigDecoder, newest_first, recency
from gateway.runtime.clock import monotonic, wall_ms

_HISTORY = 5000  # heartbeats read at the start: twenty minutes of two nodes
_CONFIG_HISTORY = 4  # two changes at once may be published out of order, and each can be two records
_FORGET_MS = 600_000
_SPARK_SILENCE_MS = 20_000
_TIMEOUT_S = 10
_RECENT_BEATS = 120  # about a minute


@dataclass
class _Heard:
    """A node's latest heartbeat, and the broker's timestamps of its recent ones."""

    beat: Heartbeat
    times: deque[int] = field(default_factory=lambda: deque(maxlen=_RECENT_BEATS))


class Listener:
    """A reader of the nodes' and Spark's heartbeats and of the configuration. It keeps its place between calls.

    It is not thread-safe. It raises OperatorError or KafkaException when Kafka does not answer.
    """

    def __init__(self, kafka: Kafka) -> None:
        self._kafka, topics = kafka, kafka.topics
        self._nodes: dict[str, _Heard] = {}
        self._drivers: dict[str, tuple[int, SparkBeat]] = {}
        self._config, self._decoder = Config(), ConfigDecoder()
        self._config_records: list[bytes] = []  # read since the last snapshot
        history = {topics.heartbeats: _HISTORY, topics.spark_heartbeats: 100, topics.config: _CONFIG_HISTORY}
        ends = kafka.end_offsets([(topic, 0) for topic in history if kafka.partition_count(topic)], _TIMEOUT_S)
        self._next = {topic: max(0, end - history[topic]) for (topic, _), end in ends.items()}
        extra = {"auto.offset.reset": "earliest", "enable.partition.eof": True}
        self._consumer = clients.consumer(kafka.settings, topics.group("cli"), **extra)
        self._consumer.assign([TopicPartition(topic, 0, offset) for topic, offset in self._next.items()])

    def close(self) -> None:
        self._consumer.close()

    @property
    def config_offset(self) -> int:
        """The offset of the first record of the configuration that has not been read."""
        return self._next.get(self._kafka.topics.config, 0)

    def look(self, listen_s: float = 0) -> Cluster:
        """Reads to the topics' ends, listens for `listen_s` more, and returns a snapshot.

        It also waits for one new heartbeat, whose timestamp gives the broker's time. If a whole lease passes without
        one, no node is alive.
        """
        ends = self._kafka.end_offsets([(topic, 0) for topic in self._next], _TIMEOUT_S) if self._next else {}
        deadline = monotonic() + _TIMEOUT_S
        while any(self._next[topic] < end for (topic, _), end in ends.items()):
            if monotonic() > deadline:
                raise OperatorError("Kafka did not answer a read of the heartbeats.")
            self._poll()
        started, now_ms = monotonic(), None
        while monotonic() - started < max(listen_s, 0 if now_ms else LEASE_S):
            now_ms = self._poll() or now_ms
        # Heartbeats may have queued up while this process was busy. Left unread, they would look like silence.
        while at := self._poll(0):
            now_ms = at
        return self._cluster(now_ms or wall_ms(), any_alive=now_ms is not None)

    def _poll(self, timeout_s: float = BEAT_S / 2) -> int | None:
        """Takes in one record. Returns the broker's timestamp if it was a node's heartbeat."""
        record = self._consumer.poll(timeout_s)
        if record is None:
            return None
        topic, offset, error = record.topic() or "", record.offset() or 0, record.error()
        if error is None:
            self._next[topic] = offset + 1
            try:
                return self._take(record)
            except UNREADABLE:
                return None
        if error.code() == error._PARTITION_EOF:
            self._next[topic] = offset  # retention may have left nothing before the end
        elif error.fatal():
            raise KafkaException(error)
        return None

    def _take(self, record: Message) -> int | None:
        value, at, topics = record.value() or b"", record.timestamp()[1], self._kafka.topics
        if record.topic() == topics.config:
            self._config_records.append(value)
        elif record.topic() == topics.spark_heartbeats:
            driver = decode_spark_beat(value)
            self._drivers[driver.instance] = at, driver
        elif isinstance(beat := decode_signal(value), Heartbeat):
            heard = self._nodes.setdefault(beat.instance, _Heard(beat))
            heard.beat = beat
            heard.times.append(at)
            return at
        return None

    def _newest_config(self) -> Config:
        """Decodes only the newest readable record, and of that only the entries that changed."""
        records, self._config_records = newest_first(self._config_records), []
        for record in records:
            if recency(record.header) >= recency(self._config):
                with suppress(ValueError):
                    self._config = self._decoder.decode(record)
                    break
        return self._config

    def _cluster(self, now_ms: int, *, any_alive: bool) -> Cluster:
        self._nodes = {key: h for key, h in self._nodes.items() if now_ms - h.times[-1] < _FORGET_MS}
        self._drivers = {key: d for key, d in self._drivers.items() if now_ms - d[0] < _SPARK_SILENCE_MS}
        live, gone = [], {}
        for heard in sorted(self._nodes.values(), key=lambda heard: heard.times[-1]):
            beat, silent_s = heard.beat, max(0, now_ms - heard.times[-1]) / 1000
            left = beat.phase == "left"
            if any_alive and silent_s < LEASE_S and not left and not has_ended_here(beat.about.host, beat.about.pid):
                live.append(heard)
            else:
                gone[beat.node] = Gone(beat.node, silent_s, left)
        live.sort(key=lambda heard: (len(heard.beat.node), heard.beat.node))
        pauses = {h.beat.node: max((b - a for a, b in pairwise(h.times)), default=0) / 1000 for h in live}
        drivers = [driver for _, driver in self._drivers.values() if not has_ended_here(driver.host, driver.pid)]
        return Cluster(
            now_ms=now_ms,
            config=self._newest_config(),
            nodes=[heard.beat for heard in live],
            gone=[gone[node] for node in sorted(gone) if node not in pauses],
            pauses=pauses,
            spark=[(driver.host, app) for driver in drivers for app in driver.apps],
        )
