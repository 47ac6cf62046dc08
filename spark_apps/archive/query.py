"""The streaming app that archives messages and their events, in batches that leave room for assembly."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from functools import cached_property, partial

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming.query import StreamingQuery

from gateway.kafka.blocking import Kafka
from gateway.kafka.erasure_topic import ErasureTopic
from gateway.kafka.topics import Topics
from gateway.model.errors import OperatorError
from gateway.reports.figures import day_of
from gateway.runtime.clock import wall_ms
from gateway.runtime.logs import log
from gateway.runtime.settings import Settings
from spark_apps.archive.erasure_orders import ErasureOrders
from spark_apps.archive.store import Archive
from spark_apps.kafka import read_ranges, source
from spark_apps.lost_tail import Lookout

_POOL = "archive"
_MAX_RECORDS_A_SECOND = 200_000  # times the interval, the size of a batch; it only splits up a backlog
# Of the process, because the threads of a query that has failed may still be at work when its successor starts.
_ONE_WRITER = threading.Lock()
_IDLE_MAINTENANCE_S = 3600
_ERASURES_S, _ERASURES_RETRY_S = 2, 30

# Spark's own defaults suit neither records of a megabyte nor a stream that is nearly all of one day.
SESSION_CONF = {
    "spark.sql.execution.arrow.maxBytesPerBatch": "4m",
    "spark.sql.maxConcurrentOutputFileWriters": "8",  # spares sorting each batch by day
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
    "parquet.block.size": str(32 * 2**20),
}


def archived_topics(settings: Settings) -> list[str]:
    """The topics to archive, events first and parts last.

    If their end offsets are taken in this order, the range never holds an event without its message.
    """
    topics = Topics(settings.topic_prefix)
    return [topics.events, topics.entries, *topics.whole, *topics.fragments]


def start(spark: SparkSession, settings: Settings, checkpoint: str) -> StreamingQuery:
    session = spark.newSession()
    for key, value in SESSION_CONF.items():
        session.conf.set(key, value)
    writer = _Writer(session, settings)
    query = (
        source(session, settings, archived_topics(settings))
        .option("maxOffsetsPerTrigger", int(_MAX_RECORDS_A_SECOND * settings.archive_interval_seconds))
        .load()
        .writeStream.queryName("archive")
        .option("checkpointLocation", checkpoint)
        .trigger(processingTime=f"{int(settings.archive_interval_seconds * 1000)} milliseconds")
        .foreachBatch(writer.write)
        .start()
    )
    threading.Thread(target=writer.maintain_while_idle, args=(query,), name="archive", daemon=True).start()
    threading.Thread(target=writer.erase_on_order, args=(query,), name="erasures", daemon=True).start()
    return query


class _Writer:
    """The query's sink. It appends each micro-batch to the archive, then merges and expires files."""

    def __init__(self, spark: SparkSession, settings: Settings) -> None:
        self._context, self._days = spark.sparkContext, timedelta(days=settings.archive_days)
        self._spark, self._settings = spark, settings

    @cached_property
    def _archive(self) -> Archive:
        """Opened within a batch, so that an unusable path fails this query and not the driver."""
        return Archive(self._spark, self._settings)

    def write(self, records: DataFrame, _: int) -> None:
        with _ONE_WRITER:
            self._context.setLocalProperty("spark.scheduler.pool", _POOL)
            if skipped := self._skipped():
                self._append(read_ranges(self._spark, self._settings, skipped))
            if records.rdd.getNumPartitions():
                self._append(records)
        self._maintain()

    def _append(self, records: DataFrame) -> None:
        # Spark never takes a slot back from a task, so half of them stay free for assembly.
        self._archive.append(records.coalesce(max(1, self._context.defaultParallelism // 2)))

    def _skipped(self) -> dict[tuple[str, int], range]:
        """New records at offsets that the archive has passed, in a log that has lost its tail, and all after them.

        Spark fetches ahead, so its batch may begin with lost records in the place of the new ones at their offsets.
        """
        topics, positions = archived_topics(self._settings), {}
        for name, position in self._archive.manifest().positions.items():
            topic, _, partition = name.rpartition("/")
            if topic in topics:
                positions[topic, int(partition)] = position.next_offset, position.logged_at
        group = Topics(self._settings.topic_prefix).group("spark")
        with closing(Lookout(self._settings.kafka, group)) as lookout:
            return lookout.skipped(positions, to_the_end=True)

    def maintain_while_idle(self, query: StreamingQuery) -> None:
        """Without traffic Spark runs no batch, and days must expire all the same."""
        with suppress(StreamingQueryException):
            while not query.awaitTermination(_IDLE_MAINTENANCE_S):
                self._maintain()

    def erase_on_order(self, query: StreamingQuery) -> None:
        orders, pause_s = None, _ERASURES_S
        with suppress(StreamingQueryException):
            while not query.awaitTermination(pause_s):
                try:
                    orders = orders or ErasureOrders(ErasureTopic(Kafka(self._settings)), partial(self._writing, query))
                    orders.carry_out()
                    pause_s = _ERASURES_S
                except Exception as error:  # noqa: BLE001  as for tidying
                    log.error("numbers could not be erased from the archive", reason=str(error)[:500])
                    pause_s = _ERASURES_RETRY_S

    @contextmanager
    def _writing(self, query: StreamingQuery) -> Iterator[Archive]:
        with _ONE_WRITER:
            if not query.isActive:
                raise OperatorError("the archive's query has ended")
            self._context.setLocalProperty("spark.scheduler.pool", _POOL)
            yield self._archive

    def _maintain(self) -> None:
        today = day_of(wall_ms())
        with _ONE_WRITER:
            self._context.setLocalProperty("spark.scheduler.pool", _POOL)
            try:
                self._archive.maintain(today, today - self._days)
            except Exception as error:  # noqa: BLE001  a damaged old file must not keep new traffic out
                log.error("the archive could not be tidied", reason=str(error)[:500])
