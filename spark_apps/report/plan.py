"""The report's Spark plan: match receipts to submits, bring each message's rows together, and tally them.

Both shuffles sort and spill, and Python holds one message at a time, so memory does not grow with the data.
"""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

import pyarrow as pa
from msgspec import msgpack
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as f

from gateway.reports.figures import Day, add_partial_days
from gateway.reports.pricing import PriceHistory
from spark_apps.report.tally import tally
from spark_apps.report.verdicts import MIN_GRACE_MS, Row, Scope

KEYED = "k"  # begins the id of a message with an Idempotency-Key, and sorts after all other ids
_LOG_ORDER = ("logged_at", "partition", "offset", "place")
_decode_day = msgpack.Decoder(Day).decode


def count_days(rows: DataFrame, tracked: DataFrame, scope: Scope, prices: PriceHistory, tasks: int) -> dict[date, Day]:
    """Each day's figures, computed in `tasks` shuffle partitions.

    `rows` has the archive's columns, and `tracked` the tracker's id, status and accepted_at.
    """
    kind = f.col("kind")
    rows = rows.withColumn("key", f.concat("account", f.lit("/"), "key"))
    in_span = f.col("accepted_at").between(scope.start_ms, scope.end_ms - 1)
    # An earlier use of a key decides whether one within the span is a repeat.
    wanted = in_span | ((kind == "accepted") & f.col("id").startswith(KEYED))
    own = rows.where(kind.isin("accepted", "part", "submitted", "ended") & wanted)
    joined = rows.where(kind.isin("accepted", "ended")).select(f.explode("other_ids").alias("id"))
    together = own.select(*Row.__struct_fields__, "place")
    for more in (
        _matched_receipts(rows, scope, tasks).where(in_span),
        joined.withColumn("kind", f.lit("joined")),
        tracked.withColumn("kind", f.lit("tracked")),
    ):
        together = together.unionByName(more, allowMissingColumns=True)

    def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield _pack(tally((row for batch in batches for row in _rows(batch)), scope, prices))

    ordered = together.repartition(tasks, "id").sortWithinPartitions(*_grouped("id"), *_LOG_ORDER).drop("place")
    figures = ordered.mapInArrow(count, "day binary").repartition(1).mapInArrow(_add_up, "day binary")
    return {day.day: day for day in (_decode_day(row.day) for row in figures.collect())}


def _matched_receipts(rows: DataFrame, scope: Scope, tasks: int) -> DataFrame:
    """As in the tracker: a receipt belongs to the latest submit with its key, or else waits for the first."""
    is_submit = f.col("kind") == "submitted"
    submit = f.when(is_submit, f.struct("id", "accepted_at", "logged_at"))
    receipt = ("kind", "key", "at", "status", "error", *_LOG_ORDER)
    by_key = Window.partitionBy(*_grouped("key")).orderBy(*_LOG_ORDER)
    latest = f.last("submit", True).over(by_key.rowsBetween(Window.unboundedPreceding, Window.currentRow))
    first = f.first("submit", True).over(by_key.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing))
    return (
        rows.where(is_submit | ((f.col("kind") == "receipt") & f.col("status").isNotNull()))
        .select(*receipt, submit.alias("submit"))
        .repartition(tasks, "key")
        .withColumn("submit", f.coalesce(latest, first))
        .where(~is_submit & (f.col("submit.logged_at") - f.col("logged_at") <= max(scope.grace_ms, MIN_GRACE_MS)))
        .select(*receipt, "submit.id", "submit.accepted_at")
    )


def _grouped(name: str) -> tuple[Column, Column]:
    """A sort key that groups equal values of a column.

    Spark sorts quickly only if the first eight bytes tell rows apart. Ids and keys all begin alike, so a hash goes
    first.
    """
    return f.xxhash64(name), f.col(name)


def _rows(batch: pa.RecordBatch) -> Iterator[Row]:
    return map(Row, *(_values(batch[name]) for name in Row.__struct_fields__))


def _values(column: pa.Array) -> Any:
    nothing = 0 if pa.types.is_integer(column.type) else False if pa.types.is_boolean(column.type) else ""
    return column.fill_null(nothing).to_numpy(zero_copy_only=False).tolist()


def _add_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    days: dict[date, Day] = {}
    for batch in batches:
        for partial in (_decode_day(value.as_py()) for value in batch["day"]):
            days[partial.day] = add_partial_days(days[partial.day], partial) if partial.day in days else partial
    yield _pack(days.values())


def _pack(days: Iterable[Day]) -> pa.RecordBatch:
    return pa.record_batch({"day": pa.array([msgpack.encode(day) for day in days], pa.binary())})
