"""Holds back the writes of the customers that send faster than the cluster's limit.

The write waits, and not only its answer, so that a wide window cannot put more into Kafka than the limit allows.
What is held has not been acknowledged, so a crash loses nothing that was promised.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

REFUSE_AFTER_S = 10  # a customer whose answers are this late is refused until they are less so
MAX_HOLD_S = 20  # below the 30 s for which clients commonly await an answer
MAX_HELD = 200_000  # messages on one node
_ALWAYS_HELD = 20_000  # for one customer, however low its rate
_BURST_S = 0.25
_SLOWED_FOR_S = 1  # a customer counts as slowed for this long after a write of its had to wait

Write = Callable[[], None]


class _Held(NamedTuple):
    """A write that waits for its turn."""

    write: Write
    messages: int
    since: float


@dataclass(slots=True)
class _Lane:
    """One slowed customer's token bucket, which may go into debt by one write, and the writes that wait for it."""

    rate: float
    at: float
    tokens: float = 0
    held: deque[_Held] = field(default_factory=deque)
    messages: int = 0
    waited_s: float = 0  # of the last write that had to
    waited_at: float | None = None

    def refill(self, now: float) -> None:
        self.tokens, self.at = min(self.rate * _BURST_S, self.tokens + (now - self.at) * self.rate), now


class Throttle:
    """One node's slowed customers. Any other customer's writes never come here."""

    def __init__(self) -> None:
        self.lanes: dict[str, _Lane] = {}
        self.overloading: set[str] = set()  # the customers whose new messages must be refused
        self.held = 0

    def set_rates(self, rates: dict[str, float], now: float) -> list[Write]:
        """Slows these customers, in messages a second, and no others. Returns the writes that this sets free."""
        freed = [name for name in self.lanes if name not in rates]
        writes = [held.write for name in freed for held in self.lanes[name].held]
        for name in freed:
            self.held -= self.lanes.pop(name).messages
            self.overloading.discard(name)
        for name, rate in rates.items():
            lane = self.lanes.setdefault(name, _Lane(rate=rate, at=now))
            lane.refill(now)
            lane.rate = rate
        return writes

    def offer(self, customer: str, messages: int, write: Write, now: float) -> bool:
        """For a customer in `lanes`. Says whether the write may go at once; if not, `due` returns it later."""
        lane = self.lanes[customer]
        lane.refill(now)
        if lane.tokens >= 0 and not lane.held:
            lane.tokens -= messages
            return True
        lane.held.append(_Held(write=write, messages=messages, since=now))
        lane.messages += messages
        self.held += messages
        self._judge(customer, lane, now)
        return False

    def due(self, now: float) -> list[Write]:
        """The writes whose turn has come, each customer's in their order."""
        writes = []
        for name, lane in self.lanes.items():
            lane.refill(now)
            while lane.held and (lane.tokens >= 0 or now - lane.held[0].since >= MAX_HOLD_S):
                held = lane.held.popleft()
                lane.tokens = max(lane.tokens - held.messages, -max(held.messages, lane.rate))
                lane.messages -= held.messages
                self.held -= held.messages
                lane.waited_s, lane.waited_at = now - held.since, now
                writes.append(held.write)
            self._judge(name, lane, now)
        return writes

    def slowed(self, now: float) -> Iterable[tuple[str, float]]:
        """The customers whose writes have to wait, and for how many seconds."""
        for name, lane in self.lanes.items():
            if lane.held:
                yield name, max(lane.waited_s, now - lane.held[0].since)
            elif lane.waited_at is not None and now - lane.waited_at < _SLOWED_FOR_S:
                yield name, lane.waited_s

    def _judge(self, name: str, lane: _Lane, now: float) -> None:
        too_many = lane.messages > max(_ALWAYS_HELD, REFUSE_AFTER_S * lane.rate) or self.held > MAX_HELD
        if lane.held and (too_many or now - lane.held[0].since > REFUSE_AFTER_S):
            self.overloading.add(name)
        else:
            self.overloading.discard(name)
