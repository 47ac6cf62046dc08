"""Decides when a provider's receipts and replies are written to Kafka, so that few are both stored and refused.

A write cannot be taken back. If Kafka stalls, the provider is told to try again, the write still succeeds later, and
the customer gets the reply twice: a reply has no id by which to know it. So nothing more is written while a write is
overdue. What waited meanwhile and was refused has left no trace, and a stall repeats at most `MAX_LAG_S` of traffic.

While the connection lasts, even those are not repeated. A reply that was refused and then stored stands for the next
one with the same addresses and content, which is acknowledged without being written.
"""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial

from gateway.providers.transport import Arrival, Reply
from gateway.queues.journal import MAX_LAG_S
from gateway.runtime.clock import monotonic

STORE_S = 2  # how long a provider waits for its answer before we ask it to try again
_RETRY_WITHIN_S = 600
_MAX_REMEMBERED = 10_000


@dataclass(eq=False)
class _Group:
    """Arrivals that came together, and get one answer."""

    arrivals: list[Arrival]
    likenesses: list[Hashable | None]  # of each, taken before storing rewrites its addresses
    answer: Callable[[bool], None] | None  # None once it has been given


def _likeness(arrival: Arrival) -> Hashable | None:
    """What a reply has in common with its repeat. None for a receipt, as the tracker absorbs those."""
    if not isinstance(arrival, Reply):
        return None
    message = arrival.message
    return message.source, message.destination, message.body, repr(arrival.place)


class ArrivalGate:
    """Passes one connection's arrivals to `store` while Kafka keeps up, and holds them back while it does not.

    `store` is a `Listener.arrived`. `changed` is called whenever `unstored` has fallen. Arrivals whose write has
    begun get `grace_s` more before they are refused.
    """

    def __init__(
        self,
        store: Callable[[list[Arrival], Callable[[], None]], None],
        changed: Callable[[], None],
        grace_s: float = 0,
    ) -> None:
        self.unstored = 0  # arrivals that are held back or being written
        self._store, self._changed, self._grace_s = store, changed, grace_s
        self._loop = asyncio.get_running_loop()
        self._writing: dict[_Group, float] = {}  # -> since when; oldest first
        self._held: dict[_Group, None] = {}
        self._timers: dict[_Group, asyncio.TimerHandle] = {}
        self._refused_yet_stored: dict[Hashable, list[float]] = {}  # -> when each such reply was stored

    def add(self, arrivals: list[Arrival], answer: Callable[[bool], None]) -> None:
        """Calls `answer` once: with True when Kafka has them, or with False when their time is up."""
        group = _Group(arrivals=arrivals, likenesses=list(map(_likeness, arrivals)), answer=answer)
        self.unstored += len(arrivals)
        self._timers[group] = self._loop.call_later(STORE_S, self._time_out, group)
        self._held[group] = None
        self._write_held()

    def close(self) -> None:
        """Refuses what is held back. Call when the connection ends, as the provider will send those again."""
        for group in list(self._held):
            self._conclude(group, False)

    def _time_out(self, group: _Group) -> None:
        if self._grace_s and group in self._writing:
            self._timers[group] = self._loop.call_later(self._grace_s, self._conclude, group, False)
        else:
            self._conclude(group, False)

    def _write_held(self) -> None:
        now = monotonic()
        if now - next(iter(self._writing.values()), now) > MAX_LAG_S:
            return
        held, self._held = self._held, {}
        for group in held:
            pairs = zip(group.arrivals, group.likenesses, strict=True)
            if new := [arrival for arrival, key in pairs if key is None or not self._is_stored_already(key, now)]:
                self._writing[group] = now
                self._store(new, partial(self._stored, group))
            else:
                self.unstored -= len(group.arrivals)
                self._conclude(group, True)
                self._changed()

    def _is_stored_already(self, key: Hashable, now: float) -> bool:
        times = [at for at in self._refused_yet_stored.pop(key, ()) if now - at < _RETRY_WITHIN_S]
        if times[1:]:
            self._refused_yet_stored[key] = times[1:]
        return bool(times)

    def _remember(self, refused: _Group) -> None:
        remembered = self._refused_yet_stored
        for key in filter(None, refused.likenesses):
            remembered.setdefault(key, []).append(monotonic())
            if len(remembered) > _MAX_REMEMBERED:
                del remembered[next(iter(remembered))]

    def _stored(self, group: _Group) -> None:
        del self._writing[group]
        if group.answer is None:
            self._remember(group)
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
