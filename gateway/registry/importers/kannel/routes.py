"""Routes that choose among connections as Kannel does (smscconn_usable and smsc2_rout). No I/O.

Kannel shares a message out among the connections that prefer it, and uses the others that allow it only when those are
down. That is a route by weights, in which the others have weight 0. Allowed and denied prefixes are the providers' own.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gateway.model.patterns import compiled
from gateway.registry.importers.draft import Draft, Values
from gateway.registry.importers.kannel.lists import prefixes
from gateway.registry.importers.kannel.syntax import Group
from gateway.registry.importers.notes import Origin


@dataclass(frozen=True)
class Connection:
    """What one `smsc` group that can send says about the messages that it takes."""

    provider: str
    origin: Origin
    smsc_id: str
    weight: int
    allowed_ids: list[str] | None
    denied_ids: list[str]
    allowed_pattern: str
    denied_pattern: str
    preferred_ids: list[str]
    preferred_prefixes: tuple[str, ...]
    preferred_pattern: str

    @property
    def ids(self) -> list[str]:
        return [self.smsc_id, *(self.allowed_ids or ()), *self.denied_ids, *self.preferred_ids]

    def takes(self, requested: str) -> bool:
        """`requested` is empty for a message that names no smsc."""
        if (self.allowed_ids is not None and requested not in self.allowed_ids) or requested in self.denied_ids:
            return False
        if self.allowed_pattern:
            return bool(requested and compiled(self.allowed_pattern).search(requested))
        return not (self.denied_pattern and requested and compiled(self.denied_pattern).search(requested))


def read_connection(group: Group, provider: str, weight: int) -> Connection:
    preferred = prefixes(group, "preferred-prefix") or []
    if not all(prefix.isascii() and (prefix + "0").isdecimal() for prefix in preferred):
        group.note("preferred-prefix", "what is not digits is left out; add a route for it", matters=True)
    return Connection(
        provider=provider,
        origin=group.origin,
        smsc_id=group.peek("smsc-id"),
        weight=weight,
        allowed_ids=group.items("allowed-smsc-id"),
        denied_ids=group.items("denied-smsc-id") or [],
        allowed_pattern=_id_pattern(group, "allowed-smsc-id-regex", otherwise=r"[^\s\S]"),
        denied_pattern=_id_pattern(group, "denied-smsc-id-regex", otherwise="."),
        preferred_ids=group.items("preferred-smsc-id") or [],
        preferred_prefixes=tuple(prefix for prefix in preferred if prefix.isascii() and (prefix + "0").isdecimal()),
        preferred_pattern=group.text("preferred-prefix-regex") or "",
    )


def _id_pattern(group: Group, key: str, *, otherwise: str) -> str:
    if not (pattern := group.text(key)):
        return ""
    try:
        compiled(pattern)
    except ValueError as error:
        group.note(key, f"{error}; the connection takes no request for an smsc until you add its routes", matters=True)
        return otherwise
    advice = "it is applied to the ids that the file names; for another id, add a route and the id to may_request"
    group.note(key, advice, matters=True)
    return pattern


class _Way(NamedTuple):
    """One route, but for its name and the ids that it is for."""

    prefix: str
    pattern: str
    weights: tuple[tuple[str, int], ...]


def _ways(connections: Sequence[Connection], requested: str) -> tuple[_Way, ...]:
    usable = [c for c in connections if c.takes(requested)]
    if not usable:
        return ()
    by_id = [c for c in usable if requested in c.preferred_ids]
    by_prefix: dict[str, list[Connection]] = {"": []}
    for connection in usable:
        for prefix in connection.preferred_prefixes:
            by_prefix.setdefault(prefix, []).append(connection)

    def weights(preferred: list[Connection]) -> tuple[tuple[str, int], ...]:
        # Kannel would take any that allows it. The one that has the id is what the request meant.
        chosen = preferred or [c for c in usable if requested and c.smsc_id == requested] or usable
        shares = {c.provider: 0 for c in (*chosen, *usable)}
        for connection in {id(c): c for c in chosen}.values():
            shares[connection.provider] += connection.weight
        return tuple(shares.items()) if len(shares) > 1 else ((chosen[0].provider, 1),)

    ways: dict[str, _Way] = {}
    for prefix in sorted(by_prefix):
        shorter = [prefix[:length] for length in range(len(prefix) + 1)]
        way = _Way(
            prefix=prefix, pattern="", weights=weights(by_id + [c for p in shorter for c in by_prefix.get(p, ())])
        )
        if not prefix or way.weights != next(ways[p] for p in reversed(shorter) if p in ways).weights:
            ways[prefix] = way
    patterned = (
        _Way(prefix="", pattern=c.preferred_pattern, weights=weights([*by_id, c]))
        for c in usable
        if c.preferred_pattern
    )
    return (*ways.values(), *patterned)


class Requests(NamedTuple):
    """What becomes of the values of `smsc`. Any other value is routed as if there were none."""

    routed: list[str]  # these have routes of their own
    refused: list[str]  # Kannel would route no message with one of these


def add_routes(
    draft: Draft, connections: Sequence[Connection], more_ids: Iterable[str], passed_on: Iterable[str]
) -> Requests:
    """`passed_on` are the ids that the remaining Kannel needs to be told, even if they change nothing here."""
    general, kept = _ways(connections, ""), set(passed_on)
    ids_of: dict[tuple[_Way, ...], list[str]] = {}
    for id_ in dict.fromkeys([*(id_ for connection in connections for id_ in connection.ids), *more_ids]):
        if id_ and ((ways := _ways(connections, id_)) != general or (ways and id_ in kept)):
            ids_of.setdefault(ways, []).append(id_)
    refused, routed = ids_of.pop((), []), []
    for ways, ids in ((general, []), *ids_of.items()):
        added = [_add_route(draft, way, ids, connections[0].origin) for way in ways]
        if any(added):
            routed += ids
    for id_ in refused:
        origin = next(c.origin for c in connections if c.takes("") and not c.takes(id_))
        advice = f"no connection takes smsc={id_}, which Kannel refused; it is now routed as if no smsc were named"
        draft.notes.add(origin, advice, matters=True)
    return Requests(routed=routed, refused=refused)


def _add_route(draft: Draft, way: _Way, ids: list[str], origin: Origin) -> bool:
    words = (
        f"smsc-{ids[0]}" if ids else "default" if not way.prefix else "prefix",
        way.prefix,
        "pattern" * bool(way.pattern),
    )
    when = {key: value for key, value in (("requested", ids), ("number", way.pattern)) if value}
    values: Values = {
        "name": draft.name("routes", "-".join(filter(None, words))),
        "prefix": way.prefix or None,
        "when": when or None,
        "priority": 1 if way.pattern else None,
        "providers": [provider for provider, _ in way.weights],
        "weights": dict(way.weights) if len(way.weights) > 1 else None,
    }
    return draft.add("routes", values, {"": origin}, guards=("when", "prefix")) is not None
