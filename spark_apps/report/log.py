"""The log that a batch job reads: the archive's files, and whatever Kafka holds beyond them."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession

from gateway.model.errors import OperatorError
from gateway.reports.figures import start_of
from gateway.runtime.clock import iso_time, wall_ms
from gateway.runtime.settings import Settings
from spark_apps.archive.files import Written, read_files
from spark_apps.archive.manifest import Manifest, day_folder
from spark_apps.archive.query import SESSION_CONF
from spark_apps.archive.store import Archive
from spark_apps.report.sources import kafka_ends, records_beyond

# The plans size their own shuffles, and choose what is small enough to broadcast.
_CONF = SESSION_CONF | {"spark.sql.adaptive.enabled": "false", "spark.sql.autoBroadcastJoinThreshold": "-1"}
_BYTES_A_TASK = 4 * 2**20  # of Parquet: about 100,000 messages
_MAX_TASKS = 4000


class _Tail(NamedTuple):
    """Scratch files with what Kafka held beyond the archive, and the time up to which the log then reaches."""

    files: list[Written]
    as_of: int
    caught_up: bool  # Kafka answered


class Log:
    """One fixed view of the log. Kafka is read when it is first needed, and `manifest` then moves to its ends.

    A span of time takes in the days that begin within it. `scratch` is a folder of the job's own, within `folder`.
    """

    def __init__(
        self, spark: SparkSession, settings: Settings, archive: Archive, manifest: Manifest, scratch: str
    ) -> None:
        self.spark, self.folder, self.manifest, self.scratch = spark, archive.folder, manifest, scratch
        self._settings, self._archive = settings, archive
        self._present: dict[date, dict[str, int]] = {}

    @property
    def as_of(self) -> int:
        return self._tail.as_of

    @property
    def caught_up(self) -> bool:
        return self._tail.caught_up

    def rows(self, start_ms: int, end_ms: int) -> DataFrame:
        return read_files(self.spark, self.folder, list(self._files(start_ms, end_ms)))

    def tasks(self, start_ms: int, end_ms: int) -> int:
        """How many partitions a shuffle of these rows should have."""
        by_size = sum(self._files(start_ms, end_ms).values()) // _BYTES_A_TASK
        return min(max(self.spark.sparkContext.defaultParallelism, by_size), _MAX_TASKS)

    def warnings(self, start_ms: int, end_ms: int) -> list[str]:
        """What the log has lost of that time."""
        found = []
        for day in self._days(start_ms, end_ms):
            if lost := sorted(self.manifest.files[day].keys() - self._listing(day).keys()):
                where = f"{len(lost)} of the files in {day_folder(day)}"
                found.append(f"The archive has lost {where}, such as {lost[0]}. Restore them.")
        if self._tail:  # reading it may find further gaps
            found += [
                f"Kafka deleted {gap.records} records of {gap.source}, from before {iso_time(gap.before)}, unarchived."
                for gap in self.manifest.gaps
                if gap.after < end_ms and gap.before >= start_ms
            ]
        return found

    def upload(self, local: Path) -> str:
        """Puts a file where every executor can read it, and returns its URL."""
        self.folder.upload(local, f"{self.scratch}/{local.name}")
        return self.folder.url(f"{self.scratch}/{local.name}")

    def download(self, rows: DataFrame, to: Path) -> Iterator[Path]:
        """A local Parquet file for each partition of `rows`. Each lasts until the next is asked for."""
        under, local = f"{self.scratch}/{secrets.token_hex(4)}", to / ".partition.parquet"
        rows.write.parquet(self.folder.url(under), compression="zstd")
        for name in sorted(name for name in self.folder.sizes(under) if name.endswith(".parquet")):
            self.folder.download(f"{under}/{name}", local)
            yield local
            local.unlink()

    def _days(self, start_ms: int, end_ms: int) -> list[date]:
        return [day for day in sorted(self.manifest.files) if start_ms <= start_of(day) < end_ms]

    def _listing(self, day: date) -> dict[str, int]:
        if day not in self._present:
            self._present[day] = self.folder.sizes(day_folder(day))
        return self._present[day]

    def _files(self, start_ms: int, end_ms: int) -> dict[str, int]:
        """Their sizes, by name."""
        archived = {
            f"{day_folder(day)}/{name}": size
            for day in self._days(start_ms, end_ms)
            for name, size in self.manifest.files[day].items()
            if name in self._listing(day)
        }
        return archived | {file.name: file.size for file in self._tail.files}

    @cached_property
    def _tail(self) -> _Tail:
        manifest, now_ms, ends = self.manifest, wall_ms(), kafka_ends(self._settings)
        if ends is None and not manifest.files:
            raise OperatorError(
                f"There is no archive at {self.folder.url('')}, and Kafka does not answer. "
                "Run `heliograph up`, or check --home and HELIOGRAPH_ARCHIVE_PATH."
            )
        if ends is None:
            as_of = max((position.logged_at for position in manifest.positions.values()), default=0)
            return _Tail(files=[], as_of=as_of, caught_up=False)
        written = []
        if (records := records_beyond(self.spark, self._settings, manifest, ends)) is not None:
            few = records.coalesce(self.spark.sparkContext.defaultParallelism)
            written = self._archive.write_unseen(few, manifest, f"{self.scratch}/tail", with_text=False)
        return _Tail(files=written, as_of=now_ms, caught_up=True)


@contextmanager
def opened_log(spark: SparkSession, settings: Settings) -> Iterator[Log]:
    """The archive deletes none of its files until the block ends."""
    spark = spark.newSession()
    for key, value in _CONF.items():
        spark.conf.set(key, value)
    archive = Archive(spark, settings)
    with archive.reading() as (manifest, scratch):
        yield Log(spark, settings, archive, manifest, scratch)
