"""Drains and restarts the nodes one at a time, and stops at the first that does not come back."""

from airflow.sdk import Param

from heliograph_airflow.defaults import heliograph_dag
from heliograph_airflow.operators import PlanRestartOperator, RestartNodesOperator

form = {
    "wait_seconds": Param(
        120, type="integer", minimum=5, title="Seconds to wait", description="For each node to leave, and to return."
    ),
}

with heliograph_dag("rolling_restart", __doc__, params=form):
    PlanRestartOperator(task_id="plan") >> RestartNodesOperator(task_id="restart")
