"""Reads and writes for commands and background jobs, which may block."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from typing import Any, Literal

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from gateway.kafka import clients
from gateway.kafka.topics import Topics
from gateway.model.errors import OperatorError
from gateway.model.records import Outgoing
from gateway.runtime.clock import monotonic
from gateway.runtime.settings import Settings

_TIMEOUT_S = 20
_BATCH = 10_000

TopicAndPartition = tuple[str, int]


class Kafka:
    """A blocking client for the cluster's topics.

    Making one checks that the brokers answer, and raises OperatorError if they do not.
    """

    def __init__(self, settings: Settings, timeout_s: float = 10) -> None:
        self.settings = settings.kafka
        self.topics = Topics(settings.topic_prefix, settings.topic_settings)
        self.admin = clients.admin(self.settings, timeout_s)

    def partition_count(self, topic: str) -> int:
        return len(self.admin.list_topics(topic, _TIMEOUT_S).topics[topic].partitions)

    def committed(
        self, stage: str, partitions: Collection[TopicAndPartition], timeout_s: float
    ) -> dict[TopicAndPartition, TopicPartition]:
        """What the stage's consumer group has committed, for those partitions that have an offset.

        Raises KafkaException. The admin client's call for this can abort the process when a broker dies (librdkafka's
        bug 4605), so a consumer asks.
        """
        with closing(clients.consumer(self.settings, self.topics.group(stage))) as consumer:
            found = consumer.committed([TopicPartition(*partition) for partition in partitions], timeout_s)
        return {(at.topic, at.partition): at for at in found if at.offset >= 0}

    def end_offsets(self, partitions: Collection[TopicAndPartition], timeout_s: float) -> dict[TopicAndPartition, int]:
        """The offset that each partition's next record will get. Raises KafkaException."""
        return self.offsets(partitions, "latest", timeout_s)

    def offsets(
        self, partitions: Collection[TopicAndPartition], at: Literal["earliest", "latest"] | int, timeout_s: float
    ) -> dict[TopicAndPartition, int]:
        """Each partition's first offset, its end, or the offset of its first record since a time in milliseconds.

        Only a look-up by time can give -1, which means that no record is that recent. A failed request is tried again
        within the timeout, as a leader may be changing or just starting; after that this raises KafkaException.
        """
        if not partitions:
            return {}
        specs: Any = OffsetSpec
        spec = (
            specs.for_timestamp(at)
            if isinstance(at, int)
            else {"earliest": specs.earliest, "latest": specs.latest}[at]()
        )
        wanted = {TopicPartition(*partition): spec for partition in partitions}
        deadline = monotonic() + timeout_s
        while True:
            try:
                answers = self.admin.list_offsets(wanted, request_timeout=max(0.2, deadline - monotonic()))
                found = {(p.topic, p.partition): future.result().offset for p, future in answers.items()}
                # When a connection drops with the request in flight, the client gives -1 instead of an error.
                if not isinstance(at, int) and min(found.values()) < 0:
                    raise KafkaException(KafkaError(KafkaError._TRANSPORT, "a partition's leader did not answer"))
                return found
            except KafkaException as error:
                if monotonic() > deadline or error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise
                time.sleep(0.1)
                # Without fresh metadata the client keeps asking a former leader, or under a former epoch, for minutes.
                self.admin.list_topics(timeout=max(0.2, deadline - monotonic()))

    def write(self, records: Sequence[Outgoing]) -> None:
        """Returns once Kafka has stored every record. Raises OperatorError otherwise."""
        if not records:
            return
        producer = clients.producer(self.settings, _TIMEOUT_S)
        producer.list_topics(records[0][0], _TIMEOUT_S)  # else it idles 0.5 s before asking for a producer id
        errors: list[KafkaError | None] = []
        for topic, partition, value, key in records:
            producer.produce(topic, value, key, partition, lambda error, _: errors.append(error))
        producer.flush()
        if error := next(filter(None, errors), None):
            raise OperatorError(f"Kafka did not confirm a write to {records[0][0]}: {error.str()}.")

    def read(self, topic: str, *, last: int | None = None, partition: int = 0) -> Iterator[Message]:
        """The records of a partition up to its present end, or only the `last` so many."""
        return (record for record in self.follow(topic, last, 0, partition) if record is not None)

    def read_compacted(self, topic: str) -> dict[bytes, bytes]:
        """The latest value of each key in partition 0, in the order of those values' writing.

        A key whose latest record is a tombstone is left out, as is a record with no key. A missing topic is empty.
        """
        latest: dict[bytes, bytes] = {}
        for batch in self.read_batches(topic):
            for record in batch:
                if (key := record.key()) is not None:
                    latest.pop(key, None)
                    if (value := record.value()) is not None:
                        latest[key] = value
        return latest

    def read_batches(self, topic: str) -> Iterator[list[Message]]:
        """All records of partition 0, up to its present end. No batch is empty, and a missing topic has none."""
        if not self.partition_count(topic) or not self.end_offsets([(topic, 0)], _TIMEOUT_S)[topic, 0]:
            return
        with closing(self._consumer()) as consumer:
            consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
            deadline = monotonic() + _TIMEOUT_S
            while monotonic() < deadline:
                # `consume` waits out its timeout unless the batch fills, so the timeout is short.
                batch = consumer.consume(_BATCH, 0.02)
                end, error = next(((at, e) for at, r in enumerate(batch) if (e := r.error()) is not None), (None, None))
                if error is not None and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if records := batch[:end]:
                    yield records
                    deadline = monotonic() + _TIMEOUT_S
                if error is not None:
                    return
        raise _unanswered(topic)

    def follow(self, topic: str, last: int | None, follow_s: float, partition: int = 0) -> Iterator[Message | None]:
        """Yields what `read` does, then None to mark the end, then the records that arrive within `follow_s`.

        Test for the mark with `is None`: a record that has no value is falsy too.
        """
        if not self.partition_count(topic):
            return
        with closing(self._consumer()) as consumer:
            start = OFFSET_BEGINNING
            if last is not None:
                start = max(0, self.end_offsets([(topic, partition)], _TIMEOUT_S)[topic, partition] - last)
            consumer.assign([TopicPartition(topic, partition, start)])
            until = None
            while until is None or monotonic() < until:
                message = consumer.poll(_TIMEOUT_S if until is None else 0.05)
                if message is None:
                    if until is None:
                        raise _unanswered(topic)
                elif (error := message.error()) is None:
                    yield message
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                elif until is None:
                    until = monotonic() + follow_s
                    yield None

    def _consumer(self) -> Consumer:
        """A consumer that reports reaching the end of a partition."""
        extra = {"enable.partition.eof": True, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 20}
        return clients.consumer(self.settings, self.topics.group("cli"), **extra)


def _unanswered(topic: str) -> OperatorError:
    return OperatorError(f"Kafka did not answer a read of {topic}. Check the brokers.")
