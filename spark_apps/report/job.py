"""Reports on a span of days, from the archive and whatever Kafka holds beyond it, and stores each day."""

import tempfile
from datetime import date, timedelta
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from gateway.database.engine import Database
from gateway.kafka.topics import Topics
from gateway.model.errors import OperatorError
from gateway.registry.prices import lists_in_force
from gateway.reports.figures import DAY_MS, OPEN_DAYS, Day, day_of, start_of
from gateway.reports.pricing import PriceHistory
from gateway.reports.stored import save_days
from gateway.runtime.clock import iso_time, wall_ms
from gateway.runtime.settings import Settings
from spark_apps.archive.files import read_files
from spark_apps.archive.manifest import Manifest, day_folder
from spark_apps.archive.query import SESSION_CONF
from spark_apps.archive.store import Archive
from spark_apps.report.plan import count_days
from spark_apps.report.sources import TRACKED, copy_outcomes, kafka_ends, records_beyond
from spark_apps.report.verdicts import Scope

_CONF = SESSION_CONF | {"spark.sql.adaptive.enabled": "false"}  # the plan sizes its own shuffles
_BYTES_A_TASK = 4 * 2**20  # of Parquet: about 100,000 messages
_MAX_TASKS = 4000


def report(spark: SparkSession, settings: Settings, first_day: date, last_day: date) -> None:
    """Counts and stores each day of the span. Days that have left the archive keep what was stored for them."""
    spark = spark.newSession()
    for key, value in _CONF.items():
        spark.conf.set(key, value)
    archive, today = Archive(spark, settings), day_of(wall_ms())
    with archive.reading() as (manifest, scratch):
        oldest = min([*manifest.files, today - timedelta(days=settings.archive_days)])
        first_day = max(first_day, oldest, manifest.expired_before)
        last_day = min(last_day, max([*manifest.files, today]))
        if first_day <= last_day:
            _Run(
                spark=spark,
                settings=settings,
                archive=archive,
                manifest=manifest,
                scratch=scratch,
                first_day=first_day,
                last_day=last_day,
            ).run()


class _Run:
    """One run of the report job, on a fixed manifest of the archive."""

    def __init__(
        self,
        spark: SparkSession,
        settings: Settings,
        archive: Archive,
        manifest: Manifest,
        scratch: str,
        first_day: date,
        last_day: date,
    ) -> None:
        self._spark, self._settings, self._archive, self._manifest = spark, settings, archive, manifest
        self._scratch, self._database = scratch, Database(settings.database)
        self._start_ms, self._end_ms = start_of(first_day), start_of(last_day) + DAY_MS
        self._grace_ms = int(settings.receipt_grace_seconds * 1000)
        # Receipts come on later days, and may name an id that the provider also gave out on earlier ones.
        self._reach_ms = OPEN_DAYS * DAY_MS + self._grace_ms // DAY_MS * DAY_MS
        self._files: dict[str, int] = {}
        self._warnings: list[tuple[int, int, str]] = []  # from when, until when, what

    def run(self) -> None:
        # 1. The tracker's outcomes first, so that the log, read second, holds every event behind them.
        tracked, tracker_positions = f"{self._scratch}/tracked.parquet", self._copy_outcomes()
        # 2. The log: the archive's files, and the rest from Kafka.
        self._find_files()
        as_of, caught_up = self._catch_up()
        # 3. Count, and store all days in one transaction.
        tracked_since = wall_ms() - int(self._settings.retention_days * DAY_MS)
        scope = Scope(
            start_ms=self._start_ms,
            end_ms=self._end_ms,
            as_of=as_of,
            grace_ms=self._grace_ms,
            caught_up=caught_up,
            tracked_since=tracked_since,
            tracker_positions=tracker_positions,
        )
        prices = PriceHistory(lists_in_force(self._database, self._start_ms - DAY_MS, self._end_ms + self._reach_ms))
        tasks = max(self._spark.sparkContext.defaultParallelism, sum(self._files.values()) // _BYTES_A_TASK)
        counted = count_days(
            read_files(self._spark, self._archive.folder, list(self._files)),
            self._spark.read.schema(from_arrow_schema(TRACKED)).parquet(self._archive.folder.url(tracked)),
            scope,
            prices,
            min(tasks, _MAX_TASKS),
        )
        days = [counted.get(day) or Day(day, as_of) for day in map(day_of, range(self._start_ms, self._end_ms, DAY_MS))]
        for day in days:
            start_ms, end_ms = start_of(day.day), start_of(day.day) + DAY_MS + self._reach_ms
            day.warnings = [what for since, until, what in self._warnings if since < end_ms and until >= start_ms]
            if not caught_up:
                day.note_behind()
        save_days(self._database, days)

    def _copy_outcomes(self) -> dict[int, int]:
        with tempfile.TemporaryDirectory() as folder:
            local, topics = Path(folder, "tracked.parquet"), Topics(self._settings.topic_prefix)
            reached = copy_outcomes(self._database, topics, self._start_ms, self._end_ms, local)
            self._archive.folder.upload(local, f"{self._scratch}/{local.name}")
        return reached

    def _find_files(self) -> None:
        for day, listed in sorted(self._manifest.files.items()):
            if self._start_ms - self._reach_ms <= start_of(day) < self._end_ms + self._reach_ms:
                folder = day_folder(day)
                present = self._archive.folder.sizes(folder)
                self._files |= {f"{folder}/{name}": size for name, size in listed.items() if name in present}
                if lost := sorted(listed.keys() - present.keys()):
                    what = (
                        f"The archive has lost {len(lost)} of the files in {folder}, such as {lost[0]}. Restore them."
                    )
                    self._warnings.append((start_of(day), start_of(day), what))

    def _catch_up(self) -> tuple[int, bool]:
        """Copies what Kafka holds beyond the archive into scratch files.

        Returns the time up to which the files now reach, and whether that is the present.
        """
        archive, manifest, now_ms = self._archive, self._manifest, wall_ms()
        ends = kafka_ends(self._settings)
        if ends is None and not manifest.files:
            raise OperatorError(
                f"There is no archive at {archive.folder.url('')}, and Kafka does not answer. "
                "Run `heliograph up`, or check --home and HELIOGRAPH_ARCHIVE_PATH."
            )
        if ends is not None and (records := records_beyond(self._spark, self._settings, manifest, ends)) is not None:
            few = records.coalesce(self._spark.sparkContext.defaultParallelism)
            written = archive.write_unseen(few, manifest, f"{self._scratch}/tail", with_text=False)
            self._files |= {file.name: file.size for file in written}
        for gap in manifest.gaps:
            what = (
                f"Kafka deleted {gap.records} records of {gap.source}, from before {iso_time(gap.before)}, unarchived."
            )
            self._warnings.append((gap.after, gap.before, what))
        if ends is None:
            return max((position.logged_at for position in manifest.positions.values()), default=0), False
        return now_ms, True
