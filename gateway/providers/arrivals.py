"""Decides when a provider's receipts and replies are written to Kafka, so that few are both stored and refused.

A write cannot be taken back. If Kafka stalls, the provider is told to try again, the write still succeeds later, and
the customer gets the reply twice: a reply has no id by which to know it. So nothing more is written while a write is
overdue. What waited meanwhile and was refused has left no trace, and a stall repeats at most `MAX_LAG_S` of traffic.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gateway.providers.transport import Arrival
from gateway.queues.journal import MAX_LAG_S
from gateway.runtime.clock import monotonic

STORE_S = 2  # how long a provider waits for its answer before we ask it to try again


@dataclass(eq=False)
class _Group:
    """Arrivals that came together, and get one answer."""

    arrivals: list[Arrival]
    answer: Callable[[bool], None] | None  # None once it has been given


class ArrivalGate:
    """Passes one connection's arrivals to `store` while Kafka keeps up, and holds them back while it does not.

    `store` is a `Listener.arrived`. `changed` is called whenever `unstored` has fallen.
    """

    def __init__(self, store: Callable[[list[Arrival], Callable[[], None]], None], changed: Callable[[], None]) -> None:
        self.unstored = 0  # arrivals that are held back or being written
        self._store, self._changed = store, changed
        self._loop = asyncio.get_running_loop()
        self._writing: dict[_Group, float] = {}  # -> since when; oldest first
        self._held: dict[_Group, None] = {}
        self._timers: dict[_Group, asyncio.TimerHandle] = {}

    def add(self, arrivals: list[Arrival], answer: Callable[[bool], None]) -> None:
        """Calls `answer` once: with True when Kafka has them, or with False after `STORE_S`."""
        group = _Group(arrivals=arrivals, answer=answer)
        self.unstored += len(arrivals)
        self._timers[group] = self._loop.call_later(STORE_S, self._conclude, group, False)
        self._held[group] = None
        self._write_held()

    def close(self) -> None:
        """Refuses what is held back. Call when the connection ends, as the provider will send those again."""
        for group in list(self._held):
            self._conclude(group, False)

    def _write_held(self) -> None:
        now = monotonic()
        if now - next(iter(self._writing.values()), now) > MAX_LAG_S:
            return
        held, self._held = self._held, {}
        for group in held:
            self._writing[group] = now
            self._store(group.arrivals, partial(self._stored, group))

    def _stored(self, group: _Group) -> None:
        del self._writing[group]
        self.unstored -= len(group.arrivals)
        self._conclude(group, True)
        self._write_held()
        self._changed()

    def _conclude(self, group: _Group, stored: bool) -> None:
        answer, group.answer = group.answer, None
        if answer is not None:
            self._timers.pop(group).cancel()
            answer(stored)
        if group in self._held:
            del self._held[group]
            self.unstored -= len(group.arrivals)
            self._changed()
