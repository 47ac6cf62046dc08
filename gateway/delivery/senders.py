"""What the two ways of delivering to a customer have in common, and the worker that drives them."""

import heapq
import itertools
import math
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeGuard

from gateway.model.config import Customer
from gateway.model.records import ANSWER_STYLE, Delivery, Ended, Message, MessageSummary, Noted, encode
from gateway.queues.backlog import Job, PartitionQueue
from gateway.queues.effects import Effects, Stamper
from gateway.queues.runner import Runner, Worker
from gateway.queues.subqueues import Subqueue
from gateway.queues.window import Attempt, Window
from gateway.routing.live import LiveConfig
from gateway.routing.return_path import QueueKey, parse_queue_key
from gateway.runtime import metrics
from gateway.runtime.clock import wall_ms

_SENDERS_A_TURN = 20  # bounds one turn of the event loop when many customers have deliveries at once
JOBS_A_TURN = 50  # that one sender moves or discards
MAX_FAILING = 200  # deliveries that wait in memory for another try, before further ones move to the retry queue
MAX_RETRYING = 1000  # the same in a retry queue, which then reads no further
TRIES_A_TURN = 8  # in a full retry queue; then a delivery goes to its end, and the next one is read


def _is_reply(item: Delivery) -> TypeGuard[Message]:
    return isinstance(item, Message) and item.callback_style != ANSWER_STYLE


class SenderParts(NamedTuple):
    """What a sender of either kind is given by its unit."""

    key: QueueKey
    queue: PartitionQueue[Delivery]
    effects: Effects
    stamper: Stamper
    changed: Callable[[], None]  # to be called after an answer, and when the sender may be able to send again


class Sender(ABC):
    """Delivers one customer's receipts and replies, from one queue and in one way, through a window of its own.

    A delivery that failed waits for its next try in memory. When many do, further ones move to the end of the queue's
    retry queue, so that however many fail, those behind them get their turn.
    """

    def __init__(self, parts: SenderParts) -> None:
        self.key, self.name, self.queue, self.changed = parts.key, parts.key.customer, parts.queue, parts.changed
        self.window = Window([self.queue], self._prepare)
        self.can_move = isinstance(self.queue, Subqueue)  # a customer's own topic has no retry queue
        self._effects, self._stamper = parts.effects, parts.stamper
        self._customer: Customer | None = None

    @property
    def next_at(self) -> float | None:
        """When to call `launch` again even if nothing happens."""
        return self.window.next_retry

    @property
    def unread(self) -> float:
        """How many records wait behind the open jobs; infinite if some are not in memory."""
        return math.inf if isinstance(self.queue, Subqueue) and self.queue.is_behind else len(self.queue.records)

    def launch(self, customer: Customer, now: float) -> list[Attempt[Delivery]] | None:
        """What to send now. None if the customer cannot be reached."""
        self._customer, limit = customer, self.window_size(customer, now)
        if not limit:
            return None
        limit -= len(self.window.in_flight)
        if self.key.retry:
            ready, waiting = self.queue.ready, len(self.queue.ready)
            self.window.requeue_due(now)
            # Those that have just become due go last. At the head, frequent retries could keep the others waiting.
            ready.rotate(waiting - len(ready))
            limit = min(limit, len(ready) + max(0, MAX_RETRYING - len(self.queue.jobs)))
        return self.window.launch(limit, now)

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
            if attempt.job.finished and _is_reply(item := attempt.job.item):
                self._effects.events.append(Ended(MessageSummary.of(item), at=wall_ms(), status="delivered"))

    def retry(self, attempt: Attempt[Delivery], at: float, *, hopeful: bool = False) -> None:
        """Tries a released attempt again at that time, or at its turn in the retry queue.

        `hopeful` says that the customer takes others like it, so that it keeps its place for longer.
        """
        job, open_jobs = attempt.job, len(self.queue.jobs)
        if self.key.retry:
            crowded = job.tries >= TRIES_A_TURN * len(job.payloads) and open_jobs >= MAX_RETRYING and self.unread > 0
        else:
            crowded = open_jobs - len(self.window.in_flight) > (MAX_RETRYING if hopeful else MAX_FAILING)
        # Moving it would forget which of its parts the customer has.
        begun = job.in_flight or (job.progress and job.progress.accepted)
        if crowded and self.can_move and not begun:
            self.move(job)
        else:
            self.window.retry(attempt, at)

    def move(self, job: Job[Delivery]) -> None:
        """Puts it at the end of the retry queue. A crash before the next checkpoint leaves it in both."""
        queue, job.item.stamp = self.queue, self._stamper.next()
        key = str(self.key._replace(retry=True)).encode()
        self._effects.writes.append((queue.topic, queue.partition, encode(job.item), key))
        queue.finish(job)
        queue.finished -= 1  # the audit would take it for progress
        self.count("postponed")

    def set_aside(self, job: Job[Delivery], reason: str) -> None:
        self.queue.set_aside(job.offset, encode(job.item), reason)
        self.queue.finish(job)
        if isinstance(job.item, Message):
            self._effects.events.append(
                Noted(MessageSummary.of(job.item), at=wall_ms(), event="set aside", detail=reason)
            )

    def discard(self) -> bool:
        """Ends some of the deliveries of a customer that was removed. Returns whether more are in memory."""
        jobs = list(itertools.islice(self.queue.jobs.values(), JOBS_A_TURN))
        while len(jobs) < JOBS_A_TURN and (job := self.queue.take()):
            jobs.append(job)
        for job in jobs:
            self.queue.finish(job)
            if _is_reply(job.item):
                summary, detail = MessageSummary.of(job.item), "its customer was removed"
                self._effects.events.append(
                    Ended(summary, at=wall_ms(), status="undelivered", error="other", detail=detail)
                )
        self.count("discarded", len(jobs))
        return bool(self.queue.jobs or self.queue.records)

    def count(self, result: str, amount: int = 1) -> None:
        metrics.DELIVERIES.labels(self.name, self.key.way, result).inc(amount)

    def _prepare(self, job: Job[Delivery]) -> Sequence[Any]:
        assert self._customer is not None
        return job.payloads or self.render(job, self._customer)


