"""Reads one key's records again from given ranges of a partition, for a subqueue that fell behind."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from operator import methodcaller

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from gateway.kafka import clients
from gateway.model.records import Incoming

# One turn ends at any of these limits, so that subqueues share the thread.
_MAX_FOUND, _MAX_FOUND_BYTES, _MAX_SCANNED = 2000, 8_000_000, 50_000
_SEEK_BEYOND = 2000  # records; across a shorter gap it reads on
_TIMEOUT_S = 5
_TUNING = {
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",  # retention may have deleted the first offsets
    "fetch.wait.max.ms": 10,  # a new assignment waits for the fetch in progress
    "queued.max.messages.kbytes": 1024,
}


class Rereader:
    """A consumer on a thread of its own, which serves requests in turn. Both are made at first use."""

    def __init__(self, settings: dict[str, str], group: str) -> None:
        self._settings, self._group = settings, group
        self._thread = ThreadPoolExecutor(1, "rereader")

    @cached_property
    def _consumer(self) -> Consumer:
        return clients.consumer(self._settings, self._group, **_TUNING)

    async def read(
        self, topic: str, partition: int, key: bytes | None, ranges: Sequence[tuple[int, int]]
    ) -> tuple[list[Incoming], int]:
        """Returns the first records with this key in the ranges, and the offset up to which there is no other.

        With no key it returns every record. Raises KafkaException.
        """
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self._read, topic, partition, key, ranges)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _read(
        self, topic: str, partition: int, key: bytes | None, ranges: Sequence[tuple[int, int]]
    ) -> tuple[list[Incoming], int]:
        consumer, left, last_end = self._consumer, list(reversed(ranges)), ranges[-1][1]
        found: list[Incoming] = []
        position, scanned, size = -_SEEK_BEYOND - 1, 0, 0
        try:
            while left and len(found) < _MAX_FOUND and size < _MAX_FOUND_BYTES and scanned < _MAX_SCANNED:
                if left[-1][0] - position > _SEEK_BEYOND:
                    position = left[-1][0]
                    consumer.assign([TopicPartition(topic, partition, position)])
                if (first := consumer.poll(_TIMEOUT_S)) is None:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"no answer to a read of {topic}"))
                batch = [first, *consumer.consume(500, 0)]
                if key is None and (whole := _all_within(batch, *left[-1])):
                    found += whole
                    position, size, batch = whole[-1][0] + 1, size + sum([len(r[1] or b"") for r in whole]), []
                for message in batch:
                    if (error := message.error()) is not None:
                        if error.code() != KafkaError._PARTITION_EOF:
                            raise KafkaException(error)
                        if (message.offset() or 0) < last_end:  # a lagging leader, or a lost tail
                            raise KafkaException(KafkaError(KafkaError._PARTITION_EOF, f"{topic} ends too early"))
                        return found, last_end
                    position, scanned = (message.offset() or 0) + 1, scanned + 1
                    while left and position > left[-1][1]:
                        left.pop()
                    if left and position > left[-1][0] and key in (None, own_key := message.key()):
                        found.append((position - 1, value := message.value() or b"", own_key))
                        size += len(value)
                if left and position >= left[-1][1]:
                    left.pop()
            return found, max(position, ranges[0][0]) if left else last_end
        finally:
            consumer.unassign()


def _all_within(batch: list[Message], start: int, end: int) -> list[Incoming]:
    """The batch as records, if it has no error and lies in the range. That spares looking at each."""
    if any(map(methodcaller("error"), batch)) or (batch[0].offset() or 0) < start or (batch[-1].offset() or 0) >= end:
        return []
    return [(m.offset() or 0, m.value() or b"", m.key()) for m in batch]
