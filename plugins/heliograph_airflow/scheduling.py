"""Keeps a scheduled DAG running after a pause.

Airflow 3.3 flags a DAG whose one run is active, and makes no run while the flag stands. If that run ends while the DAG
is paused, or is ended by hand, only the next parse clears the flag, and our files are parsed once an hour.
"""

from typing import TYPE_CHECKING

from airflow.listeners import hookimpl

from gateway.local.airflow import DAG_IDS

if TYPE_CHECKING:
    from airflow.models import DagRun


def _allow_next(run: "DagRun") -> None:
    """Clears the flag, in the transaction that ends the run. The scheduler still keeps to one active run."""
    if run.dag_id in DAG_IDS:
        run.dag_model.exceeds_max_non_backfill = False


@hookimpl
def on_dag_run_success(dag_run: "DagRun") -> None:
    _allow_next(dag_run)


@hookimpl
def on_dag_run_failed(dag_run: "DagRun") -> None:
    _allow_next(dag_run)
