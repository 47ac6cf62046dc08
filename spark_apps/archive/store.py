"""The archive on its file system: one writer, and any number of reports that read it meanwhile.

Only the newest manifest says what the archive holds. A file counts once a manifest lists it, and the same manifest
moves the Kafka positions, so a batch that Spark runs again adds nothing.
"""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import pyarrow as pa
from pyspark import AccumulatorParam
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f

from gateway.kafka.blocking import Kafka
from gateway.kafka.erasure_topic import ErasureTopic
from gateway.kafka.topics import Topics
from gateway.model.erasures import Eraser
from gateway.model.errors import OperatorError
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings
from spark_apps.archive.erasing import SEARCHED, erase
from spark_apps.archive.files import Written, merge_files, read_files, write_files
from spark_apps.archive.folder import Folder
from spark_apps.archive.manifest import Manifest, OffsetRange, day_folder, day_of_folder
from spark_apps.archive.pacing import paced
from spark_apps.archive.rows import Decoder, complete

_VERSION = "v1"
_MANIFESTS, _STAGING, _READERS = "_manifests", "_staging", "_readers"
_KEPT_MANIFESTS = 3
_ABANDONED_MS = 6 * 3_600_000  # a reader this old was killed

OffsetRanges = dict[str, OffsetRange]


def location_of(settings: Settings) -> str:
    given = settings.archive_path or "archive"
    root = given.rstrip("/") if urlsplit(given).scheme else f"file:{settings.home / Path(given).expanduser()}"
    return f"{root}/{_VERSION}"


class _RangeUnion(AccumulatorParam[OffsetRanges]):
    """The Spark accumulator that merges the offset ranges which the tasks have read."""

    def zero(self, value: OffsetRanges) -> OffsetRanges:
        return {}

    def addInPlace(self, value1: OffsetRanges, value2: OffsetRanges) -> OffsetRanges:
        return value1 | {source: s.widened(value1.get(source, s)) for source, s in value2.items()}


