"""Backs up the databases, and deletes Airflow's old runs and logs, and the configuration's oldest versions.

It makes a backup only if HELIOGRAPH_BACKUP_PATH is set. After a failure, Airflow calls HELIOGRAPH_NOTIFIER.
"""

from heliograph_airflow.defaults import heliograph_dag
from heliograph_airflow.notifier import notify
from heliograph_airflow.operators import BackUpOperator, CleanOperator

with heliograph_dag("housekeeping", __doc__, schedule="15 2 * * *"):
    # Neither waits for the other: a full disk fails the backup, and cleaning frees space.
    BackUpOperator(task_id="back_up", on_failure_callback=notify)
    CleanOperator(task_id="clean", on_failure_callback=notify)
