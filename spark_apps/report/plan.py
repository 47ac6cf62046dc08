"""The report's Spark plan: match receipts to submits, bring each message's rows together, and tally them.

Both shuffles sort and spill, and Python holds one message at a time, so memory does not grow with the data.
"""

from collections.abc import Iterable, Iterator
from datetime import date
from itertools import islice

import pyarrow as pa
from msgspec import msgpack
from pyspark.sql import DataFrame
from pyspark.sql import functions as f
from pyspark.sql.pandas.types import from_arrow_schema

from gateway.model.ids import KEYED
from gateway.reports.figures import Day, add_partial_days
from gateway.reports.pricing import PriceHistory
from spark_apps.report.grouping import grouped, rows_of
from spark_apps.report.receipts import KeyedRow, MatchedRow, match_receipts
from spark_apps.report.tally import tally
from spark_apps.report.verdicts import Row, Scope

_LOG_ORDER = ("logged_at", "partition", "offset", "place")
_MATCHED = pa.schema(
    {name: pa.string() if kind is str else pa.int64() for name, kind in MatchedRow.__annotations__.items()}
)
_ROWS_A_BATCH = 10_000
_decode_day = msgpack.Decoder(Day).decode


def count_days(rows: DataFrame, tracked: DataFrame, scope: Scope, prices: PriceHistory, tasks: int) -> dict[date, Day]:
    """Each day's figures, computed in `tasks` shuffle partitions.

    `rows` has the archive's columns, and `tracked` the tracker's id, status and accepted_at.
    """
    kind = f.col("kind")
    matched = _matched_receipts(rows, scope, tasks)
    rows = rows.withColumn("key", f.concat("account", f.lit("/"), "key"))
    in_span = f.col("accepted_at").between(scope.start_ms, scope.end_ms - 1)
    # An earlier use of a key decides whether one within the span is a repeat.
    wanted = in_span | ((kind == "accepted") & f.col("id").startswith(KEYED))
    own = rows.where(kind.isin("accepted", "part", "submitted", "ended") & wanted)
    joined = rows.where(kind.isin("accepted", "ended")).select(f.explode("other_ids").alias("id"))
    together = own.select(*Row.__struct_fields__, "place")
    for more in (
        matched.where(in_span),
        joined.withColumn("kind", f.lit("joined")),
        tracked.withColumn("kind", f.lit("tracked")),
    ):
        together = together.unionByName(more, allowMissingColumns=True)

    def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield _pack(tally((row for batch in batches for row in rows_of(Row, batch)), scope, prices))

    ordered = (
        together.repartition(tasks, "id")
        .sortWithinPartitions(*grouped("id"), *_LOG_ORDER, "turn")
        .drop("place", "turn")
    )
    figures = ordered.mapInArrow(count, "day binary").repartition(1).mapInArrow(_add_up, "day binary")
    return {day.day: day for day in (_decode_day(row.day) for row in figures.collect())}


def _matched_receipts(rows: DataFrame, scope: Scope, tasks: int) -> DataFrame:
    """The final receipts, each with the id of a message that it bears on."""

    def match(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        found = match_receipts((row for batch in batches for row in rows_of(KeyedRow, batch)), scope.grace_ms)
        while some := list(islice(found, _ROWS_A_BATCH)):
            yield pa.record_batch(list(zip(*some, strict=True)), schema=_MATCHED)

    kind = f.col("kind")
    # This drops at least all that `evidence.loose` does. The matcher tells apart the few ids that it joins needlessly.
    group = f.concat("account", f.lit("/"), f.regexp_replace(f.lower("key"), "[^1-9a-wyz]", ""))
    return (
        rows.where((kind == "submitted") | ((kind == "receipt") & f.col("status").isNotNull()))
        .withColumn("group", group)
        .select(*KeyedRow.__struct_fields__)
        .repartition(tasks, "group")
        .sortWithinPartitions(*grouped("group"), *_LOG_ORDER)
        .mapInArrow(match, from_arrow_schema(_MATCHED))
    )


def _add_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    days: dict[date, Day] = {}
    for batch in batches:
        for partial in (_decode_day(value.as_py()) for value in batch["day"]):
            days[partial.day] = add_partial_days(days[partial.day], partial) if partial.day in days else partial
    yield _pack(days.values())


def _pack(days: Iterable[Day]) -> pa.RecordBatch:
    return pa.record_batch({"day": pa.array([msgpack.encode(day) for day in days], pa.binary())})
