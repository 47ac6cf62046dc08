"""Looks up the host names of customers' addresses, apart from the node's other look-ups and from each other."""

import asyncio
import contextlib
import socket
import threading
from contextvars import ContextVar
from weakref import WeakValueDictionary

from aiohttp.abc import AbstractResolver, ResolveResult

from gateway.runtime.clock import monotonic

# For whom the current task calls. aiohttp gives its resolver only the name.
CALLER: ContextVar[str] = ContextVar("caller", default="")
MAX_LOOKUPS = 2  # at a time, for one caller
_MAX_ADDRESSES = 3  # of each IP version: a call opens a socket to the next while the earlier ones are silent
_CACHE_S = 10
_MAX_CACHED = 10_000


class Resolver(AbstractResolver):
    """A resolver in which a name server that never answers holds up only the caller who named it.

    getaddrinfo cannot be interrupted, so any shared pool of threads can be filled. Each look-up has a thread of its own
    instead, and keeps its caller's place until it ends, even if the call has timed out.
    """

    def __init__(self) -> None:
        self._places: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._cache: dict[tuple[str, int], tuple[float, list[ResolveResult]]] = {}

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        if found := self._cached(host, port):
            return found
        places = self._places.setdefault(CALLER.get(), asyncio.Semaphore(MAX_LOOKUPS))
        await places.acquire()
        if found := self._cached(host, port):
            places.release()
            return found
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[list[ResolveResult] | Exception] = loop.create_future()

        def ended(result: list[ResolveResult] | Exception) -> None:
            if not isinstance(result, Exception):
                self._remember(host, port, result)
            places.release()
            if not answer.done():
                answer.set_result(result)

        def look_up() -> None:
            result = _addresses(host, port, family)
            with contextlib.suppress(RuntimeError):  # the node has stopped
                loop.call_soon_threadsafe(ended, result)

        threading.Thread(target=look_up, name="resolver", daemon=True).start()
        if isinstance(result := await answer, Exception):
            raise result
        return result

    async def close(self) -> None:
        self._cache.clear()

    def _cached(self, host: str, port: int) -> list[ResolveResult] | None:
        until, found = self._cache.get((host, port), (0, None))
        return found if until > monotonic() else None

    def _remember(self, host: str, port: int, found: list[ResolveResult]) -> None:
        self._cache.pop((host, port), None)
        self._cache[host, port] = monotonic() + _CACHE_S, found
        if len(self._cache) > _MAX_CACHED:
            del self._cache[next(iter(self._cache))]


def _addresses(host: str, port: int, family: socket.AddressFamily) -> list[ResolveResult] | Exception:
    """Blocks."""
    try:
        infos = socket.getaddrinfo(host, port, family=family, type=socket.SOCK_STREAM)
    except (OSError, ValueError) as error:
        return error
    flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
    found: list[ResolveResult] = []
    for kind, _, protocol, _, address in infos:
        if sum(one["family"] == kind for one in found) < _MAX_ADDRESSES:
            found.append(
                ResolveResult(hostname=host, host=str(address[0]), port=port, family=kind, proto=protocol, flags=flags)
            )
    return found
