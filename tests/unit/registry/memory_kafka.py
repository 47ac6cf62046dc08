"""The few calls that the registry and the configuration's follower make, over logs in memory."""

from collections import defaultdict
from types import SimpleNamespace
from typing import NamedTuple

from gateway.cluster.signals import About, Heartbeat
from gateway.kafka.topics import Topics
from gateway.model.errors import OperatorError
from gateway.model.records import encode


class Record(NamedTuple):
    stored_key: bytes | None
    stored_value: bytes | None
    at_ms: int

    def key(self):
        return self.stored_key

    def value(self):
        return self.stored_value

    def timestamp(self):
        return 2, self.at_ms


def heartbeat(node, config_format, phase="ready"):
    about = About(config_format=config_format)
    return encode(Heartbeat(node=node, instance=f"{node}:1", sequence=1, joined=0, phase=phase, holds={}, about=about))


class MemoryKafka:
    def __init__(self):
        self.topics, self.admin = (
            Topics(),
            SimpleNamespace(list_topics=lambda timeout: SimpleNamespace(topics=self.logs)),
        )
        self.logs, self.feeds = defaultdict(list), []
        self.now_ms, self.refused_topic = 0, None
        self.reads = []

    def partition_count(self, topic):
        return 2

    def end_offsets(self, partitions, timeout_s):
        return {(topic, number): len(self.logs[topic]) for topic, number in partitions}

    def write(self, records):
        for topic, _, value, key in records:
            if topic == self.refused_topic:
                raise OperatorError(f"Kafka did not confirm a write to {topic}")
            self.logs[topic].append(Record(key, value, self.now_ms))
            for feed in (feed for feed in self.feeds if feed.topic == topic):
                feed.records.append((len(self.logs[topic]) - 1, value, key))
                feed.wake()

    def read(self, topic, *, last=None):
        self.reads.append(topic)
        return self.logs[topic][-(last or 0) :]

    def read_compacted(self, topic):
        latest = {record.stored_key: record.stored_value for record in self.read(topic)}
        return {key: value for key, value in latest.items() if value is not None}

    def open(self, feed):
        """As a `Reader` does."""
        feed.records.extend((at, r.stored_value, r.stored_key) for at, r in enumerate(self.logs[feed.topic]))
        self.feeds.append(feed)
        return feed

    def beat(self, node, config_format, phase="ready"):
        self.write([(self.topics.heartbeats, 0, heartbeat(node, config_format, phase), None)])
