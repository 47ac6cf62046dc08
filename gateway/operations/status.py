"""The cluster at a glance, from its heartbeats. Needs Kafka, and neither the database nor Airflow."""

import socket
from typing import Any

import msgspec

from gateway.cluster.signals import Heartbeat, parse_unit
from gateway.cluster.survey import live_nodes, spark_drivers
from gateway.kafka.blocking import Kafka
from gateway.local.airflow import airflow_status
from gateway.local.processes import Processes, is_running
from gateway.model.config import CANARY, Config
from gateway.model.errors import OperatorError
from gateway.registry.store import published_config
from gateway.runtime.clock import monotonic
from gateway.runtime.settings import Settings

Row = dict[str, Any]


def _local_pid(host: str, pid: int) -> int | None:
    return pid if host == socket.gethostname() else None


def _has_ended(host: str, pid: int) -> bool:
    """A process on this host need not be waited for until its heartbeats are overdue."""
    return host == socket.gethostname() and not is_running(pid)


def running_nodes(kafka: Kafka) -> list[Heartbeat]:
    return [beat for beat in live_nodes(kafka) if not _has_ended(beat.about.host, beat.about.pid)]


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
            "problems": beat.about.problems + [f"{u}: {s}" for u, s in beat.holds.items() if s.startswith("waiting")],
        }
        for beat in beats
    ]


def connection_rows(config: Config, beats: list[Heartbeat]) -> list[Row]:
    rows: dict[tuple[str, int], Row] = {
        (name, slot): {"provider": name, "slot": slot, "node": None, "state": "unassigned", "reason": "", "queued": 0}
        for name, provider in sorted(config.providers.items())
        if name != CANARY
        for slot in range(provider.binds)
    }
    for beat in beats:
        for name, held in beat.holds.items():
            unit = parse_unit(name)
            row = rows.get((unit.name, unit.slot)) if unit.kind == "provider" else None
            if row is not None and (row["node"] is None or held not in ("claimed", "fenced")):
                state, _, reason = held.partition(": ")
                row.update(node=beat.node, state=state, reason=reason, queued=beat.about.depths.get(name, 0))
    return list(rows.values())


def spark_rows(kafka: Kafka, processes: Processes) -> list[Row]:
    rows = [
        {**msgspec.structs.asdict(app), "pid": _local_pid(beat.host, beat.pid), "host": beat.host}
        for beat in spark_drivers(kafka)
        if not _has_ended(beat.host, beat.pid)
        for app in beat.apps
    ]
    pid = processes.pid("spark")
    return rows or [{"app": "assembly", "pid": pid, "state": "not heard" if pid else "stopped"}]


def cluster_status(settings: Settings, kafka: Kafka | None = None) -> dict[str, Any]:
    kafka, processes = kafka or Kafka(settings), Processes(settings.home)
    config, spark, beats = published_config(kafka), spark_rows(kafka, processes), running_nodes(kafka)
    return {
        "nodes": node_rows(beats),
        "connections": connection_rows(config, beats),
        "spark": spark,
        "kafka": {"bootstrap": kafka.settings["bootstrap.servers"], "pid": processes.pid("kafka")},
        "airflow": airflow_status(settings.home),
        "config_version": config.version,
    }


def await_bound(settings: Settings, provider: str, timeout_s: float = 30) -> None:
    """Returns once every bind of the provider is open."""
    kafka, deadline = Kafka(settings), monotonic() + timeout_s
    config = published_config(kafka)
    while True:
        beats = [beat for beat in running_nodes(kafka) if beat.about.config_version >= config.version]
        rows = [row for row in connection_rows(config, beats) if row["provider"] == provider]
        if rows and all(row["state"] == "bound" for row in rows):
            return
        if monotonic() > deadline:
            why = "; ".join(f"bind {row['slot']} is {row['state']} {row['reason']}".strip() for row in rows)
            raise OperatorError(f"{provider} was not bound within {timeout_s:g} s: {why or 'it is not configured'}.")
