"""Keeps the streaming apps running: launches their driver, and replaces a dead or stuck one.

The driver outlives the task, and Airflow.
"""

from datetime import timedelta

from heliograph_airflow.defaults import heliograph_dag
from heliograph_airflow.operators import SuperviseSparkOperator

# No retries: the next run comes as soon as one would.
with heliograph_dag("supervise_spark", __doc__, schedule="* * * * *", retries=0):
    SuperviseSparkOperator(task_id="supervise", execution_timeout=timedelta(minutes=10))
