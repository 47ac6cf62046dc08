"""Creates missing topics, grows partitions, corrects settings and reports the drift that remains.

It never deletes a topic, and never shortens what Kafka keeps.
"""

from airflow.sdk import Param

from heliograph_airflow.defaults import heliograph_dag
from heliograph_airflow.forms import optional
from heliograph_airflow.operators import ProvisionTopicsOperator

form = {
    "partitions": optional("integer", "Partitions", "Grow the shared topics to this many.", minimum=1, maximum=256),
    "dry_run": Param(False, type="boolean", title="Only report", description="Change nothing."),
}

with heliograph_dag("provision_topics", __doc__, params=form):
    ProvisionTopicsOperator(task_id="provision")
