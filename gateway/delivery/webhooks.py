"""Delivers a customer's receipts and replies by HTTP."""

import asyncio
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from http import HTTPStatus
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import urlsplit

from gateway.delivery.call_limits import FAILURES_OF_THE_DEAD, SLOW_S, CallLimits, Hold, Room, Target
from gateway.delivery.callback_guard import REFUSAL, Networks
from gateway.delivery.calls import Call, Context, Result
from gateway.delivery.http_client import HttpClient
from gateway.delivery.in_order import InOrder
from gateway.delivery.responding import Responder
from gateway.delivery.senders import JOBS_A_TURN, Sender, SenderParts
from gateway.delivery.styles import STYLES, style_of
from gateway.model.activity import TAKEN
from gateway.model.config import Customer
from gateway.model.records import CustomerReceipt, Delivery, Message
from gateway.queues.backlog import Job
from gateway.queues.window import Attempt
from gateway.routing.return_path import endpoint_of
from gateway.runtime import taps
from gateway.runtime.activity import note_customer
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log

GIVE_UP_MS = 24 * 3_600_000
MIN_TRIES = 5  # also of a delivery that waited its whole day in the queue
GONE_S = 3600  # how long an address gets no call after a 410, unless its customer's entry changes
NODE_CALLS, MAX_SHARE = 4096, 512  # open calls to callbacks: shared by a node's customers, and the most for one
_MAX_BACKOFF_S = 300
_NEWEST = 10  # the deliveries at the end of a queue that are tried beside hung calls; those before them move
_MAX_BESIDE = 20  # such calls at a time, for one queue
_BEHIND_MS = 1000  # a queue that is this late, and whose calls keep failing, catches up by moving deliveries
_LOG_S = 60


def retry_delay_s(tries: int, age_ms: int, chance: float) -> float | None:
    """How long to wait after so many failed calls, or None to give up.

    `chance`, from 0 to 1, takes up to a quarter off, so that calls that failed together do not return together.
    """
    if tries >= MIN_TRIES and age_ms > GIVE_UP_MS:
        return None
    return min(_MAX_BACKOFF_S, 0.5 * 2.0 ** min(tries, 12)) * (1 - chance / 4)


@dataclass
class Caller:
    """What the senders of one customer's queues share."""

    customer: Customer
    limits: CallLimits = field(default_factory=CallLimits)
    waiting: dict["WebhookSender", None] = field(default_factory=dict)  # for a call to end, longest first
    logged_at: float = -_LOG_S


