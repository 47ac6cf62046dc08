"""One client's HTTP connection: reads a request, has its dialect answer it, and goes on to the next."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Sequence
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import Any, cast

from gateway.ingress.addresses import Networks, forwarded_address, is_within, subscriber_of
from gateway.ingress.http.dialect import SMALL_BODY_BYTES, Answer, Client, Dialect, Problem, Request, Screening
from gateway.ingress.http.framing import MAX_HEAD_BYTES, RequestReader
from gateway.ingress.sharing import Allowance, Semaphores, Turns
from gateway.runtime import metrics, taps
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

REQUEST_S = 30  # to send one whole request
IDLE_S = 75  # longer than the minute for which load balancers keep a connection
MAX_LARGE_BODIES = 16  # in memory at once, for each account; its further requests wait unread
# Many clients send a whole body before they read, and closing on unread bytes would reset the connection and lose our
# answer. So the body of a refused request is dropped as it comes, up to these limits and for `LINGER_S`.
MAX_DROPPED_BYTES = 16_000_000
MAX_DROPPED_BYTES_OF_STRANGER = 1_100_000
LINGER_S = 2
# The share of a node's time that one client may take with requests that are refused, or need no login.
UNPRODUCTIVE_PERCENT = 5
_UNPRODUCTIVE_BURST_S = 0.25
_PROBE_GAP_S = 0.25  # a stranger who asks less often may be a balancer's probe, which shares its address with a flood
_DROPPING_S = 1e-9  # for each byte

_READ_BYTES = 16_384
_TASK_S = 0.0001  # about what a login or a look-up takes on the loop
_STATUS_LINES = {s.value: f"HTTP/1.1 {s.value} {s.phrase}\r\n".encode() for s in HTTPStatus}


class Shared:
    """What the connections of one server have in common. `count` is called whenever one's account changes."""

    def __init__(
        self,
        dialects: Sequence[Dialect],
        forwarded_from: Networks,
        count: Callable[["HttpConnection", str | None], None],
        forget: Callable[["HttpConnection"], None],
    ) -> None:
        self.dialects, self.forwarded_from, self.count, self.forget = dialects, forwarded_from, count, forget
        self.headers = frozenset((b"x-forwarded-for", *(name for dialect in dialects for name in dialect.headers)))
        self.turns, self.large_bodies = Turns(), Semaphores(MAX_LARGE_BODIES)
        self.unproductive = Allowance(percent=UNPRODUCTIVE_PERCENT, burst_s=_UNPRODUCTIVE_BURST_S)
        self.received = memoryview(bytearray(_READ_BYTES))
        self.tasks: set[asyncio.Task[None]] = set()
        self.closing = False


