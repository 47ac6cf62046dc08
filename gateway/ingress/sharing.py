"""Ways to share something between clients, so that one that asks for much delays only itself."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import AsyncIterator, Callable, Coroutine, Hashable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from gateway.runtime.clock import monotonic

TURN_S = 0.008
SLICE_S = 0.004

Steps = Iterator[None]  # a job, as a generator that yields wherever it may be interrupted


class Turns:
    """Runs clients' work for at most `TURN_S` in each turn of the event loop.

    Work runs at once while the turn has time left. The rest waits for later turns, in which the owners alternate.
    Each piece of work must be short, for it is never interrupted, and must not raise.
    """

    def __init__(self) -> None:
        self._waiting: OrderedDict[Hashable, deque[Callable[[], None]]] = OrderedDict()
        self._spent_s = 0.0
        self._next_turn_due = False

    def run(self, owner: Hashable, work: Callable[[], None]) -> None:
        if self._waiting or self._spent_s >= TURN_S:
            self.run_later(owner, work)
        else:
            self._run(work)

    def run_later(self, owner: Hashable, work: Callable[[], None]) -> None:
        self._waiting.setdefault(owner, deque()).append(work)
        self._ask_for_next_turn()

    def charge(self, seconds: float) -> None:
        """Counts work that cannot be measured here, such as that of a task which the running work has started."""
        self._spent_s += seconds

    def _run(self, work: Callable[[], None]) -> None:
        if not self._next_turn_due:
            self._ask_for_next_turn()
        started = monotonic()
        work()
        self._spent_s += monotonic() - started

    def _ask_for_next_turn(self) -> None:
        if not self._next_turn_due:
            self._next_turn_due = True
            asyncio.get_running_loop().call_soon(self._next_turn)

    def _next_turn(self) -> None:
        self._spent_s, self._next_turn_due = 0.0, False
        while self._waiting and self._spent_s < TURN_S:
            owner, line = self._waiting.popitem(last=False)
            work = line.popleft()
            if line:
                self._waiting[owner] = line
            self._run(work)


@dataclass
class _Users:
    """One key's semaphore, and how many hold it or wait for it."""

    semaphore: asyncio.Semaphore
    count: int = 0


class Semaphores:
    """A semaphore for each key, which exists only while it is held or waited for.

    Taken by client in front of a shared pool, it keeps one client from filling the pool's queue.
    """

    def __init__(self, value: int) -> None:
        self._value = value
        self._keys: dict[Hashable, _Users] = {}

    def users(self, key: Hashable) -> int:
        """How many hold it or wait for it."""
        return self._keys[key].count if key in self._keys else 0

    @asynccontextmanager
    async def hold(self, key: Hashable) -> AsyncIterator[None]:
        users = self._keys.setdefault(key, _Users(asyncio.Semaphore(self._value)))
        users.count += 1
        try:
            async with users.semaphore:
                yield
        finally:
            users.count -= 1
            if not users.count:
                del self._keys[key]


class Slices:
    """Runs long jobs on the event loop, `SLICE_S` at a time.

    One slice runs in a turn of the loop. Owners alternate, and each one's jobs finish one after another.
    """

    def __init__(self) -> None:
        self._owners, self._turn = Semaphores(1), asyncio.Lock()

    def run(self, owner: Hashable, steps: Steps) -> Coroutine[Any, Any, None] | None:
        """Runs the first slice now, so that a short job needs no task. Returns the rest to await, if there is any."""
        return None if _run_slice(steps) else self._finish(owner, steps)

    async def _finish(self, owner: Hashable, steps: Steps) -> None:
        async with self._owners.hold(owner):
            finished = False
            while not finished:
                async with self._turn:
                    await asyncio.sleep(0)
                    finished = _run_slice(steps)


def _run_slice(steps: Steps) -> bool:
    """Whether the job has finished."""
    deadline = monotonic() + SLICE_S
    return all(monotonic() < deadline for _ in steps)