class Archive:
    """The Parquet archive. The streaming driver appends to it and maintains it, and reports use `reading`."""

    def __init__(self, spark: SparkSession, settings: Settings) -> None:
        self.folder = Folder(spark, location_of(settings))
        self._spark, self._settings = spark, settings
        self._read = spark.sparkContext.accumulator(OffsetRanges(), _RangeUnion())

    @cached_property
    def _erasures(self) -> ErasureTopic:
        return ErasureTopic(Kafka(self._settings))

    def manifest(self) -> Manifest:
        if newest := max((name for name in self.folder.sizes(_MANIFESTS) if name.endswith(".json")), default=None):
            try:
                return msgspec.json.decode(self.folder.read(f"{_MANIFESTS}/{newest}"), type=Manifest)
            except ValueError as error:
                where = self.folder.url(f"{_MANIFESTS}/{newest}")
                raise OperatorError(f"{where} cannot be read ({error}). Restore it from a backup.") from None
        if any(map(day_of_folder, self.folder.sizes("."))):
            raise OperatorError(
                f"{self.folder.url(_MANIFESTS)} is missing. Restore it, or set HELIOGRAPH_ARCHIVE_PATH to a new place."
            )
        return Manifest()

    @contextmanager
    def reading(self) -> Iterator[tuple[Manifest, str]]:
        """Gives a manifest whose files stay in place, and the name of a folder for the reader's own files."""
        own = f"{_READERS}/{wall_ms()}-{secrets.token_hex(4)}"
        # Mark first, then read the manifest. A writer that missed the mark had already committed the manifest that
        # we are about to read, so it deletes no file listed there.
        self.folder.write(f"{own}/_reading", b"")
        try:
            yield self.manifest(), own
        finally:
            self.folder.delete(own)

    def write_unseen(
        self, records: DataFrame, manifest: Manifest, under: str, *, with_text: bool, give_way_until_ms: int = 0
    ) -> list[Written]:
        """Writes the rows of those Kafka records that `manifest` lacks, and moves its positions past them."""
        topics, archived, read = Topics(self._settings.topic_prefix), dict(manifest.positions), self._read
        read.value = {}
        eraser = Eraser(self._erasures.refresh().orders)
        pattern = "|".join(eraser.hints())

        def decode(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            decoder = Decoder(topics, archived, with_text=with_text)
            for batch in paced(batches, give_way_until_ms):
                for rows in decoder.decode(batch):
                    yield from erase(rows, eraser, pattern) if pattern else (rows,)
            read.add(decoder.read)

        columns = ("topic", "partition", "offset", f.unix_millis("timestamp").alias("logged_at"), "value")
        written = write_files(records.select(*columns), decode, self.folder, under)
        manifest.advance(read.value)
        return written

    def append(self, records: DataFrame) -> None:
        """On a busy host it first waits, for at most half of the archive's interval."""
        manifest, settings = self._begin(), self._settings
        until_ms = wall_ms() + int(500 * settings.archive_interval_seconds)
        written = self.write_unseen(
            records, manifest, _STAGING, with_text=settings.archive_text, give_way_until_ms=until_ms
        )
        self._publish(written, manifest)

    def maintain(self, today: date, keep_from: date) -> None:
        """Expires old days, and merges one day's small files."""
        manifest = self.manifest()
        if any(day < keep_from for day in manifest.files):
            manifest.expire(keep_from)
            self._commit(manifest)
        self.delete_obsolete(manifest)
        due = [day for day in manifest.files if manifest.mergeable(day, today)]
        if due and not self._has_readers():
            self._merge(max(due), manifest.mergeable(max(due), today))

    def erase(self, day: date, eraser: Eraser) -> int:
        """Writes anew the day's files that may hold an erased number, and returns how many. The old are obsolete."""
        folder, pattern = day_folder(day), "|".join(eraser.hints())
        present = self.manifest().files.get(day, {}).keys() & self.folder.sizes(folder).keys()
        slots = max(1, self._spark.sparkContext.defaultParallelism // 2)  # the rest stay free for assembly
        rows = read_files(self._spark, self.folder, [f"{folder}/{name}" for name in present])
        found = rows.where(f.concat_ws(" ", *SEARCHED).rlike(pattern)).select(f.input_file_name())
        names = {url.rpartition("/")[2] for (url,) in found.coalesce(slots).distinct().collect()}

        def erased(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                columns = {name: batch[name] for name in batch.column_names} | {"day": pa.repeat(day, len(batch))}
                yield from erase(complete(columns), eraser, pattern)

        if names:
            manifest, paths = self._begin(), [f"{folder}/{name}" for name in sorted(names)]
            manifest.files[day] = {name: size for name, size in manifest.files[day].items() if name not in names}
            manifest.obsolete += paths
            source = read_files(self._spark, self.folder, paths).coalesce(slots)
            self._publish(write_files(source, erased, self.folder, _STAGING), manifest)
        return len(names)

    def delete_obsolete(self, manifest: Manifest) -> bool:
        """Returns whether none is left, as a report that runs may need them."""
        if manifest.obsolete and not self._has_readers():
            for name in manifest.obsolete:
                self.folder.delete(name)
            manifest.obsolete = []
            self._commit(manifest)
        return not manifest.obsolete

    def _merge(self, day: date, names: list[str]) -> None:
        manifest, paths = self._begin(), [f"{day_folder(day)}/{name}" for name in names]
        manifest.files[day] = {name: size for name, size in manifest.files[day].items() if name not in names}
        manifest.obsolete += paths
        self._publish(merge_files(self._spark, self.folder, paths, day, _STAGING), manifest)
        self.delete_obsolete(manifest)

    def _begin(self) -> Manifest:
        """The newest manifest, after removing any files that a crashed write left uncommitted."""
        manifest = self.manifest()
        if not manifest.generation:
            self._commit(manifest)
        for day in filter(None, map(day_of_folder, self.folder.sizes(_STAGING))):
            for name in self.folder.sizes(day_folder(day)).keys() - manifest.files.get(day, {}).keys():
                if (path := f"{day_folder(day)}/{name}") not in manifest.obsolete:
                    self.folder.delete(path)
        self.folder.delete(_STAGING)
        return manifest

    def _publish(self, staged: list[Written], manifest: Manifest) -> None:
        # 1. Move the files in. After a crash, their days' folders in staging tell `_begin` where to clean up.
        for number, file in enumerate(staged):
            if file.day >= manifest.expired_before:
                name = f"{manifest.generation + 1:010}-{number}.parquet"
                self.folder.move(file.name, f"{day_folder(file.day)}/{name}")
                manifest.files.setdefault(file.day, {})[name] = file.size
        # 2. Commit them with their positions. After a crash, Spark gives the batch again, and it adds nothing.
        self._commit(manifest)
        self.folder.delete(_STAGING)

    def _commit(self, manifest: Manifest) -> None:
        manifest.generation += 1
        self.folder.write(f"{_MANIFESTS}/next", msgspec.json.encode(manifest))
        self.folder.move(f"{_MANIFESTS}/next", f"{_MANIFESTS}/{manifest.generation:010}.json")
        for name in sorted(self.folder.sizes(_MANIFESTS))[:-_KEPT_MANIFESTS]:
            self.folder.delete(f"{_MANIFESTS}/{name}")

    def _has_readers(self) -> bool:
        readers = {name: int(name.partition("-")[0]) for name in self.folder.sizes(_READERS) if name[0].isdecimal()}
        abandoned = [name for name, since in readers.items() if wall_ms() - since > _ABANDONED_MS]
        for name in abandoned:
            self.folder.delete(f"{_READERS}/{name}")
        return len(readers) > len(abandoned)
