"""HTTP/1.1 on the event loop. The routes and their answers are the dialects'.

A submit on an authenticated connection goes from the parser to Kafka's producer without a task or a
coroutine. An ASGI server and framework would cost several times what the rest of a message's way does.
"""

import asyncio
from collections.abc import Sequence
from itertools import islice

from gateway.ingress.addresses import Networks
from gateway.ingress.http.connection import HttpConnection, Shared
from gateway.ingress.http.dialect import Dialect
from gateway.runtime.clock import monotonic

MAX_CONNECTIONS = 10_000
_REAP_S = 1
_CONNECTIONS_A_TURN = 100


class HttpServer:
    """A node's HTTP connections, and the dialects that answer on them.

    A request goes to the first dialect with a prefix that fits. The first of all also takes what fits none.
    X-Forwarded-For is believed from the addresses in `forwarded_from`.
    """

    def __init__(self, dialects: Sequence[Dialect], forwarded_from: Networks = ()) -> None:
        self.dialects = dialects
        self.connections: dict[HttpConnection, str | None] = {}  # with the account that each counts for
        self._by_account: dict[str | None, dict[HttpConnection, None]] = {}  # oldest first; None has the strangers'
        self._shared = Shared(dialects, forwarded_from, self._count, self._forget)

    def accept(self, peer: str | None = None) -> HttpConnection:
        """`peer` is the client's address, if that is not the socket's."""
        return HttpConnection(self._shared, peer)

    async def reap_forever(self) -> None:
        while True:
            await asyncio.sleep(_REAP_S)
            await self.close_overdue(monotonic())

    async def close_overdue(self, now: float) -> None:
        overdue = [connection for connection in self.connections if connection.deadline < now]
        for count, connection in enumerate(overdue, 1):
            if connection.deadline < now:
                connection.time_out()
            if not count % _CONNECTIONS_A_TURN:
                await asyncio.sleep(0)

    async def close(self) -> None:
        """Answers the requests that have been taken."""
        self._shared.closing = True
        while self.connections:
            for count, connection in enumerate(list(self.connections), 1):
                if not connection.busy:
                    connection.close()
                if not count % _CONNECTIONS_A_TURN:
                    await asyncio.sleep(0)
            await asyncio.sleep(0.02)

    def _count(self, connection: HttpConnection, account: str | None) -> None:
        self._forget(connection)
        self.connections[connection] = account
        self._by_account.setdefault(account, {})[connection] = None
        if len(self.connections) > MAX_CONNECTIONS:
            self._make_room()

    def _forget(self, connection: HttpConnection) -> None:
        if connection in self.connections:
            account = self.connections.pop(connection)
            del self._by_account[account][connection]
            if not self._by_account[account]:
                del self._by_account[account]

    def _make_room(self) -> None:
        """Drops an old connection of whoever has the most, so that filling the node locks nobody else out."""
        most = max(self._by_account.values(), key=len)
        oldest = list(islice(most, 16))
        dropped = next((connection for connection in oldest if not connection.busy), oldest[0])
        self._forget(dropped)
        dropped.evict()
