"""Delivers a customer's receipts and replies as deliver_sm, through its receiver binds on whichever node."""

import itertools
import math
from collections.abc import Sequence

from gateway.delivery.pdus import receipt_body, reply_bodies
from gateway.delivery.relay import Relay
from gateway.delivery.relay_records import OVERDUE, RETURNED, Address, RelayRecall, RelayRequest
from gateway.delivery.senders import Sender, SenderParts
from gateway.model.config import Customer
from gateway.model.conversion import style_of
from gateway.model.records import CustomerReceipt, Delivery
from gateway.queues.backlog import Job, Progress
from gateway.queues.window import MAX_OPEN, Attempt
from gateway.routing.return_path import Way
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.smpp import constants as c
from gateway.smpp.constants import Status
from gateway.text.splitting import TooLong

# A delivery that the customer refuses this often becomes a dead letter, unless the status only means "later".
MAX_REFUSALS = 8
_LATER = frozenset({OVERDUE, Status.TEMPORARY_ERROR, Status.THROTTLED, Status.QUEUE_FULL, Status.SYSTEM_ERROR})
_RECENT_S = 0.1
_RETURNED_S = 0.05  # a returned PDU means that our picture of the binds is old, so the next heartbeat is awaited
GIVE_UP_MS = 7 * 24 * 3_600_000
STALL_S = 1  # without any answer; then the customer's binds on another node take over
SILENCE_S = 45  # a bind's node reports within 30 s, if only OVERDUE; after this, a relay record was lost
_MAX_OVERDUE = 10_000


