"""The rebalancer: a pure function from nodes, units and the previous owners to the next owners."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from gateway.cluster.signals import Unit
from gateway.model.config import CANARY, Config

_CHOICES = 100  # units that are compared for each move, which keeps a plan's cost linear


@dataclass(frozen=True)
class Candidate:
    """A node that can be given units."""

    instance: str
    steady: bool = True  # a flapping node keeps what it has, and gets more only if nobody else can
    receivers: Collection[str] = ()  # the customers that have a receiver bind there


def units_of(config: Config, trackers: int) -> list[list[Unit]]:
    """All that needs an owner, in the groups that are each spread evenly."""

    def slots(kind: str, name: str, count: int) -> list[Unit]:
        return [Unit(kind, name, slot, count) for slot in range(count)]

    providers = config.providers.values()
    idle = {p.name: p.binds for p in providers if not p.enabled or p.name == CANARY}
    idle |= {name: retired.binds for name, retired in config.retired.items()}
    groups = [
        [unit for p in providers if p.name not in idle for unit in slots("provider", p.name, p.binds)],
        [unit for name, binds in idle.items() for unit in slots("provider", name, binds)],
        slots("router", "", config.partitions),
        slots("tracker", "", min(trackers, config.partitions)),
    ]
    if config.format == 1:  # each customer has a topic of its own
        return groups + [[Unit(kind, name) for name in config.customers] for kind in ("webhook", "receiver")]
    hashed = [slots(kind, "", config.hashed_partitions) for kind in ("delivery", "scheduler")]
    return [*groups, *hashed, [Unit("forwarder")]]


def plan(groups: Sequence[Sequence[Unit]], nodes: Sequence[Candidate], previous: Mapping[Unit, str]) -> dict[Unit, str]:
    """Even to within one in each group, with the fewest moves. A receiver goes where its customer is bound."""
    owners: dict[Unit, str] = {}
    for units in groups:
        owners |= _spread(units, nodes, previous)
    return owners


class _Load:
    """The units of one group that a node has been given so far."""

    def __init__(self) -> None:
        self.units: dict[Unit, None] = {}
        self.names = Counter[str]()  # how many slots of each provider

    def add(self, unit: Unit) -> None:
        self.units[unit] = None
        self.names[unit.name] += 1

    def remove(self, unit: Unit) -> None:
        del self.units[unit]
        self.names[unit.name] -= 1


def _spread(units: Sequence[Unit], nodes: Sequence[Candidate], previous: Mapping[Unit, str]) -> dict[Unit, str]:
    loads = {node.instance: _Load() for node in nodes}
    steady = [node.instance for node in nodes if node.steady] or list(loads)
    follows_binds = bool(units) and units[0].kind == "receiver"
    receivers = {node.instance: frozenset(node.receivers) for node in nodes if follows_binds}

    unowned = []
    for unit in units:
        if follows_binds:
            able = preferred = [instance for instance, bound in receivers.items() if unit.name in bound]
        else:
            able, preferred = list(loads), steady
        if (owner := previous.get(unit, "")) in able:
            loads[owner].add(unit)
        elif preferred:
            unowned.append((unit, preferred))
    for unit, choices in unowned:
        min((loads[node] for node in choices), key=lambda load: (len(load.units), load.names[unit.name])).add(unit)

    while loads and not follows_binds:
        fullest = max(loads.values(), key=lambda load: len(load.units))
        emptiest = min((loads[node] for node in steady), key=lambda load: len(load.units))
        if len(fullest.units) - len(emptiest.units) <= 1:
            break
        # Of equal moves, make the one that separates a provider's binds, so that a node's death takes fewer of them.
        unit = max(
            itertools.islice(fullest.units, _CHOICES), key=lambda u: fullest.names[u.name] - emptiest.names[u.name]
        )
        fullest.remove(unit)
        emptiest.add(unit)
    return {unit: instance for instance, load in loads.items() for unit in load.units}
