"""Reads and writes `erasures`. An order stays there for as long as Kafka can hold records that it applies to."""

from gateway.kafka.blocking import Kafka
from gateway.model.erasures import ArchiveErased, Erasure, decode_erasure
from gateway.model.records import UNREADABLE, encode

_TIMEOUT_S = 20


class ErasureTopic:
    """The topic's orders, and what the archive has finished. Calls block, and raise OperatorError or KafkaException."""

    def __init__(self, kafka: Kafka) -> None:
        self.orders: list[Erasure] = []
        self.archived: dict[str, ArchiveErased] = {}  # by the order's id
        self._kafka, self._topic = kafka, kafka.topics.erasures
        self._exists = False
        self._span = 0, 0

    def refresh(self) -> "ErasureTopic":
        """Reads the topic only if its offsets have moved."""
        self._exists = self._exists or self._kafka.partition_count(self._topic) > 0
        partition = self._topic, 0
        end = self._kafka.end_offsets([partition], _TIMEOUT_S)[partition] if self._exists else 0
        start = self._kafka.offsets([partition], "earliest", _TIMEOUT_S)[partition] if self.orders else self._span[0]
        if (start, end) != self._span:
            records = []
            for stored in self._kafka.read(self._topic):
                try:
                    records.append(decode_erasure(stored.value() or b""))
                except UNREADABLE:
                    continue
            self.orders = [record for record in records if isinstance(record, Erasure)]
            self.archived = {record.id: record for record in records if isinstance(record, ArchiveErased)}
            self._span = start, end
        return self

    def write(self, *records: Erasure | ArchiveErased) -> None:
        self._kafka.write([(self._topic, 0, encode(record), None) for record in records])
