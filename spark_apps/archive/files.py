"""Writes rows as Parquet files, in a folder for each day.

Spark's writer takes rows one at a time, at several times the cost of all else that archiving does. So on a
mounted file system the tasks write their Arrow batches themselves. Spark's writer is used on any other.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.pandas.types import from_arrow_schema

from spark_apps.archive.folder import Folder
from spark_apps.archive.manifest import day_folder, day_of_folder
from spark_apps.archive.rows import COLUMNS, WITH_DAY, complete

_ROWS_A_GROUP = 200_000
_ROWS_A_FILE = 8_000_000  # about 130 MB
_REPETITIVE = ["kind", "customer", "source", "provider", "account", "status", "error", "detail", "topic", "partition"]
PARQUET = {"compression": "zstd", "use_dictionary": _REPETITIVE, "write_statistics": ["kind", "accepted_at", "at"]}

Produce = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]


class Written(NamedTuple):
    """A Parquet file that was just written: its day, its name within the folder, and its size in bytes."""

    day: date
    name: str
    size: int


def read_files(spark: SparkSession, folder: Folder, names: list[str]) -> DataFrame:
    schema = from_arrow_schema(COLUMNS)
    if not names:
        return spark.range(0).select(*(f.lit(None).cast(column.dataType).alias(column.name) for column in schema))
    return spark.read.schema(schema).parquet(*map(folder.url, names))


def write_files(source: DataFrame, produce: Produce, folder: Folder, under: str) -> list[Written]:
    """Writes rows under a subfolder, and returns the files, leaving out any that a failed task left behind.

    `produce` turns the batches of `source` into rows with a day.
    """
    if folder.mounted is None:
        return _write_by_spark(source.mapInArrow(produce, from_arrow_schema(WITH_DAY)), folder, under)
    root = folder.mounted / under

    def write(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if written := _write_by_arrow(produce(batches), root):
            yield pa.RecordBatch.from_pylist([file._asdict() for file in written])

    results = source.mapInArrow(write, "day date, name string, size long").collect()
    return [Written(day, f"{under}/{name}", size) for day, name, size in results]


def merge_files(spark: SparkSession, folder: Folder, names: list[str], day: date, under: str) -> list[Written]:
    if folder.mounted is None:
        return _write_by_spark(
            read_files(spark, folder, names).coalesce(1).withColumn("day", f.lit(day)), folder, under
        )
    paths = [folder.mounted / name for name in names]

    def read(_: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for path in paths:
            with pq.ParquetFile(path) as file:
                for batch in file.iter_batches(use_threads=False):
                    yield complete(
                        {name: batch[name] for name in batch.column_names} | {"day": pa.repeat(day, len(batch))}
                    )

    return write_files(spark.range(1, numPartitions=1), read, folder, under)


def _write_by_spark(rows: DataFrame, folder: Folder, under: str) -> list[Written]:
    writer = rows.write.option("maxRecordsPerFile", _ROWS_A_FILE)
    writer.parquet(folder.url(under), partitionBy="day", compression="zstd")
    return [
        Written(day, f"{under}/{subfolder}/{name}", size)
        for subfolder in folder.sizes(under)
        if (day := day_of_folder(subfolder))
        for name, size in folder.sizes(f"{under}/{subfolder}").items()
        if name.endswith(".parquet")
    ]


def _write_by_arrow(batches: Iterable[pa.RecordBatch], root: Path) -> list[Written]:
    files: list[tuple[date, Path]] = []
    writers: dict[date, tuple[pq.ParquetWriter, int]] = {}  # with its rows so far
    for table in _row_groups(batches):
        days = pc.unique(table["day"]).to_pylist()
        for day in days:
            if day not in writers:
                path = root / day_folder(day) / f"{secrets.token_hex(8)}.parquet"
                path.parent.mkdir(parents=True, exist_ok=True)
                files.append((day, path))
                writers[day] = pq.ParquetWriter(path, COLUMNS, **PARQUET), 0
            rows = table if len(days) == 1 else table.filter(pc.equal(table["day"], day))
            writer, count = writers.pop(day)
            writer.write_table(rows.drop_columns("day"))
            if count + len(rows) < _ROWS_A_FILE:
                writers[day] = writer, count + len(rows)
            else:
                writer.close()
    for writer, _ in writers.values():
        writer.close()
    return [Written(day, str(path.relative_to(root)), path.stat().st_size) for day, path in files]


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting: list[pa.RecordBatch] = []
    count = 0
    for batch in batches:
        waiting.append(batch)
        count += len(batch)
        if count >= _ROWS_A_GROUP:
            yield pa.Table.from_batches(waiting)
            waiting, count = [], 0
    if count:
        yield pa.Table.from_batches(waiting)
