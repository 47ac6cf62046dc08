"""What a report reads besides the archive: the tracker's outcomes, and what Kafka holds beyond the archive."""

from pathlib import Path
from typing import get_args

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa
from confluent_kafka import KafkaException
from pyspark.sql import DataFrame, SparkSession

from gateway.database.engine import Database
from gateway.database.schema import outcomes, positions
from gateway.kafka.blocking import Kafka
from gateway.kafka.topics import Topics
from gateway.model.errors import OperatorError
from gateway.model.ids import KEYED
from gateway.model.records import FinalStatus
from gateway.runtime.settings import Settings
from gateway.tracking.row_keys import id_of
from spark_apps.archive.manifest import Manifest
from spark_apps.archive.query import archived_topics
from spark_apps.kafka import read_ranges

TRACKED = pa.schema({"id": pa.string(), "status": pa.string(), "accepted_at": pa.int64()})
_CHUNK = 100_000
_KAFKA_TIMEOUT_S = 5

Offsets = dict[tuple[str, int], int]


def copy_outcomes(database: Database, topics: Topics, start_ms: int, end_ms: int, to: Path) -> dict[int, int]:
    """Writes the tracker's final outcomes as Parquet. Returns offsets in message-events that they reach at least."""
    c = outcomes.c
    final = sa.select(c.id, c.status, c.accepted_at).where(c.status.in_(get_args(FinalStatus)))
    within = final.where(c.accepted_at >= start_ms, c.accepted_at < end_ms)
    # An older tracker stored a reused idempotency key under the time of its first use, which may be before the span.
    # Adding 0 keeps the planner on the ids' index.
    earlier = sa.select(c.id, c.status, c.accepted_at).where(
        c.id >= KEYED, c.accepted_at + 0 < start_ms, c.expires_at.is_(None), c.status != "accepted"
    )
    with database.transaction() as connection, pq.ParquetWriter(to, TRACKED) as writer:
        read = connection.execute(sa.select(positions).filter_by(topic=topics.events))
        reached = {row.partition: row.next_offset for row in read}
        for query in (within, earlier):
            for chunk in connection.execute(query.execution_options(yield_per=_CHUNK)).partitions():
                keys, *rest = zip(*chunk, strict=True)
                writer.write_batch(pa.record_batch([list(map(id_of, keys)), *rest], schema=TRACKED))
    return reached


def kafka_ends(settings: Settings) -> Offsets | None:
    """The end offsets of the archived topics, or None if Kafka does not answer."""
    ends: Offsets = {}
    try:
        kafka = Kafka(settings, _KAFKA_TIMEOUT_S)
        known = kafka.admin.list_topics(timeout=_KAFKA_TIMEOUT_S).topics
        for topic in filter(known.__contains__, archived_topics(settings)):
            ends |= kafka.end_offsets([(topic, p) for p in known[topic].partitions], _KAFKA_TIMEOUT_S)
    except (OperatorError, KafkaException):
        return None
    return ends


def records_beyond(spark: SparkSession, settings: Settings, manifest: Manifest, ends: Offsets) -> DataFrame | None:
    """The records from the archive's positions up to `ends`, or None if the archive has them all."""
    ranges = {}
    for (topic, partition), end in ends.items():
        position = manifest.positions.get(f"{topic}/{partition}")
        archived = position.next_offset if position else 0
        if end and end != archived:
            # An end below the archive's position belongs to a topic that was deleted and created again.
            ranges[topic, partition] = range(archived if archived < end else 0, end)
    return read_ranges(spark, settings, ranges) if ranges else None