class BindSender(Sender):
    """Sends one customer's deliveries through the relay, to a node where it is bound.

    The customer's own window is kept at that node. Ours is twice that, plus what the customer took in the last 100 ms:
    enough to cover the way through Kafka, and the most that a crash of either node can send twice.
    """

    def __init__(self, parts: SenderParts, relay: Relay) -> None:
        super().__init__(parts)
        self._relay, self._channel = relay, relay.open(self)
        self._numbers = itertools.count()
        self._awaited: dict[int, tuple[Attempt[Delivery], Address]] = {}  # by number
        self._overdue: dict[int, Attempt[Delivery]] = {}  # a late success still counts
        self._origin: Address | None = None
        self._target: Address | None = None
        self._recent, self._heard_at = 0.0, -math.inf
        self._paused_until = -math.inf
        self._recalled = False
        self._silent: Address | None = None  # a node whose binds stopped answering; any other is used instead
        self._elsewhere = 0  # how many of the awaited PDUs went to another node than the target
        self._taken = metrics.DELIVERIES.labels(self.name, Way.SMPP, "taken")

    @property
    def next_at(self) -> float | None:
        now = monotonic()
        times = [super().next_at, self._paused_until]
        if self._awaited:
            times.append(self._heard_at + SILENCE_S)
            times.append(self._heard_at + STALL_S)
        return min([at for at in times if at is not None and at > now], default=None)

    def window_size(self, customer: Customer, now: float) -> int:
        if self._awaited and now >= self._heard_at + SILENCE_S:
            self._recall()
            self._take_back(list(self._awaited))
        elif len(self._awaited) > self._elsewhere and now >= self._heard_at + STALL_S:
            self._silent = self._target
        found = self._relay.locate(self.name, self._silent)
        if found is None or now < self._paused_until:
            return 0
        target, binds = found
        if target != self._target:
            self._turn_to(target, now)
        return min(MAX_OPEN, 2 * customer.window * binds + int(self._recently_taken(now)) + self._elsewhere)

    def render(self, job: Job[Delivery], customer: Customer) -> Sequence[bytes]:
        if isinstance(job.item, CustomerReceipt):
            return (receipt_body(job.item),)
        progress = job.progress = job.progress or Progress(style=style_of(customer), reference=job.offset)
        assert progress.style is not None
        try:
            return reply_bodies(job.item, progress.style, customer.tlvs, progress.reference)
        except TooLong as error:
            self.set_aside(job, str(error))
            return ()

    def send(self, attempts: list[Attempt[Delivery]], customer: Customer, now: float) -> None:
        origin = self._origin = self._relay.address
        target = self._target
        assert origin is not None
        assert target is not None
        if len(self._awaited) <= self._elsewhere:
            self._recent, self._heard_at = self._recently_taken(now), now
        pdus = []
        for attempt, number in zip(attempts, self._numbers, strict=False):
            self._awaited[number] = attempt, target
            pdus.append((number, attempt.payload))
        request = RelayRequest(
            origin=origin,
            target=target,
            channel=self._channel,
            customer=self.name,
            pdus=pdus,
            generation=self.key.generation,
        )
        self._relay.send(target, request)

    def answered(self, statuses: list[tuple[int, int]]) -> None:
        now, taken, returned = monotonic(), 0, []
        for number, status in statuses:
            if status == RETURNED:
                returned.append(number)
            elif awaited := self._awaited.pop(number, None):
                attempt = awaited[0]
                self.window.release(attempt)
                if status:
                    self._try_again(attempt, number, status, now)
                else:
                    self.confirm(attempt)
                    taken += 1
            elif (late := self._overdue.pop(number, None)) and not status:
                self.confirm(late)
                taken += 1
        if returned:
            self._take_back(returned)
            self._paused_until = now + _RETURNED_S
        if self._elsewhere:
            self._count_elsewhere()
        self._taken.inc(taken)
        self._recent, self._heard_at = self._recently_taken(now) + taken, now
        self.changed()

    def lost(self, node: Address) -> None:
        if numbers := [number for number, (_, target) in self._awaited.items() if target == node]:
            self._take_back(numbers)
            self.changed()

    def discard(self) -> bool:
        self._recall()
        self._awaited.clear()
        self.window.in_flight.clear()
        return super().discard()

    def wind_down(self) -> bool:
        if not self._recalled:
            self._recalled = True
            self._recall()
        return not self._awaited

    def close(self) -> None:
        self._recall()
        self._relay.close(self._channel)

    def _turn_to(self, target: Address, now: float) -> None:
        """What the former node has written to a bind stays awaited, but takes no place in the window."""
        self._recall()
        self._target, self._recent, self._heard_at = target, 0, now
        self._count_elsewhere()

    def _count_elsewhere(self) -> None:
        self._elsewhere = sum(target != self._target for _, target in self._awaited.values())

    def _recently_taken(self, now: float) -> float:
        return self._recent * math.exp(min(0, self._heard_at - now) / _RECENT_S)

    def _recall(self) -> None:
        for target in {target for _, target in self._awaited.values()}:
            assert self._origin is not None
            self._relay.send(target, RelayRecall(origin=self._origin, channel=self._channel, customer=self.name))

    def _take_back(self, numbers: list[int]) -> None:
        """Puts them back at the head of the queue, in their order."""
        for number in sorted(self._awaited.keys() & numbers, reverse=True):
            attempt, _ = self._awaited.pop(number)
            self.window.release(attempt)
            self.window.requeue(attempt)
        self._count_elsewhere()

    def _try_again(self, attempt: Attempt[Delivery], number: int, status: int, now: float) -> None:
        self.count("refused")
        if status == OVERDUE:
            self._overdue[number] = attempt
            if len(self._overdue) > _MAX_OVERDUE:
                del self._overdue[next(iter(self._overdue))]
        job = attempt.job
        job.tries += 1
        if job.finished:
            return
        at = now + min(60, 0.25 * 2 ** min(job.tries, 10))
        # Moving to the retry queue renews a record's time in Kafka, so its age is what ends "later".
        for_good = status not in _LATER or wall_ms() - job.item.queued_at > GIVE_UP_MS
        if for_good and job.tries >= MAX_REFUSALS * len(job.payloads) and status != OVERDUE:
            self.set_aside(job, f"{self.name} keeps refusing it with {c.describe(status)}")
        elif status == OVERDUE:
            self.window.retry(attempt, at)  # it keeps its place, as the answer may still come
        else:
            self.retry(attempt, at)
