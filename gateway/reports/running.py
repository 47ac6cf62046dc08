"""Runs the report job on Spark. The job stores each day's figures; callers read them from the database."""

import os
import subprocess
from datetime import date

from gateway.database.engine import Database
from gateway.local.spark import REPORT, Submission, submission
from gateway.model.errors import OperatorError
from gateway.reports.figures import Report, summarise
from gateway.reports.stored import load_days
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings

# Begins each line of the job's output that is meant for the operator.
ERROR_PREFIX = "heliograph report: "


def report_submission(settings: Settings, first_day: date, last_day: date) -> Submission:
    """The job for these UTC days, both included. It succeeds even if it finds exceptions."""
    if first_day > last_day:
        raise OperatorError(f"The span ends on {last_day}, before it begins on {first_day}. Swap the two days.")
    return submission(settings, REPORT, [first_day.isoformat(), last_day.isoformat()])


def run_report(settings: Settings, first_day: date, last_day: date) -> Report:
    """Blocks until the job ends. It need not wait for the archive: the job reads the rest from Kafka."""
    require_platform(settings)
    started_ms = wall_ms()
    run_job(settings, report_submission(settings, first_day, last_day))
    days = load_days(Database(settings.database), first_day, last_day)
    for day in days:
        if day.as_of < started_ms:
            day.note_behind()
    return summarise(first_day, last_day, days)


def require_platform(settings: Settings) -> None:
    if not (settings.home.exists() or settings.archive_path or settings.database_url):
        raise OperatorError(
            f"No platform was started in {settings.home}. Run `heliograph up`, or choose another --home."
        )


def run_job(settings: Settings, job: Submission) -> None:
    """Blocks until a batch job ends. Raises OperatorError with the job's own words if it fails."""
    done = subprocess.run(
        job.command(),
        env={**os.environ, **job.environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise OperatorError(_explain(done.stdout, settings, job.name.removeprefix("heliograph-")))


def _explain(output: str, settings: Settings, name: str) -> str:
    if errors := [line.removeprefix(ERROR_PREFIX) for line in output.splitlines() if line.startswith(ERROR_PREFIX)]:
        return "\n".join(errors)
    log = settings.home / "logs" / f"{name}.log"
    log.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    log.write_text(output, encoding="utf-8")
    return f"The {name} job failed on Spark ({settings.spark_master}), and stored nothing. Its output is in {log}."
