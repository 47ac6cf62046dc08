"""The archive on its file system: one writer, and any number of reports that read it meanwhile.

The newest manifest is the truth. A file counts once a manifest lists it, and the same manifest moves the
Kafka positions, so a batch that Spark runs again adds nothing.
"""

import math
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import pyarrow as pa
from pyspark import AccumulatorParam
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.pandas.types import from_arrow_schema

from gateway.clock import wall_ms
from gateway.errors import OperatorError
from gateway.kafka.topics import Topics
from gateway.settings import Settings
from spark_apps.archive_folder import Folder
from spark_apps.archive_manifest import FULL_FILE_BYTES, Manifest, Stretch, day_folder
from spark_apps.archive_rows import COLUMNS, WITH_DAY, Decoder

_VERSION = "v1"
_MANIFESTS, _STAGING, _READERS = "_manifests", "_staging", "_readers"
_KEPT_MANIFESTS = 3
_ABANDONED_MS = 6 * 3_600_000  # a reader this old was killed

Stretches = dict[str, Stretch]


def location_of(settings: Settings) -> str:
    given = settings.archive_path or "archive"
    root = given.rstrip("/") if urlsplit(given).scheme else f"file:{settings.home / Path(given).expanduser()}"
    return f"{root}/{_VERSION}"


class _Widest(AccumulatorParam[Stretches]):
    def zero(self, value: Stretches) -> Stretches:
        return {}

    def addInPlace(self, value1: Stretches, value2: Stretches) -> Stretches:
        return value1 | {source: s.widened(value1.get(source, s)) for source, s in value2.items()}


