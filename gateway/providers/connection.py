"""One of a provider's permitted connections, from the grant of its unit to the handover."""

import asyncio
import random
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any

from gateway.cluster.signals import UnitState
from gateway.kafka.reader import Reader
from gateway.model.config import Provider
from gateway.model.errors import OperatorError
from gateway.model.records import Message, decode_message
from gateway.providers.failover import Failover
from gateway.providers.inbound import Inbound
from gateway.providers.submitter import Submitter
from gateway.providers.transport import Answer, Arrival, ConnectFailed, Transport
from gateway.providers.workers import FailoverWorker, SubmitWorker
from gateway.queues.assignment import Assignment
from gateway.queues.journal import QueueStorage, Source
from gateway.queues.runner import Runner, open_runner
from gateway.queues.window import Attempt
from gateway.routing.live import LiveConfig
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log

# queue class -> (the reader that serves it, its share of a busy connection)
QUEUES = {"priority": ("priority", 16), "normal": ("normal", 4), "bulk": ("bulk", 1), "held": ("bulk", 1)}
_MAX_BACKOFF_S = 5
_BAD_LOGIN_BACKOFF_S = 60  # providers lock accounts that keep failing


@dataclass(frozen=True)
class Providers:
    """What all of a node's connections to providers share."""

    storage: QueueStorage
    readers: Mapping[str, Reader]  # by the names in QUEUES
    live: LiveConfig
    inbound: Inbound
    transport_for: Callable[[Provider], type[Transport]]
    decrypt: Callable[[str], str]  # a provider's password
    open_slots: Callable[[str], list[int]]  # a provider's connections that are up, on any node

    async def run(self, assignment: Assignment) -> None:
        unit = assignment.unit
        sources = [
            Source(self.readers[reader], self.storage.topics.provider(unit.name, queue_class), partition, weight)
            for queue_class, (reader, weight) in QUEUES.items()
            for partition in unit.partitions(self.live.config.queue_partitions[unit.name])
        ]
        async with open_runner(self.storage, assignment, sources, decode_message) as runner:
            await Connection(self, assignment, runner).run()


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
        )
        self._submitter: Submitter | None = None
        self._down_since = monotonic()
        self._failures = 0

    async def run(self) -> None:
        """Also returns when the provider's queues have gained partitions, so that they are opened anew."""
        while self._assignment.active and self._has_same_queues():
            provider = self._live.config.providers.get(self._name)
            if provider is None or not provider.enabled:
                self._report(UnitState.DISABLED if provider else UnitState.REMOVED)
                await self._while_down(provider, asyncio.sleep(3600))
                continue
            limit_s = _MAX_BACKOFF_S
            try:
                await self._open_and_serve(provider)
            except ConnectFailed as error:
                self._failures += 1
                self._report(UnitState.DOWN, str(error))
                limit_s = _BAD_LOGIN_BACKOFF_S if error.bad_login else limit_s
            if self._failures:
                backoff_s = min(limit_s, 0.1 * 2.0 ** min(self._failures, 12)) * random.uniform(0.7, 1)
                await self._while_down(provider, asyncio.sleep(backoff_s))

    def answered(self, answers: list[tuple[Attempt[Message], Answer]]) -> None:
        assert self._submitter is not None
        now, now_ms, answered = monotonic(), wall_ms(), self._submitter.answered
        for attempt, answer in answers:
            answered(attempt, answer, now, now_ms)
            if answer.code:
                metrics.SUBMIT_ERRORS.labels(self._name, answer.code).inc()
        self._runner.pump()

    def arrived(self, arrivals: list[Arrival], stored: Callable[[], None]) -> None:
        assert self._submitter is not None
        self._providers.inbound.add(self._submitter.provider, arrivals, self._runner.backlog)
        self._runner.when_stored(stored)
        self._runner.when_stored(lambda: metrics.RECEIVED.labels(self._name).inc(len(arrivals)))

    def changed(self) -> None:
        self._runner.wake()

    async def _open_and_serve(self, provider: Provider) -> None:
        kind = self._providers.transport_for(provider)
        self._runner.backlog.events_partition = self._providers.inbound.partition(provider)
        # The submitter outlives the transport, as its retries and its slowing down must.
        self._submitter = submitter = self._submitter or Submitter(
            self._runner.backlog,
            provider,
            slot=self._slot,
            now=monotonic(),
            renderer=kind.renderer,
            move_on=lambda job, why: self._failover.after_refusal(job, why, wall_ms()),
        )
        submitter.configure(provider, monotonic())
        try:
            transport = kind(provider, self._providers.decrypt(provider.password), self)
        except OperatorError as error:
            raise ConnectFailed(str(error)) from None
        try:
            if await self._while_down(provider, self._open(transport)):
                await self._serve(transport, submitter)
        finally:
            transport.abort()

    async def _open(self, transport: Transport) -> None:
        await transport.connect()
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

    async def _serve(self, transport: Transport, submitter: Submitter) -> None:
        provider, opened_at = transport.provider, monotonic()
        self._report(UnitState.BOUND)
        worker = SubmitWorker(transport, submitter, self._failover, self._live)
        with metrics.PROVIDER_BOUND.labels(self._name).track_inprogress():
            await self._runner.run(worker, until=lambda: bool(transport.failure) or not self._is_current(provider))
            failure = transport.failure
            await transport.close(0.5 if self._assignment.leased else 0.1)
        if self._assignment.leased:  # else it is as after a crash: the next owner resends
            submitter.give_up(monotonic(), wall_ms(), link_lost=True)
            self._runner.pump()
        # A provider that binds and hangs up at once still counts as down, so the backoff grows.
        if not failure or monotonic() - opened_at > _MAX_BACKOFF_S:
            self._failures, self._down_since = 0, monotonic()
        else:
            self._failures += 1
        self._report(UnitState.DOWN if failure else UnitState.UNBOUND, failure)

    def _has_same_queues(self) -> bool:
        return self._partitions == self._live.config.queue_partitions.get(self._name)

    def _is_current(self, provider: Provider | None) -> bool:
        """Whether a connection made from these settings is still the one that is wanted."""
        latest = self._live.config.providers.get(self._name)
        if not self._has_same_queues():
            return False
        if latest is provider or latest is None or provider is None:
            return latest is provider
        keys = ("enabled", *self._providers.transport_for(provider).connection_keys)
        return all(getattr(latest, key) == getattr(provider, key) for key in keys)

    def _report(self, state: UnitState, reason: str = "") -> None:
        if self._assignment.report(state, reason):
            write = log.warning if state is UnitState.DOWN else log.info
            write("provider connection", provider=self._name, slot=self._slot, state=str(self._assignment.grant.status))
