"""One of a provider's permitted connections, from the grant of its unit to the handover."""

import asyncio
import random
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.cluster.outages import outage
from gateway.cluster.signals import UnitState
from gateway.kafka.reader import Reader
from gateway.model.config import Provider
from gateway.model.errors import OperatorError
from gateway.model.last_check import LastCheck
from gateway.model.records import Message
from gateway.providers.failover import Failover
from gateway.providers.inbound import Inbound
from gateway.providers.protocols import transport_for
from gateway.providers.queues import open_queues
from gateway.providers.stop_review import StopReview
from gateway.providers.submitter import Submitter
from gateway.providers.transport import Answer, Arrival, ConnectFailed, Listener, Transport
from gateway.providers.workers import FailoverWorker, SubmitWorker
from gateway.queues.assignment import Assignment
from gateway.queues.backlog import Job
from gateway.queues.journal import QueueStorage
from gateway.queues.runner import Runner
from gateway.queues.window import Attempt
from gateway.routing.live import LiveConfig
from gateway.runtime import metrics
from gateway.runtime.activity import note_submit_error
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log
from gateway.scheduling.stop_topic import StopTopic

_MAX_BACKOFF_S = 5
_BAD_LOGIN_BACKOFF_S = 60  # providers lock accounts that keep failing
_LOG_AGAIN_S = 60  # while a connection stays down for the same cause
_MAX_ERROR_LABELS = 50  # for one connection, so that a provider cannot grow the metrics


@dataclass(frozen=True)
class Providers:
    """What all of a node's connections to providers share."""

    storage: QueueStorage
    readers: Mapping[str, Reader]  # by the names in `queues.QUEUES`
    live: LiveConfig
    inbound: Inbound
    new_transport: Callable[[Provider, Listener], Transport]  # raises OperatorError
    open_slots: Callable[[str], list[int]]  # a provider's connections that are up, on any node
    is_lone_burst: Callable[[], bool] = bool  # whether only one customer is sending in the whole cluster
    last_check: LastCheck = field(default_factory=LastCheck)
    stop_topic: StopTopic | None = None

    async def run(self, assignment: Assignment) -> None:
        # Side by side with the reading of the checkpoints, so that a handover takes no longer.
        caught_up = asyncio.create_task(self.stop_topic.catch_up() if self.stop_topic else asyncio.sleep(0))
        try:
            async with open_queues(self.storage, self.readers, self.live, assignment, self.is_lone_burst) as runner:
                await caught_up
                await Connection(self, assignment, runner).run()
        finally:
            caught_up.cancel()


