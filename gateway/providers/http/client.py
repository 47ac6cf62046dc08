"""The sockets to one HTTP provider.

Connecting and writing are separate steps here, which they are in no client library. So the lease can be checked
between them, a failure is known to be before or after the request left, and no request is repeated behind our back.
"""

import asyncio
import contextlib
import ssl
from typing import cast

from gateway.model.config import Provider
from gateway.providers.http.wire import NotHttp, Request, Response, ResponseReader
from gateway.providers.transport import ConnectFailed
from gateway.runtime.network_errors import explain_connect, explain_tls

CONNECT_S = 10
# Below any usual server's limit, so that a request does not cross the server's close and go unanswered.
IDLE_S = 1.5


class Socket(asyncio.Protocol):
    """One connection, which carries one request at a time."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.requests = 0
        self.is_closed = False
        self.failure = ""  # why the last request got no response
        self._reader: ResponseReader | None = None
        self._ended = asyncio.Event()

    @property
    def response(self) -> Response | None:
        """To the last request, as far as it has come."""
        return self._reader.response if self._reader else None

    @property
    def is_reusable(self) -> bool:
        return not self.is_closed and (self._reader is None or self._reader.is_reusable)

    def write(self, request: Request) -> None:
        self._reader = ResponseReader(request.method)
        self._ended.clear()
        self.requests += 1
        self.transport.write(request.encode())

    async def has_ended(self, timeout_s: float) -> bool:
        """Waits until nothing more will come for the last request, or for that long."""
        # Not `asyncio.wait`, which takes a turn of the loop more. On a busy node, turns make up the round trip.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._ended.wait()
        return self._ended.is_set()

    def close(self, failure: str = "") -> None:
        if not self.is_closed:
            self.is_closed, self.failure = True, failure
            self.transport.abort()
        self._ended.set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._reader is None or self._reader.is_done:
            self.close("it spoke before it was asked, so it is no HTTP server")
            return
        try:
            self._reader.feed(data)
        except NotHttp as error:
            self.close(f"{error}; check the port, and whether the address should begin with https")
        if self._reader.is_done:
            self._ended.set()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        is_tls = isinstance(exc, ssl.SSLError)
        self.close(explain_tls(cast(ssl.SSLError, exc), "") if is_tls else "it closed the connection without an answer")


class Client:
    """Opens sockets to a provider, and keeps each for a moment after its answer, for the next request."""

    def __init__(self, provider: Provider) -> None:
        self.keeps_alive = True
        self._provider, self._is_closed = provider, False
        self._tls: ssl.SSLContext | None = None
        self._idle: dict[Socket, asyncio.TimerHandle] = {}

    async def take(self) -> Socket:
        """An open socket, to be given back. It waits only if it must connect. Raises ConnectFailed."""
        while self._idle:
            socket, timer = self._idle.popitem()  # the newest, so that those that are not needed run out
            timer.cancel()
            if socket.is_reusable:
                return socket
        return await self._connect()

    def give_back(self, socket: Socket) -> None:
        if socket.is_reusable and not self._is_closed and (self.keeps_alive or not socket.requests):
            self._idle[socket] = asyncio.get_running_loop().call_later(IDLE_S, self._drop, socket)
        else:
            socket.close()

    def close(self) -> None:
        self._is_closed = True
        for socket in list(self._idle):
            self._drop(socket)

    def _drop(self, socket: Socket) -> None:
        self._idle.pop(socket).cancel()
        socket.close()

    async def _connect(self) -> Socket:
        provider, loop, socket = self._provider, asyncio.get_running_loop(), Socket()
        host, port, is_connected = provider.host, provider.port, False
        if self._tls is None and provider.address.startswith("https"):
            self._tls = await asyncio.to_thread(_tls_context, provider)  # reading the system's CAs is slow
        local = (provider.local_address, 0) if provider.local_address else None
        try:
            async with asyncio.timeout(min(CONNECT_S, provider.response_seconds)):
                await loop.create_connection(lambda: socket, host, port, local_addr=local)
                is_connected = True
                if self._tls is not None:
                    name = provider.tls_server_name or host
                    secured = await loop.start_tls(socket.transport, socket, self._tls, server_hostname=name)
                    socket.transport = cast(asyncio.Transport, secured)
        except BaseException as error:
            if is_connected:
                socket.close()
            if isinstance(error, OSError | UnicodeError):
                raise ConnectFailed(explain_connect(error, host, port, in_handshake=is_connected)) from None
            raise
        if socket.is_closed:
            raise ConnectFailed(f"{provider.address} cannot be used: {socket.failure}")
        return socket


def _tls_context(provider: Provider) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=provider.tls_ca_file)
        if provider.tls_cert_file:
            context.load_cert_chain(provider.tls_cert_file)
    except OSError as error:
        raise ConnectFailed(f"tls_ca_file or tls_cert_file cannot be loaded on this node: {error}") from None
    return context
