"""The live part of the page, from heartbeats and committed offsets. No I/O."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from gateway.audit.facts import CANARY, Cluster, Position
from gateway.cluster.signals import Heartbeat, UnitState, parse_unit
from gateway.model.config import Config, Provider
from gateway.operations.status import Connection, Row, connection_rows, node_rows
from gateway.tracking.outlook import provider_outlooks

# A node stops fetching once about this many records wait in a partition, and no longer sees its end move.
_BUFFERED = 500
_SUGGESTED_CUSTOMERS = 1000


class Sample(NamedTuple):
    """The consumers' positions at one moment, by the monotonic clock."""

    at: float
    positions: list[Position]


class _Flow:
    """Each consumer's rate and queue depth, from the heartbeats and from samples of the committed offsets."""

    def __init__(self, nodes: Sequence[Heartbeat], samples: Sequence[Sample]) -> None:
        self._depths, self._lags, self._read = Counter[str](), Counter[str](), Counter[str]()
        for beat in nodes:
            for name, depth in beat.about.depths.items():
                unit = parse_unit(name)
                self._depths[f"{unit.kind}/{unit.name}".rstrip("/")] += depth
        self._span_s = samples[-1].at - samples[0].at if samples else 0
        was = {(p.consumer, p.topic, p.partition): p.finished for p in samples[0].positions} if samples else {}
        for p in samples[-1].positions if samples else ():
            self._lags[p.consumer] += p.lag
            self._read[p.consumer] += max(0, p.finished - was.get((p.consumer, p.topic, p.partition), p.finished))

    def of(self, consumer: str, *, owned: bool) -> Row:
        """One consumer's `queued` and `rate`.

        The depth in the heartbeats is fresher than a committed offset. So the lag counts only where that depth is
        incomplete: a unit has no owner, or its owner's buffer is full.
        """
        depth = self._depths[consumer]
        queued = depth if owned and depth < _BUFFERED else max(depth, self._lags[consumer])
        return {"queued": queued, "rate": round(self._read[consumer] / self._span_s, 1) if self._span_s else None}


def suggested_customers(config: Config) -> list[str]:
    """The names that the search form offers. Every poll carries them, so their number is bounded."""
    return sorted(config.customers)[:_SUGGESTED_CUSTOMERS]


def overview(cluster: Cluster, samples: Sequence[Sample], customers: Sequence[str] = ()) -> dict[str, Any]:
    """The nodes, providers, stages and Spark apps, as /api/cluster gives them.

    `customers` comes from `suggested_customers`, which need only be called when the configuration changes.
    """
    config, flow = cluster.config, _Flow(cluster.nodes, samples)
    connections = connection_rows(config, cluster.nodes)
    outlooks = provider_outlooks(cluster.nodes)
    throttled = {name for name, outlook in outlooks.items() if outlook.is_throttled}
    nodes = node_rows(cluster.nodes)
    for node in nodes:
        node["connections"] = msgspec.to_builtins([row for row in connections if row.node == node["id"]])
        node["customer_binds"] = {name: n for name, n in node["customer_binds"].items() if name != CANARY}
    return {
        "nodes": nodes,
        "gone": cluster.gone,
        "providers": [
            _provider(provider, [row for row in connections if row.provider == name], flow, name in throttled)
            for name, provider in sorted(config.providers.items())
            if name != CANARY
        ],
        "stages": [_stage(kind, cluster.nodes, flow) for kind in cluster.stages],
        "spark": [{**msgspec.structs.asdict(app), "host": host} for host, app in cluster.spark],
        "customers": customers,
    }


picture = overview  # users' own Airflow code may import it as heliograph_airflow.console.picture.picture


def _provider(provider: Provider, connections: list[Connection], flow: _Flow, is_throttled: bool) -> Row:
    unbound = [row for row in connections if not row.state.is_up]
    state = "bound" if not unbound else "down" if len(unbound) == len(connections) else "degraded"
    reason = next((row.reason or row.state for row in unbound), "")
    if is_throttled and not unbound:
        state, reason = "throttled", "It is bound, but asks us to slow down, so its messages wait."
    return {
        "name": provider.name,
        "address": provider.address,
        "state": state if provider.enabled else "disabled",
        "reason": reason if provider.enabled else "",
        "bound": len(connections) - len(unbound),
        "binds": provider.binds,
        "limit": provider.rate,
        **flow.of(f"provider/{provider.name}", owned=all(row.node for row in connections)),
    }


def _stage(kind: str, nodes: Sequence[Heartbeat], flow: _Flow) -> Row:
    held = {unit: status for beat in nodes for unit, status in beat.units().items() if unit.kind == kind}
    if len(held) < max((unit.slots for unit in held), default=1):
        state = UnitState.UNASSIGNED
    else:
        state = next((s.state for s in held.values() if s.state is not UnitState.RUNNING), UnitState.RUNNING)
    return {"name": kind, "state": state, **flow.of(kind, owned=state is UnitState.RUNNING)}
