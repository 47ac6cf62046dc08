"""Keeps the nodes running, and restarts them one at a time.

The nodes of `heliograph up` are started here. Any other node is started by whatever owns its process.
"""

import time
from collections.abc import Callable, Mapping

import psutil

from gateway.cluster.signals import Heartbeat, UnitState
from gateway.kafka.blocking import Kafka
from gateway.local.layout import saved_layout
from gateway.local.processes import Processes, Service
from gateway.local.stack import Stack, node_service
from gateway.model.errors import OperatorError
from gateway.operations.drain import drain
from gateway.operations.status import connection_rows, running_nodes
from gateway.registry.store import published_config
from gateway.runtime.clock import monotonic, wait_for
from gateway.runtime.settings import Settings

_START_S = 60
_SILENCE_S = 15  # five leases; after a Kafka outage, a healthy node is heard again within one

Say = Callable[[str], None]


def age_s(pid: int) -> float:
    try:
        return time.time() - psutil.Process(pid).create_time()
    except psutil.NoSuchProcess:
        return 0


def _local_nodes(settings: Settings) -> dict[str, Service]:
    layout = saved_layout(settings.home)
    services = [node_service(layout, number + 1) for number in range(layout.nodes)] if layout else []
    return {service.name: service for service in services}


def supervise_nodes(settings: Settings, say: Say) -> dict[str, list[str]]:
    """Starts the local nodes that are dead, replaces silent ones, and waits until enough nodes run."""
    processes, local = Processes(settings.home), _local_nodes(settings)
    if layout := saved_layout(settings.home):
        Stack(settings, say).start_broker(layout)
    kafka = Kafka(settings, 30)
    for name in _silent(kafka, {name: pid for name in local if (pid := processes.pid(name))}):
        say(f"{name} has a process, but sends no heartbeats. Stopping it.")
        processes.stop([name], 5)
    started = [name for name, service in local.items() if processes.start(service)]
    for name in started:
        processes.await_ready(local[name], _START_S)
        say(f"Started {name}.")
    wanted, deadline = settings.audit_nodes or len(local) or 1, monotonic() + _START_S
    while len(live := [beat.node for beat in running_nodes(kafka)]) < wanted:
        if monotonic() > deadline:
            raise OperatorError(
                f"{len(live)} of {wanted} nodes run ({', '.join(live) or 'none'}). "
                "See why Compose, systemd or whatever starts the others does not."
            )
        time.sleep(2)
    say(f"Running: {', '.join(live)}.")
    return {"running": live, "started": started}


def _silent(kafka: Kafka, pids: dict[str, int]) -> list[str]:
    """The nodes whose processes are past their start-up and sent no heartbeat for _SILENCE_S."""
    suspects, deadline = dict(pids), monotonic() + _SILENCE_S
    while suspects:
        for beat in running_nodes(kafka):
            suspects.pop(beat.node, None)
        suspects = {name: pid for name, pid in suspects.items() if age_s(pid) > _START_S}
        if monotonic() > deadline:
            # When Kafka takes no writes, every node is silent and none is at fault. This test write then raises.
            kafka.write([(kafka.topics.spark_heartbeats, 0, b"", None)])
            break
        time.sleep(1 if suspects else 0)
    return list(suspects)


def plan_restart(settings: Settings) -> dict[str, str]:
    """Each node's present instance, in the order to restart them.

    The rebalancer comes last, so that its role moves once.
    """
    beats = running_nodes(Kafka(settings))
    wanted = settings.audit_nodes or len(_local_nodes(settings)) or 1
    if len(beats) < wanted:
        raise OperatorError(f"Only {len(beats)} of {wanted} nodes run. Bring the others back before restarting any.")
    return {beat.node: beat.instance for beat in sorted(beats, key=lambda beat: beat.rebalancer)}


def restart_nodes(settings: Settings, plan: Mapping[str, str], patience_s: float, say: Say) -> list[str]:
    """Drains and restarts the planned nodes in turn.

    A node that no longer runs the planned instance is not restarted again, so a retry carries on where it stopped.
    """
    kafka, processes, local = Kafka(settings), Processes(settings.home), _local_nodes(settings)
    for name, instance in plan.items():
        beats = running_nodes(kafka)
        bound = _bound(kafka, beats)
        if name not in local and processes.pid(name):
            say(f"{name} is beyond the --nodes of the last `heliograph up`, so it is left alone.")
            continue
        if any(beat.instance == instance for beat in beats):
            say(f"Draining {name}.")
            _drain(kafka, processes, name, patience_s)
        if name in local:
            processes.start(local[name])
        _await_return(kafka, name, instance, bound, patience_s)
        if name in local:
            processes.await_ready(local[name], patience_s)
        say(f"{name} is back, and the providers are bound.")
    return list(plan)


def _drain(kafka: Kafka, processes: Processes, name: str, patience_s: float) -> None:
    pid = processes.pid(name)
    drain(kafka, name, patience_s)
    if pid:
        wait_for(lambda: processes.pid(name) != pid, 30, f"{name} has left, but its process does not end.")


def _bound(kafka: Kafka, beats: list[Heartbeat]) -> set[tuple[str, int]]:
    return {(row.provider, row.slot) for row in connection_rows(published_config(kafka), beats) if row.state.is_up}


def _await_return(kafka: Kafka, name: str, old: str, bound: set[tuple[str, int]], patience_s: float) -> None:
    deadline = monotonic() + patience_s
    while True:
        beats, config = running_nodes(kafka), published_config(kafka)
        back = next((beat for beat in beats if beat.node == name and beat.instance != old), None)
        rows = [row for row in connection_rows(config, beats) if (row.provider, row.slot) in bound]
        faults = [
            f"{row.provider} is {row.condition}"
            for row in rows
            if not (row.state.is_up or row.state is UnitState.DISABLED)
        ]
        if back is None or back.phase != "ready":
            faults = [f"it is {back.phase}" if back else "it sends no heartbeats"]
        elif not (faults := back.about.problems + faults):
            return
        if monotonic() > deadline:
            raise OperatorError(
                f"{name} was not back in service within {patience_s:g} s: {'; '.join(faults)}. "
                "No further node was restarted. See its log."
            )
        time.sleep(0.5)