class Webhooks:
    """What a node's webhook senders share: the HTTP client, and each customer's calls."""

    def __init__(
        self, allowed: Networks, secret_of: Callable[[Customer, int], str], decrypt: Callable[[str], str]
    ) -> None:
        """`secret_of` gets a customer and its generation."""
        self.client, self.secret_of, self.decrypt = HttpClient(allowed), secret_of, decrypt
        self.calling: set[str] = set()  # the customers with a call to a callback in progress
        self.responder: Responder | None = None
        self._callers: dict[str, Caller] = {}

    def responder_for(self, item: Delivery, style: str) -> Responder | None:
        responder = self.responder
        return responder if responder and isinstance(item, Message) and style in responder.styles else None

    def caller(self, customer: Customer) -> Caller:
        caller = self._callers.get(customer.name) or self._callers.setdefault(customer.name, Caller(customer))
        if caller.customer is not customer:
            if caller.customer != customer:
                caller.limits.forget_holds()
            caller.customer = customer
        return caller

    def share(self, customer: Customer) -> int:
        return max(customer.window, min(MAX_SHARE, NODE_CALLS // (len(self.calling) or 1)))

    async def close(self) -> None:
        await self.client.close()


class _Begun(NamedTuple):
    """A call in progress."""

    target: Target
    at: float
    beside_hung: bool


class _Step(Enum):
    """What became of an attempt that the window gave."""

    CALL = auto()
    WAIT = auto()  # at the head of its queue
    PASSED = auto()  # it was ended, moved or given a later time


class WebhookSender(Sender):
    """Calls one customer's webhook, or messages' own callbacks, until they answer 2xx or a day has passed."""

    def __init__(self, parts: SenderParts, webhooks: Webhooks, calls: asyncio.TaskGroup) -> None:
        super().__init__(parts)
        self._webhooks, self._calls = webhooks, calls
        self._caller: Caller | None = None
        self._began: dict[Attempt[Delivery], _Begun] = {}
        self._look_at: float | None = None
        self._held, self._in_order = False, InOrder()
        self._failures = 0  # in a row
        # A queue of callbacks holds many addresses, so it looks past those that are slow.
        self._looks_ahead = self.key.callbacks is not None and not self.key.retry

    @property
    def next_at(self) -> float | None:
        # While its address is on hold, a retry that is due has to wait as well.
        times = (self._look_at,) if self._held else (super().next_at, self._look_at)
        return min((at for at in times if at is not None), default=None)

    def window_size(self, customer: Customer, now: float) -> int:
        self._look_at, self._held = None, False
        if not customer.enabled:
            return 0
        if self.key.callbacks is None and self.can_move and customer.webhook:
            # The whole queue is for that one address.
            hold = self._webhooks.caller(customer).limits.hold_on(customer.webhook, now)
            self._look_at, self._held = hold.until if hold else None, hold is not None
            return 0 if hold else customer.window
        if not self._looks_ahead or len(self._began) < customer.window:
            return customer.window
        slow = takewhile(lambda begun: now - begun.at >= SLOW_S, self._began.values())  # the oldest come first
        return customer.window + len(list(slow))

    def launch(self, customer: Customer, now: float) -> list[Attempt[Delivery]] | None:
        caller = self._caller = self._webhooks.caller(customer)
        calls: list[Attempt[Delivery]] = []
        passed = 0
        while (attempts := super().launch(customer, now)) and passed < JOBS_A_TURN:
            for at, attempt in enumerate(attempts):
                step = self._decide(attempt, caller, now)
                if step is _Step.WAIT:
                    self._put_back(attempts[at:])
                    caller.waiting[self] = None
                    self._look_at = now + SLOW_S
                    return calls
                calls += [attempt] if step is _Step.CALL else []
                passed += step is _Step.PASSED
        if attempts:
            self._put_back(attempts)
            self._look_at = now + 0.001
        elif self._looks_ahead and (self.queue.records or self.queue.ready):
            self._look_at = now + SLOW_S
        return None if attempts is None else calls

    def render(self, job: Job[Delivery], customer: Customer) -> Sequence[Delivery]:
        """The call itself is made anew for each attempt, as its signature has the time."""
        return (job.item,)

    def send(self, attempts: list[Attempt[Delivery]], customer: Customer, now: float) -> None:
        for attempt in attempts:
            self._calls.create_task(self._call(attempt, customer, self._began[attempt]))

    def close(self) -> None:
        for attempt in list(self._began):
            self._end(attempt, taken=False)
        if self._caller:
            self._caller.waiting.pop(self, None)

    def _decide(self, attempt: Attempt[Delivery], caller: Caller, now: float) -> _Step:
        job, customer = attempt.job, caller.customer
        url = job.item.callback or customer.webhook
        style = style_of(job.item, customer)[0]
        if style not in STYLES and not self._webhooks.responder_for(job.item, style):
            return self._give_up(attempt, f"this release has no callback style {style}")
        if not url:
            return self._give_up(attempt, "the webhook failed: the customer has no webhook")
        has_stages = isinstance(job.item, CustomerReceipt) and job.item.report is not None
        if has_stages and (wait_s := self._in_order.wait_s(job, now)):
            self.window.release(attempt)
            self.retry(attempt, now + wait_s, hopeful=True)
            return _Step.PASSED
        target = Target(url=url, endpoint=None if url == customer.webhook else endpoint_of(url))
        if hold := caller.limits.hold_on(url, now):
            if hold.gone and job.item.callback:  # unlike a webhook, nobody can correct it
                return self._give_up(attempt, "the webhook failed: it has answered HTTP 410")
            self.window.release(attempt)
            self.retry(attempt, min(hold.until, now + _MAX_BACKOFF_S))
            return _Step.PASSED
        # First tries come before a retry queue, which still keeps one call going.
        share, yielding = self._webhooks.share(customer), self.key.retry and bool(self._began)
        room = caller.limits.room(target, customer.window, share, now, yielding=yielding)
        if self._is_retry(job, target) and not (caller.limits.may_retry(now) or caller.limits.is_answering(target)):
            room = Room.NONE
        step = _Step.CALL if room is Room.FREE else _Step.WAIT
        if self._looks_ahead:
            dead = self._failures >= FAILURES_OF_THE_DEAD and not caller.limits.is_known_to_work(target)
            step = self._look_ahead(job, room, dead=dead)
        if step is _Step.PASSED:
            self.window.release(attempt)
            self.move(job)
        elif step is _Step.CALL:
            self._begin(attempt, caller, _Begun(target=target, at=now, beside_hung=room is Room.HUNG))
        return step

    def _is_retry(self, job: Job[Delivery], target: Target) -> bool:
        """Of a callback. The retries of a webhook are few enough, as it has only one queue."""
        return target.endpoint is not None and (self.key.retry or job.tries > 0)

    def _look_ahead(self, job: Job[Delivery], room: Room, *, dead: bool) -> _Step:
        """PASSED moves the job, so that it does not hold up the other addresses behind it."""
        many_behind = self.unread > _NEWEST
        if dead and many_behind and wall_ms() - job.item.queued_at > _BEHIND_MS:
            return _Step.PASSED
        if room is Room.FREE:
            return _Step.CALL
        if room is Room.BUSY or (room is Room.SLOW and not many_behind):
            return _Step.WAIT
        if room is Room.NONE or many_behind:
            return _Step.PASSED
        return _Step.CALL if sum(begun.beside_hung for begun in self._began.values()) < _MAX_BESIDE else _Step.PASSED

    def _give_up(self, attempt: Attempt[Delivery], reason: str) -> _Step:
        self.window.release(attempt)
        self.set_aside(attempt.job, reason)
        return _Step.PASSED

    def _put_back(self, attempts: list[Attempt[Delivery]]) -> None:
        for attempt in reversed(attempts):
            self.window.release(attempt)
            self.window.requeue(attempt)

    def _begin(self, attempt: Attempt[Delivery], caller: Caller, begun: _Begun) -> None:
        self._began[attempt] = begun
        caller.limits.begin(begun.target, begun.at)
        if caller.limits.callbacks:
            self._webhooks.calling.add(self.name)

    def _end(self, attempt: Attempt[Delivery], *, taken: bool) -> None:
        if (begun := self._began.pop(attempt, None)) and self._caller:
            self._caller.limits.end(begun.target, begun.at, monotonic(), taken=taken)
            if not self._caller.limits.callbacks:
                self._webhooks.calling.discard(self.name)

    async def _call(self, attempt: Attempt[Delivery], customer: Customer, begun: _Begun) -> None:
        item, target, caller = attempt.job.item, begun.target, self._caller
        assert caller is not None
        style, options = style_of(item, customer)
        context = Context(
            customer=customer,
            url=target.url,
            secret=self._webhooks.secret_of(customer, self.key.generation),
            now_s=wall_ms() // 1000,
            options=options,
            decrypt=self._webhooks.decrypt,
        )

        async def send(call: Call, *, trusted: bool = target.endpoint is None) -> Result:
            result = await self._webhooks.client.call(call, self.name, trusted=trusted)
            if taps.ACTIVE:
                _trace(self.name, call, result, begun, trusted=trusted)
            return result

        if isinstance(item, Message) and (responder := self._webhooks.responder_for(item, style)):
            result = await responder.respond(item, style, context, send, self._effects)
        else:
            result = await send(STYLES[style](item, context))
        self._end(attempt, taken=not result.failure)
        self.window.release(attempt)
        self.count("refused" if result.failure else "taken")
        self._note_call(target, result)
        self._failures = self._failures + 1 if result.failure else 0
        if not result.failure:
            self.confirm(attempt)
        elif not attempt.job.finished:
            self._failed(attempt, caller, target, result)
        if caller.waiting:
            # The queue that has the same addresses for choice. The others look again by themselves.
            same = (sender for sender in caller.waiting if sender.key.callbacks == self.key.callbacks)
            waiter = next(same, next(iter(caller.waiting)))
            del caller.waiting[waiter]
            waiter.changed()
        self.changed()

    def _note_call(self, target: Target, result: Result) -> None:
        # Only the host, as the rest of an address may hold a token.
        host = urlsplit(target.url).hostname or ""
        code, detail = ("failed", f"{host}: {result.failure}") if result.failure else (TAKEN, host)
        note_customer(self.name, "webhook" if target.endpoint is None else "callback", code, detail)

    def _failed(self, attempt: Attempt[Delivery], caller: Caller, target: Target, result: Result) -> None:
        job, now, gone = attempt.job, monotonic(), result.status == HTTPStatus.GONE
        if self._is_retry(job, target):
            caller.limits.retry_failed(now)
        job.tries += 1
        if hold_s := GONE_S if gone else result.retry_after_s:
            caller.limits.hold(target.url, Hold(until=now + hold_s, gone=gone))
        if now - caller.logged_at >= _LOG_S or (gone and target.endpoint is None):
            caller.logged_at, kind = now, "webhook" if target.endpoint is None else "callback"
            # Only the host, as a path or query may hold a token.
            host = urlsplit(target.url).netloc
            log.warning(f"a {kind} failed", customer=self.name, host=host, reason=result.failure, paused_s=hold_s)
        delay_s = retry_delay_s(job.tries, wall_ms() - job.item.queued_at, random.random())
        if gone or result.failure == REFUSAL or delay_s is None:
            self.set_aside(job, f"the webhook failed: {result.failure}")
        else:
            self.retry(attempt, now + delay_s + result.retry_after_s, hopeful=caller.limits.is_answering(target))


def _trace(customer: str, call: Call, result: Result, begun: _Begun, *, trusted: bool) -> None:
    copy = taps.HttpCall(
        ours=True,
        method=call.method,
        url=call.url,
        headers=call.headers.items(),
        body=call.body,
        status=result.status,
        failure="" if result.status else result.failure,
        took_s=monotonic() - begun.at,
    )
    address = urlsplit(begun.target.url if begun.target.endpoint is None else call.url)
    tokens = [part for part in (address.path.lstrip("/"), address.query) if part and trusted]
    taps.http(taps.Peer("customer", customer), copy, secrets=tokens)
