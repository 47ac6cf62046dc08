"""Says what a queued message waits for and about how long, from heartbeats and checkpoints. No I/O, no clock.

No event is written for a message while it waits in a queue, which would double the tracker's work in every backlog.
So the answer is worked out when somebody asks.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gateway.cluster.outages import parse_outage
from gateway.cluster.signals import Heartbeat, UnitState, parse_status, parse_unit
from gateway.kafka.topics import QUEUE_CLASSES, Topics
from gateway.model.config import Config
from gateway.queues.backlog import checkpoint_name
from gateway.queues.checkpoints import StoredCheckpoints
from gateway.queues.fair import LATE
from gateway.queues.subqueues import SEPARATOR, decode_subqueue
from gateway.tracking.waits import Cause, Waiting


@dataclass
class ProviderOutlook:
    """All of one provider's connections together."""

    is_up: bool = False
    is_throttled: bool = False
    rate: float = 0  # messages a second
    depth: int = 0
    state: str = UnitState.UNASSIGNED.value  # of one that is not up
    outage: str = ""  # its cause, which may name hosts, so it is only for operators

    @property
    def cause(self) -> Cause:
        return "throttle" if self.is_up and self.is_throttled else "provider"

    def summary(self) -> str:
        """For an operator."""
        if not self.is_up:
            return f"{self.state}: {self.outage}" if self.outage else self.state
        pace = f"sending {self.rate:,g} a second" if self.rate else "nothing was accepted lately"
        left = f", so about {math.ceil(self.depth / self.rate):,} s for all its queues" if self.rate else ""
        return ("throttled, " if self.is_throttled else "") + pace + left


class Backlog(NamedTuple):
    """What one customer has in the queues of one provider that may hold a given message."""

    provider: str
    outlook: ProviderOutlook
    depth: int  # 0 if those queues are not split by customer, as short ones are not
    oldest_at: int


def provider_outlooks(beats: Iterable[Heartbeat], only: Sequence[str] | None = None) -> dict[str, ProviderOutlook]:
    prefixes = "provider/" if only is None else tuple(f"provider/{name}/" for name in only)
    found: dict[str, ProviderOutlook] = {}
    for beat in beats:
        for unit in [unit for unit in beat.holds if unit.startswith(prefixes)]:
            status, pace = parse_status(beat.holds[unit]), beat.about.paces.get(unit)
            outlook = found.setdefault(parse_unit(unit).name, ProviderOutlook())
            outlook.depth += beat.about.depths.get(unit, 0)
            if not status.state.is_up:
                outlook.state, outlook.outage = status.state.value, parse_outage(status.reason).cause
                continue
            outlook.is_up = True
            if pace is not None:
                outlook.rate += pace.rate
                outlook.is_throttled |= pace.is_throttled
    return found


@dataclass(frozen=True)
class QueuePicture:
    """The state of the cluster's queues at one moment."""

    config: Config
    topics: Topics
    beats: Sequence[Heartbeat]
    checkpoints: StoredCheckpoints

    def backlog_of(self, customer_key: str, queued_at: int, providers: Sequence[str]) -> Backlog | None:
        """Where a message most likely is. `providers` are those that it should be at, the likeliest first.

        If none of those has its customer's messages of that time, it may have asked for another.
        """
        deep = (parse_unit(unit) for beat in self.beats for unit in beat.about.depths)
        busy = dict.fromkeys(unit.name for unit in deep if unit.kind == "provider")
        name, depth, oldest_at = next(iter(providers), ""), 0, queued_at
        for one in dict.fromkeys([*(one for one in providers if one in busy), *busy]):
            if found := self._subqueues(one, customer_key, queued_at):
                name, depth, oldest_at = one, sum(depth for depth, _ in found), min(at for _, at in found)
                break
        outlook = provider_outlooks(self.beats, [name]).get(name, ProviderOutlook())
        return Backlog(provider=name, outlook=outlook, depth=depth, oldest_at=oldest_at) if name else None

    def router_depth(self) -> int:
        return sum(n for beat in self.beats for unit, n in beat.about.depths.items() if unit.startswith("router/"))

    def _subqueues(self, provider: str, key: str, queued_at: int) -> list[tuple[int, int]]:
        """The depth and the oldest time of each that has messages from then or before."""
        names = (
            f"{checkpoint_name(self.topics.provider(provider, queue_class), partition)}{SEPARATOR}{key}{suffix}"
            for queue_class in QUEUE_CLASSES
            for partition in range(self.config.queue_partitions.get(provider, 0))
            for suffix in ("", LATE)
        )
        states = map(decode_subqueue, filter(None, map(self.checkpoints.newest, names)))
        return [(state.waiting, state.oldest_at) for state in states if state.waiting and state.oldest_at <= queued_at]


def queued_wait(backlog: Backlog | None, ahead: int, router_depth: int, until: str | None) -> Waiting:
    """For its customer's eyes too. Customers take turns, so others' messages at most double the wait."""
    if backlog is None or (router_depth and backlog.outlook.is_up and not backlog.outlook.depth):
        return Waiting(cause="router", detail="it has not been given to a provider's queue yet", until=until)
    name, outlook = backlog.provider, backlog.outlook
    ahead = min(ahead, backlog.depth - 1) if backlog.depth else 0
    waiting = Waiting(cause=outlook.cause, detail=f"it is queued for {name}", provider=name, ahead=ahead, until=until)
    if not outlook.is_up:
        waiting.detail += ", which is " + ("disabled" if outlook.state == UnitState.DISABLED else "not connected")
    elif outlook.is_throttled:
        waiting.detail += ", which is throttling"
    if outlook.is_up and outlook.rate:
        others = min(max(0, outlook.depth - backlog.depth), ahead)
        waiting.seconds = math.ceil((1 + ahead + others) / outlook.rate)
    return waiting
