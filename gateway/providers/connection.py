"""One permitted bind of one provider: its socket, from the first bind to the handover."""

import asyncio
import random
import ssl
from collections.abc import Coroutine
from typing import Any, TypeVar

from gateway.cluster.signals import UnitState, UnitStatus
from gateway.model.config import Provider
from gateway.model.errors import OperatorError
from gateway.model.records import Message, decode_message
from gateway.providers.failover import Failover
from gateway.providers.smpp.transport import ProviderLink
from gateway.providers.submitter import Submitter
from gateway.queues.context import Assignment, Context
from gateway.queues.journal import Journal, Source, open_journal
from gateway.routing.router import events_partition
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.link import BindFailed, connect
from gateway.runtime.logs import log
from gateway.smpp import constants as c
from gateway.smpp.codec import Bind
from gateway.smpp.constants import Status

R = TypeVar("R")

# queue class -> (the reader that serves it, its share of a busy connection)
_QUEUES = {"priority": ("priority", 16), "normal": ("normal", 4), "bulk": ("bulk", 1), "held": ("bulk", 1)}
_HANDOVER_S = 10  # how long a planned unbind waits for answers
_MAX_BACKOFF_S = 5
_BAD_LOGIN_BACKOFF_S = 60  # providers lock accounts that keep failing
_BIND_FIELDS = (
    "host", "port", "system_id", "password", "system_type", "bind_type", "tls", "tls_ca_file", "tls_cert_file",
    "enquire_link_seconds", "response_seconds", "account",
)  # fmt: skip


def tls_context(provider: Provider) -> ssl.SSLContext | None:
    if not provider.tls:
        return None
    try:
        context = ssl.create_default_context(cafile=provider.tls_ca_file)
        if provider.tls_cert_file:
            context.load_cert_chain(provider.tls_cert_file)
    except OSError as error:
        raise BindFailed(f"tls_ca_file or tls_cert_file cannot be loaded on this node: {error}") from None
    return context


