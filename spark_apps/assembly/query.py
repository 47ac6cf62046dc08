"""The streaming query around the assembler. Its state key is the Kafka partition, not the message."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import pandas as pd
from confluent_kafka import KafkaException
from pyspark.sql import SparkSession
from pyspark.sql.streaming.query import StreamingQuery
from pyspark.sql.streaming.state import GroupState, GroupStateTimeout

from gateway.kafka.blocking import TopicAndPartition
from gateway.kafka.topics import Topics
from gateway.runtime.settings import Settings
from spark_apps import kafka
from spark_apps.assembly.assembler import Assembler, Finished, LogRecord
from spark_apps.assembly.catching_up import feed_batch
from spark_apps.assembly.outputs import outputs
from spark_apps.assembly.progress import read_progress
from spark_apps.lost_tail import Lookout

_TRIGGER = "500 milliseconds"
_MAX_PARTS_A_BATCH = 100_000


@dataclass(frozen=True)
class _Task:
    """What an executor runs for one partition's records in a micro-batch."""

    prefix: str
    client_settings: dict[str, str]
    finished: Mapping[TopicAndPartition, Finished]

    # By topic prefix. Spark reuses its Python workers, so each connects once.
    _lookouts: ClassVar[dict[str, Lookout]] = {}

    def run(self, key: Any, frames: Iterable[pd.DataFrame], state: GroupState) -> Iterator[pd.DataFrame]:
        partition = str(key[0]), int(key[1])
        assembler = Assembler(*partition, bytes(state.get[0]) if state.exists else None, self.finished.get(partition))
        columns = ("offset", "at", "value")
        rows = [row for frame in frames for row in zip(*(frame[name].tolist() for name in columns), strict=True)]
        rows.sort(key=lambda row: row[0])
        feed_batch(assembler, rows, partial(self._skipped, partition))
        state.update((assembler.save(),))
        if records := outputs(assembler, Topics(self.prefix), *partition):
            yield pd.DataFrame(records, columns=["topic", "partition", "value", "key"])

    def _skipped(self, partition: TopicAndPartition, position: tuple[int, int], before: int) -> list[LogRecord]:
        """The records below the offset `before` that Spark has skipped. A failure fails the batch."""
        if self.prefix not in self._lookouts:
            self._lookouts[self.prefix] = Lookout(self.client_settings, Topics(self.prefix).group("spark"))
        lookout = self._lookouts[self.prefix]
        try:
            if (offsets := lookout.skipped({partition: position}).get(partition)) is None:
                return []
            records = lookout.read(partition, range(offsets.start, before))
            return [(record.offset() or 0, record.timestamp()[1], record.value()) for record in records]
        except KafkaException:
            self._lookouts.pop(self.prefix).close()  # its picture of the leaders may be out of date
            raise


def start(spark: SparkSession, settings: Settings, checkpoint: str) -> StreamingQuery:
    """Raises KafkaException if Kafka does not answer."""

    def assemble(key: Any, frames: Iterator[Any], state: GroupState) -> Iterator[Any]:
        return task.run(key, frames, state)

    # The function is sent to executors, so it must not hold the settings, which have other secrets than Kafka's.
    topics = Topics(settings.topic_prefix)
    task = _Task(
        prefix=topics.prefix,
        client_settings=kafka.executor_settings(settings),
        finished=read_progress(settings.kafka, topics),
    )
    parts = (
        kafka.source(spark, settings, topics.fragments)
        .option("maxOffsetsPerTrigger", _MAX_PARTS_A_BATCH)
        .load()
        .selectExpr("topic", "partition", "offset", "unix_millis(timestamp) AS at", "value")
        .coalesce(int(spark.conf.get("spark.sql.shuffle.partitions") or 1))  # a task costs more than its records
    )
    joined = parts.groupBy("topic", "partition").applyInPandasWithState(
        assemble,
        "topic string, partition int, value binary, key binary",
        "state binary",  # Spark freezes this schema into the checkpoint; the bytes carry their own version
        "append",
        GroupStateTimeout.NoTimeout,
    )
    return (
        joined.writeStream.format("kafka")
        .queryName("assembly")
        .options(**kafka.sink_options(settings))
        .option("checkpointLocation", checkpoint)
        .trigger(processingTime=_TRIGGER)
        .start()
    )
