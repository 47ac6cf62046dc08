"""What Kafka knows and a restored database does not: how far tracking had got, and what customers have been sent."""

import asyncio
from collections.abc import AsyncGenerator

from confluent_kafka import KafkaException

from gateway.kafka.blocking import Kafka, TopicAndPartition
from gateway.kafka.reader import Feed, Reader
from gateway.queues.assignment import Assignment
from gateway.runtime.logs import log

_TIMEOUT_S = 10
_CLOCK_MARGIN_MS = 300_000  # brokers' clocks differ, and reading too much does no harm
_PARTITIONS_AT_ONCE = 100
_BATCH = 5000


def finished_offsets(kafka: Kafka, partitions: list[TopicAndPartition]) -> list[int]:
    """The offsets that trackers last committed, which they do only after the database has. It may block.

    Empty if Kafka does not say: tracking must not depend on consumer groups.
    """
    try:
        committed = kafka.committed("tracker", partitions, _TIMEOUT_S)
    except KafkaException as error:
        log.warning("cannot check whether the database was restored", reason=error.args[0].str())
        return []
    return [committed[partition].offset if partition in committed else 0 for partition in partitions]


def _delivery_ranges(kafka: Kafka, since_ms: int) -> list[tuple[TopicAndPartition, int, int]]:
    topics = kafka.topics
    partitions = [
        (name, partition)
        for name, topic in kafka.admin.list_topics(timeout=_TIMEOUT_S).topics.items()
        if name == topics.deliveries or name.startswith(topics.customer(""))
        for partition in topic.partitions
    ]
    starts = kafka.offsets(partitions, max(0, since_ms - _CLOCK_MARGIN_MS), _TIMEOUT_S)
    ends = kafka.end_offsets(partitions, _TIMEOUT_S)
    return [(place, starts[place], ends[place]) for place in partitions if 0 <= starts[place] < ends[place]]


async def deliveries_since(
    kafka: Kafka, reader: Reader, assignment: Assignment, since_ms: int
) -> AsyncGenerator[list[bytes]]:
    """Yields the records of customers' queues from then until now, or until the assignment ends.

    Raises KafkaException.
    """
    ranges = await asyncio.to_thread(_delivery_ranges, kafka, since_ms)
    for first in range(0, len(ranges), _PARTITIONS_AT_ONCE):
        some = ranges[first : first + _PARTITIONS_AT_ONCE]
        ends = {reader.open(Feed(*place, start, assignment.wake.set)): end for place, start, end in some}
        try:
            while ends and assignment.active:
                if (feed := next((feed for feed in ends if feed.records), None)) is None:
                    await assignment.wait(1)
                    continue
                records = [feed.records.popleft() for _ in range(min(_BATCH, len(feed.records)))]
                offset, value, key = records[-1]
                if offset + (value is not None) >= ends[feed] or (value is None and key is not None):
                    del ends[feed]  # at its end, or where a broker lost the log's tail
                    reader.drop(feed)
                yield [value for _, value, _ in records if value]
        finally:
            for feed in ends:
                reader.drop(feed)
