"""Finds the traffic that a change of configuration would leave with no route, before the change is made."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Final, NamedTuple

import sqlalchemy as sa

from gateway.database.engine import Database, DatabaseDown, time_limit
from gateway.database.schema import aliases, messages, outcomes, scheduled
from gateway.model.config import CANARY, Config, Provider
from gateway.model.numbers import country_of, digits_of
from gateway.model.records import MAX_VALIDITY_MS, Message
from gateway.registry.changes import Change
from gateway.registry.warnings import listed
from gateway.routing.table import Table
from gateway.tracking.row_keys import Owner

USED_MS: Final = 7 * 86_400_000  # a destination is in use for this long after a message to it
MAX_RECENT: Final = 100_000  # of those messages, the newest are looked at
MAX_WAITING: Final = 200_000
_QUERY_S: Final = 10

Addressed = tuple[str, str, str]  # as in `messages`: the customer's key, the source and the destination


class Stranded(NamedTuple):
    """The messages that would have no route, or none to a provider that sends, by customer and country."""

    waiting: Counter[tuple[str, str]]
    recent: Counter[tuple[str, str]]  # these have left, and show which destinations are in use

    def warnings(self) -> list[str]:
        no_route = "would have no route, or none to a provider that sends"
        waiting = (
            f"{_amount(self.waiting)} waiting {no_route}: {_described(self.waiting)}. Without a route they are "
            "rejected as no_route; for a disabled provider they wait until they expire."
        )
        recent = (
            f"Destinations in use {no_route}: {_described(self.recent)}. "
            f"That is {_amount(self.recent)} of the last {USED_MS // 86_400_000} days."
        )
        return [waiting] * bool(self.waiting) + [recent] * bool(self.recent)


def route_warnings(database: Database, old: Config, new: Config, changes: Iterable[Change], now_ms: int) -> list[str]:
    if not any(_may_close_a_way(change) for change in changes):
        return []
    try:
        return stranded_by(database, old, new, now_ms).warnings()
    except DatabaseDown as error:
        return [f"It could not be checked whether this leaves traffic with no route. {error}"]


def stranded_by(database: Database, old: Config, new: Config, now_ms: int, emptied: Iterable[str] = ()) -> Stranded:
    """By the message store. `emptied` are providers whose queues go back to the routes, whatever `new` says of them."""
    before, after = _ways(old, now_ms), _ways(new, now_ms)
    stopping = {name for name, entry in old.providers.items() if _sends(entry) and not _sends(new.providers.get(name))}
    stopping.update(old.providers.keys() - new.providers.keys(), emptied)

    def loses_its_route(row: Addressed) -> bool:
        return bool(before(row)) and not after(row) and Owner.of_key(row[0]).name in new.customers

    def leaves_its_queue(row: Addressed) -> bool:
        # A message stays in its provider's queue when its route goes, so one with no route may be in any queue.
        return not after(row) and (not (ways := before(row)) or not stopping.isdisjoint(ways))

    waiting = _count(database, _scheduled(now_ms), loses_its_route)
    waiting += _count(database, _queued(now_ms), leaves_its_queue) if stopping else Counter()
    return Stranded(waiting=waiting, recent=_count(database, _recent(now_ms), loses_its_route))


def _may_close_a_way(change: Change) -> bool:
    if change.name == CANARY or change.action == "create":
        return False
    if change.section == "providers":
        return change.details != ("prices changed",)
    return change.section == "routes"


def _sends(provider: Provider | None) -> bool:
    return provider is not None and provider.enabled and provider.bind_type != "receiver"


def _ways(config: Config, now_ms: int) -> Callable[[Addressed], list[str]]:
    """The providers that would send such a message. The store has no tags, so routes that need one are not seen."""
    table = Table(config.model_copy(update={"price_lists": {}}))

    @cache
    def ways(row: Addressed) -> list[str]:
        owner = Owner.of_key(row[0])
        message = Message(
            id="", customer=owner.name, generation=owner.generation, source=row[1], destination=row[2], parts=(),
            accepted_at=now_ms, expires_at=now_ms,
        )  # fmt: skip
        choice = table.choose(message, whole=False)
        return [name for name in (choice[1] if choice else ()) if _sends(config.providers[name])]

    return ways


def _outbound() -> sa.Select[Any]:
    m = messages.c
    return sa.select(m.customer, m.source, m.destination).where(sa.not_(m.inbound), m.customer != CANARY)


def _recent(now_ms: int) -> sa.Select[Any]:
    at = messages.c.accepted_at
    return _outbound().where(at >= now_ms - USED_MS).order_by(at.desc()).limit(MAX_RECENT)


def _queued(now_ms: int) -> sa.Select[Any]:
    m = messages.c
    has_left = sa.exists().where(outcomes.c.id == m.id, outcomes.c.status != "accepted")
    query = _outbound().where(m.accepted_at >= now_ms - MAX_VALIDITY_MS, ~has_left)
    return query.where(~sa.exists().where(aliases.c.id == m.id)).limit(MAX_WAITING)


def _scheduled(now_ms: int) -> sa.Select[Any]:
    query = _outbound().join(scheduled, scheduled.c.id == messages.c.id).join(outcomes, outcomes.c.id == messages.c.id)
    return query.where(scheduled.c.due_at >= now_ms, outcomes.c.status == "scheduled").limit(MAX_WAITING)


def _count(
    database: Database, query: sa.Select[Any], is_stranded: Callable[[Addressed], bool]
) -> Counter[tuple[str, str]]:
    """By customer and by the destination's country."""
    with database.transaction() as connection, time_limit(connection, _QUERY_S):
        rows = Counter(map(tuple, connection.execute(query)))
    found: Counter[tuple[str, str]] = Counter()
    for row, number in rows.items():
        if is_stranded(row):
            digits = digits_of(row[2])
            found[Owner.of_key(row[0]).name, country_of(digits) or f"{digits[:3]}..."] += number
    return found


def _amount(counts: Counter[tuple[str, str]]) -> str:
    return f"{counts.total():,} message{'s' * (counts.total() != 1)}"


def _described(counts: Counter[tuple[str, str]]) -> str:
    return listed([f"{number:,} of {customer} to {where}" for (customer, where), number in counts.most_common()])
