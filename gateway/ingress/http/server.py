"""HTTP/1.1 on the event loop, parsed by httptools (llhttp).

A submit on an authenticated connection goes from the parser to Kafka's producer without a task or a
coroutine. An ASGI server and framework would cost several times what the rest of a message's way does.
"""

import asyncio
from collections import deque
from http import HTTPStatus
from typing import cast

import httptools

from gateway.ingress.http.bodies import MAX_BODY_BYTES, Problem
from gateway.ingress.http.native import SUBMIT_PATHS, Answer, Api, problem_answer
from gateway.model.config import Customer
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

MAX_CONNECTIONS = 10_000
MAX_HEAD_BYTES = 16_384
REQUEST_S = 30  # to send one whole request
IDLE_S = 75  # longer than the minute for which load balancers keep a connection
_MAX_PIPELINED = 16
_STATUS_LINES = {s.value: f"HTTP/1.1 {s.value} {s.phrase}\r\n".encode() for s in HTTPStatus}


class _Request:
    __slots__ = ("authorization", "body", "keep_alive", "key", "method", "problem", "size", "url")

    def __init__(self) -> None:
        self.method = self.url = self.authorization = b""
        self.key: bytes | None = None
        self.body: list[bytes] = []
        self.size = 0
        self.keep_alive = False
        self.problem: Problem | None = None


class HttpServer:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.connections: set[HttpConnection] = set()
        self.closing = False

    def accept(self) -> "HttpConnection":
        return HttpConnection(self)

    async def reap_forever(self) -> None:
        while True:
            await asyncio.sleep(5)
            for connection in list(self.connections):
                connection.close_if_idle(monotonic())

    async def close(self) -> None:
        """Answers the requests that have been taken."""
        self.closing = True
        while self.connections:
            for connection in list(self.connections):
                connection.close_if_idle(float("inf"))
            await asyncio.sleep(0.02)


