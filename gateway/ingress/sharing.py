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
MAX_REST_S = 10
_MAX_OWNERS = 10_000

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


class Allowance:
    """Holds each owner to a share of the node's time, after a burst. No I/O, no clock.

    Taking turns is not enough against a flood: the loop would never be idle, and every stage would be slower for it.
    """

    def __init__(self, *, percent: float, burst_s: float) -> None:
        self._share, self._burst_s = percent / 100, burst_s
        self._paid_at: OrderedDict[Hashable, float] = OrderedDict()  # when what it has spent will have been earned

    def spend(self, owner: Hashable, cost_s: float, now: float) -> float:
        """Returns for how long the owner must now rest."""
        free_until = now + self._burst_s / self._share
        paid_at = max(self._paid_at.pop(owner, now), now) + cost_s / self._share
        self._paid_at[owner] = paid_at = min(paid_at, free_until + MAX_REST_S)
        if len(self._paid_at) > _MAX_OWNERS:
            self._paid_at.popitem(last=False)
        return max(0, paid_at - free_until)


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

    def run(self, owner: Hashable, steps: Steps, charge: Callable[[float], None]) -> Coroutine[Any, Any, None] | None:
        """Runs the first slice now, so that a short job needs no task. Returns the rest to await, if there is any.

        `charge` is told the time of each later slice.
        """
        return None if _run_slice(steps) else self._finish(owner, steps, charge)

    async def _finish(self, owner: Hashable, steps: Steps, charge: Callable[[float], None]) -> None:
        async with self._owners.hold(owner):
            finished = False
            while not finished:
                async with self._turn:
                    await asyncio.sleep(0)
                    charge(SLICE_S)
                    finished = _run_slice(steps)


def _run_slice(steps: Steps) -> bool:
    """Whether the job has finished."""
    deadline = monotonic() + SLICE_S
    return all(monotonic() < deadline for _ in steps)
