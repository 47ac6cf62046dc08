"""What the two ways of delivering to a customer have in common, and the worker that drives them."""

import heapq
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from gateway.model.config import Customer
from gateway.model.records import Delivery, Ended, Message, MessageSummary, encode
from gateway.queues.backlog import Job, PartitionQueue
from gateway.queues.effects import Effects
from gateway.queues.runner import Runner, Worker
from gateway.queues.window import Attempt, Window
from gateway.routing.live import LiveConfig
from gateway.runtime.clock import wall_ms

_SENDERS_A_TURN = 20  # bounds one turn of the event loop when many customers have deliveries at once


class Sender(ABC):
    """Delivers one customer's receipts and replies, from one queue and in one way, through a window of its own.

    It calls `changed` after an answer, and when it may be able to send again.
    """

    def __init__(self, name: str, queue: PartitionQueue[Delivery], effects: Effects, changed: Callable[[], None]):
        self.name, self.queue, self.changed = name, queue, changed
        self.window = Window([queue], self._prepare)
        self._effects = effects
        self._customer: Customer | None = None

    @property
    def next_at(self) -> float | None:
        """When to call `launch` again even if nothing happens."""
        return self.window.next_retry

    def launch(self, customer: Customer, now: float) -> list[Attempt[Delivery]] | None:
        """What to send now. None if the customer cannot be reached."""
        self._customer, limit = customer, self.window_size(customer, now)
        return self.window.launch(limit - len(self.window.in_flight), now) if limit else None

    @abstractmethod
    def window_size(self, customer: Customer, now: float) -> int:
        """How many attempts may await an answer; 0 while the customer cannot be reached."""

    @abstractmethod
    def render(self, job: Job[Delivery], customer: Customer) -> Sequence[Any]:
        """The job's payloads, or none after setting it aside."""

    @abstractmethod
    def send(self, attempts: list[Attempt[Delivery]], customer: Customer, now: float) -> None: ...

    def wind_down(self) -> bool:
        """As `Worker.wind_down`."""
        return not self.window.in_flight

    def close(self) -> None:  # noqa: B027 (most senders hold nothing)
        """It will not be used again."""

    def confirm(self, attempt: Attempt[Delivery]) -> None:
        """The customer took this payload. A reply is delivered once it has taken all."""
        if not self.window.is_settled(attempt):
            self.window.accept(attempt)
            if attempt.job.finished and isinstance(item := attempt.job.item, Message):
                self._effects.events.append(Ended(MessageSummary.of(item), at=wall_ms(), status="delivered"))

    def set_aside(self, job: Job[Delivery], reason: str) -> None:
        self.queue.set_aside(job.offset, encode(job.item), reason)
        self.queue.finish(job)

    def _prepare(self, job: Job[Delivery]) -> Sequence[Any]:
        assert self._customer is not None
        return job.payloads or self.render(job, self._customer)


Batch = list[tuple[Sender, Customer, list[Attempt[Delivery]]]]
# (a queue's key, the queue, the effects, what to call after a change) -> its sender. Raises ValueError for a bad key.
MakeSender = Callable[[str, PartitionQueue[Delivery], Effects, Callable[[], None]], Sender]


class DeliveryWorker(Worker[Batch]):
    """Drives the senders of any number of customers' queues. One that has nothing to do is not looked at."""

    handover_s = 12  # longer than a webhook's timeout

    def __init__(self, runner: Runner[Delivery], live: LiveConfig, make_sender: MakeSender) -> None:
        self.runner, self._live, self._make_sender = runner, live, make_sender
        self.senders: dict[str, Sender] = {}
        self.due: dict[str, None] = {}  # the keys to look at, in turn
        self._timers: list[tuple[float, str]] = []
        self._timer_of: dict[str, float] = {}
        self._config = live.config

    def add(self, key: str, queue: PartitionQueue[Delivery]) -> None:
        """Makes the queue's sender, unless it has one, and gives it a turn. Raises ValueError."""

        def changed() -> None:
            self.due[key] = None
            self.runner.pump()

        if key not in self.senders:
            self.senders[key] = self._make_sender(key, queue, self.runner.backlog, changed)
        self.due[key] = None

    def remove(self, key: str) -> None:
        if sender := self.senders.pop(key, None):
            sender.close()

    def close(self) -> None:
        for key in list(self.senders):
            self.remove(key)

    def maintain(self, now: float) -> None:
        if self._config is not self._live.config:
            self._config = self._live.config
            self.due |= dict.fromkeys(self.senders)

    def prepare(self, now: float) -> Batch:
        while self._timers and self._timers[0][0] <= now:
            at, key = heapq.heappop(self._timers)
            if self._timer_of.get(key) == at:
                del self._timer_of[key]
                self.due[key] = None
        batch: Batch = []
        for _ in range(min(_SENDERS_A_TURN, len(self.due))):
            key = next(iter(self.due))
            del self.due[key]
            sender = self.senders.get(key)
            customer = sender and self._live.config.customers.get(sender.name)
            if sender and customer and (attempts := sender.launch(customer, now)) is not None:
                batch += [(sender, customer, attempts)] if attempts else []
                self.launched(key)
            if sender:
                self._set_timer(key, sender.next_at, now)
        self.next_at = now if self.due else self._timers[0][0] if self._timers else None
        return batch

    def _set_timer(self, key: str, at: float | None, now: float) -> None:
        """A key keeps only its earliest timer. Its turn at that time sets the next one."""
        if at is not None and now < at < self._timer_of.get(key, math.inf):
            self._timer_of[key] = at
            heapq.heappush(self._timers, (at, key))

    def launched(self, key: str) -> None:
        """Is called after each turn of a sender whose customer can be reached."""

    def send(self, batch: Batch, now: float) -> None:
        for sender, customer, attempts in batch:
            sender.send(attempts, customer, now)

    def wind_down(self) -> bool:
        return all([sender.wind_down() for sender in self.senders.values()])  # noqa: C419 (each must be told)
