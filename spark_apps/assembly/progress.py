"""Keeps in Kafka how far assembly has got, so that a driver that has lost its checkpoint repeats no output.

It is stored as a consumer group's offsets, where standard tools also show assembly's lag. Each has the broker's time as
its metadata, by which it is not taken to cover new records in a log that has lost its tail, or was made again.
"""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from gateway.kafka import clients
from gateway.kafka.blocking import TopicAndPartition
from gateway.kafka.topics import Topics
from gateway.runtime.logs import log
from spark_apps.assembly.assembler import Finished

_TIMEOUT_S = 20
# Kafka forgets the offsets of a group without members, so unchanged ones are stored again.
_RENEW_MS = 60_000


def read_progress(settings: dict[str, str], topics: Topics) -> dict[TopicAndPartition, Finished]:
    """Raises KafkaException. Empty if the group may not be read, as assembly can run without it."""
    with closing(clients.consumer(settings, topics.group("assembly"))) as consumer:
        partitions = [
            TopicPartition(topic, number)
            for topic in topics.fragments
            for number in consumer.list_topics(topic, _TIMEOUT_S).topics[topic].partitions
        ]
        try:
            committed = consumer.committed(partitions, _TIMEOUT_S)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise
            return {}
    return {
        (p.topic, p.partition): Finished(offset=p.offset, at=int(p.metadata))
        for p in committed
        if p.offset >= 0 and p.metadata and p.metadata.isdecimal()
    }


class ProgressWriter:
    """Stores the end offsets of assembly's finished batches. It never blocks, and a failure is only logged."""

    def __init__(self, settings: dict[str, str], topics: Topics) -> None:
        self._group = topics.group("assembly")
        self._consumer = clients.consumer(settings, self._group, on_commit=self._committed)
        self._finished: dict[TopicAndPartition, Finished] = {}
        self._stored_at = 0
        self._failing = False

    def store(self, read_to: Mapping[TopicAndPartition, int], broker_ms: int) -> None:
        """`broker_ms` must have been taken after the batch ended. Call it regularly."""
        self._consumer.poll(0)
        moved = {
            partition: Finished(offset=offset, at=broker_ms)
            for partition, offset in read_to.items()
            if partition not in self._finished or self._finished[partition].offset != offset
        }
        self._finished |= moved
        if self._finished and (moved or self._failing or abs(broker_ms - self._stored_at) > _RENEW_MS):
            offsets = [TopicPartition(*p, done.offset, str(done.at)) for p, done in self._finished.items()]
            self._consumer.commit(offsets=offsets, asynchronous=True)
            self._stored_at = broker_ms

    def _committed(self, error: KafkaError | None, _: Any) -> None:
        if error is not None and not self._failing:
            log.warning("cannot store assembly's progress", group=self._group, reason=error.str())
        self._failing = error is not None