class Connection:
    def __init__(self, context: Context, assignment: Assignment, journal: Journal[Message]) -> None:
        self.context, self.assignment, self.journal = context, assignment, journal
        self._name, self._slot = assignment.grant.unit.name, assignment.grant.unit.slot
        self._partitions = _partitions(context, self._name)
        self._submitter: Submitter | None = None
        self._failover = Failover(
            journal.backlog, context.topics, self._name, self._slot,
            lambda: context.live.table, context.agent.bound_slots,
        )  # fmt: skip
        self._down_since = self._reviewed_at = monotonic()
        self._failures = 0

    async def run(self) -> None:
        while self._on_assignment():
            provider = self.context.config.providers.get(self._name)
            if provider is None or not provider.enabled:
                self._set_state(UnitState.DISABLED if provider else UnitState.REMOVED)
                await self._wait_unbound(provider, asyncio.sleep(3600))
                continue
            self.journal.events_partition = events_partition(
                provider.account or provider.name, self.context.config.hashed_partitions
            )
            try:
                if link := await self._wait_unbound(provider, self._bind(provider)):
                    await self._serve(link, provider)
                    if self._failures:
                        await self._wait_unbound(provider, asyncio.sleep(self._backoff_s(_MAX_BACKOFF_S)))
            except BindFailed as error:
                self._failures += 1
                self._set_state(UnitState.DOWN, str(error))
                bad_login = error.status in (Status.INVALID_PASSWORD, Status.INVALID_SYSTEM_ID)
                backoff_s = self._backoff_s(_BAD_LOGIN_BACKOFF_S if bad_login else _MAX_BACKOFF_S)
                await self._wait_unbound(provider, asyncio.sleep(backoff_s))

    def _on_assignment(self) -> bool:
        same_queues = self._partitions == _partitions(self.context, self._name)
        return not self.assignment.ending and self.assignment.grant.valid(monotonic()) and same_queues

    def _is_current(self, provider: Provider | None) -> bool:
        """Whether a bind made from these settings is still the one that is wanted."""
        latest = self.context.config.providers.get(self._name)
        if latest is None or provider is None:
            return latest is provider
        return all(getattr(latest, name) == getattr(provider, name) for name in ("enabled", *_BIND_FIELDS))

    def _backoff_s(self, limit_s: float) -> float:
        return min(limit_s, 0.1 * 2.0 ** min(self._failures, 12)) * random.uniform(0.7, 1)

    def _set_state(self, state: UnitState, reason: str = "") -> None:
        if (status := UnitStatus(state, reason)) != self.assignment.grant.status:
            self.assignment.grant.status = status
            self.context.agent.announce()
            report = log.warning if state is UnitState.DOWN else log.info
            report("provider connection", provider=self._name, slot=self._slot, state=str(status))

    async def _bind(self, provider: Provider) -> ProviderLink:
        if self._submitter is None:
            self._submitter = Submitter(
                self.journal.backlog, provider, self._slot, monotonic(),
                lambda job, why: self._failover.after_refusal(job, why, wall_ms()),
            )  # fmt: skip
        self._submitter.configure(provider, monotonic())
        try:
            bind = Bind(provider.system_id, self.context.vault.decrypt(provider.password), provider.system_type)
        except OperatorError as error:
            raise BindFailed(str(error)) from None
        link, kind = (
            ProviderLink(self.context, self.assignment, self.journal, self._submitter),
            c.BIND_KINDS[provider.bind_type],
        )
        return await connect(link, provider.host, provider.port, kind, bind, tls_context(provider), self._on_assignment)

    async def _wait_unbound(self, provider: Provider | None, work: Coroutine[Any, Any, R]) -> R | None:
        """Awaits `work` while looking after the queue. Returns None if there is no more reason to wait."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self.assignment.wake.set())
        grace_s = provider.failover_seconds if provider and provider.enabled else 0
        try:
            while not task.done() and self._on_assignment() and self._is_current(provider):
                now, more = monotonic(), False
                if now - self._down_since >= grace_s and not self.journal.lagging(now):
                    if now - self._reviewed_at >= 1:
                        self._reviewed_at = now
                        self._failover.review_parked(wall_ms())
                    more = self._failover.sweep(wall_ms())
                    self.journal.touch()
                await self.assignment.wait(0.01 if more else 0.5)
            return task.result() if task.done() else None
        finally:
            task.cancel()

    async def _serve(self, link: ProviderLink, provider: Provider) -> None:
        assert self._submitter is not None
        submitter, assignment, bound_at = self._submitter, self.assignment, monotonic()
        gauge = metrics.PROVIDER_BOUND.labels(self._name)
        gauge.inc()
        try:
            self._set_state(UnitState.BOUND)
            # An entry that became a receiver has no route left, but may still have a queue.
            link.sending = sends = provider.bind_type != "receiver"
            self.journal.on_progress = link.pump if sends else assignment.wake.set
            while link.usable and link.sending == sends and self._on_assignment() and self._is_current(provider):
                submitter.configure(self.context.config.providers[self._name], monotonic())
                submitter.give_up(monotonic(), wall_ms())
                if not sends:
                    self._failover.review_parked(wall_ms())
                    self._failover.sweep(wall_ms())
                self.journal.touch()
                link.pump()
                await assignment.wait(1)
            planned = link.usable and link.sending == sends
            await self._unbind(link)
        finally:
            gauge.dec()
            link.sending = False
            link.close("the connection failed")
            self.journal.on_progress = assignment.wake.set
        if assignment.grant.valid(monotonic()):  # else it is as after a crash: the next owner resends
            submitter.give_up(monotonic(), wall_ms(), link_lost=True)
            self.journal.touch()
        # A provider that binds and hangs up at once is still down, and is not hammered.
        if planned or monotonic() - bound_at > _MAX_BACKOFF_S:
            self._failures, self._down_since = 0, monotonic()
        else:
            self._failures += 1
        self._set_state(*(UnitState.UNBOUND, "") if planned else (UnitState.DOWN, link.session.closed))

    async def _unbind(self, link: ProviderLink) -> None:
        assert self._submitter is not None
        link.sending = False
        grant, deadline = self.assignment.grant, monotonic() + _HANDOVER_S
        while link.usable and grant.valid(now := monotonic()) and now < deadline:
            # Deliveries are taken while answers are awaited, but a steady stream must not hold us here.
            if not self._submitter.awaiting:
                link.unbinding = True
                link.hold_input("handover", True)
                if not link.unstored:
                    break
            await self.assignment.wait(0.1)
        link.unbinding = True
        link.hold_input("handover", False)
        await link.unbind(0.5 if grant.valid(monotonic()) else 0.1)


def _partitions(context: Context, provider: str) -> int:
    return context.config.queue_partitions[provider]


async def run_provider(context: Context, assignment: Assignment) -> None:
    unit = assignment.grant.unit
    sources = [
        Source(reader, context.topics.provider(unit.name, queue_class), partition, weight)
        for queue_class, (reader, weight) in _QUEUES.items()
        for partition in unit.partitions(_partitions(context, unit.name))
    ]
    async with open_journal(context, assignment, sources, decode_message) as journal:
        await Connection(context, assignment, journal).run()
