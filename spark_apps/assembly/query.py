"""The streaming query around the assembler. Its state key is the Kafka partition, not the message."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql.streaming.query import StreamingQuery
from pyspark.sql.streaming.state import GroupState, GroupStateTimeout

from gateway.kafka.topics import Topics
from gateway.model.records import Events, Outgoing, encode
from gateway.runtime.settings import Settings
from spark_apps import kafka
from spark_apps.assembly.assembler import Assembler

_TRIGGER = "500 milliseconds"
_MAX_PARTS_A_BATCH = 100_000
_EVENTS_A_RECORD = 200


def outputs(assembler: Assembler, topics: Topics, topic: str, partition: int) -> list[Outgoing]:
    target = topics.messages if topic == topics.parts else topics.replies
    records: list[Outgoing] = [(target, partition, encode(message), None) for message in assembler.joined]
    for at in range(0, len(assembler.expired), _EVENTS_A_RECORD):
        events = Events(list(assembler.expired[at : at + _EVENTS_A_RECORD]))
        records.append((topics.events, partition, encode(events), None))
    return records + [(topics.dead_letters, 0, encode(d), d.name.encode()) for d in assembler.dead_letters]


def _assemble(prefix: str, key: Any, frames: Iterable[pd.DataFrame], state: GroupState) -> Iterator[pd.DataFrame]:
    topic, partition = str(key[0]), int(key[1])
    assembler = Assembler(topic, partition, bytes(state.get[0]) if state.exists else None)
    columns = ("offset", "at", "value")
    rows = [row for frame in frames for row in zip(*(frame[name].tolist() for name in columns), strict=True)]
    assembler.feed(sorted(rows, key=lambda row: row[0]))
    state.update((assembler.save(),))
    if records := outputs(assembler, Topics(prefix), topic, partition):
        yield pd.DataFrame(records, columns=["topic", "partition", "value", "key"])


def start(spark: SparkSession, settings: Settings, checkpoint: str) -> StreamingQuery:
    def assemble(key: Any, frames: Iterator[Any], state: GroupState) -> Iterator[Any]:
        return _assemble(prefix, key, frames, state)

    prefix = settings.topic_prefix  # the function is sent to executors, and the settings hold secrets
    parts = (
        kafka.source(spark, settings, Topics(prefix).fragments)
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
