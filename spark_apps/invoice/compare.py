"""The Spark plan that compares a provider's usage file with our submits: match by id, then add up by message."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
from msgspec import msgpack
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as f

from gateway.database.engine import Database
from gateway.model.config import NETWORKS
from gateway.model.errors import OperatorError
from gateway.registry.prices import EXCHANGE_RATES, lists_in_force
from gateway.reports.figures import DAY_MS
from gateway.reports.invoices.comparison import BILLED_FILE, Comparison, Findings, Question
from gateway.runtime.settings import Settings
from spark_apps.invoice.costs import Costs
from spark_apps.invoice.job import REACH_MS
from spark_apps.invoice.usage import UsageRow, compare_rows
from spark_apps.report.grouping import grouped, rows_of
from spark_apps.report.log import opened_log

_BILLED = "place string, provider_id string, day string, country string, segments long, cost string"
_SPELLINGS = ("provider_id", "key")  # of an id: as in the answer to the submit, and as in the receipt
_decode_findings = msgpack.Decoder(Findings).decode


def compare(spark: SparkSession, settings: Settings, question: Question) -> Comparison:
    start_ms, end_ms = question.start_ms - DAY_MS, question.end_ms + DAY_MS
    lists = lists_in_force(Database(settings.database), start_ms, end_ms)
    costs = Costs(
        [one for one in lists if one.provider in (question.provider, NETWORKS, EXCHANGE_RATES)], question.currency
    )
    if costs.problem and question.has_costs:
        raise OperatorError(f"The costs cannot be compared: {costs.problem}.")
    with opened_log(spark, settings) as log:
        rows, kind = log.rows(start_ms - REACH_MS, end_ms), f.col("kind")
        submits = rows.where(
            (kind == "submitted") & (f.col("provider") == question.provider) & f.col("at").between(start_ms, end_ms)
        )
        billed = log.spark.read.schema(_BILLED).json(log.upload(Path(question.folder, BILLED_FILE)))
        tasks = log.tasks(start_ms, end_ms)
        log.spark.conf.set("spark.sql.shuffle.partitions", tasks)
        spelling = _likelier_spelling(billed, submits) if question.has_ids else None
        if spelling:
            billed = _with_messages(billed, submits, spelling, question)
        else:
            billed = billed.withColumn("id", f.lit(None).cast("string"))
        billed = billed.withColumns({"kind": f.lit("billed"), "id": f.coalesce("id", "place")})
        ours = submits.unionByName(rows.where(kind == "accepted").join(submits.select("id"), "id", "left_semi"))
        together = ours.drop("place", "segments").unionByName(billed, allowMissingColumns=True)

        def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            sorted_rows = (row for batch in batches for row in rows_of(UsageRow, batch))
            yield _pack(compare_rows(sorted_rows, question, costs, by_message=bool(spelling)))

        partial = (
            together.select(*UsageRow.__struct_fields__)
            .repartition(tasks, "id")
            .sortWithinPartitions(*grouped("id"), "accepted_at", "at", "place")
            .mapInArrow(count, "findings binary")
        )
        (result,) = partial.repartition(1).mapInArrow(_add_up, "findings binary").collect()
        warnings = log.warnings(question.start_ms, question.end_ms)
        if not log.caught_up:
            warnings.append("Kafka did not answer, so our newest submits may be missing.")
    if question.has_ids and not spelling:
        warnings.append("None of the file's ids is ours, so only the totals are compared.")
    return Comparison(
        question=question,
        currency=costs.currency,
        by_message=bool(spelling),
        findings=_decode_findings(result.findings),
        warnings=warnings,
    )


def _loose(name: str) -> Column:
    """An id without case, brackets, hyphens, 0x and padding, any of which a file may change."""
    return f.regexp_replace(f.lower(name), r"^(0x)?0*(?=.)|[-{}<>\[\]]", "")


def _likelier_spelling(billed: DataFrame, submits: DataFrame) -> str | None:
    """The one of _SPELLINGS in which more of the file's ids are found. None if none is."""
    spelt = f.array(*(f.struct(f.lit(name).alias("spelling"), _loose(name).alias("loose")) for name in _SPELLINGS))
    ours = submits.select(f.inline(spelt)).where(f.col("loose") != "")
    found = ours.join(billed.select(_loose("provider_id").alias("loose")), "loose", "left_semi")
    counts = {row.spelling: row["count"] for row in found.groupBy("spelling").count().collect()}
    return max(_SPELLINGS, key=lambda name: counts.get(name, 0)) if counts else None


def _with_messages(billed: DataFrame, submits: DataFrame, spelling: str, question: Question) -> DataFrame:
    """The billed rows, with the id and time of acceptance of the message that each is about, if it is ours.

    If the provider gave one id to several messages, its rows go to them in turn, and any further rows to the last.
    """
    by_id = Window.partitionBy("loose")
    outside = ~f.col("at").between(question.start_ms, question.end_ms - 1)
    uses = (
        submits.groupBy(_loose(spelling).alias("loose"), "id", "accepted_at")
        .agg(f.min("at").alias("at"))
        .where(f.col("loose") != "")
        .withColumns({"use": f.row_number().over(by_id.orderBy(outside, "at")), "uses": f.count("*").over(by_id)})
        .select(f.col("loose").alias("ours"), "id", "accepted_at", "use", "uses")
    )
    turns = billed.withColumns({"loose": _loose("provider_id"), "order": f.monotonically_increasing_id()}).withColumn(
        "turn", f.row_number().over(by_id.orderBy("day", "order"))
    )
    return turns.join(uses, (f.col("loose") == f.col("ours")) & (f.least("turn", "uses") == f.col("use")), "left")


def _add_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    findings = Findings()
    for batch in batches:
        for value in batch["findings"]:
            findings.add(_decode_findings(value.as_py()))
    yield _pack(findings)


def _pack(findings: Findings) -> pa.RecordBatch:
    return pa.record_batch({"findings": pa.array([msgpack.encode(findings)], pa.binary())})
