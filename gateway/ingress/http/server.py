"""HTTP/1.1 on the event loop, parsed by httptools (llhttp). The routes and their answers are the dialects'.

A submit on an authenticated connection goes from the parser to Kafka's producer without a task or a
coroutine. An ASGI server and framework would cost several times what the rest of a message's way does.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from http import HTTPStatus
from typing import cast

import httptools

from gateway.ingress.http.dialect import Answer, Client, Dialect, Pending, Problem, Request
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

MAX_CONNECTIONS = 10_000
MAX_BODY_BYTES = 1_000_000
MAX_HEAD_BYTES = 16_384
REQUEST_S = 30  # to send one whole request
IDLE_S = 75  # longer than the minute for which load balancers keep a connection
_MAX_PIPELINED = 16
_STATUS_LINES = {s.value: f"HTTP/1.1 {s.value} {s.phrase}\r\n".encode() for s in HTTPStatus}


class HttpServer:
    """A node's HTTP connections, and the dialects that answer on them.

    A request goes to the first dialect with a prefix that fits. The first of all also takes what fits none.
    """

    def __init__(self, dialects: Sequence[Dialect]) -> None:
        self.dialects = dialects
        self.headers = frozenset(name for dialect in dialects for name in dialect.headers)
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
    """One client's connection. It answers pipelined requests one at a time, in their order."""

    _transport: asyncio.Transport

    def __init__(self, server: HttpServer) -> None:
        self._server, self._client = server, Client("unknown")
        self._parser = httptools.HttpRequestParser(self)
        self._reading = Request(self._client)
        self._queue: deque[Request] = deque()  # whole requests; the first is being answered
        self._head_bytes = 0  # read since the last head ended, or -1 inside a body
        self._deadline = monotonic() + REQUEST_S
        self._task: asyncio.Task[None] | None = None
        self._broken = self._writable = self._paused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self._writable = cast(asyncio.Transport, transport), True
        self._client.address = (transport.get_extra_info("peername") or ("unknown",))[0]
        self._server.connections.add(self)
        if len(self._server.connections) > MAX_CONNECTIONS:
            self._fail(Problem(503, "unavailable", "This node has too many connections.", retry_after_s=1))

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
        if name in self._server.headers:
            self._reading.headers[name] = value
        elif name == b"expect" and not self._queue:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_headers_complete(self) -> None:
        self._head_bytes = -1

    def on_body(self, body: bytes) -> None:
        request = self._reading
        request.size += len(body)
        if request.size <= MAX_BODY_BYTES:
            request.chunks.append(body)
        elif request.problem is None:
            # The rest is read and dropped: closing now would reset the connection before our answer is read.
            request.problem = Problem(413, "too_large", f"The body exceeds {MAX_BODY_BYTES} bytes.")

    def on_message_complete(self) -> None:
        request, self._reading, self._head_bytes = self._reading, Request(self._client), 0
        if not self._parser.should_upgrade():
            request.method, request.keep_alive = self._parser.get_method(), self._parser.should_keep_alive()
            self._enqueue(request)

    # Answering, one request at a time.

    def _fail(self, problem: Problem) -> None:
        if not self._broken:
            self._broken = True
            request = Request(self._client)
            request.problem = problem
            self._enqueue(request)

    def _enqueue(self, request: Request) -> None:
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
        for dialect in self._server.dialects:
            if request.url.startswith(dialect.prefixes):
                break
        else:
            dialect = self._server.dialects[0]
        try:
            pending = _raise(request.problem) if request.problem else dialect.handle(request, self._reply)
        except Exception as error:  # noqa: BLE001 (a bug in one route must not leave its client waiting)
            self._reply_failure(dialect, error)
        else:
            if pending is not None:
                self._task = asyncio.get_running_loop().create_task(self._finish(dialect, pending))

    async def _finish(self, dialect: Dialect, pending: Pending) -> None:
        try:
            await pending
        except Exception as error:  # noqa: BLE001 (as in _start)
            self._reply_failure(dialect, error)

    def _reply_failure(self, dialect: Dialect, error: Exception) -> None:
        if not isinstance(error, Problem):
            log.exception("an HTTP request failed")
            error = Problem(500, "internal_error", "The node's log has the cause.")
        self._reply(dialect.spell(error))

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


async def _raise(problem: Problem) -> None:
    """Refuses in a later turn of the loop, so that the connection is not closed while it is being set up or read."""
    raise problem
