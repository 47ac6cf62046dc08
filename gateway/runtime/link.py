"""An SMPP session on a socket. Everything that a batch of input causes is written in one call."""

import asyncio
import contextlib
import socket
import ssl
from typing import Any, TypeVar, cast

from gateway.runtime import taps
from gateway.runtime.clock import monotonic
from gateway.smpp import constants as c
from gateway.smpp.codec import Bind, Pdu, encode_bind
from gateway.smpp.session import Session, Timers

L = TypeVar("L", bound="Link")


class BindFailed(Exception):
    """A connection or its bind failed. `status` is the peer's SMPP status, if it refused the bind."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class Link(asyncio.Protocol):
    """The asyncio protocol that joins a Session to a socket and runs its timers.

    Subclasses override the `on_` methods.
    """

    transport: asyncio.Transport

    def __init__(self, *, server: bool, timers: Timers) -> None:
        self.session = Session(server=server, timers=timers, now=monotonic())
        self.peer = ""
        self.traced_as: taps.Peer | None = None  # whose trace shows this connection
        self.lost = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self.bind_answer: asyncio.Future[Pdu] = self._loop.create_future()
        self._tick_s = min(1, timers.bind_s / 4, timers.enquire_link_s / 4, timers.response_s / 4)
        self._timer: asyncio.TimerHandle | None = None
        self._ticked_at = monotonic()
        self._holds: set[str] = set()

    def on_input(self, requests: list[Pdu], responses: list[tuple[Pdu, Any]]) -> None:
        """Called with a batch of requests to answer, and of responses with the context of their request."""

    def on_overdue(self, contexts: list[Any]) -> None:
        """Called with the contexts of requests whose response has just timed out. It may still come."""

    def on_closing(self) -> None:
        """The session is over, though the socket may not be closed yet. May be called twice."""

    def on_lost(self) -> None:
        """Called once, when the socket has closed."""

    @property
    def usable(self) -> bool:
        return self.session.usable

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.peer = (transport.get_extra_info("peername") or ("unknown",))[0]
        self._timer = self._loop.call_later(self._tick_s, self._tick)

    def data_received(self, data: bytes) -> None:
        if taps.ACTIVE:
            self._copy(self.session.unread + data, sent=False)
        requests, responses = self.session.receive(data, monotonic())
        if responses and responses[0][1] is None:  # only a bind is sent without a context
            self.bind_answer.set_result(responses.pop(0)[0])
        if requests or responses:
            self.on_input(requests, responses)
        self.session.settle()
        self.flush()

    def connection_lost(self, exc: Exception | None) -> None:
        self.session.closed = self.session.closed or f"the connection closed{f' ({exc})' if exc else ''}"
        if self._timer:
            self._timer.cancel()
        if taps.ACTIVE and self.traced_as:
            taps.smpp_note(self.traced_as, self._socket(), f"closed: {self.session.closed}")
        self.lost.set()
        self.on_closing()
        self.on_lost()

    def pause_writing(self) -> None:
        # As a server, stop reading from a peer that does not read our answers. As a client we must go on reading, or
        # both sides would wait on full buffers; a client's window already bounds what it writes.
        if self.session.server:
            self.hold_input("output", True)

    def resume_writing(self) -> None:
        self.hold_input("output", False)

    def hold_input(self, reason: str, held: bool) -> None:
        """Sets or clears one reason not to read from the socket. Reading resumes when none is left."""
        before = bool(self._holds)
        (self._holds.add if held else self._holds.discard)(reason)
        if before != bool(self._holds) and not self.transport.is_closing():
            (self.transport.pause_reading if self._holds else self.transport.resume_reading)()

    def flush(self) -> None:
        data = self.session.take_output()
        if self.transport.is_closing():
            return
        if data:
            self.transport.write(data)
            if taps.ACTIVE:
                self._copy(data, sent=True)
        if self.session.closed:
            self.transport.close()
            self.on_closing()
            self._loop.call_later(1, self.transport.abort)  # close() waits for a peer that may never read

    def close(self, reason: str) -> None:
        self.session.closed = self.session.closed or reason
        self.flush()

    async def unbind(self, timeout_s: float) -> None:
        if self.usable:
            self.session.request(c.UNBIND, b"", monotonic())
            self.flush()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.lost.wait(), timeout_s)
        self.close("unbound")
        await self.lost.wait()

    def _copy(self, stream: bytes, *, sent: bool) -> None:
        if self.traced_as is None and self.session.server:
            self.traced_as = taps.bind_name(stream)  # so that a trace shows the binds that fail
        if self.traced_as in taps.ACTIVE:
            taps.smpp(self.traced_as, self._socket(), stream, sent=sent)

    def _socket(self) -> taps.Socket:
        ours, theirs = ((self.transport.get_extra_info(end) or ("", 0))[:2] for end in ("sockname", "peername"))
        if self.session.server:
            return taps.Socket(client=theirs, server=ours, we_serve=True)
        return taps.Socket(client=ours, server=theirs, we_serve=False)

    def _tick(self) -> None:
        now = monotonic()
        late, self._ticked_at = now - self._ticked_at > 2 * self._tick_s, now
        self._timer = self._loop.call_later(self._tick_s, self._tick)
        # If this process was paused, answers may be waiting in the socket. Skip a tick, so that they are read first.
        if not late:
            if overdue := self.session.tick(now):
                self.on_overdue(overdue)
            self.flush()


async def connect(link: L, host: str, port: int, kind: int, bind: Bind, tls: ssl.SSLContext | None = None) -> L:
    """Returns the link bound, or raises BindFailed."""
    await open_socket(link, host, port, tls)
    await send_bind(link, kind, bind)
    return link


async def open_socket(link: Link, host: str, port: int, tls: ssl.SSLContext | None) -> None:
    """Raises BindFailed."""
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(link.session.timers.bind_s):
            await loop.create_connection(lambda: link, host, port, ssl=tls)
    except ssl.SSLError as error:
        raise BindFailed(f"TLS failed: {getattr(error, 'verify_message', None) or error.reason}") from None
    except socket.gaierror:
        raise BindFailed(f"the name {host} does not resolve") from None
    except OSError as error:
        raise BindFailed(f"{host}:{port} is unreachable ({error.strerror or type(error).__name__})") from None


async def send_bind(link: Link, kind: int, bind: Bind) -> None:
    """Writes the bind at once, and awaits its answer. Raises BindFailed, having closed the link."""
    answer, closed = link.bind_answer, asyncio.create_task(link.lost.wait())
    try:
        link.session.request(kind, encode_bind(bind), monotonic())
        link.flush()
        await asyncio.wait((answer, closed), return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise BindFailed(f"the bind was not answered: {link.session.closed}")
        if status := answer.result().status:
            raise BindFailed(f"the bind was refused with {c.describe(status)}", status)
    except BaseException:
        link.close("the bind failed")
        raise
    finally:
        closed.cancel()
