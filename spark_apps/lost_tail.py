"""Finds the records that Spark's Kafka source skips after a broker has lost the tail of its log.

The log then gives the lost offsets to new records, and Spark, which knows offsets alone, believes that it has read
them. They are told apart by their append time, which is later than that of anything read before.
"""

from collections.abc import Generator, Mapping
from contextlib import closing

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from gateway.kafka import clients
from gateway.kafka.blocking import TopicAndPartition

_TIMEOUT_S = 20


class Lookout:
    """A consumer that checks readers' positions against the log. Its methods block, and raise KafkaException."""

    def __init__(self, settings: dict[str, str], group: str) -> None:
        extra = {"enable.partition.eof": True, "fetch.wait.max.ms": 20}
        self._consumer = clients.consumer(settings, group, **extra)

    def close(self) -> None:
        self._consumer.close()

    def skipped(
        self, positions: Mapping[TopicAndPartition, tuple[int, int]], *, to_the_end: bool = False
    ) -> dict[TopicAndPartition, range]:
        """The offsets below a position that hold records which its reader cannot have seen.

        A position is the next offset, and the append time of the record before it. With `to_the_end`, each range goes
        on to the end of its log.
        """
        # Fresh metadata, or the client would go on asking a former leader. A topic that was made again may be smaller.
        topics = {topic for topic, _ in positions}
        counts = {name: len(self._consumer.list_topics(name, _TIMEOUT_S).topics[name].partitions) for name in topics}
        later = [TopicPartition(topic, n, at + 1) for (topic, n), (_, at) in positions.items() if n < counts[topic]]
        found = {}
        for first in self._consumer.offsets_for_times(later, _TIMEOUT_S) if later else ():
            if first.error is not None:
                raise KafkaException(first.error)
            partition = first.topic, first.partition
            next_offset, at = positions[partition]
            if 0 <= first.offset < next_offset:
                end = self._consumer.get_watermark_offsets(first, _TIMEOUT_S)[1]
                # If the last record that was read is still there, it is only the broker's clock that has stepped back.
                if end < next_offset or self._append_time(partition, next_offset - 1) != at:
                    found[partition] = range(first.offset, end if to_the_end else min(end, next_offset))
        return found

    def _append_time(self, partition: TopicAndPartition, offset: int) -> int | None:
        with closing(self.read(partition, range(offset, offset + 1))) as records:
            return next((record.timestamp()[1] for record in records), None)

    def read(self, partition: TopicAndPartition, offsets: range) -> Generator[Message, None, None]:
        if not offsets:
            return
        self._consumer.assign([TopicPartition(*partition, offsets.start)])
        try:
            while (record := self._consumer.poll(_TIMEOUT_S)) is not None:
                if (error := record.error()) is not None:
                    if error.code() == KafkaError._PARTITION_EOF:
                        return
                    raise KafkaException(error)
                if record.offset() not in offsets:
                    return
                yield record
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"no answer to a read of {partition[0]}"))
        finally:
            self._consumer.unassign()
