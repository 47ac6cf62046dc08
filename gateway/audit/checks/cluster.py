"""Judges the nodes, the rebalancer, the ownership of units, and the Spark apps."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gateway.audit.checks.stalls import check_pauses
from gateway.audit.facts import CANARY, Cluster
from gateway.audit.findings import Finding, Severity
from gateway.audit.wording import count, some, span
from gateway.cluster.outages import Outage, parse_outage
from gateway.cluster.signals import Heartbeat, SparkApp, Unit, UnitState, UnitStatus
from gateway.model.config import Provider

STUCK_ASSEMBLY_S = 60
SPARK_LAG = 100_000

_START_NODES = "Read its log, then start it with `heliograph up`, the supervise_nodes DAG, or whatever runs it."
_UNOWNED = UnitStatus(UnitState.UNASSIGNED, "no node holds it")
_START_SPARK = "Read the driver's log, then start it with `heliograph up` or the supervise_spark DAG."


class _Owner(NamedTuple):
    """A node that owns a unit, and what it is doing with it."""

    node: str
    status: UnitStatus


_Owners = dict[Unit, list[_Owner]]  # a healthy unit has exactly one


def check_nodes(cluster: Cluster, wanted: int | None, named: Collection[str] = ()) -> Iterator[Finding]:
    """`wanted` is how many should run, if that is known, and `named` are those that `up` starts."""
    if not cluster.nodes:
        yield Finding("critical", "nodes", "No node is running, so no message moves.", _START_NODES)
        return
    live = {beat.node for beat in cluster.nodes}
    missing = max(0, (wanted or 0) - len(live))
    for gone in cluster.gone:
        if not gone.left:
            severity: Severity = "warning" if wanted and not missing else "critical"
            summary = f"{gone.node} is dead: it never handed over, and was last heard {span(gone.silent_s)} ago."
            yield Finding(severity, "nodes", summary, _START_NODES, subject=gone.node)
        elif missing:
            summary = f"{gone.node} handed over {span(gone.silent_s)} ago, and is not back."
            yield Finding("warning", "nodes", summary, _START_NODES, subject=gone.node)
    if missing > len(cluster.gone):
        absent = sorted(set(named) - live - {gone.node for gone in cluster.gone})
        summary = f"{len(live)} of {count(wanted or 0, 'node')} run" + f"; missing: {some(absent)}" * bool(absent)
        yield Finding("critical", "nodes", f"{summary}.", _START_NODES)
    for beat in cluster.nodes:
        yield from _check_node(beat, cluster)


def _check_node(beat: Heartbeat, cluster: Cluster) -> Iterator[Finding]:
    node, about = beat.node, beat.about
    if about.problems:
        summary = f"{node} is not ready: {some(about.problems)}."
        yield Finding("warning", "nodes", summary, "Read its log. If it stays so, drain and restart it.", subject=node)
    yield from check_pauses(beat, cluster.pauses.get(node, 0))


def check_ownership(earlier: Cluster, later: Cluster) -> list[Finding]:
    """The faults of ownership that both snapshots show.

    One snapshot is not enough, because any handover leaves a unit without an owner for a moment.
    """
    before = {(finding.check, finding.subject) for finding in _check_ownership(earlier)}
    return [finding for finding in _check_ownership(later) if (finding.check, finding.subject) in before]


def _check_ownership(cluster: Cluster) -> Iterator[Finding]:
    if not cluster.nodes:
        return
    leaders = [beat.node for beat in cluster.nodes if beat.rebalancer]
    if len(leaders) != 1:
        summary = f"{some(leaders)} each act as the rebalancer." if leaders else "No node is the rebalancer."
        action = "Check that every node reaches Kafka and reads heart-beats; restart any that lags."
        yield Finding("critical", "rebalancer", summary, action)
    owners: _Owners = {}
    for beat in cluster.nodes:
        if beat.about.config_version < cluster.config.version:
            summary = f"{beat.node} runs configuration {beat.about.config_version}, not {cluster.config.version}."
            yield Finding("warning", "nodes", summary, "Read its log, then drain and restart it.", subject=beat.node)
        for unit, status in beat.units().items():
            if status.state.is_owned:
                owners.setdefault(unit, []).append(_Owner(beat.node, status))
    for provider in cluster.config.providers.values():
        if provider.name != CANARY and provider.enabled:
            yield from _check_provider(provider, owners)
    yield from _check_stages(cluster, owners)
    yield from _check_spread(cluster, owners)


def _check_provider(provider: Provider, owners: _Owners) -> Iterator[Finding]:
    name = provider.name
    slots = [owners.get(Unit("provider", name, slot, provider.binds), []) for slot in range(provider.binds)]
    if doubled := [node for holders in slots if len(holders) > 1 for node, _ in holders]:
        summary = f"A connection of {name} is held more than once, by {some(doubled)}."
        yield Finding("critical", "connections", summary, "Drain one of them, and keep their logs.", subject=name)
    statuses = [holders[0].status if holders else _UNOWNED for holders in slots]
    if unbound := [status.reason or status.state for status in statuses if not status.state.is_up]:
        action = "Check its address, its login and its own status. Its messages wait, or fail over by their route."
        why = some(_by_cause(unbound))
        if len(unbound) == provider.binds:
            yield Finding("critical", "connections", f"Provider {name} is down: {why}.", action, subject=name)
        else:
            summary = f"Provider {name} has {len(unbound)} of {provider.binds} binds down: {why}."
            yield Finding("warning", "connections", summary, action, subject=name)


def _by_cause(reasons: list[str]) -> list[str]:
    """Each cause once, with the earliest start and the earliest next try of the connections that have it."""
    causes: dict[str, list[Outage]] = {}
    for found in map(parse_outage, reasons):
        causes.setdefault(found.cause, []).append(found)
    return [
        str(
            Outage(
                cause=cause,
                since=min((found.since for found in outages if found.since), default=None),
                next_try=min((found.next_try for found in outages if found.next_try), default=None),
            )
        )
        for cause, outages in causes.items()
    ]


def _check_stages(cluster: Cluster, owners: _Owners) -> Iterator[Finding]:
    stages = (*cluster.stages, "scheduler") if cluster.config.format > 1 else cluster.stages
    for stage in stages if cluster.config.partitions else ():
        units = {unit: holders for unit, holders in owners.items() if unit.kind == stage}
        statuses = [status for holders in units.values() for _, status in holders]
        slots = max((unit.slots for unit in units), default=1)
        trouble = ["without an owner"] * (len(units) < slots) + [
            str(s) for s in statuses if s.state is not UnitState.RUNNING
        ]
        if trouble:
            action = "Read the nodes' logs. What it has not read waits in Kafka."
            yield Finding("critical", "nodes", f"Part of the {stage} is {some(trouble)}.", action, subject=stage)
        elif stage == "scheduler" and (late := [status.reason for status in statuses if status.reason]):
            action = "More came due at once than it releases. See docs/scheduling.md#how-punctual-it-is."
            yield Finding("warning", "lag", f"Part of the scheduler is {some(late)}.", action, subject=stage)


def _check_spread(cluster: Cluster, owners: _Owners) -> Iterator[Finding]:
    enabled = {name for name, provider in cluster.config.providers.items() if provider.enabled}

    def loads(names: set[str]) -> dict[str, int]:
        units = [holders for unit, holders in owners.items() if unit.kind == "provider" and unit.name in names]
        held = Counter(node for holders in units for node, _ in holders)
        return {beat.node: held[beat.node] for beat in cluster.nodes if beat.phase == "ready"}

    # The spread passes if it is even either with or without the canary's connection.
    real, with_canary = loads(enabled - {CANARY}), loads(enabled)
    if real and all(max(load.values()) - min(load.values()) > 1 for load in (real, with_canary)):
        spread = some(f"{node} has {held}" for node, held in sorted(real.items(), key=lambda item: -item[1]))
        action = "A node that died repeatedly gets none for up to a minute. If it lasts, drain the rebalancer."
        yield Finding("warning", "connections", f"Connections are spread unevenly: {spread}.", action)


def assembly_runs(cluster: Cluster) -> bool:
    return any(app.app == "assembly" and app.state == "running" for _, app in cluster.spark)


def check_spark(cluster: Cluster, archive_interval_s: float) -> Iterator[Finding]:
    for name in sorted({"assembly"} | {app.app for _, app in cluster.spark}):
        active = [(host, app) for host, app in cluster.spark if app.app == name and app.state != "standby"]
        # Multipart messages wait while assembly is down. Any other app delays no message, and catches up later.
        severity: Severity = "critical" if name == "assembly" else "warning"
        if not active:
            harm = ", so multipart messages wait" * (name == "assembly")
            yield Finding(severity, "spark", f"Spark's {name} is not running{harm}.", _START_SPARK, subject=name)
        elif len(active) > 1:
            summary = f"{len(active)} drivers run Spark's {name}, on {some(host for host, _ in active)}."
            action = "Stop all but one. Drivers on several hosts must share HELIOGRAPH_SPARK_CHECKPOINTS."
            yield Finding("critical", "spark", summary, action, subject=name)
        else:
            patience_s = STUCK_ASSEMBLY_S + (0 if name == "assembly" else 3 * archive_interval_s)
            yield from _check_app(active[0][1], severity, patience_s)


def _check_app(app: SparkApp, severity: Severity, patience_s: float) -> Iterator[Finding]:
    name, read_log = app.app, "Read the driver's log. The supervise_spark DAG restarts a driver that stays so."
    if app.state == "starting":
        yield Finding(
            "warning", "spark", f"Spark's {name} is still starting.", "Audit again in a minute.", subject=name
        )
    elif app.state == "restarting":
        yield Finding(
            severity, "spark", f"Spark's {name} failed, and is restarting: {app.error}", read_log, subject=name
        )
    elif app.stalled_s > patience_s:
        summary = f"Spark's {name} is stuck: {count(app.lag, 'record')} waiting, none read for {span(app.stalled_s)}."
        yield Finding(severity, "spark", summary, read_log, subject=name)
    elif name == "assembly" and app.lag > SPARK_LAG:
        summary = f"Spark's {name} is {count(app.lag, 'record')} behind, with {app.rate:,.0f} a second coming in."
        yield Finding(
            "warning", "spark", summary, "If it grows, give it more cores: HELIOGRAPH_SPARK_MASTER.", subject=name
        )
