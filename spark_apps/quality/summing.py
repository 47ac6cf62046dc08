"""Adds up trackers' observations, and finds runs of adjacent numbers. All of it runs in Spark's own operators."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from spark_apps.quality.sums import SlotSum

# A run is this many different numbers, of which the highest is no more than RUN_SPAN above the lowest.
RUN_LENGTH, RUN_SPAN = 5, 20

_KEYS = ("provider", "country", "customer", "slot")
_COUNTS = ("sent", "delivered", "failed", "delay_ms", "used")
_SCHEMA = f"""type string, rows array<struct<
    provider: string, country: string, customer: string, slot: long,
    {", ".join(f"{name}: long" for name in _COUNTS)}, read_to: long, numbers: array<long>
>>"""
_RUN_STARTS = f"""filter(sorted, (number, at) -> get(sorted, at + {RUN_LENGTH - 1}) - number <= {RUN_SPAN})"""


def summed(records: DataFrame) -> list[SlotSum]:
    """Takes the values of `quality-observations`. An unreadable one, or one of another format, adds nothing."""
    rows = (
        # One task, which also spares a shuffle: the other slots stay free for assembly.
        records.coalesce(1)
        .select(f.from_json(f.col("value").cast("string"), _SCHEMA).alias("record"))
        .selectExpr("inline(if(record.type = 'observations/1', record.rows, null))")
        .dropna(subset=_KEYS)
    )
    sums = rows.groupBy(*_KEYS).agg(
        *(f.expr(f"coalesce(try_sum({name}), 0) AS {name}") for name in _COUNTS),
        f.expr("coalesce(max(read_to), 0) AS read_to"),
        f.expr("flatten(collect_list(numbers)) AS numbers"),
    )
    found = (
        sums.withColumn("sorted", f.expr("sort_array(array_distinct(numbers))"))
        .withColumn("starts", f.expr(_RUN_STARTS))
        .selectExpr(
            *_KEYS,
            *_COUNTS,
            "read_to",
            "size(numbers)",
            "size(starts)",
            "coalesce(array_min(starts), 0)",
            "coalesce(array_max(starts), 0)",
        )
    )
    return [SlotSum(*row) for row in found.collect()]
