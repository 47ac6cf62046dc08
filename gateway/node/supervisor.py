"""Starts the work for each unit that this node is granted, restarts it if it fails, and ends it."""

import asyncio
from collections.abc import Awaitable, Callable

from gateway.cluster.signals import Unit
from gateway.queues.context import Context, Duty
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

Work = Callable[[Context, Duty], Awaitable[None]]

# Work that has not handed over by then is abandoned, as in a crash. Time without Kafka does not count:
# nobody else could take the unit, and waiting lets its last checkpoint through.
_HANDOVER_S = 20
_RECOVERED_S = 10


class Duties:
    def __init__(self, context: Context, work: dict[str, Work]) -> None:
        self.running: dict[Unit, tuple[Duty, asyncio.Task[None]]] = {}
        self._context, self._work = context, work
        self._deadlines: dict[Unit, float] = {}
        self._failures: dict[Unit, tuple[float, str]] = {}

    def reconcile(self) -> None:
        agent, now = self._context.agent, monotonic()
        for unit, grant in agent.member.grants.items():
            if unit not in self.running:
                duty = Duty(grant)
                self.running[unit] = duty, asyncio.create_task(self._supervise(duty))
            elif grant.void or unit in self._deadlines or not agent.member.wants(unit):
                duty, task = self.running[unit]
                if not duty.ending or not agent.connected:
                    duty.ending, self._deadlines[unit] = True, now + _HANDOVER_S
                    duty.wake.set()
                elif now > self._deadlines[unit]:
                    task.cancel()

    def wake_all(self) -> None:
        for duty, _ in self.running.values():
            duty.wake.set()

    def failing(self) -> list[str]:
        now = monotonic()
        return [f"{unit} failed: {why}" for unit, (at, why) in self._failures.items() if now - at < _RECOVERED_S]

    def stalled(self) -> list[str]:
        return [f"{unit}: {duty.problem}" for unit, (duty, _) in self.running.items() if duty.problem]

    async def _supervise(self, duty: Duty) -> None:
        unit, delay_s = duty.grant.unit, 0.1
        try:
            while not duty.ending and duty.grant.valid(monotonic()):
                try:
                    await self._work[unit.kind](self._context, duty)
                except Exception as error:  # noqa: BLE001 (whatever it was, the checkpoint is a safe start)
                    log.exception("restarting a failed task", unit=str(unit))
                    metrics.RESTARTS.labels(unit.kind).inc()
                    self._failures[unit] = monotonic(), type(error).__name__
                    duty.grant.state, delay_s = "restarting", min(5, 2 * delay_s)
                if not duty.ending:
                    await asyncio.sleep(delay_s)
        finally:
            del self.running[unit]
            self._deadlines.pop(unit, None)
            self._context.agent.member.release(unit)
            self._context.agent.announce()
