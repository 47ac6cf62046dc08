"""Reads ranges of offsets from many partitions at once, for commands."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from gateway.kafka import clients
from gateway.kafka.blocking import Kafka, TopicAndPartition
from gateway.model.errors import OperatorError
from gateway.runtime.clock import monotonic

_BATCH = 10_000
_TIMEOUT_S = 20
_TUNING = {"enable.partition.eof": True, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 20}


class Stored(NamedTuple):
    """One record, and where it is."""

    place: TopicAndPartition
    offset: int
    key: bytes
    value: bytes  # empty in a tombstone


def read_ranges(kafka: Kafka, ranges: Mapping[TopicAndPartition, range]) -> Iterator[Stored]:
    """Each partition's records in order, mingled with the others'. Blocks. Raises KafkaException or OperatorError."""
    left = {place: offsets for place, offsets in ranges.items() if offsets}
    if not left:
        return
    with closing(clients.consumer(kafka.settings, kafka.topics.group("cli"), **_TUNING)) as consumer:
        consumer.assign([TopicPartition(*place, offsets.start) for place, offsets in left.items()])
        deadline = monotonic() + _TIMEOUT_S
        while left:
            # `consume` waits out its timeout unless the batch fills, so the timeout is short.
            batch = consumer.consume(_BATCH, 0.02)
            for record in batch:
                place, offset, error = (
                    (record.topic() or "", record.partition() or 0),
                    record.offset() or 0,
                    record.error(),
                )
                if error is not None and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if (offsets := left.get(place)) is None:
                    continue
                if error is None and offset in offsets:
                    yield Stored(place, offset, record.key() or b"", record.value() or b"")
                if error is not None or offset + 1 >= offsets.stop:
                    del left[place]
                    consumer.pause([TopicPartition(*place)])
            if batch:
                deadline = monotonic() + _TIMEOUT_S
            elif monotonic() > deadline:
                raise OperatorError(f"Kafka did not answer a read of {next(iter(left))[0]}. Check the brokers.")