class HttpConnection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, server: HttpServer) -> None:
        self._server, self._api = server, server.api
        self._parser = httptools.HttpRequestParser(self)
        self._reading = _Request()
        self._queue: deque[_Request] = deque()  # whole requests; the first is being answered
        self._head_bytes = 0  # read since the last head ended, or -1 inside a body
        self._deadline = monotonic() + REQUEST_S
        self._login: tuple[bytes, Customer] | None = None
        self._task: asyncio.Task[None] | None = None
        self._broken = self._writable = self._paused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self._writable = cast(asyncio.Transport, transport), True
        self._server.connections.add(self)
        if len(self._server.connections) > MAX_CONNECTIONS:
            self._fail(Problem(503, "unavailable", "This node has too many connections.", 1))

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(self)
        del self._parser  # it refers back to us

    def eof_received(self) -> bool:
        if self._queue:
            self._queue[-1].keep_alive = False
        return bool(self._queue) and self._transport.get_extra_info("ssl_object") is None

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self._regulate()

    def close_if_idle(self, now: float) -> None:
        if not self._queue and now > self._deadline:
            (self._transport.abort if self._transport.is_closing() else self._transport.close)()

    def data_received(self, data: bytes) -> None:
        if self._broken:
            return
        if self._head_bytes >= 0:
            self._head_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            self._fail(Problem(400, "invalid_http", "Only HTTP/1.1 is spoken here; send no Upgrade header."))
        except httptools.HttpParserError:
            self._fail(Problem(400, "invalid_http", "This is not a valid HTTP/1.1 request."))
        if self._head_bytes > MAX_HEAD_BYTES + len(data):
            self._fail(Problem(431, "too_large", f"The request's head exceeds {MAX_HEAD_BYTES} bytes."))

    # The parser's callbacks.

    def on_url(self, url: bytes) -> None:
        if not self._reading.url:
            self._deadline = monotonic() + REQUEST_S
        self._reading.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"authorization":
            self._reading.authorization = value
        elif name == b"idempotency-key":
            self._reading.key = value
        elif name == b"expect" and not self._queue:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_headers_complete(self) -> None:
        self._head_bytes = -1

    def on_body(self, body: bytes) -> None:
        request = self._reading
        request.size += len(body)
        if request.size <= MAX_BODY_BYTES:
            request.body.append(body)
        elif request.problem is None:
            # The rest is read and dropped: closing now would reset the connection before our answer is read.
            request.problem = Problem(413, "too_large", f"The body exceeds {MAX_BODY_BYTES} bytes.")

    def on_message_complete(self) -> None:
        request, self._reading, self._head_bytes = self._reading, _Request(), 0
        if not self._parser.should_upgrade():
            request.method, request.keep_alive = self._parser.get_method(), self._parser.should_keep_alive()
            self._enqueue(request)

    # Answering, one request at a time.

    def _fail(self, problem: Problem) -> None:
        if not self._broken:
            self._broken = True
            request = _Request()
            request.problem = problem
            self._enqueue(request)

    def _enqueue(self, request: _Request) -> None:
        self._queue.append(request)
        if len(self._queue) == 1:
            self._start()
        else:
            self._regulate()

    def _regulate(self) -> None:
        pause = len(self._queue) > _MAX_PIPELINED or not self._writable
        if pause != self._paused and not self._transport.is_closing():
            self._paused = pause
            (self._transport.pause_reading if pause else self._transport.resume_reading)()

    def _start(self) -> None:
        request = self._queue[0]
        customer = self._known_customer(request)
        if customer and request.method == b"POST" and request.url in SUBMIT_PATHS and not request.problem:
            try:
                self._submit(customer, request, request.url)
            except Problem as problem:
                self._reply(problem_answer(problem))
        else:
            self._task = asyncio.get_running_loop().create_task(self._answer_slowly(request))

    def _known_customer(self, request: _Request) -> Customer | None:
        if self._login is None or self._login[0] != request.authorization:
            return None
        customer = self._login[1]
        return customer if self._api.intake.context.config.customers.get(customer.name) is customer else None

    async def _authenticate(self, request: _Request) -> Customer:
        if customer := self._known_customer(request):
            return customer
        address = (self._transport.get_extra_info("peername") or ("unknown",))[0]
        customer = await self._api.authenticate(request.authorization, address)
        self._login = request.authorization, customer
        return customer

    def _submit(self, customer: Customer, request: _Request, path: bytes) -> None:
        self._api.submit(customer, b"".join(request.body), SUBMIT_PATHS[path], request.key, self._reply)

    async def _answer_slowly(self, request: _Request) -> None:
        path, _, query = request.url.partition(b"?")
        try:
            if request.problem:
                raise request.problem
            if request.method == b"POST" and path in SUBMIT_PATHS:
                self._submit(await self._authenticate(request), request, path)
            elif request.method in (b"GET", b"HEAD"):
                parts = path.decode("latin-1"), query.decode("latin-1")
                self._reply(await self._api.get(*parts, lambda: self._authenticate(request)))
            elif path.startswith(b"/v1/messages"):
                answer = problem_answer(Problem(405, "wrong_method", "The routes are listed at /openapi.json."))
                allowed = b"allow: GET, POST\r\n" if path in SUBMIT_PATHS else b"allow: GET\r\n"
                self._reply(answer._replace(headers=answer.headers + allowed))
            else:
                raise Problem(404, "no_such_route", "The routes are listed at /openapi.json.")
        except Problem as problem:
            self._reply(problem_answer(problem))
        except Exception:  # noqa: BLE001 (a bug in one route must not leave its client waiting)
            log.exception("an HTTP request failed")
            self._reply(problem_answer(Problem(500, "internal_error", "The node's log has the cause.")))

    def _reply(self, answer: Answer) -> None:
        request = self._queue.popleft()
        if self._transport.is_closing():
            self._queue.clear()
            return
        keep_alive = request.keep_alive and not self._server.closing
        self._transport.write(
            b"%b%bconnection: %b\r\ncontent-length: %d\r\n\r\n%b"
            % (
                _STATUS_LINES[answer.status],
                answer.headers,
                b"keep-alive" if keep_alive else b"close",
                len(answer.body),
                b"" if request.method == b"HEAD" else answer.body,
            )
        )
        self._deadline = monotonic() + IDLE_S
        if not keep_alive:
            self._queue.clear()
            self._broken = True
            self._transport.close()
            return
        if self._queue:
            asyncio.get_running_loop().call_soon(self._start)
        if self._paused or not self._writable:
            self._regulate()
