"""What all of our DAGs have in common."""

from datetime import timedelta
from typing import Any

from airflow.sdk import DAG


def heliograph_dag(dag_id: str, doc: str | None, *, retries: int = 2, **options: Any) -> DAG:
    """A DAG with our defaults. It has one run at a time, since two would collide. `doc` is shown in the UI."""
    return DAG(
        dag_id,
        description=(doc or "").partition("\n")[0],
        doc_md=doc,
        tags={"heliograph"},
        catchup=False,
        max_active_runs=1,
        is_paused_upon_creation=False,
        default_args={"owner": "heliograph", "retries": retries, "retry_delay": timedelta(seconds=15)},
        **options,
    )
