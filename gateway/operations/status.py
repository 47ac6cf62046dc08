"""The cluster at a glance, from its heartbeats. Needs Kafka, and neither the database nor Airflow."""

import socket
from collections.abc import Callable
from typing import Any

import msgspec

from gateway.cluster.disks import local_disks, name_full_disk
from gateway.cluster.outages import parse_outage
from gateway.cluster.signals import Heartbeat, UnitState
from gateway.cluster.survey import live_nodes, spark_drivers
from gateway.kafka.blocking import Kafka
from gateway.local.airflow import airflow_status
from gateway.local.processes import Processes, has_ended_here
from gateway.model.config import CANARY, Config
from gateway.model.errors import OperatorError
from gateway.operations import load
from gateway.operations.quality import current_picture, verdict_rows
from gateway.registry.store import published_config
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.settings import Settings

Row = dict[str, Any]


class Connection(msgspec.Struct, frozen=True, kw_only=True):
    """One of a provider's connections, as the heartbeats report it. The fields are the keys in `status --json`."""

    provider: str
    slot: int
    node: str | None = None
    state: UnitState = UnitState.UNASSIGNED
    reason: str = ""  # why it is down
    queued: int = 0
    down_since: str | None = None
    next_try: str | None = None

    @property
    def condition(self) -> str:
        """The state and its reason, as an error message gives them."""
        return f"{self.state} {self.reason}".strip()


class ConnectionsNotReady(Exception):
    """A wait for a provider's connections timed out. The text gives the state of each."""


def _local_pid(host: str, pid: int) -> int | None:
    return pid if host == socket.gethostname() else None


def running_nodes(kafka: Kafka) -> list[Heartbeat]:
    """The latest heartbeat of each live node. Blocks until the next heartbeat, or 1.5 s if none comes."""
    return [beat for beat in live_nodes(kafka) if not has_ended_here(beat.about.host, beat.about.pid)]


def node_rows(beats: list[Heartbeat]) -> list[Row]:
    return [
        {
            "id": beat.node,
            "pid": _local_pid(beat.about.host, beat.about.pid),
            "host": beat.about.host,
            "smpp": beat.about.smpp,
            "http": beat.about.http,
            "rebalancer": beat.rebalancer,
            "state": beat.phase,
            "config_version": beat.about.config_version,
            "customer_binds": beat.about.binds,
            "problems": beat.about.problems + _waiting_units(beat),
        }
        for beat in beats
    ]


def _waiting_units(beat: Heartbeat) -> list[str]:
    return [
        f"{unit}: {status}" for unit, status in beat.units().items() if status.state is UnitState.WAITING_FOR_DATABASE
    ]


def connection_rows(config: Config, beats: list[Heartbeat]) -> list[Connection]:
    """Every configured connection but the canary's. If two nodes list one, as in a handover, its owner is shown."""
    rows = {
        (name, slot): Connection(provider=name, slot=slot)
        for name, provider in sorted(config.providers.items())
        if name != CANARY
        for slot in range(provider.binds)
    }
    for beat in beats:
        for unit, status in beat.units().items():
            row = rows.get((unit.name, unit.slot)) if unit.kind == "provider" else None
            if row is not None and (row.node is None or status.state.is_owned):
                outage = parse_outage(status.reason)
                rows[unit.name, unit.slot] = Connection(
                    provider=unit.name,
                    slot=unit.slot,
                    node=beat.node,
                    state=status.state,
                    reason=outage.cause,
                    down_since=outage.since,
                    next_try=outage.next_try,
                    queued=beat.about.depths.get(str(unit), 0),
                )
    return list(rows.values())


def connections_of(provider: str, config: Config, beats: list[Heartbeat]) -> list[Connection]:
    return [row for row in connection_rows(config, beats) if row.provider == provider]


def spark_rows(kafka: Kafka, processes: Processes) -> list[Row]:
    rows = [
        {**msgspec.structs.asdict(app), "pid": _local_pid(beat.host, beat.pid), "host": beat.host}
        for beat in spark_drivers(kafka)
        if not has_ended_here(beat.host, beat.pid)
        for app in beat.apps
    ]
    pid = processes.pid("spark")
    return rows or [{"app": "assembly", "pid": pid, "state": "not heard" if pid else "stopped"}]


def cluster_status(settings: Settings, kafka: Kafka | None = None) -> dict[str, Any]:
    processes = Processes(settings.home)
    try:
        kafka = kafka or Kafka(settings)
        config, spark, beats = published_config(kafka), spark_rows(kafka, processes), running_nodes(kafka)
    except OperatorError as error:
        raise OperatorError(f"{name_full_disk(settings)}{error}") from None
    return {
        "nodes": node_rows(beats),
        "connections": msgspec.to_builtins(connection_rows(config, beats)),
        "spark": spark,
        "kafka": {"bootstrap": kafka.settings["bootstrap.servers"], "pid": processes.pid("kafka")},
        "airflow": airflow_status(settings.home),
        **verdict_rows(current_picture(kafka, config, wall_ms())),
        "config_version": config.version,
        "overload": msgspec.to_builtins(load.overload(beats)),
        "quotas": msgspec.to_builtins(load.quota_uses(config, beats)),
        "disks": msgspec.to_builtins(load.disks(beats, local_disks(settings))),
    }


def await_connections(
    kafka: Kafka, config: Config, provider: str, wanted: Callable[[UnitState], bool], timeout_s: float
) -> list[Connection]:
    """Waits until each of the provider's connections is in a wanted state, on a node that runs `config` or a later one.

    Raises ConnectionsNotReady after the timeout.
    """
    deadline = monotonic() + timeout_s
    while True:
        # `running_nodes` blocks until the next heartbeat, which paces this loop.
        beats = [beat for beat in running_nodes(kafka) if beat.about.config_version >= config.version]
        rows = connections_of(provider, config, beats)
        if rows and all(wanted(row.state) for row in rows):
            return rows
        if monotonic() > deadline:
            why = "; ".join(f"bind {row.slot} is {row.condition}" for row in rows)
            raise ConnectionsNotReady(why or "it is not configured")


def await_bound(settings: Settings, provider: str, timeout_s: float = 30) -> None:
    """Returns once every connection of the provider is open. Raises OperatorError after the timeout."""
    kafka = Kafka(settings)
    try:
        await_connections(kafka, published_config(kafka), provider, lambda state: state.is_up, timeout_s)
    except ConnectionsNotReady as why:
        raise OperatorError(f"{provider} was not bound within {timeout_s:g} s: {why}.") from None
