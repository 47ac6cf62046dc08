"""Delivers a customer's receipts and replies by HTTP."""

import asyncio
import socket
from collections.abc import Callable, Sequence

import aiohttp

from gateway.delivery.callback_guard import REFUSAL, Networks, is_permitted
from gateway.delivery.senders import Sender
from gateway.delivery.styles import STYLES, Call
from gateway.model.config import Customer
from gateway.model.records import Delivery
from gateway.queues.backlog import Job, PartitionQueue
from gateway.queues.effects import Effects
from gateway.queues.window import Attempt
from gateway.routing.return_path import Way
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms

TIMEOUT_S = 10
GIVE_UP_MS = 24 * 3_600_000
MIN_TRIES = 5  # also of a delivery that waited its whole day in the queue
_MAX_BACKOFF_S = 300


def guarded_socket(allowed: Networks, info: aiohttp.AddrInfoType) -> socket.socket:
    """Judges the address that a name resolved to, so that DNS cannot change its answer after a check."""
    family, kind, protocol, _, address = info
    if not is_permitted(str(address[0]), allowed):
        raise PermissionError(0, REFUSAL)
    return socket.socket(family, kind, protocol)


def retry_delay_s(tries: int, age_ms: int) -> float | None:
    """How long to wait after so many failed calls, or None to give up."""
    if tries >= MIN_TRIES and age_ms > GIVE_UP_MS:
        return None
    return min(_MAX_BACKOFF_S, 0.5 * 2.0 ** min(tries, 12))


class Webhooks:
    """The node's HTTP clients: one for the addresses that the operator configured, and a guarded one for callbacks."""

    def __init__(self, allowed: Networks, secret_of: Callable[[Customer], str]) -> None:
        self.secret_of = secret_of
        guarded = aiohttp.TCPConnector(limit=0, socket_factory=lambda info: guarded_socket(allowed, info))
        self._trusted, self._guarded = (
            aiohttp.ClientSession(
                connector=connector,
                timeout=aiohttp.ClientTimeout(total=TIMEOUT_S),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                headers={"user-agent": "heliograph"},
            )
            for connector in (aiohttp.TCPConnector(limit=0), guarded)
        )

    async def call(self, call: Call, *, trusted: bool) -> str:
        """Returns why it failed, or nothing. The answer's body is never read."""
        session = self._trusted if trusted else self._guarded
        try:
            request = session.request(
                call.method, call.url, data=call.body, headers=call.headers, allow_redirects=False
            )
            async with request as response:
                return "" if 200 <= response.status < 300 else f"HTTP {response.status}"
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return REFUSAL if REFUSAL in str(error) else type(error).__name__

    async def close(self) -> None:
        await self._trusted.close()
        await self._guarded.close()


class WebhookSender(Sender):
    """Calls one customer's webhook, or a message's own callback, until it answers 2xx or a day has passed."""

    def __init__(
        self,
        name: str,
        queue: PartitionQueue[Delivery],
        effects: Effects,
        changed: Callable[[], None],
        webhooks: Webhooks,
        calls: asyncio.TaskGroup,
    ) -> None:
        super().__init__(name, queue, effects, changed)
        self._webhooks, self._calls = webhooks, calls

    def window_size(self, customer: Customer, now: float) -> int:
        return customer.window if customer.enabled else 0

    def render(self, job: Job[Delivery], customer: Customer) -> Sequence[Delivery]:
        """The call itself is made anew for each attempt, as its signature has the time."""
        if job.item.callback_style not in STYLES:
            self.set_aside(job, f"this release has no callback style {job.item.callback_style}")
            return ()
        return (job.item,)

    def send(self, attempts: list[Attempt[Delivery]], customer: Customer, now: float) -> None:
        for attempt in attempts:
            self._calls.create_task(self._call(attempt, customer))

    async def _call(self, attempt: Attempt[Delivery], customer: Customer) -> None:
        job, item = attempt.job, attempt.job.item
        url, failure = item.callback or customer.webhook, "the customer has no webhook"
        if url:
            call = STYLES[item.callback_style](item, url, self._webhooks.secret_of(customer), wall_ms() // 1000)
            failure = await self._webhooks.call(call, trusted=url == customer.webhook)
        self.window.release(attempt)
        metrics.DELIVERIES.labels(self.name, Way.WEBHOOK, "refused" if failure else "taken").inc()
        job.tries += 1
        delay_s = retry_delay_s(job.tries, wall_ms() - item.queued_at)
        if not failure:
            self.confirm(attempt)
        elif failure == REFUSAL or not url or delay_s is None:
            self.set_aside(job, f"the webhook failed: {failure}")
        else:
            self.window.retry(attempt, monotonic() + delay_s)
        self.changed()