Batch = list[tuple[Sender, Customer, list[Attempt[Delivery]]]]
MakeSender = Callable[[SenderParts], Sender]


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
        self._stamper = Stamper("retry", tenure=secrets.token_hex(4))

    def add(self, key: str, queue: PartitionQueue[Delivery]) -> None:
        """Makes the queue's sender, unless it has one, and gives it a turn. Raises ValueError."""

        def changed() -> None:
            self.due[key] = None
            self.runner.pump()

        if key not in self.senders:
            parts = SenderParts(
                key=parse_queue_key(key),
                queue=queue,
                effects=self.runner.backlog,
                stamper=self._stamper,
                changed=changed,
            )
            self.senders[key] = self._make_sender(parts)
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
            if sender := self.senders.get(key):
                self._give_turn(key, sender, batch, now)
        self.next_at = now if self.due else self._timers[0][0] if self._timers else None
        return batch

    def _give_turn(self, key: str, sender: Sender, batch: Batch, now: float) -> None:
        config = self._live.config
        customer, generation = config.customers.get(sender.name), config.generation(sender.name)
        if sender.key.generation < generation:
            if sender.discard():
                self.due[key] = None
            self.launched(key)
        # A higher generation waits: its records were written under a configuration that this node has yet to read.
        elif customer is not None and sender.key.generation == generation:
            if (attempts := sender.launch(customer, now)) is not None:
                batch += [(sender, customer, attempts)] if attempts else []
                self.launched(key)
            self._set_timer(key, sender.next_at, now)

    def _set_timer(self, key: str, at: float | None, now: float) -> None:
        """A key keeps only its earliest timer. Its turn at that time sets the next one."""
        if at is not None and now < at < self._timer_of.get(key, math.inf):
            self._timer_of[key] = at
            heapq.heappush(self._timers, (at, key))

    def launched(self, key: str) -> None:
        """Is called after each turn of a sender that can get on with its queue."""

    def send(self, batch: Batch, now: float) -> None:
        for sender, customer, attempts in batch:
            sender.send(attempts, customer, now)

    def wind_down(self) -> bool:
        return all([sender.wind_down() for sender in self.senders.values()])  # noqa: C419 (each must be told)
