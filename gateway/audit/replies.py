"""Reads what the audit's check of replies needs. Raises KafkaException or OperatorError."""

from contextlib import suppress

from gateway.kafka.blocking import Kafka
from gateway.model.answer_counts import AnswerCount, decode_answer_count
from gateway.model.records import UNREADABLE

_RECORDS = 20_000


def end_of(kafka: Kafka, topic: str) -> int:
    """0 for a topic that is missing, as it is until a node of this release has started."""
    return kafka.end_offsets([(topic, 0)], 10)[topic, 0] if kafka.partition_count(topic) else 0


def recent_answer_counts(kafka: Kafka) -> list[AnswerCount]:
    topic, found = kafka.topics.answer_counts, []
    for record in kafka.read(topic, last=_RECORDS) if end_of(kafka, topic) else ():
        with suppress(*UNREADABLE):
            found.append(decode_answer_count(record.value() or b""))
    return found