class Archive:
    def __init__(self, spark: SparkSession, settings: Settings) -> None:
        self.folder = Folder(spark, location_of(settings))
        self._spark, self._settings = spark, settings
        self._read = spark.sparkContext.accumulator(Stretches(), _Widest())

    def manifest(self) -> Manifest:
        if newest := max((name for name in self.folder.sizes(_MANIFESTS) if name.endswith(".json")), default=None):
            try:
                return msgspec.json.decode(self.folder.read(f"{_MANIFESTS}/{newest}"), type=Manifest)
            except ValueError as error:
                where = self.folder.url(f"{_MANIFESTS}/{newest}")
                raise OperatorError(f"{where} cannot be read ({error}). Restore it from a backup.") from None
        if any(name.startswith("day=") for name in self.folder.sizes(".")):
            raise OperatorError(
                f"{self.folder.url(_MANIFESTS)} is missing. Restore it, or set HELIOGRAPH_ARCHIVE_PATH to a new place."
            )
        return Manifest()

    def rows(self, names: list[str]) -> DataFrame:
        schema = from_arrow_schema(COLUMNS)
        if not names:
            return self._spark.range(0).select(*(f.lit(None).cast(c.dataType).alias(c.name) for c in schema))
        return self._spark.read.schema(schema).parquet(*map(self.folder.url, names))

    @contextmanager
    def reading(self) -> Iterator[tuple[Manifest, str]]:
        """Gives a manifest whose files stay in place, and the name of a folder for the reader's own files."""
        own = f"{_READERS}/{wall_ms()}-{secrets.token_hex(4)}"
        # Before the manifest is read: a writer that misses this mark has already published its successor.
        self.folder.write(f"{own}/_reading", b"")
        try:
            yield self.manifest(), own
        finally:
            self.folder.delete(own)

    def unseen(self, records: DataFrame, manifest: Manifest, *, with_text: bool) -> DataFrame:
        """The rows of those Kafka records that `manifest` lacks. After writing them, ask for `last_read`."""
        topics, archived, read = Topics(self._settings.topic_prefix), dict(manifest.positions), self._read
        read.value = {}

        def decode(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            decoder = Decoder(topics, archived, with_text=with_text)
            for batch in batches:
                yield from decoder.decode(batch)
            read.add(decoder.read)

        columns = ("topic", "partition", "offset", f.unix_millis("timestamp").alias("logged_at"), "value")
        return records.select(*columns).mapInArrow(decode, from_arrow_schema(WITH_DAY))

    @property
    def last_read(self) -> Stretches:
        return self._read.value

    def append(self, records: DataFrame) -> None:
        manifest = self._begin()
        rows = self.unseen(records, manifest, with_text=self._settings.archive_text)
        self._publish(rows, manifest)
        if self.last_read:
            manifest.advance(self.last_read)
            self._commit(manifest)

    def tidy(self, today: date, keep_from: date) -> None:
        """Expires old days, and merges one day's small files."""
        manifest = self.manifest()
        if any(day < keep_from for day in manifest.files):
            manifest.expire(keep_from)
            self._commit(manifest)
        self._delete_obsolete(manifest)
        due = [day for day in manifest.files if manifest.mergeable(day, today)]
        if due and not self._is_read():
            self._merge(max(due), manifest.mergeable(max(due), today))

    def _delete_obsolete(self, manifest: Manifest) -> None:
        if manifest.obsolete and not self._is_read():
            for name in manifest.obsolete:
                self.folder.delete(name)
            manifest.obsolete = []
            self._commit(manifest)

    def _merge(self, day: date, names: list[str]) -> None:
        manifest = self._begin()
        size = sum(manifest.files[day].pop(name) for name in names)
        paths = [f"{day_folder(day)}/{name}" for name in names]
        merged = self.rows(paths).coalesce(math.ceil(size / FULL_FILE_BYTES))
        self._publish(merged.withColumn("day", f.lit(day)), manifest)
        manifest.obsolete += paths
        self._commit(manifest)
        self._delete_obsolete(manifest)

    def _begin(self) -> Manifest:
        """Undoes what a crash before the last commit left behind."""
        manifest = self.manifest()
        if not manifest.generation:
            self._commit(manifest)
        for folder in self.folder.sizes(_STAGING):
            if folder.startswith("day="):
                listed = manifest.files.get(date.fromisoformat(folder.removeprefix("day=")), {})
                for name in self.folder.sizes(folder).keys() - listed.keys():
                    if f"{folder}/{name}" not in manifest.obsolete:
                        self.folder.delete(f"{folder}/{name}")
        return manifest

    def _publish(self, rows: DataFrame, manifest: Manifest) -> None:
        # 1. Write where no reader looks. The days' folders stay there until the next write, as a note for `_begin`.
        rows.write.partitionBy("day").parquet(self.folder.url(_STAGING), mode="overwrite", compression="zstd")
        # 2. Move the files in. After a crash from here until the caller commits, `_begin` deletes them.
        for folder in sorted(name for name in self.folder.sizes(_STAGING) if name.startswith("day=")):
            day = date.fromisoformat(folder.removeprefix("day="))
            written = {n: size for n, size in self.folder.sizes(f"{_STAGING}/{folder}").items() if n[0] not in "._"}
            for number, (name, size) in enumerate(written.items() if day >= manifest.expired_before else ()):
                new_name = f"{manifest.generation + 1:010}-{number}.parquet"
                self.folder.move(f"{_STAGING}/{folder}/{name}", f"{folder}/{new_name}")
                manifest.files.setdefault(day, {})[new_name] = size

    def _commit(self, manifest: Manifest) -> None:
        manifest.generation += 1
        self.folder.write(f"{_MANIFESTS}/next", msgspec.json.encode(manifest))
        self.folder.move(f"{_MANIFESTS}/next", f"{_MANIFESTS}/{manifest.generation:010}.json")
        for name in sorted(self.folder.sizes(_MANIFESTS))[:-_KEPT_MANIFESTS]:
            self.folder.delete(f"{_MANIFESTS}/{name}")

    def _is_read(self) -> bool:
        readers = {name: int(name.partition("-")[0]) for name in self.folder.sizes(_READERS) if name[0].isdecimal()}
        abandoned = [name for name, since in readers.items() if wall_ms() - since > _ABANDONED_MS]
        for name in abandoned:
            self.folder.delete(f"{_READERS}/{name}")
        return len(readers) > len(abandoned)
