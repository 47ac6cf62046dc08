"""The rebalancer: a pure function from nodes, units and the previous owners to the next owners."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from gateway.cluster.signals import Unit
from gateway.model.config import CANARY, Config


@dataclass(frozen=True)
class Candidate:
    instance: str
    steady: bool = True  # a flapping node keeps what it has, and gets more only if nobody else can
    receivers: Collection[str] = ()


def units_of(config: Config, trackers: int) -> list[list[Unit]]:
    """All that needs an owner, in the groups that are each spread evenly."""

    def slots(kind: str, name: str, count: int) -> list[Unit]:
        return [Unit(kind, name, slot, count) for slot in range(count)]

    providers = config.providers.values()
    idle = {p.name: p.binds for p in providers if not p.enabled or p.name == CANARY}
    idle |= {name: retired.binds for name, retired in config.retired.items()}
    return [
        [unit for p in providers if p.name not in idle for unit in slots("provider", p.name, p.binds)],
        [unit for name, binds in idle.items() for unit in slots("provider", name, binds)],
        slots("router", "", config.partitions),
        slots("tracker", "", min(trackers, config.partitions)),
        [Unit("webhook", name) for name in config.customers],
        [Unit("receiver", name) for name in config.customers],
    ]


def plan(groups: Sequence[Sequence[Unit]], nodes: Sequence[Candidate], previous: Mapping[Unit, str]) -> dict[Unit, str]:
    """Even to within one in each group, with the fewest moves. A receiver goes where its customer is bound."""
    owners: dict[Unit, str] = {}
    for units in groups:
        owners |= _spread(units, nodes, previous)
    return owners


def _spread(units: Sequence[Unit], nodes: Sequence[Candidate], previous: Mapping[Unit, str]) -> dict[Unit, str]:
    load: dict[str, list[Unit]] = {node.instance: [] for node in nodes}
    steady = [node.instance for node in nodes if node.steady] or list(load)

    def siblings(instance: str, unit: Unit) -> int:
        return sum(other.name == unit.name for other in load[instance])

    orphans = []
    for unit in units:
        if unit.kind == "receiver":
            able = preferred = [node.instance for node in nodes if unit.name in node.receivers]
        else:
            able, preferred = list(load), steady
        if (owner := previous.get(unit, "")) in able:
            load[owner].append(unit)
        elif preferred:
            orphans.append((unit, preferred))
    for unit, choices in orphans:
        load[min(choices, key=lambda node: (len(load[node]), siblings(node, unit)))].append(unit)

    while load and units and units[0].kind != "receiver":
        fullest = max(load, key=lambda node: len(load[node]))
        emptiest = min(steady, key=lambda node: len(load[node]))
        if len(load[fullest]) - len(load[emptiest]) <= 1:
            break
        # Of equal moves, make the one that parts a provider's binds, so that a dead node takes fewer.
        unit = max(load[fullest], key=lambda u: siblings(fullest, u) - siblings(emptiest, u))
        load[fullest].remove(unit)
        load[emptiest].append(unit)
    return {unit: instance for instance, held in load.items() for unit in held}
