"""Delivers a customer's receipts and replies over its receiver binds on this node."""

from collections.abc import Sequence
from typing import Any

from gateway.cluster.signals import UnitState, UnitStatus
from gateway.kafka.topics import BY_SMPP
from gateway.model.conversion import style_of, write_message
from gateway.model.outcomes import ERROR_NUMBERS, RECEIPT_STATES
from gateway.model.records import CustomerReceipt, Ended, Message, MessageSummary, decode_delivery, encode
from gateway.queues.backlog import Job, Progress
from gateway.queues.context import Assignment, Context
from gateway.queues.journal import Journal, Source, open_journal
from gateway.queues.window import Attempt, Window
from gateway.routing.router import events_partition
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.link import Link
from gateway.smpp import constants as c
from gateway.smpp.codec import Pdu, encode_short_message
from gateway.smpp.constants import Status
from gateway.smpp.receipts import build_receipt
from gateway.text.splitting import TooLong

Delivery = Message | CustomerReceipt

_HANDOVER_S = 5
# A customer that calls a delivery wrong this often has seen it; one that says "later" is asked forever.
_MAX_REFUSALS = 8
_LATER = frozenset({Status.TEMPORARY_ERROR, Status.THROTTLED, Status.QUEUE_FULL, Status.SYSTEM_ERROR})


def confirm(journal: Journal[Delivery], window: Window[Delivery], attempt: Attempt[Delivery]) -> None:
    """The customer took this payload."""
    if not window.is_settled(attempt):
        window.accept(attempt)
        if attempt.job.finished and isinstance(attempt.job.item, Message):
            journal.backlog.events.append(Ended(MessageSummary.of(attempt.job.item), wall_ms(), "delivered"))


def set_aside(job: Job[Delivery], reason: str) -> None:
    job.queue.set_aside(job.offset, encode(job.item), reason)
    job.queue.finish(job)


def receipt_body(receipt: CustomerReceipt) -> bytes:
    state, error = RECEIPT_STATES[receipt.status], ERROR_NUMBERS.get(receipt.error, 0)
    m = build_receipt(
        receipt.destination, receipt.source, receipt.id, state, error, receipt.accepted_at, receipt.done_at
    )
    m.source_ton = m.source_npi = 1
    m.destination_ton, m.destination_npi = (1, 1) if receipt.source.lstrip("+").isdecimal() else (5, 0)
    return encode_short_message(m)


class Receivers:
    """Where ingress, which has the binds, meets the deliverer, which has the queue."""

    def __init__(self) -> None:
        self.links: dict[str, list[Link]] = {}
        self.deliverers: dict[str, Deliverer] = {}

    def add(self, customer: str, link: Link) -> None:
        self.links.setdefault(customer, []).append(link)
        if deliverer := self.deliverers.get(customer):
            deliverer.pump()

    def remove(self, customer: str, link: Link) -> None:
        self.links[customer].remove(link)
        if not self.links[customer]:
            del self.links[customer]
        if deliverer := self.deliverers.get(customer):
            deliverer.lost(link)


class Deliverer:
    def __init__(
        self, context: Context, assignment: Assignment, journal: Journal[Delivery], receivers: Receivers
    ) -> None:
        self.window = Window(journal.backlog, self._prepare)
        self._context, self._assignment, self._journal, self._receivers = context, assignment, journal, receivers
        self._name = assignment.grant.unit.name
        self._customer = context.config.customers[self._name]
        self._in_flight: dict[Link, set[Attempt[Delivery]]] = {}
        self._taken = metrics.DELIVERIES.labels(self._name, "smpp", "taken")

    def pump(self) -> None:
        now = monotonic()
        self._customer = self._context.config.customers.get(self._name, self._customer)
        if self._assignment.ending or not self._assignment.grant.valid(now) or self._journal.lagging(now):
            return
        for link in self._receivers.links.get(self._name, ()):
            if link.usable:
                in_flight = self._in_flight.setdefault(link, set())
                attempts = self.window.launch(self._customer.window - len(in_flight), now)
                in_flight.update(attempts)
                for attempt in attempts:
                    link.session.request(c.DELIVER_SM, attempt.payload, now, attempt)
                if attempts:
                    link.flush()
        self._journal.touch()

    def answered(self, link: Link, responses: list[tuple[Pdu, Any]]) -> None:
        in_flight, taken = self._in_flight.get(link, set()), 0
        for pdu, attempt in responses:
            if attempt.job.queue is not self._journal.backlog.queues[0]:
                continue  # sent in an earlier tenure
            in_flight.discard(attempt)
            awaited = self.window.land(attempt)
            if not pdu.status:
                confirm(self._journal, self.window, attempt)
                taken += 1
            elif awaited:
                self._try_again(attempt, pdu.status)
        self._taken.inc(taken)
        self._journal.touch()
        self.pump()
        if self._assignment.ending:
            self._assignment.wake.set()

    def overdue(self, link: Link, attempts: list[Attempt[Delivery]]) -> None:
        for attempt in attempts:
            self._in_flight.get(link, set()).discard(attempt)
            if self.window.land(attempt):
                self._try_again(attempt, Status.TEMPORARY_ERROR)

    def lost(self, link: Link) -> None:
        for attempt in sorted(self._in_flight.pop(link, ()), key=lambda f: (f.job.offset, f.index), reverse=True):
            self.window.land(attempt)
            self.window.requeue(attempt)
        self._assignment.wake.set()

    def _try_again(self, attempt: Attempt[Delivery], status: int) -> None:
        metrics.DELIVERIES.labels(self._name, "smpp", "refused").inc()
        job = attempt.job
        job.tries += 1
        if status not in _LATER and job.tries >= _MAX_REFUSALS * len(job.payloads):
            set_aside(job, f"{self._name} keeps refusing it with {c.describe(status)}")
        else:
            self.window.retry(attempt, monotonic() + min(60, 0.25 * 2 ** min(job.tries, 10)))

    def _prepare(self, job: Job[Delivery]) -> Sequence[bytes]:
        if job.payloads:
            return job.payloads
        if isinstance(job.item, CustomerReceipt):
            return (receipt_body(job.item),)
        progress = job.progress = job.progress or Progress(style=style_of(self._customer), reference=job.offset)
        assert progress.style is not None
        try:
            return write_message(job.item, progress.style, self._customer.tlvs, progress.reference)
        except TooLong as error:
            set_aside(job, str(error))
            return ()


async def run_receiver(receivers: Receivers, context: Context, assignment: Assignment) -> None:
    name = assignment.grant.unit.name
    sources = [Source("customers", context.topics.customer(name), BY_SMPP)]
    async with open_journal(context, assignment, sources, decode_delivery) as journal:
        if name not in context.config.customers:
            return
        journal.events_partition = events_partition(name, context.config.hashed_partitions)
        deliverer = receivers.deliverers[name] = Deliverer(context, assignment, journal, receivers)
        journal.on_progress, assignment.grant.status = deliverer.pump, UnitStatus(UnitState.RUNNING)
        try:
            while not assignment.ending and assignment.grant.valid(monotonic()):
                deliverer.pump()
                await assignment.wait(0.5)
            deadline = monotonic() + _HANDOVER_S
            while deliverer.window.in_flight and assignment.grant.valid(now := monotonic()) and now < deadline:
                await assignment.wait(0.1)
        finally:
            del receivers.deliverers[name]
