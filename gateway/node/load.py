"""Connects a node's stages, its heartbeats and the clock to the code that slows heavy senders and counts quotas."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from gateway.cluster.agent import Agent
from gateway.cluster.load import Load
from gateway.cluster.signals import Heartbeat, UnitState
from gateway.ingress.intake import Intake
from gateway.ingress.overload.delays import Delay, Delays, LogReading, WindowReading
from gateway.kafka.reader import Reader
from gateway.node.supervisor import Supervisor
from gateway.providers.pacing import share_of
from gateway.queues.assignment import Assignment
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

_STEP_S = 0.1
_BUSY_TICK_S = 0.02  # held writes go out this often, and each tick measures the loop's lateness
_WINDOWS_S = 0.25
_COUNT_S = 0.1  # heartbeats can come every 20 ms, and counting what waits takes longer the more customers there are
_TIMER_SLACK_S = 0.001  # an idle loop's timers are late by up to this
_MAX_LATENESS_S = 0.2  # more is a pause, which says nothing about the load
_LOG_S = 10
_MIN_DELIVERIES = 100  # waiting for one customer, before its window is looked at


def delivering_binds(customer: str, instance: str, beats: Iterable[Heartbeat]) -> int:
    """How many of a customer's binds take its deliveries. The relay uses one node's only, this node's for choice."""
    counts = {beat.instance: beat.about.binds.get(customer, 1) for beat in beats if customer in beat.about.receivers}
    return counts.get(instance) or min(counts.values(), default=1)


class LoadWatch:
    """Measures this node's stages, steps its governor, and makes the writes that the governor lets go."""

    def __init__(
        self,
        intake: Intake,
        agent: Agent,
        supervisor: Supervisor,
        readers: Mapping[str, Reader],
        deliveries: str,
        favour_sending: Callable[[bool], None],
    ) -> None:
        """`deliveries` is the topic of that name. `favour_sending` is told often whether a lone burst is under way."""
        self._favour_sending = favour_sending
        self._intake, self._agent, self._supervisor = intake, agent, supervisor
        self._readers, self._deliveries = readers, deliveries
        self._governor, self._delays = intake.governor, Delays()
        self._lateness_s = 0.0
        self._of_windows = Delay()
        self._waiting: dict[str, int] = {}
        self._step_at = self._windows_at = self._count_at = self._log_at = 0.0
        self._was_slowing = False

    async def run(self) -> None:
        governor = self._governor
        while True:
            tick_s = _BUSY_TICK_S if governor.is_busy or governor.throttle.lanes else _STEP_S
            due_at = monotonic() + tick_s
            await asyncio.sleep(tick_s)
            now = monotonic()
            self._lateness_s += (min(_MAX_LATENESS_S, max(0, now - due_at - _TIMER_SLACK_S)) - self._lateness_s) / 10
            if now >= self._step_at - _BUSY_TICK_S / 2:
                self._step_at = now + _STEP_S
                self._step(now)
            # A node that is ending must answer all that it has taken.
            for write in governor.throttle.set_rates({}, now) if self._intake.closing else governor.throttle.due(now):
                write()

    def report(self) -> Load:
        """For the next heartbeat."""
        load = self._governor.report()
        if monotonic() >= self._count_at:
            self._count_at, waiting = monotonic() + _COUNT_S, Counter[str]()
            for assignment in self._assignments("provider"):
                waiting.update(assignment.waiting())
            scheduled = [assignment.waiting() for assignment in self._assignments("scheduler")]
            for counts in scheduled:
                waiting.update(counts)
            metrics.SCHEDULED.set(sum(sum(counts.values()) for counts in scheduled))
            self._waiting = self._intake.quotas.report(waiting, self._intake.live.config.customers)
        load.waiting = self._waiting
        return load

    def _step(self, now: float) -> None:
        governor, agent = self._governor, self._agent
        if now >= self._windows_at:
            self._windows_at = now + _WINDOWS_S
            self._of_windows = self._delays.of_windows(
                self._windows() if governor.is_busy else (), self._lateness_s, now
            )
        delay = max(self._delays.of_logs(self._logs(), now), self._of_windows)
        for write in governor.step(delay, [beat.about.load for beat in agent.others()], now):
            write()
        self._favour_sending(governor.is_lone_burst)
        if governor.has_news:
            agent.announce()
        metrics.STAGE_DELAY.set(delay.seconds)
        metrics.SENDER_LIMIT.set(governor.limit.per_second if governor.limit else 0)
        self._log(now)

    def hear(self) -> None:
        """Call after each reading of heartbeats."""
        reports = [(beat.instance, beat.about.load.waiting) for beat in self._agent.member.live()]
        self._intake.quotas.hear(reports, monotonic())

    def _log(self, now: float) -> None:
        if now < self._log_at:
            return
        limit, slowed = self._governor.limit, dict(self._governor.throttle.slowed(now))
        if limit and slowed:
            log.warning(
                "overloaded, so the heaviest senders get later answers",
                stage=limit.stage,
                behind_s=limit.delay_s,
                limit_per_second=limit.per_second,
                customers=sorted(slowed)[:20],
                refused=sorted(self._governor.throttle.overloading)[:20],
            )
            self._log_at, self._was_slowing = now + _LOG_S, True
        elif self._was_slowing:
            log.info("no sender is slowed any more")
            self._was_slowing = False

    def _assignments(self, kind: str) -> list[Assignment]:
        return [assignment for unit, (assignment, _) in self._supervisor.running.items() if unit.kind == kind]

    def _logs(self) -> Iterator[LogReading]:
        feeds = [("router", feed) for feed in self._readers["router"].feeds()]
        feeds += [("delivery", feed) for feed in self._readers["customers"].feeds() if feed.topic == self._deliveries]
        states = {assignment.grant.status.state for assignment in self._assignments("tracker")}
        if UnitState.WAITING_FOR_DATABASE not in states:
            feeds += [("tracker", feed) for feed in self._readers["tracker"].feeds()]
        for stage, feed in feeds:
            if feed.position >= 0:
                yield LogReading(stage, f"{feed.topic}/{feed.partition}", feed.position, feed.end)

    def _windows(self) -> Iterator[WindowReading]:
        config = self._intake.live.config
        for assignment in self._assignments("provider"):
            unit = assignment.unit
            if (provider := config.providers.get(unit.name)) and assignment.grant.status.state.is_up:
                yield WindowReading(
                    stage=f"provider/{unit.name}",
                    queue=str(unit),
                    waiting=sum(assignment.depth().values()),
                    finished=assignment.finished(),
                    window=provider.window,
                    rate=share_of(provider.rate, unit.slot, unit.slots) if provider.rate else math.inf,
                )
        here, live = self._agent.member.instance, self._agent.member.live()
        for assignment in self._assignments("delivery"):
            waiting = {name: count for name, count in assignment.waiting().items() if count >= _MIN_DELIVERIES}
            finished = assignment.finished_by() if waiting else {}
            for name, count in waiting.items():
                if finished.get(name) and (customer := config.customers.get(name)):
                    yield WindowReading(
                        stage="delivery",
                        queue=f"{assignment.unit}/{name}",
                        waiting=count,
                        finished=finished[name],
                        window=customer.window * delivering_binds(name, here, live),
                    )
