"""Reports usage and quality on Spark, and fails if any message does not reconcile.

Each run redoes the four days before its last one, to pick up late receipts. On a failure, Airflow calls
HELIOGRAPH_NOTIFIER.
"""

from heliograph_airflow.defaults import heliograph_dag
from heliograph_airflow.forms import optional
from heliograph_airflow.notifier import notify
from heliograph_airflow.operators import ReconcileOperator, ReportOperator

form = {
    "first_day": optional("string", "First day", "UTC. Four days before the last, if empty.", format="date"),
    "last_day": optional("string", "Last day", "Included. Today if empty; yesterday on schedule.", format="date"),
}

with heliograph_dag("daily_report", __doc__, schedule="30 0 * * *", params=form):
    report = ReportOperator(task_id="report", on_failure_callback=notify)
    report >> ReconcileOperator(task_id="reconcile", on_failure_callback=notify)
