"""Joins a stored message with the state of the queues, to say where it waits and for how long."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from gateway.database.engine import Database
from gateway.database.schema import messages, outcomes
from gateway.model.held import RELEASED
from gateway.model.records import DUE
from gateway.routing.table import Table
from gateway.runtime.clock import iso_time
from gateway.tracking.outlook import Backlog, QueuePicture, queued_wait
from gateway.tracking.row_keys import Owner
from gateway.tracking.search import MessageView
from gateway.tracking.waits import Waiting

_MAX_COUNTED = 200_000  # messages ahead. Beyond that, all of the customer's queue is taken to be
_FRONT = 2000  # of those, the ones that are checked for having left


class Location(NamedTuple):
    """Where a queued message is, before its place in that queue has been counted."""

    backlog: Backlog | None
    router_depth: int
    is_requeued: bool  # it came from the schedule, so its acceptance says nothing of its place


def is_queued(view: MessageView) -> bool:
    """Whether `locate` can say more than the store has."""
    return view.waiting is not None and view.waiting.cause == "provider"


def locate(view: MessageView, table: Table, picture: QueuePicture) -> Location:
    """No I/O, and quick enough for the event loop."""
    generation = table.config.generation(view.customer)
    key = f"{view.customer}/{generation}" if generation else view.customer
    requeued = [step.at for step in view.timeline if step.event in (DUE, RELEASED)]
    backlog = picture.backlog_of(key, _ms(max(requeued, default=view.accepted_at)), _likely_providers(view, table))
    return Location(backlog=backlog, router_depth=picture.router_depth(), is_requeued=bool(requeued))


def wait_at(database: Database, view: MessageView, owner: Owner, location: Location) -> Waiting:
    """May block, and raise DatabaseDown."""
    backlog, ahead = location.backlog, 0
    if backlog is not None and backlog.depth:
        ahead = backlog.depth if location.is_requeued else _count_ahead(database, view, owner, backlog)
    return queued_wait(backlog, ahead, location.router_depth, view.waiting.until if view.waiting else None)


def with_time_left(view: MessageView, now_ms: int, assembly_timeout_s: float) -> MessageView:
    """Fills in the waits whose end is known."""
    if (waiting := view.waiting) is not None and waiting.cause == "part":
        waiting.until = iso_time(_ms(view.accepted_at) + round(assembly_timeout_s * 1000))
    elif waiting is not None and waiting.cause == "time" and waiting.until:
        waiting.seconds = max(0, round((_ms(waiting.until) - now_ms) / 1000))
    return view


def _likely_providers(view: MessageView, table: Table) -> list[str]:
    moved = [step.detail.removeprefix("to ").partition(":")[0] for step in view.timeline if step.event == "rerouted"]
    routes = table.matches(view.customer, view.source, view.destination)
    routed = [name for route in routes for name in route.providers]
    enabled_first = sorted(routed, key=lambda name: not table.config.providers[name].enabled)
    return [*([view.provider] if view.provider else []), *moved[-1:], *enabled_first]


def _count_ahead(database: Database, view: MessageView, owner: Owner, backlog: Backlog) -> int:
    """The customer's messages from the oldest in that queue up to this one, less those that are seen to have left."""
    m, accepted_at = messages.c, _ms(view.accepted_at)
    earlier = sa.select(m.id).where(m.customer == owner.key, m.accepted_at.between(backlog.oldest_at, accepted_at))
    earlier = earlier.where((m.accepted_at < accepted_at) | (m.id < view.id))
    front = earlier.order_by(m.accepted_at).limit(_FRONT).subquery()
    gone = sa.select(sa.func.count()).select_from(front.join(outcomes, outcomes.c.id == front.c.id))
    with database.transaction() as connection:
        total = connection.scalar(sa.select(sa.func.count()).select_from(earlier.limit(_MAX_COUNTED).subquery())) or 0
        if total == _MAX_COUNTED:
            return backlog.depth
        return total - (connection.scalar(gone.where(outcomes.c.status != "accepted")) or 0)


def _ms(iso: str) -> int:
    return round(datetime.fromisoformat(iso).timestamp() * 1000)
