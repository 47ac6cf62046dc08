"""Makes one HTTP call to a customer, with a bound on its time, its sockets and the bytes of its answer."""

import asyncio
import socket
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler

from gateway.delivery.callback_guard import REFUSAL, Networks, is_permitted
from gateway.delivery.calls import Call, Result
from gateway.delivery.resolver import CALLER, Resolver
from gateway.runtime.clock import monotonic, wall_ms

TIMEOUT_S = 10
MAX_ANSWER_BYTES = 65_536
MAX_ANSWER_LINES = 200  # each 1xx answer and each chunk is two lines, and costs far more than its bytes
MAX_RETRY_AFTER_S = 24 * 3600
MAX_KEPT_HOSTS = 4  # of one customer's callbacks, to which connections stay open between calls
_KEEP_ALIVE_S = 15


def guarded_socket(allowed: Networks, info: aiohttp.AddrInfoType) -> socket.socket:
    """Judges the address that a name resolved to, so that DNS cannot change its answer after a check."""
    family, kind, protocol, _, address = info
    if not is_permitted(str(address[0]), allowed):
        raise PermissionError(0, REFUSAL)
    return socket.socket(family, kind, protocol)


def read_retry_after(value: str, now_ms: int) -> float:
    """The seconds that a Retry-After header asks for, as a number or a date (RFC 9110, 10.2.3); else 0."""
    try:
        seconds = float(value) if value[:1].isdecimal() else parsedate_to_datetime(value).timestamp() - now_ms / 1000
    except (ValueError, OverflowError):
        return 0
    return max(0, min(seconds, MAX_RETRY_AFTER_S))


class _BoundedAnswers(ResponseHandler):
    """aiohttp's end of a connection, which hangs up after too long an answer to one request.

    aiohttp itself reads any number of 1xx answers, and whatever comes on an idle connection.
    """

    _bytes_left, _lines_left = MAX_ANSWER_BYTES, MAX_ANSWER_LINES

    def set_response_params(self, **parameters: Any) -> None:
        self._bytes_left, self._lines_left = MAX_ANSWER_BYTES, MAX_ANSWER_LINES
        super().set_response_params(**parameters)

    def data_received(self, data: bytes) -> None:
        allowed = data[: self._bytes_left]
        if allowed.count(b"\n") > self._lines_left:
            allowed = allowed.removesuffix(allowed.split(b"\n", self._lines_left)[-1])
        self._bytes_left -= len(allowed)
        self._lines_left -= allowed.count(b"\n")
        super().data_received(allowed)
        if len(allowed) < len(data) and self.transport is not None:
            self.force_close()
            self.transport.abort()


class HttpClient:
    """A node's connections to the webhooks that the operator configured, and its guarded ones to callbacks."""

    def __init__(self, allowed: Networks) -> None:
        guard = partial(guarded_socket, allowed)
        self._trusted = _session(keepalive_timeout=_KEEP_ALIVE_S)
        self._kept = _session(keepalive_timeout=_KEEP_ALIVE_S, socket_factory=guard)
        self._closing = _session(force_close=True, socket_factory=guard)
        # customer -> scheme, host and port -> when it last took a call
        self._kept_hosts: dict[str, dict[str, float]] = {}

    async def call(self, call: Call, customer: str, *, trusted: bool) -> Result:
        """Redirects are not followed, and a body is read only if the call asks. Await it in a task of its own."""
        host = "/".join(call.url.partition("?")[0].split("/", 3)[:3])
        # A host has to answer before it gets idle connections, or each message could leave one open.
        session = (
            self._trusted if trusted else self._kept if host in self._kept_hosts.get(customer, ()) else self._closing
        )
        CALLER.set(customer)
        status, body, is_cut = 0, b"", False
        try:
            request = session.request(
                call.method, call.url, data=call.body, headers=call.headers, allow_redirects=False
            )
            async with request as response:
                status, retry_after = response.status, response.headers.get("retry-after")
                reads = (call.reads_answer or call.acknowledged_by) and 200 <= status < 300
                body = await response.read() if reads else b""
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # The application has taken the delivery, so calling it again would only repeat its work.
            is_cut = 200 <= status < 300 and not call.acknowledged_by
            if not is_cut:
                return Result(failure=REFUSAL if REFUSAL in str(error) else type(error).__name__)
        if not 200 <= status < 300:
            retry_after_s = read_retry_after(retry_after, wall_ms()) if retry_after else 0
            location = response.headers.get("location", "")
            return Result(failure=f"HTTP {status}", status=status, retry_after_s=retry_after_s, location=location)
        if not trusted:
            self._keep(customer, host)
        if call.acknowledged_by and body.strip() != call.acknowledged_by:
            return Result(failure=f"its answer was not {call.acknowledged_by.decode()}", status=status)
        if not call.reads_answer:
            return Result(failure="", status=status)
        headers = {name.lower(): value for name, value in response.headers.items()}
        return Result(failure="", status=status, body=body, headers=headers, is_cut=is_cut)

    async def close(self) -> None:
        for session in (self._trusted, self._kept, self._closing):
            await session.close()

    def _keep(self, customer: str, host: str) -> None:
        hosts, now = self._kept_hosts.setdefault(customer, {}), monotonic()
        if host not in hosts and len(hosts) >= MAX_KEPT_HOSTS:
            idlest = min(hosts, key=hosts.__getitem__)
            if now - hosts[idlest] < _KEEP_ALIVE_S:
                return
            del hosts[idlest]
        hosts[host] = now


def _session(**options: Any) -> aiohttp.ClientSession:
    # With aiohttp's own cache, one customer's look-up of a name would wait for another's.
    connector = aiohttp.TCPConnector(limit=0, resolver=Resolver(), use_dns_cache=False, **options)
    # aiohttp has no public way to choose the protocol. A test with an endless answer fails if this one goes.
    connector._factory = partial(_BoundedAnswers, loop=asyncio.get_running_loop())  # type: ignore[assignment]
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=TIMEOUT_S),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        headers={"user-agent": "heliograph", "accept-encoding": "identity"},
    )
