"""Stops routing to a provider, empties its queue, waits for its receipts, then unbinds and removes it.

A route that has no other provider is removed too.
"""

from airflow.sdk import Param

from heliograph_airflow.defaults import heliograph_dag
from heliograph_airflow.forms import required
from heliograph_airflow.operators import ProviderSettledSensor, RemoveProviderOperator, StopRoutingOperator

form = {
    "name": required("Provider", "Its name, as the console shows it."),
    "reroute": Param(
        False, type="boolean", title="Reroute its queue", description="Otherwise it still sends what is queued for it."
    ),
    "accept_rejections": Param(
        False, type="boolean", title="Accept rejections", description="Go on even if waiting messages lose their route."
    ),
    "wait_minutes": Param(
        10, type="number", minimum=0, maximum=4320, title="Minutes to wait", description="For its queue and receipts."
    ),
}

with heliograph_dag("retire_provider", __doc__, params=form):
    (
        StopRoutingOperator(task_id="stop_routing")
        >> ProviderSettledSensor(task_id="wait", mode="reschedule", poke_interval=15)
        >> RemoveProviderOperator(task_id="remove", trigger_rule="none_failed")
    )
