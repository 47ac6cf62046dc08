"""The streaming driver and the report job, both submitted through Airflow's Spark provider."""

from datetime import date, timedelta
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Context

from gateway.audit.checks.quality import check_alarms
from gateway.database.engine import Database
from gateway.kafka.blocking import Kafka
from gateway.local.spark import STREAMING, submission
from gateway.operations.drivers import DriverSupervisor
from gateway.operations.quality import current_picture, stored_picture
from gateway.registry.store import published_config
from gateway.reports.figures import require_reconciled, show_costs
from gateway.reports.running import report_submission
from gateway.reports.stored import stored_report
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings, load_settings
from heliograph_airflow.forms import read_form
from heliograph_airflow.hooks import SubmissionHook
from heliograph_airflow.notifier import notify_at_once
from heliograph_airflow.operators.base import Form, HeliographOperator, failing_plainly, say, upstream_result

# A receipt can come until a message's validity ends, three days on, and a grace period later.
_LATE = timedelta(days=4)


class SuperviseSparkOperator(HeliographOperator):
    """Launches the streaming driver, or replaces one that is dead or stuck. It also tells of new pumping."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        def command() -> list[str]:
            return SubmissionHook(submission(settings, STREAMING)).command()

        result = DriverSupervisor(settings, command, say).converge()
        if settings.notifier and stored_picture(kafka := Kafka(settings)).alarms:
            alarms = current_picture(kafka, published_config(kafka), wall_ms()).alarms
            notify_at_once(context, list(check_alarms(alarms)))
        return result


def report_span(form: Form, run_day: date, *, manual: bool) -> tuple[date, date]:
    """A scheduled or backfilled run ends with the day before its own; someone who asks now wants today too."""
    default = run_day if manual else run_day - timedelta(days=1)
    last = date.fromisoformat(form["last_day"]) if "last_day" in form else default
    return date.fromisoformat(form["first_day"]) if "first_day" in form else last - _LATE, last


class ReportOperator(SparkSubmitOperator):
    """Runs the report job on Spark, and returns its first and last day.

    The job is built in `execute`, since parsing a DAG must not need Java.
    """

    def execute(self, context: Context) -> Any:
        run = context["dag_run"]
        with failing_plainly():
            day = (run.logical_date or run.run_after).date()
            span = report_span(read_form(context), day, manual=run.run_type == "manual")
            job = report_submission(load_settings(), *span)
        self.application, self._hook = job.application, SubmissionHook(job)
        super().execute(context)
        return [day.isoformat() for day in span]


class ReconcileOperator(HeliographOperator):
    """Fails if any message of the report does not reconcile. It must follow a ReportOperator."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        report = stored_report(Database(settings.database), *map(date.fromisoformat, upstream_result(context)))
        for warning in report.warnings:
            say(f"Incomplete: {warning}")
        require_reconciled(report)
        totals = {"messages": report.reconciliation.accepted, "cost": show_costs(report.usage)}
        say(f"{totals['messages']} messages reconcile from {report.first_day} to {report.last_day}.")
        return totals
