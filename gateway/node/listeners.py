"""Opens a node's ports, plain and TLS, as its settings say, and brings each new connection to its server.

The event loop's own server cannot read a balancer's PROXY header before TLS, and neither counts nor paces the
connections that are still in their handshake.
"""

import asyncio
import contextlib
import errno
import os
import resource
import socket
import ssl
from collections.abc import Callable
from typing import TypeVar

from gateway.ingress.addresses import Networks, is_within
from gateway.ingress.proxy_header import MAX_HEADER_BYTES, read_proxy_header
from gateway.model.errors import OperatorError
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log
from gateway.runtime.settings import Settings, split_address

T = TypeVar("T")
Accept = Callable[[str], asyncio.BaseProtocol]  # is given the client's address

HANDSHAKE_S = 10  # for a PROXY header and TLS's hello, and again for the rest of TLS
MAX_HANDSHAKES = 2000  # on each port; beyond it the oldest is closed
_ACCEPTS_A_TURN = 32
_HANDSHAKES_A_TURN = 4  # each takes some milliseconds of signing
_TLS_HEADER_BYTES, _MAX_TLS_RECORD = 5, 16_384
_OPEN_FILES = 65_536
_WARN_EVERY_S = 10


class Listener:
    """One listening socket. A PROXY header is believed from the addresses in `balancers`, and is optional."""

    def __init__(
        self, listening: socket.socket, accept: Accept, tls: ssl.SSLContext | None, balancers: Networks
    ) -> None:
        self.socket, self._accept, self._tls, self._balancers = listening, accept, tls, balancers
        self._loop = asyncio.get_running_loop()
        self._handshakes: dict[asyncio.Task[None], None] = {}  # oldest first
        self._signing = asyncio.Semaphore(_HANDSHAKES_A_TURN)
        self._warned_at = -float(_WARN_EVERY_S)
        self._closed = False
        listening.setblocking(False)
        self._watch()

    def close(self) -> None:
        """Connections that have reached their server stay open."""
        if not self._closed:
            self._closed = True
            self._loop.remove_reader(self.socket.fileno())
            self.socket.close()

    def _watch(self) -> None:
        if not self._closed:
            self._loop.add_reader(self.socket.fileno(), self._take_connections)

    def _take_connections(self) -> None:
        for _ in range(_ACCEPTS_A_TURN):
            try:
                connection, (peer, *_) = self.socket.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:  # such as too many open files; clients wait in the kernel's queue meanwhile
                self._warn("cannot accept connections", reason=error.strerror)
                self._loop.remove_reader(self.socket.fileno())
                self._loop.call_later(0.1, self._watch)
                return
            task = self._loop.create_task(self._hand_over(connection, peer))
            self._handshakes[task] = None
            task.add_done_callback(lambda done: self._handshakes.pop(done, None))
            if len(self._handshakes) > MAX_HANDSHAKES:
                oldest = next(iter(self._handshakes))
                del self._handshakes[oldest]
                oldest.cancel()
                metrics.HANDSHAKES_FAILED.labels("too_many").inc()

    async def _hand_over(self, connection: socket.socket, peer: str) -> None:
        try:
            with contextlib.ExitStack() as unless_handed_over:
                unless_handed_over.enter_context(connection)
                connection.setblocking(False)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                async with asyncio.timeout(HANDSHAKE_S):
                    client = await self._client_behind(connection, peer) if is_within(peer, self._balancers) else peer
                    if self._tls:
                        await _peek(connection, _has_tls_record, _TLS_HEADER_BYTES + _MAX_TLS_RECORD)
                if self._tls:
                    async with self._signing:  # this wait is ours, so it does not count against the client
                        await asyncio.sleep(0)
                unless_handed_over.pop_all()  # from here the transport closes it
            async with asyncio.timeout(HANDSHAKE_S):
                await self._loop.connect_accepted_socket(lambda: self._accept(client), connection, ssl=self._tls)
        except TimeoutError:
            metrics.HANDSHAKES_FAILED.labels("too_slow").inc()
        except ssl.SSLError:
            metrics.HANDSHAKES_FAILED.labels("tls").inc()
        except (OSError, EOFError):
            pass  # it hung up, as health checks do

    async def _client_behind(self, connection: socket.socket, balancer: str) -> str:
        try:
            header = await _peek(connection, read_proxy_header, MAX_HEADER_BYTES)
        except ValueError as error:
            metrics.HANDSHAKES_FAILED.labels("proxy_header").inc()
            self._warn("closed a balancer's connection", address=balancer, reason=str(error))
            raise ConnectionAbortedError from None
        if header.length:
            connection.recv(header.length)
        return header.client or balancer

    def _warn(self, event: str, **details: object) -> None:
        if monotonic() - self._warned_at >= _WARN_EVERY_S:
            self._warned_at = monotonic()
            log.warning(event, **details)


