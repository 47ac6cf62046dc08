"""The ports that a node takes over from the gateway that it replaces."""

import asyncio
import errno
from collections.abc import Sequence

from gateway.ingress.http.dialect import Dialect
from gateway.ingress.http.server import HttpServer
from gateway.model.errors import OperatorError
from gateway.node.listeners import Listener, bind_sockets
from gateway.runtime.logs import log
from gateway.runtime.settings import Settings, split_address

_RETRY_S = 0.1


class ExtraListeners:
    """An HTTP server on each address of HELIOGRAPH_EXTRA_HTTP_LISTEN.

    While another program has one of them, the node serves without it, and takes it as soon as it is free. The nodes
    of one host share each port, so it stays open while they restart in turn.
    """

    def __init__(self, settings: Settings, dialects: Sequence[Dialect]) -> None:
        self.server = HttpServer(dialects, settings.forwarded_for_from)
        self._settings = settings
        self._listeners: list[Listener] = []
        self._tasks: list[asyncio.Task[None]] = []

    async def open(self) -> None:
        """Raises OperatorError for an address that waiting would not mend."""
        for address in self._settings.extra_http_listen:
            if not await self._take(address):
                log.warning("waiting for a port that another program has", address=address)
                self._tasks.append(asyncio.create_task(self._take_when_free(address)))
        if self._settings.extra_http_listen:
            self._tasks.append(asyncio.create_task(self.server.reap_forever()))

    def close(self) -> None:
        """Takes no more connections."""
        for task in self._tasks:
            task.cancel()
        for listener in self._listeners:
            listener.close()

    async def _take_when_free(self, address: str) -> None:
        try:
            while not await self._take(address):
                await asyncio.sleep(_RETRY_S)
        except OperatorError as error:
            log.error("stopped waiting for a port", reason=str(error))

    async def _take(self, address: str) -> bool:
        try:
            sockets = await bind_sockets(*split_address(address), shared=True)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return False
            mend = "Change HELIOGRAPH_EXTRA_HTTP_LISTEN."
            raise OperatorError(f"Cannot listen on {address}: {error.strerror or error}. {mend}") from None
        balancers = self._settings.proxy_protocol_from
        self._listeners += [Listener(one, self.server.accept, None, balancers) for one in sockets]
        log.info("listening", http=address)
        return True
