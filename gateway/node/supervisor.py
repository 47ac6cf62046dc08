"""Starts the work for each unit that this node is granted, restarts it if it fails, and ends it."""

import asyncio
from collections.abc import Awaitable, Callable

from gateway.cluster.agent import Agent
from gateway.cluster.signals import Unit, UnitState
from gateway.queues.assignment import Assignment
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

Work = Callable[[Assignment], Awaitable[None]]

# Work that has not handed over by then is abandoned, as in a crash. Time without Kafka does not count:
# nobody else could take the unit, and waiting lets its last checkpoint through.
_HANDOVER_S = 20
_RECOVERED_S = 10


class Supervisor:
    """Keeps one task running for each unit that this node holds, and releases the unit once that task has ended."""

    def __init__(self, agent: Agent, work: dict[str, Work]) -> None:
        """`work` is by the unit's kind. Work that returns while its unit is still held is started again."""
        self.running: dict[Unit, tuple[Assignment, asyncio.Task[None]]] = {}
        self._agent, self._work = agent, work
        self._deadlines: dict[Unit, float] = {}
        self._failures: dict[Unit, tuple[float, str]] = {}

    def reconcile(self) -> None:
        """Starts the work of new grants, and asks the work of lost or unwanted ones to end."""
        agent, now = self._agent, monotonic()
        for unit, grant in agent.member.grants.items():
            if unit not in self.running:
                assignment = Assignment(grant)
                self.running[unit] = assignment, asyncio.create_task(self._supervise(assignment))
            elif grant.void or unit in self._deadlines or not agent.member.wants(unit):
                assignment, task = self.running[unit]
                if not assignment.ending or not agent.connected:
                    assignment.ending, self._deadlines[unit] = True, now + _HANDOVER_S
                    assignment.wake.set()
                elif now > self._deadlines[unit]:
                    task.cancel()

    def wake_all(self) -> None:
        for assignment, _ in self.running.values():
            assignment.wake.set()

    def failing(self) -> list[str]:
        now = monotonic()
        return [f"{unit} failed: {why}" for unit, (at, why) in self._failures.items() if now - at < _RECOVERED_S]

    def stalled(self) -> list[str]:
        return [f"{unit}: {assignment.problem}" for unit, (assignment, _) in self.running.items() if assignment.problem]

    async def _supervise(self, assignment: Assignment) -> None:
        unit, delay_s = assignment.grant.unit, 0.1
        try:
            while assignment.active:
                try:
                    await self._work[unit.kind](assignment)
                except Exception as error:  # noqa: BLE001 (whatever it was, the checkpoint is a safe start)
                    log.exception("restarting a failed task", unit=str(unit))
                    metrics.RESTARTS.labels(unit.kind).inc()
                    self._failures[unit] = monotonic(), type(error).__name__
                    assignment.report(UnitState.RESTARTING)
                    delay_s = min(5, 2 * delay_s)
                if not assignment.ending:
                    await asyncio.sleep(delay_s)
        finally:
            del self.running[unit]
            self._deadlines.pop(unit, None)
            self._agent.member.release(unit)
            self._agent.announce()