class Connection:
    """Keeps one transport to a provider open, and its queues moving.

    While the transport is up, the runner submits through it. While it is not, the runner moves the messages that have
    somewhere else to go. It is also the transport's `Listener`.
    """

    def __init__(self, providers: Providers, assignment: Assignment, runner: Runner[Message]) -> None:
        self._providers, self._live, self._assignment, self._runner = providers, providers.live, assignment, runner
        self._name, self._slot = assignment.unit.name, assignment.unit.slot
        self._partitions = self._live.config.queue_partitions[self._name]
        self._failover = Failover(
            runner.backlog,
            providers.storage.topics,
            provider=self._name,
            slot=self._slot,
            table=lambda: self._live.table,
            open_slots=providers.open_slots,
            last_check=providers.last_check,
        )
        self._submitter: Submitter | None = None
        self._review: StopReview | None = None
        if topic := providers.stop_topic:
            self._review = StopReview(topic, assignment, runner, self._failover.check, self._awaits_answer)
        self._down_since = monotonic()
        self._down_since_ms: int | None = None  # the same for people, if a failure began it
        self._failures = 0
        self._logged = ("", 0.0)  # the last cause, and when
        self._error_labels: set[str] = set()

    async def run(self) -> None:
        """Also returns when the provider's queues have gained partitions, or its kind has changed.

        The queues are then opened anew, so no message keeps a payload that was made for another protocol.
        """
        if self._review is None:
            await self._keep_open()
            return
        self._review.open(self._live.config.providers.get(self._name))
        try:
            async with asyncio.TaskGroup() as tasks:
                reviewing = tasks.create_task(self._review.run())
                await self._keep_open()
                reviewing.cancel()
        finally:
            self._review.close()

    async def _keep_open(self) -> None:
        while self._assignment.active and self._has_same_queues():
            provider = self._live.config.providers.get(self._name)
            if provider and self._submitter and provider.kind != self._submitter.provider.kind:
                return
            if provider is None or not provider.enabled:
                self._report(UnitState.DISABLED if provider else UnitState.REMOVED)
                self._down_since_ms = None
                await self._while_down(provider, asyncio.sleep(3600))
                continue
            try:
                failure = await self._open_and_serve(provider)
            except ConnectFailed as error:
                self._failures += 1
                failure = error
            if self._review:
                self._review.end_sending()
            if failure is not None:
                backoff_s = self._backoff_s(failure)
                self._report_down(str(failure), backoff_s)
                if backoff_s:
                    await self._while_down(provider, asyncio.sleep(backoff_s))

    def answered(self, answers: list[tuple[Attempt[Message], Answer]]) -> None:
        assert self._submitter is not None
        now, now_ms, answered = monotonic(), wall_ms(), self._submitter.answered
        for attempt, answer in answers:
            answered(attempt, answer, now, now_ms)
            if answer.code:
                note_submit_error(self._name, self._error_label(answer.code), answer.detail)
        self._runner.pump()

    def arrived(self, arrivals: list[Arrival], stored: Callable[[], None]) -> None:
        assert self._submitter is not None
        self._providers.inbound.add(self._submitter.provider, arrivals, self._runner.backlog)
        self._runner.when_stored(stored)
        self._runner.when_stored(lambda: metrics.RECEIVED.labels(self._name).inc(len(arrivals)))

    def changed(self) -> None:
        self._runner.wake()

    def may_send(self) -> bool:
        return self._assignment.leased

    def down_for_s(self) -> float | None:
        return None if self._down_since_ms is None else monotonic() - self._down_since

    async def _open_and_serve(self, provider: Provider) -> ConnectFailed | None:
        """Raises ConnectFailed if it could not be opened. Returns one if it failed later."""
        self._providers.inbound.direct_events(provider, self._runner.backlog)
        # The submitter outlives the transport, as its retries and its slowing down must.
        self._submitter = submitter = self._submitter or Submitter(
            self._runner.backlog,
            provider,
            slot=self._slot,
            now=monotonic(),
            renderer=transport_for(provider).renderer,
            move_on=lambda job, why: self._failover.after_refusal(job, why, wall_ms()),
            hold=self._failover.hold,
            check=self._failover.check,
        )
        submitter.configure(provider, monotonic())
        try:
            transport = self._providers.new_transport(provider, self)
        except OperatorError as error:
            raise ConnectFailed(str(error)) from None
        try:
            is_open = await self._while_down(provider, self._open(transport))
            return await self._serve(transport, submitter) if is_open else None
        finally:
            transport.abort()

    async def _open(self, transport: Transport) -> None:
        await transport.connect()
        if self._review:
            await self._review.announce_sending()
        # A login takes one of the provider's binds, so it needs the lease just as a submit does.
        if not self._assignment.active:
            raise ConnectFailed("this node no longer owns the connection")
        await transport.log_in()

    async def _while_down(self, provider: Provider | None, work: Coroutine[Any, Any, None]) -> bool:
        """Awaits `work` while messages fail over. Returns False if the reason for it went away first."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._runner.wake())
        grace_s = provider.failover_seconds if provider and provider.enabled else 0
        try:
            worker = FailoverWorker(self._failover, start_at=self._down_since + grace_s)
            await self._runner.run(worker, until=lambda: task.done() or not self._is_current(provider))
            return task.done() and task.result() is None
        finally:
            task.cancel()

    async def _serve(self, transport: Transport, submitter: Submitter) -> ConnectFailed | None:
        provider, opened_at = transport.provider, monotonic()
        self._report(UnitState.BOUND)
        worker = SubmitWorker(transport, submitter, self._failover, self._live)
        self._assignment.pace = worker.pace
        with metrics.PROVIDER_BOUND.labels(self._name).track_inprogress():
            await self._runner.run(worker, until=lambda: bool(transport.failure) or not self._is_current(provider))
            failure, useful_s = transport.failure, monotonic() - opened_at - transport.failing_s
            await transport.close(0.5 if self._assignment.leased else 0.1)
        if self._assignment.leased:  # else it is as after a crash: the next owner resends
            submitter.give_up(monotonic(), wall_ms(), link_lost=True)
            self._runner.pump()
        # A provider that binds and hangs up at once still counts as down, so the backoff grows.
        if not failure or useful_s > _MAX_BACKOFF_S:
            self._failures, self._down_since, self._down_since_ms = 0, monotonic(), None
        else:
            self._failures += 1
        if failure:
            return ConnectFailed(failure, bad_login=transport.bad_login, rest_s=transport.rest_s)
        self._report(UnitState.UNBOUND)
        return None

    def _awaits_answer(self, job: Job[Message]) -> bool:
        return self._submitter is not None and self._submitter.awaits_answer(job)

    def _backoff_s(self, failure: ConnectFailed) -> float:
        """A connection that had been working is opened again at once."""
        limit_s = _BAD_LOGIN_BACKOFF_S if failure.bad_login else _MAX_BACKOFF_S
        backoff_s = min(limit_s, 0.1 * 2.0 ** min(self._failures, 12)) * random.uniform(0.7, 1)
        return max(failure.rest_s, backoff_s if self._failures else 0)

    def _error_label(self, code: str) -> str:
        if len(self._error_labels) < _MAX_ERROR_LABELS:
            self._error_labels.add(code)
        return code if code in self._error_labels else "other"

    def _has_same_queues(self) -> bool:
        return self._partitions == self._live.config.queue_partitions.get(self._name)

    def _is_current(self, provider: Provider | None) -> bool:
        """Whether a connection made from these settings is still the one that is wanted."""
        latest = self._live.config.providers.get(self._name)
        if not self._has_same_queues():
            return False
        if latest is provider or latest is None or provider is None:
            return latest is provider
        keys = ("enabled", "kind", "spread_tracking", *transport_for(provider).connection_keys)
        return all(getattr(latest, key) == getattr(provider, key) for key in keys)

    def _report(self, state: UnitState) -> None:
        if self._assignment.report(state):
            self._logged = ("", 0.0)
            log.info("provider connection", provider=self._name, slot=self._slot, state=state.value)

    def _report_down(self, cause: str, next_try_in_s: float) -> None:
        now, now_ms = monotonic(), wall_ms()
        self._down_since_ms = self._down_since_ms or now_ms
        down = outage(cause, since_ms=self._down_since_ms, next_try_ms=now_ms + round(next_try_in_s * 1000))
        self._assignment.report(UnitState.DOWN, str(down))
        if cause != self._logged[0] or now - self._logged[1] >= _LOG_AGAIN_S:
            self._logged = (cause, now)
            log.warning(
                "provider connection",
                provider=self._name,
                slot=self._slot,
                state=f"{UnitState.DOWN}: {cause}",
                since=down.since,
                next_try=down.next_try,
            )