class HttpConnection(asyncio.BufferedProtocol):
    """One client's connection. It takes pipelined requests one at a time, and so answers them in their order.

    `_step` is what to do with the next bytes, and is None while the dialect is at work. The socket is not read while
    more than a head's worth of bytes is waiting, and no request is begun while the client leaves answers unread.
    """

    _transport: asyncio.Transport

    def __init__(self, shared: Shared, peer: str | None) -> None:
        self.deadline = monotonic() + REQUEST_S
        self._shared, self._client = shared, Client(peer or "")
        self._reader = RequestReader(self._client, shared.headers)
        self._step: Callable[[], None] | None = self._read_head
        self._dialect = shared.dialects[0]
        self._account: str | None = None
        self._forwarded_for, self._unproductive_at = "", -math.inf
        self._body_limit = self._droppable = 0
        self._room: asyncio.Event | None = None  # while a large body is in memory; setting it frees the room
        self._writable = self._begun = True
        self._is_balancer = self._awaits_turn = self._paused = self._ended = False

    @property
    def busy(self) -> bool:
        """Whether the client waits for us."""
        return self._step is None

    def close(self) -> None:
        """The second call does not wait for a client that leaves its answers unread."""
        (self._transport.abort if self._transport.is_closing() else self._transport.close)()

    def time_out(self) -> None:
        if self._step == self._read_body or (self._step == self._read_head and self._begun and self._reader.buffer):
            self._cut_off(Problem(408, "too_slow", f"The request did not arrive within {REQUEST_S} s."))
        else:
            self.close()

    def evict(self) -> None:
        metrics.HTTP_CUT_OFF.labels("too_many_connections").inc()
        # A request that is being stored must not be told that it failed.
        if not self.busy and self._step != self._linger and not self._transport.is_closing():
            problem = Problem(503, "unavailable", "This node has too many connections.", retry_after_s=1)
            self._write(self._dialect.spell(problem), keep_alive=False)
        self._transport.abort()

    # The transport's callbacks.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, client = cast(asyncio.Transport, transport), self._client
        client.address = client.address or (transport.get_extra_info("peername") or ("unknown",))[0]
        self._reader.request.address = client.address
        self._is_balancer = is_within(client.address, self._shared.forwarded_from)
        self._shared.count(self, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._shared.forget(self)
        # The reader's parser and `_step` refer back to their owners, and the collector runs rarely.
        if not self.busy:
            self._step = None
            self._free_room()
            self._reader.next_request()
        self._reader.buffer.clear()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._shared.received

    def buffer_updated(self, nbytes: int) -> None:
        self._reader.buffer += self._shared.received[:nbytes]
        if self._step is not None and not self._awaits_turn:
            self._awaits_turn = True
            self._shared.turns.run(self._account or self._client.address, self._advance)
        if len(self._reader.buffer) > MAX_HEAD_BYTES:
            self._pause(True)

    def eof_received(self) -> bool:
        """A client that has finished writing still gets its answers, except over TLS, which has no such state."""
        self._ended = True
        self._continue()
        return self._transport.get_extra_info("ssl_object") is None

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self._continue()

    # Running the steps.

    def _continue(self) -> None:
        if self._step is not None and not self._awaits_turn and (self._reader.buffer or self._ended or self._paused):
            self._awaits_turn = True
            self._shared.turns.run_later(self._account or self._client.address, self._advance)

    def _advance(self) -> None:
        self._awaits_turn = False
        if self._step is None or self._transport.is_closing() or not (self._writable or self._step == self._linger):
            return
        request, started = self._reader.request, monotonic()
        try:
            self._step()
            request.cost_s += monotonic() - started
        except Exception as error:  # noqa: BLE001 (a bug in one route must not leave its client waiting)
            request.cost_s += monotonic() - started
            self._fail(error)
        if self._paused and len(self._reader.buffer) <= MAX_HEAD_BYTES:
            self._pause(False)

    def _pause(self, paused: bool) -> None:
        if paused != self._paused and not self._transport.is_closing():
            self._paused = paused
            (self._transport.pause_reading if paused else self._transport.resume_reading)()

    def _need_more(self) -> None:
        if self._ended:
            self._transport.close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """The task outlives the connection, so that hanging up does not spare a wrong password its penalty."""
        task = asyncio.get_running_loop().create_task(self._guard(work))
        self._shared.turns.charge(_TASK_S)
        self._shared.tasks.add(task)
        task.add_done_callback(self._shared.tasks.discard)
        return task

    async def _guard(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except Exception as error:  # noqa: BLE001 (as in _advance)
            self._fail(error)

    # The steps of one request.

    def _read_head(self) -> None:
        reader, request = self._reader, self._reader.request
        try:
            whole = reader.read_head()
        finally:
            self._dialect = self._dialect_of(request.url)
        if not whole:
            if reader.buffer and not self._begun:
                self._begun, self.deadline = True, monotonic() + REQUEST_S
            self._need_more()
            return
        if self._is_balancer and (forwarded := request.headers.get(b"x-forwarded-for")):
            self._take_forwarded(request, forwarded)
        self._step, self.deadline = None, math.inf
        limit = self._dialect.screen(request)
        if isinstance(limit, int):
            self._begin_body(limit)
            self._read_body()
        else:
            self._spawn(self._await_screening(limit))

    def _take_forwarded(self, request: Request, header: bytes) -> None:
        request.address = forwarded_address(header, self._client.address, self._shared.forwarded_from)
        # A balancer gives one connection to many clients, and a guesser must not find another's login waiting there.
        if request.address != self._forwarded_for:
            self._forwarded_for, self._client.login = request.address, None

    def _dialect_of(self, url: bytes) -> Dialect:
        for dialect in self._shared.dialects:
            if url.startswith(dialect.prefixes):
                return dialect
        return self._shared.dialects[0]

    async def _await_screening(self, screening: Screening) -> None:
        limit = await screening
        if not self._transport.is_closing():
            self._begin_body(limit)
            self._resume_body()

    def _begin_body(self, limit: int) -> None:
        reader = self._reader
        if self._client.account != self._account:
            self._change_account()
        reader.check_length(limit)
        self._body_limit = limit
        if reader.expects_continue and reader.unread != 0:
            reader.expects_continue = False
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _resume_body(self) -> None:
        self._step, self.deadline, self._awaits_turn = self._read_body, monotonic() + REQUEST_S, True
        self._shared.turns.run(self._account or self._client.address, self._advance)

    def _read_body(self) -> None:
        reader = self._reader
        if reader.read_body(self._body_limit):
            self._step, self.deadline = None, math.inf
            request, room = reader.request, self._room
            if (pending := self._dialect.handle(request, self._reply)) is not None:
                task = self._spawn(pending)
                if room is not None:
                    task.add_done_callback(lambda _: _drop_body(request, room))
            elif room is not None:
                _drop_body(request, room)
        elif reader.body_bytes > SMALL_BODY_BYTES and self._room is None:
            self._step, self.deadline, self._room = None, math.inf, asyncio.Event()
            self._spawn(self._hold_room(self._room))
        else:
            if self._step is None:
                self._step, self.deadline = self._read_body, monotonic() + REQUEST_S
            self._need_more()

    async def _hold_room(self, freed: asyncio.Event) -> None:
        async with self._shared.large_bodies.hold(self._account):
            if not self._transport.is_closing():
                self._resume_body()
                await freed.wait()

    def _free_room(self) -> None:
        if self._room is not None:
            self._room.set()
            self._room = None

    def _change_account(self) -> None:
        self._account = self._client.account
        if not self._transport.is_closing():
            self._shared.count(self, self._account)

    # Answering.

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, Problem):
            log.exception("an HTTP request failed")
            error = Problem(500, "internal_error", "The node's log has the cause.")
        if self._reader.unread is None and error.code in ("invalid_http", "too_large"):
            self._cut_off(error)
        else:
            self._reply(self._dialect.spell(error))

    def _cut_off(self, problem: Problem) -> None:
        metrics.HTTP_CUT_OFF.labels(problem.code).inc()
        self._reader.keep_alive = False
        self._reply(self._dialect.spell(problem))

    def _reply(self, answer: Answer) -> None:
        if (400 <= answer.status < 500 or self._reader.request.public) and (rest_s := self._rest_s()):
            self._step, self.deadline = None, math.inf
            asyncio.get_running_loop().call_later(rest_s, self._send, answer)
        else:
            self._send(answer)

    def _rest_s(self) -> float:
        """How much later to answer a request that brought no message. A client that awaits its answers then slows."""
        reader, now, account = self._reader, monotonic(), self._client.account
        droppable = MAX_DROPPED_BYTES if account else MAX_DROPPED_BYTES_OF_STRANGER
        to_drop = droppable if reader.unread is None else min(reader.unread, droppable)
        cost_s = reader.request.cost_s + _TASK_S + to_drop * _DROPPING_S
        rest_s = self._shared.unproductive.spend(account or (subscriber_of(reader.request.address),), cost_s, now)
        if account is None and now - self._unproductive_at > _PROBE_GAP_S:
            rest_s = 0
        self._unproductive_at = now + rest_s
        return rest_s

    def _send(self, answer: Answer) -> None:
        reader = self._reader
        self._free_room()
        if self._transport.is_closing():
            return
        if self._client.account != self._account:
            self._change_account()
        self._droppable = MAX_DROPPED_BYTES if self._account else MAX_DROPPED_BYTES_OF_STRANGER
        # A client that waited in vain for 100 Continue may or may not send its body.
        skippable = reader.unread is not None and reader.unread <= self._droppable and not reader.expects_continue
        keep_alive = reader.keep_alive and (reader.unread == 0 or skippable) and not self._shared.closing
        self._write(answer, keep_alive)
        if taps.ACTIVE:
            _trace(reader.request, answer)
        if not keep_alive:
            self._end()
        elif reader.unread:
            self._step, self.deadline = self._skip_body, monotonic() + REQUEST_S
            self._continue()
        else:
            self._await_request()

    def _write(self, answer: Answer, keep_alive: bool) -> None:
        head = b"%b%b%bconnection: %b\r\ncontent-length: %d\r\n\r\n" % (
            _STATUS_LINES[answer.status],
            _date_line(int(time.time())),
            answer.headers,
            b"keep-alive" if keep_alive else b"close",
            len(answer.body),
        )
        if self._reader.request.method == b"HEAD":
            self._transport.write(head)
        elif len(answer.body) <= SMALL_BODY_BYTES:
            self._transport.write(head + answer.body)
        else:
            # Not copied, since many clients that never read may have been given the same one.
            self._transport.write(head)
            self._transport.write(answer.body)

    def _await_request(self) -> None:
        self._reader.next_request()
        self._step, self.deadline, self._begun = self._read_head, monotonic() + IDLE_S, False
        self._continue()

    def _skip_body(self) -> None:
        if self._reader.skip_body():
            self._await_request()
        else:
            self._need_more()

    def _end(self) -> None:
        reader = self._reader
        more_may_come = (reader.unread != 0 or reader.buffer) and not self._ended
        reader.next_request()
        self._step, self.deadline = self._linger, monotonic() + (LINGER_S if more_may_come else IDLE_S)
        if not more_may_come:
            self._transport.close()
            return
        if self._transport.can_write_eof():
            self._transport.write_eof()
        self._continue()

    def _linger(self) -> None:
        self._droppable -= len(self._reader.buffer)
        self._reader.buffer.clear()
        if self._ended or self._droppable < 0:
            self._transport.close()


def _drop_body(request: Request, room: asyncio.Event) -> None:
    """Frees a large body that its dialect has read, while the answer waits for Kafka. A trace shows only its start."""
    request.body = request.body[:SMALL_BODY_BYTES]
    room.set()


def _trace(request: Request, answer: Answer) -> None:
    if (peer := taps.Peer("customer", request.name)) in taps.ACTIVE:
        answer_lines = (line.partition(": ") for line in answer.headers.decode("latin-1").splitlines())
        call = taps.HttpCall(
            ours=False,
            method=request.method.decode("latin-1"),
            url=request.url.decode("latin-1"),
            headers=[(name.decode("latin-1"), value.decode("latin-1")) for name, value in request.headers.items()],
            body=request.body,
            status=answer.status,
            answer_headers=[(name, value) for name, _, value in answer_lines],
            answer_body=answer.body,
            address=request.address,
        )
        taps.http(peer, call)


@lru_cache(maxsize=1)
def _date_line(second: int) -> bytes:
    return f"date: {formatdate(second, usegmt=True)}\r\n".encode()
