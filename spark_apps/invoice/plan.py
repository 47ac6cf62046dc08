"""The Spark plans of a month: its accounts' extents, their statements, and its sales.

Each shuffle sorts and spills, and Python holds one message at a time, so memory does not grow with the messages.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import groupby, islice
from operator import attrgetter, or_

import pyarrow as pa
from msgspec import json, msgpack
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as f

from gateway.model.config import CANARY
from gateway.reports.invoices.margin import Sale, Volume
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.statements import AccountId
from gateway.reports.pricing import PriceHistory
from spark_apps.invoice.bounds import AFTER, BEFORE, WITHIN, Extent
from spark_apps.invoice.itemising import Bounds, EntryRow, Itemiser
from spark_apps.invoice.sales import SaleRow, count_sales
from spark_apps.report.grouping import grouped, rows_of

_ENTRY_KINDS = ("charge", "refund", "top-up")
_ACCOUNT = ["customer", "generation"]
_PIECES = pa.schema(
    {"customer": pa.string(), "generation": pa.int32(), "is_statement": pa.bool_(), "text": pa.string()}
)
_PIECES_A_BATCH = 50
_decode_sales = msgpack.Decoder(list[tuple[Sale, Volume]]).decode


def find_extents(rows: DataFrame, month: Month) -> list[Extent]:
    at = f.col("at")
    period = f.when(at < month.start_ms, BEFORE).when(at < month.end_ms, WITHIN).otherwise(AFTER)
    found = (
        rows.where(f.col("kind").isin(*_ENTRY_KINDS))
        .groupBy(*_ACCOUNT, "currency", period)
        .agg(
            f.min("number"),
            f.min_by(f.col("balance") - f.col("amount"), "number"),
            f.max("number"),
            f.max_by("balance", "number"),
        )
    )
    return [Extent(*row) for row in found.collect()]


def entries_until(rows: DataFrame, bounds: Mapping[AccountId, Bounds]) -> DataFrame:
    """The entries up to each account's last of the month. `counted` marks those of earlier months."""
    numbers = pa.table(
        {
            "customer": pa.array([account.customer for account in bounds], pa.string()),
            "generation": pa.array([account.generation for account in bounds], pa.int32()),
            "after": pa.array([one.opening.number for one in bounds.values()], pa.int64()),
            "last": pa.array([one.last for one in bounds.values()], pa.int64()),
        }
    )
    return (
        rows.where(f.col("kind").isin(*_ENTRY_KINDS))
        .join(f.broadcast(rows.sparkSession.createDataFrame(numbers)), _ACCOUNT)
        .where(f.col("number") <= f.col("last"))
        .withColumn("counted", f.col("number") <= f.col("after"))
        .drop("after", "last")
    )


def itemise(entries: DataFrame, month: Month, bounds: Mapping[AccountId, Bounds], tasks: int) -> DataFrame:
    """For each account that has entries, in order: the pieces of its record of messages, then its statement as JSON."""

    def pieces(rows: Iterable[EntryRow]) -> Iterator[tuple[str, int, bool, str]]:
        for key, own in groupby(rows, attrgetter(*_ACCOUNT)):
            account = AccountId(*key)
            itemiser = Itemiser(month, account, bounds[account])
            for text in itemiser.read(own):
                yield *account, False, text
            yield *account, True, json.encode(itemiser.statement()).decode()

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        made = pieces(row for batch in batches for row in rows_of(EntryRow, batch))
        while some := list(islice(made, _PIECES_A_BATCH)):
            yield pa.record_batch(list(zip(*some, strict=True)), schema=_PIECES)

    # An entry of this month with an earlier month's number is a fault, which the itemiser must see.
    wanted = ~f.col("counted") | f.col("at").between(month.start_ms, month.end_ms - 1)
    return (
        entries.where(wanted)
        .select(*EntryRow.__struct_fields__)
        .repartition(tasks, *_ACCOUNT)
        .sortWithinPartitions(*_ACCOUNT, "number", "at")
        .mapInArrow(run, "customer string, generation int, is_statement boolean, text string")
    )


def sum_sales(
    rows: DataFrame,
    entries: DataFrame,
    month: Month,
    read_before: Mapping[int, tuple[int, int]] | None,
    prices: PriceHistory,
    tasks: int,
) -> dict[Sale, Volume]:
    """`read_before` is `Summary.events_read` of the month before, if that is closed."""
    kind, at, start_ms = f.col("kind"), f.col("at"), month.start_ms
    was_read = f.lit(True) if read_before is None else _was_read(read_before)
    traffic = rows.where(((kind == "submitted") & (at < month.end_ms)) | ((kind == "accepted") & ~f.col("inbound")))
    traffic = traffic.withColumn("counted", (kind == "accepted") | ((at < start_ms) & was_read))
    facts = traffic.unionByName(entries.where(kind != "top-up")).where(f.col("customer") != CANARY)
    facts = facts.select(*SaleRow.__struct_fields__)
    earlier = facts.where(f.col("accepted_at") < start_ms)
    changed = earlier.join(earlier.where(~f.col("counted")).select("id"), "id", "left_semi")

    def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield _pack(count_sales((row for batch in batches for row in rows_of(SaleRow, batch)), start_ms, prices))

    partial = (
        facts.where(f.col("accepted_at") >= start_ms)
        .unionByName(changed)
        .repartition(tasks, "id")
        .sortWithinPartitions(*grouped("id"), "accepted_at")
        .mapInArrow(count, "sales binary")
    )
    (result,) = partial.repartition(1).mapInArrow(_add_up, "sales binary").collect()
    return dict(_decode_sales(result.sales))


def _was_read(positions: Mapping[int, tuple[int, int]]) -> Column:
    """A low offset with a later time is new: its topic was deleted and created again."""
    tests = (
        (f.col("partition") == partition) & (f.col("offset") < next_offset) & (f.col("logged_at") <= logged_at)
        for partition, (next_offset, logged_at) in positions.items()
    )
    return reduce(or_, tests, f.lit(False))


def _add_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    sales: defaultdict[Sale, Volume] = defaultdict(Volume)
    for batch in batches:
        for value in batch["sales"]:
            for sale, volume in _decode_sales(value.as_py()):
                sales[sale].add(volume)
    yield _pack(sales)


def _pack(sales: Mapping[Sale, Volume]) -> pa.RecordBatch:
    return pa.record_batch({"sales": pa.array([msgpack.encode(list(sales.items()))], pa.binary())})
