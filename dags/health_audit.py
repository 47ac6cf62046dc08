"""Audits nodes, connections, Kafka, Spark and providers, and sends a canary message.

The console shows the latest result. A critical finding fails the run. HELIOGRAPH_NOTIFIER is called when a finding
begins, and when it ends.
"""

from datetime import timedelta

from heliograph_airflow.defaults import heliograph_dag
from heliograph_airflow.notifier import notify_of_failed_audit
from heliograph_airflow.operators import HealthAuditOperator

with heliograph_dag("health_audit", __doc__, schedule="*/5 * * * *", retries=0):
    HealthAuditOperator(
        task_id="audit", execution_timeout=timedelta(minutes=5), on_failure_callback=notify_of_failed_audit
    )
