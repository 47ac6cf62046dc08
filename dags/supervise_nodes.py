"""Keeps the wanted number of nodes running.

Airflow starts those of `heliograph up` itself. Where Compose or systemd owns them, a missing one fails the run.
"""

from datetime import timedelta

from heliograph_airflow.defaults import heliograph_dag
from heliograph_airflow.operators import SuperviseNodesOperator

# No retries: the next run comes as soon as one would.
with heliograph_dag("supervise_nodes", __doc__, schedule="* * * * *", retries=0):
    SuperviseNodesOperator(task_id="supervise", execution_timeout=timedelta(minutes=10))
