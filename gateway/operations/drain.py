"""Asks a node, through Kafka, to hand its work over and end."""

from gateway.cluster.signals import Drain, Heartbeat
from gateway.kafka.blocking import Kafka
from gateway.model.errors import OperatorError
from gateway.model.records import encode
from gateway.operations.status import running_nodes
from gateway.registry.document import suggest
from gateway.runtime.clock import wait_for


def drain(kafka: Kafka, node: str, timeout_s: float = 60) -> Heartbeat:
    """Drains a node and waits until it has left the cluster. Returns its heartbeat from before the drain."""
    beats = {beat.node: beat for beat in running_nodes(kafka)}
    if node not in beats:
        raise OperatorError(f"No live node is called {node}; {suggest(node, beats).replace('_', '-')}")
    instance = beats[node].instance
    kafka.write([(kafka.topics.heartbeats, 0, encode(Drain(instance)), None)])
    wait_for(
        lambda: all(beat.instance != instance for beat in running_nodes(kafka)),
        timeout_s,
        f"{node} has not left after {timeout_s:g} s. Its log says what it waits for.",
    )
    return beats[node]