async def _peek(connection: socket.socket, read: Callable[[bytes], T | None], most: int) -> T:
    """Waits until `read` makes something of the first bytes, and leaves them in the socket. Raises EOFError."""
    loop, readable, pause_s = asyncio.get_running_loop(), asyncio.Event(), 0.005
    loop.add_reader(connection.fileno(), readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(connection.fileno())
    while start := connection.recv(most, socket.MSG_PEEK):
        if (found := read(start)) is not None:
            return found
        # A socket stays readable while bytes are left in it, so the rest can only be polled for.
        await asyncio.sleep(pause_s)
        pause_s = min(0.5, 1.5 * pause_s)
    raise EOFError


def _has_tls_record(start: bytes) -> bool | None:
    """True once the client's hello has come, or anything that TLS will refuse at once."""
    length = _TLS_HEADER_BYTES + min(int.from_bytes(start[3:_TLS_HEADER_BYTES]), _MAX_TLS_RECORD)
    return start[0] != 0x16 or len(start) >= length or None


async def listen(settings: Settings, accept: Accept, *, plain: str, secure: str | None = None) -> list[Listener]:
    """`plain` and `secure` name the settings with the two addresses. One that is not set is left out."""
    _allow_many_open_files()
    listeners = []
    for setting in filter(None, (plain, secure)):
        if address := getattr(settings, setting):
            tls = _server_tls(settings) if setting == secure else None
            try:
                sockets = await bind_sockets(*split_address(address))
            except OSError as error:
                reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
                mend = f"Stop what has that port, or change HELIOGRAPH_{setting.upper()}."
                raise OperatorError(f"Cannot listen on {address}: {reason}. {mend}") from None
            listeners += [Listener(one, accept, tls, settings.proxy_protocol_from) for one in sockets]
    return listeners


async def bind_sockets(host: str, port: int, *, shared: bool = False) -> list[socket.socket]:
    """A socket for each of the host's addresses, leaving out a family that this machine lacks.

    With `shared`, other nodes may listen there too, and the kernel deals out the connections.
    """
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    sockets, lacking = [], OSError(f"{host} has no address")
    for family, address in dict.fromkeys((family, address) for family, *_, address in found):
        try:
            sockets.append(socket.create_server(address, family=family, backlog=1024, reuse_port=shared))
        except OSError as error:
            if error.errno not in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):
                raise
            lacking = error
    if not sockets:
        raise lacking
    return sockets


def _allow_many_open_files() -> None:
    """The usual soft limit of 1,024 would be reached long before our own, and Kafka's client needs sockets too."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):  # macOS has a lower limit than it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _server_tls(settings: Settings) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.options |= ssl.OP_NO_RENEGOTIATION  # or one connection could ask for handshakes without end
    try:
        context.load_cert_chain(settings.tls_cert_file or "", settings.tls_key_file)
    except OSError as error:
        raise OperatorError(
            f"A TLS port needs HELIOGRAPH_TLS_CERT_FILE and HELIOGRAPH_TLS_KEY_FILE, in PEM ({error})."
        ) from None
    return context
