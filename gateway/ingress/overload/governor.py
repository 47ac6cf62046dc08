"""One node's part in slowing the heaviest senders: it counts them, sets its own limit, and applies the lowest."""

import heapq
from collections import Counter, deque
from collections.abc import Sequence

from msgspec import structs

from gateway.cluster.load import Limit, Load
from gateway.ingress.overload.controller import LIGHT, MIN_TOTAL, Controller
from gateway.ingress.overload.delays import Delay
from gateway.ingress.overload.throttle import Throttle, Write
from gateway.model.config import CANARY

MAX_NAMED = 20  # customers in each of a heartbeat's lists
# A customer with no neighbour to delay may send this many messages before the usual target applies to it.
LONE_BURST = 120_000
_LONE_PATIENCE = 20  # times the usual delay
_NEIGHBOUR_S = 60
_RATE_S = 0.5
_NEWS = 1.25  # a change by this factor is worth an early heartbeat


class Governor:
    """Decides who is slowed on this node. Call `count` for each write, and `step` several times a second."""

    def __init__(self) -> None:
        self.throttle = Throttle()
        self.limit: Limit | None = None  # the lowest of any node
        self.is_busy = False  # the cluster takes enough for overload to be possible
        self.is_lone_burst = False  # one customer sends a burst, and nobody else is there to be delayed by it
        self._controller = Controller()
        self._counts: dict[str, int] = {}
        self._intervals: deque[tuple[float, dict[str, int]]] = deque()  # when each began, and its counts
        self._totals = Counter[str]()  # over those intervals
        self._recent: dict[str, float] = {}  # the last two customers that sent, and when
        self._burst = 0.0  # messages that the cluster has taken since it was last calm
        self._stepped_at: float | None = None
        self._load = self._told = Load()

    def count(self, customer: str, messages: int) -> None:
        self._counts[customer] = self._counts.get(customer, 0) + messages

    def step(self, delay: Delay, others: Sequence[Load], now: float) -> list[Write]:
        """Takes this node's longest delay and the other nodes' last reports. Returns the writes to make now."""
        began_at, self._stepped_at = now - _RATE_S if self._stepped_at is None else self._stepped_at, now
        rates = self._measure(began_at, now)
        slowed = dict(heapq.nlargest(MAX_NAMED, self.throttle.slowed(now), key=lambda item: item[1]))
        own = Load(
            sending={name: round(rates[name]) for name in heapq.nlargest(MAX_NAMED, rates, key=rates.__getitem__)},
            recent=[name for name, at in self._recent.items() if now - at < _NEIGHBOUR_S],
            slowed={name: round(seconds, 2) for name, seconds in slowed.items()},
            refused=[name for name in slowed if name in self.throttle.overloading],
        )
        loads, sending = [own, *others], Counter[str]()
        for load in loads:
            sending.update(load.sending)
        total = sending.total()
        if total > MIN_TOTAL or self.limit:
            self._burst += total * (now - began_at)
        elif not delay.seconds:
            self._burst = 0
        is_alone = self._burst < LONE_BURST and len({name for load in loads for name in load.recent}) < 2
        self.is_lone_burst = is_alone and self._burst > 0
        if is_alone:
            delay = Delay(delay.seconds / _LONE_PATIENCE, delay.stage)
        own.limit = self._controller.step(delay, sending, any(load.slowed for load in loads), now)
        self.limit = min((load.limit for load in loads if load.limit), key=lambda it: it.per_second, default=None)
        self.is_busy, self._load = total > MIN_TOTAL / 2 or self.limit is not None, own
        return self.throttle.set_rates(self._shares(rates, others), now)

    @property
    def has_news(self) -> bool:
        """Whether the other nodes should hear from this one before its next regular heartbeat."""
        now, told = self._load, self._told
        if now.limit and (not told.limit or _differ(now.limit.per_second, told.limit.per_second)):
            return True
        return sum(now.sending.values()) > max(MIN_TOTAL / 2, _NEWS**2 * sum(told.sending.values()))

    def report(self) -> Load:
        """For a heartbeat."""
        self._told = self._load
        return structs.replace(self._load)

    def _measure(self, began_at: float, now: float) -> dict[str, float]:
        """Each customer's rate on this node, for those above a small part of `LIGHT`."""
        counts, self._counts = self._counts, {}
        for name in heapq.nlargest(3, counts, key=counts.__getitem__):
            if name != CANARY:
                self._recent.pop(name, None)
                self._recent = dict([*self._recent.items(), (name, now)][-2:])
        self._intervals.append((began_at, counts))
        self._totals.update(counts)
        while len(self._intervals) > 1 and now - self._intervals[1][0] >= _RATE_S:
            for name, count in self._intervals.popleft()[1].items():
                self._totals[name] -= count
                if not self._totals[name]:
                    del self._totals[name]
        span_s = max(_RATE_S, now - self._intervals[0][0])
        return {name: count / span_s for name, count in self._totals.items() if count / span_s >= LIGHT / 5}

    def _shares(self, rates: dict[str, float], others: Sequence[Load]) -> dict[str, float]:
        """This node's part of the limit, for each customer that comes near it."""
        if self.limit is None:
            # What is still held must not be written all at once.
            return {name: _NEWS * lane.rate for name, lane in self.throttle.lanes.items() if lane.held}
        limit, shares = self.limit.per_second, {}
        for name in rates.keys() | self.throttle.lanes.keys():
            elsewhere = [load for load in others if name in load.sending or name in load.slowed]
            is_slowed = name in self.throttle.lanes and (name in self._load.slowed or self.throttle.lanes[name].held)
            total = rates.get(name, 0) + sum(load.sending.get(name, 0) for load in elsewhere)
            if is_slowed or total > max(LIGHT, limit / _NEWS):
                # What it sends freely on other nodes is taken off, and the nodes that slow it share the rest.
                free = [load.sending[name] for load in elsewhere if name not in load.slowed]
                rest = (limit - sum(free)) / (1 + len(elsewhere) - len(free))
                shares[name] = max(rest, limit / (1 + len(elsewhere)))
        return shares


def _differ(one: float, other: float) -> bool:
    return max(one, other) > _NEWS * min(one, other)
