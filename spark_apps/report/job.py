"""Reports on a span of days, from the archive and whatever Kafka holds beyond it, and stores each day."""

import tempfile
from datetime import date, timedelta
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from gateway.database.engine import Database
from gateway.kafka.topics import Topics
from gateway.registry.prices import lists_in_force
from gateway.reports.figures import DAY_MS, OPEN_DAYS, Day, day_of, start_of
from gateway.reports.pricing import PriceHistory
from gateway.reports.stored import save_days
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings
from gateway.tracking import scheduled
from spark_apps.report.log import Log, opened_log
from spark_apps.report.plan import count_days
from spark_apps.report.sources import TRACKED, copy_outcomes
from spark_apps.report.verdicts import Scope


def report(spark: SparkSession, settings: Settings, first_day: date, last_day: date) -> None:
    """Counts and stores each day of the span. Days that have left the archive keep what was stored for them.

    A span that reaches yesterday begins with the day that accepted the oldest of the messages that came due in it.
    """
    today = day_of(wall_ms())
    if last_day >= today - timedelta(days=1):
        accepted_ms = scheduled.first_accepted(Database(settings.database), start_of(first_day), wall_ms())
        first_day = min(first_day, day_of(accepted_ms)) if accepted_ms else first_day
    with opened_log(spark, settings) as log:
        manifest = log.manifest
        oldest = min([*manifest.files, today - timedelta(days=settings.archive_days)])
        first_day = max(first_day, oldest, manifest.expired_before)
        last_day = min(last_day, max([*manifest.files, today]))
        if first_day <= last_day:
            _report_span(log, settings, start_of(first_day), start_of(last_day) + DAY_MS)


def _report_span(log: Log, settings: Settings, start_ms: int, end_ms: int) -> None:
    database, grace_ms = Database(settings.database), int(settings.receipt_grace_seconds * 1000)
    # Receipts come on later days, and may name an id that the provider also gave out on earlier ones.
    reach_ms = OPEN_DAYS * DAY_MS + grace_ms // DAY_MS * DAY_MS
    tracked_since = wall_ms() - int(settings.retention_days * DAY_MS)
    until_ms = scheduled.last_due(database, start_ms, end_ms, tracked_since) + reach_ms
    # 1. The tracker's outcomes first, so that the log, read second, holds every event behind them.
    tracked, tracker_positions = _tracked(log, database, Topics(settings.topic_prefix), start_ms, end_ms)
    # 2. The log: the archive's files, and the rest from Kafka.
    rows = log.rows(start_ms - reach_ms, until_ms)
    # 3. Count, and store all days in one transaction.
    scope = Scope(
        start_ms=start_ms,
        end_ms=end_ms,
        as_of=log.as_of,
        grace_ms=grace_ms,
        caught_up=log.caught_up,
        tracked_since=tracked_since,
        tracker_positions=tracker_positions,
    )
    prices = PriceHistory(lists_in_force(database, start_ms - DAY_MS, until_ms))
    counted = count_days(rows, tracked, scope, prices, log.tasks(start_ms - reach_ms, until_ms))
    days = [counted.get(day) or Day(day, log.as_of) for day in map(day_of, range(start_ms, end_ms, DAY_MS))]
    for day in days:
        day.warnings += log.warnings(start_of(day.day), start_of(day.day) + DAY_MS + reach_ms)
        if not log.caught_up:
            day.note_behind()
    save_days(database, days)


def _tracked(
    log: Log, database: Database, topics: Topics, start_ms: int, end_ms: int
) -> tuple[DataFrame, dict[int, int]]:
    """The tracker's final outcomes, and the offsets in message-events that they reach at least."""
    with tempfile.TemporaryDirectory() as folder:
        local = Path(folder, "tracked.parquet")
        reached = copy_outcomes(database, topics, start_ms, end_ms, local)
        return log.spark.read.schema(from_arrow_schema(TRACKED)).parquet(log.upload(local)), reached
