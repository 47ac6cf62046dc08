"""Puts traffic on real topics, and runs the real tracking store, archive and report over it."""

import socket
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pyarrow.dataset
import sqlalchemy as sa

from gateway.database import schema
from gateway.model.records import encode
from gateway.registry.document import parse_document
from gateway.registry.store import Registry
from gateway.reports.figures import DAY_MS, day_of
from gateway.reports.stored import stored_report
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import load_settings
from gateway.tracking.store import TrackingStore
from gateway.tracking.store_requests import RecordRange, StoreRequest
from spark_apps.archive import query as archive
from spark_apps.archive.store import Archive
from spark_apps.report import job as report_job
from tests.unit.builders import message

NOW = wall_ms()
TODAY, YESTERDAY = day_of(NOW), day_of(NOW - DAY_MS)
PROVIDERS = b"""
providers:
  - {name: acme, host: 127.0.0.1, port: 1, system_id: a, password: a}
  - {name: bolt, host: 127.0.0.1, port: 1, system_id: b, password: b}
"""


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def accepted(id_, at=NOW, **fields):
    return message(id_, **{"accepted_at": at, "expires_at": at + 3 * DAY_MS} | fields)


class Pipeline:
    """One test's topics, database and archive, with each stage run by hand so that the test decides the order."""

    def __init__(self, spark):
        self.spark, self.settings = spark, load_settings()
        self.registry = Registry(self.settings)
        self.registry.apply(parse_document(PROVIDERS, "the test", {}))
        self.kafka, self.database, self.topics = self.registry.kafka, self.registry.database, self.registry.kafka.topics
        self.folder = Path(self.settings.home, "archive", "v1")
        self.archive = Archive(spark, self.settings)
        self._ends = Counter()

    def write(self, topic, records, partition=0):
        """Stores the records in Kafka, and has the tracker read them."""
        values = [record if isinstance(record, bytes) else encode(record) for record in records]
        self.kafka.write([(topic, partition, value, None) for value in values])
        start = self._ends[topic, partition]
        self._ends[topic, partition] += len(values)
        span = RecordRange(
            topic=topic,
            partition=partition,
            start=start,
            end=start + len(values),
            records=list(enumerate(values, start)),
        )
        request = StoreRequest(tracker=0, now_ms=wall_ms(), opening=[(topic, partition)], ranges=[span])
        result = TrackingStore(self.settings).execute(request)
        assert not result.superseded

    def run_archive(self, checkpoint="checkpoint"):
        query = archive.start(self.spark, self.settings, str(self.settings.home / checkpoint))
        try:
            query.processAllAvailable()
        finally:
            query.stop()

    def archived(self):
        """The rows as another tool sees them."""
        return pyarrow.dataset.dataset(self.folder, partitioning="hive").to_table().to_pylist()

    def files(self):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.glob("day=*/*.parquet"))

    def report(self, first=YESTERDAY, last=TODAY):
        report_job.report(self.spark, self.settings, first, last)
        return stored_report(self.database, first, last)

    def tracked(self):
        with self.database.transaction() as connection:
            return dict(connection.execute(sa.select(schema.outcomes.c.id, schema.outcomes.c.status)).all())
