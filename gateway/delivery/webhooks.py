"""Delivers a customer's receipts and replies by HTTP. Each customer has a window of its own."""

import asyncio
import base64
import hmac
import socket
from collections.abc import Sequence
from typing import Any

import aiohttp
import msgspec

from gateway.cluster.signals import UnitState, UnitStatus
from gateway.delivery.binds import Delivery, confirm, set_aside
from gateway.delivery.callback_guard import REFUSAL, Networks, is_permitted
from gateway.kafka.topics import BY_WEBHOOK
from gateway.model.conversion import text_of
from gateway.model.records import CustomerReceipt, decode_delivery
from gateway.queues.backlog import Job
from gateway.queues.context import Assignment, Context
from gateway.queues.journal import Journal, Source, open_journal
from gateway.queues.window import Attempt, Window
from gateway.routing.router import events_partition
from gateway.runtime import metrics
from gateway.runtime.clock import iso_time, monotonic, wall_ms

TIMEOUT_S = 10
GIVE_UP_MS = 24 * 3_600_000
_MIN_TRIES = 5
_MAX_BACKOFF_S = 300


def body_of(item: Delivery) -> bytes:
    fields: dict[str, Any] = {"id": item.id, "from": item.source, "to": item.destination}
    if isinstance(item, CustomerReceipt):
        fields |= {"type": "receipt", "status": item.status, "at": iso_time(item.done_at)}
        fields |= {"error": item.error or None, "detail": item.detail or None}
    else:
        text = text_of(item)
        fields |= {"type": "reply", "text": text, "at": iso_time(item.accepted_at)}
        fields |= {"data": item.body} if text is None else {}
    return msgspec.json.encode(fields)


def signed_headers(secret: str, id_: str, now_s: int, body: bytes) -> dict[str, str]:
    """As the Standard Webhooks specification has them, so that customers can use its libraries."""
    key = base64.b64decode(secret[6:] + "==") if secret.startswith("whsec_") else secret.encode()
    digest = hmac.digest(key, f"{id_}.{now_s}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": id_,
        "webhook-timestamp": str(now_s),
        "webhook-signature": "v1," + base64.b64encode(digest).decode(),
    }


def guarded_socket(allowed: Networks, info: aiohttp.AddrInfoType) -> socket.socket:
    """Judges the address that a name resolved to, so that DNS cannot change its answer after a check."""
    family, kind, protocol, _, address = info
    if not is_permitted(str(address[0]), allowed):
        raise PermissionError(0, REFUSAL)
    return socket.socket(family, kind, protocol)


class Webhooks:
    """The node's HTTP clients: one for the addresses that the operator configured, one for callbacks."""

    def __init__(self, allowed: Networks) -> None:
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

    async def post(self, url: str, body: bytes, headers: dict[str, str], *, trusted: bool) -> str:
        """Returns why it failed, or nothing. The answer's body is never read."""
        session = self._trusted if trusted else self._guarded
        try:
            async with session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                return "" if 200 <= response.status < 300 else f"HTTP {response.status}"
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return REFUSAL if REFUSAL in str(error) else type(error).__name__

    async def close(self) -> None:
        await self._trusted.close()
        await self._guarded.close()


class _Poster:
    def __init__(
        self, webhooks: Webhooks, context: Context, assignment: Assignment, journal: Journal[Delivery]
    ) -> None:
        self._webhooks, self._context, self._assignment, self._journal = webhooks, context, assignment, journal
        self._window = Window(journal.backlog, self._prepare)
        self._name = assignment.grant.unit.name

    async def run(self) -> None:
        assignment = self._assignment
        async with asyncio.TaskGroup() as tasks:
            while not assignment.ending and assignment.grant.valid(now := monotonic()):
                customer, wait_s = self._context.config.customers.get(self._name), None
                if customer and customer.enabled and not self._journal.lagging(now):
                    for attempt in self._window.launch(customer.window - len(self._window.in_flight), now):
                        tasks.create_task(self._post(attempt))
                    if (retry_at := self._window.next_retry) is not None:
                        wait_s = max(0.01, retry_at - now)
                self._journal.touch()
                await assignment.wait(wait_s)

    def _prepare(self, job: Job[Delivery]) -> Sequence[bytes]:
        return job.payloads or (body_of(job.item),)

    async def _post(self, attempt: Attempt[Delivery]) -> None:
        job, item = attempt.job, attempt.job.item
        customer = self._context.config.customers.get(self._name)
        url = item.callback or (customer and customer.webhook)
        failure = "the customer has no webhook"
        if customer and url:
            secret = self._context.vault.webhook_secret(customer)
            headers = signed_headers(secret, item.id, wall_ms() // 1000, attempt.payload)
            failure = await self._webhooks.post(url, attempt.payload, headers, trusted=url == customer.webhook)
        self._window.land(attempt)
        metrics.DELIVERIES.labels(self._name, "webhook", "refused" if failure else "taken").inc()
        job.tries += 1
        age_ms = wall_ms() - (item.done_at if isinstance(item, CustomerReceipt) else item.accepted_at)
        if not failure:
            confirm(self._journal, self._window, attempt)
        elif failure == REFUSAL or not url or (job.tries >= _MIN_TRIES and age_ms > GIVE_UP_MS):
            set_aside(job, f"the webhook failed: {failure}")
        else:
            self._window.retry(attempt, monotonic() + min(_MAX_BACKOFF_S, 0.5 * 2 ** min(job.tries, 12)))
        self._assignment.wake.set()


async def run_webhook(webhooks: Webhooks, context: Context, assignment: Assignment) -> None:
    name = assignment.grant.unit.name
    sources = [Source("customers", context.topics.customer(name), BY_WEBHOOK)]
    async with open_journal(context, assignment, sources, decode_delivery) as journal:
        journal.events_partition = events_partition(name, context.config.hashed_partitions)
        assignment.grant.status = UnitStatus(UnitState.RUNNING)
        await _Poster(webhooks, context, assignment, journal).run()
