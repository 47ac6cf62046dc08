"""Reads and writes for commands and background jobs, which may block."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from gateway.kafka import clients
from gateway.kafka.topics import Topics
from gateway.model.errors import OperatorError
from gateway.model.records import Outgoing
from gateway.runtime.clock import monotonic
from gateway.runtime.settings import Settings

_TIMEOUT_S = 20


class Kafka:
    """A connection that is known to work: making one raises OperatorError otherwise."""

    def __init__(self, settings: Settings, timeout_s: float = 10) -> None:
        self.settings = settings.kafka
        self.topics = Topics(settings.topic_prefix)
        self.admin = clients.admin(self.settings, timeout_s)

    def partition_count(self, topic: str) -> int:
        return len(self.admin.list_topics(topic, _TIMEOUT_S).topics[topic].partitions)

    def end_offsets(self, partitions: Sequence[tuple[str, int]], timeout_s: float) -> dict[tuple[str, int], int]:
        """Raises KafkaException. Tries again within the timeout, as a leader may be changing or just starting."""
        deadline = monotonic() + timeout_s
        while True:
            try:
                return self._ask_ends(partitions, max(0.2, deadline - monotonic()))
            except KafkaException as error:
                if monotonic() > deadline or error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise
                time.sleep(0.1)
                # Left alone, the client keeps asking a former leader, or under a former epoch, for minutes.
                self.admin.list_topics(timeout=max(0.2, deadline - monotonic()))

    def _ask_ends(self, partitions: Sequence[tuple[str, int]], timeout_s: float) -> dict[tuple[str, int], int]:
        wanted = {TopicPartition(*partition): OffsetSpec.latest() for partition in partitions}  # type: ignore[no-untyped-call]
        found = self.admin.list_offsets(wanted, request_timeout=timeout_s)
        ends = {(at.topic, at.partition): future.result().offset for at, future in found.items()}
        if any(end < 0 for end in ends.values()):  # how the client reports a request that its connection lost
            raise KafkaException(KafkaError(KafkaError._TRANSPORT, "a partition's leader did not answer"))
        return ends

    def write(self, records: Sequence[Outgoing]) -> None:
        if not records:
            return
        producer = clients.producer(self.settings, _TIMEOUT_S)
        producer.list_topics(records[0][0], _TIMEOUT_S)  # else it waits half a second before asking for its id
        errors: list[KafkaError | None] = []
        for topic, partition, value, key in records:
            producer.produce(topic, value, key, partition, lambda error, _: errors.append(error))
        producer.flush()
        if error := next(filter(None, errors), None):
            raise OperatorError(f"Kafka did not confirm a write to {records[0][0]}: {error.str()}.")

    def read(self, topic: str, *, last: int | None = None) -> Iterator[Message]:
        """Partition 0 up to its end, or its `last` records."""
        return (record for record in self.follow(topic, last, 0) if record is not None)

    def follow(self, topic: str, last: int | None, follow_s: float) -> Iterator[Message | None]:
        """What `read` gives; then None, and what comes within `follow_s`. A record with no value is false."""
        if not self.partition_count(topic):
            return
        extra = {"enable.partition.eof": True, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 20}
        with closing(clients.consumer(self.settings, self.topics.group("cli"), **extra)) as consumer:
            start = OFFSET_BEGINNING
            if last is not None:
                start = max(0, self.end_offsets([(topic, 0)], _TIMEOUT_S)[topic, 0] - last)
            consumer.assign([TopicPartition(topic, 0, start)])
            until = None
            while until is None or monotonic() < until:
                message = consumer.poll(_TIMEOUT_S if until is None else 0.05)
                if message is None:
                    if until is None:
                        raise OperatorError(f"Kafka did not answer a read of {topic}. Check the brokers.")
                elif (error := message.error()) is None:
                    yield message
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                elif until is None:
                    until = monotonic() + follow_s
                    yield None
