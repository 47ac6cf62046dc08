"""The table of messages that were scheduled: it lists them by their time, and keeps them from being pruned too soon."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from gateway.database import rows
from gateway.database.engine import Database
from gateway.database.rows import storable
from gateway.database.schema import messages, outcomes, scheduled
from gateway.model.records import MAX_AHEAD_MS
from gateway.tracking.correlation import MessageHistory
from gateway.tracking.row_keys import id_of
from gateway.tracking.search import WITH_HISTORY, MessageView, customer_keys, view_of

_LOOK_AGAIN_MS = 3_600_000


class Listing(NamedTuple):
    """The messages that wait for their time: how many, and the first of them to be due."""

    total: int
    messages: list[MessageView]


def remember(connection: sa.Connection, histories: Iterable[MessageHistory]) -> None:
    due = [(one.summary.id, one.summary.accepted_at, one.due_at) for one in histories]
    rows.put(connection, scheduled, sorted(due), "replace")


def listing(database: Database, customer: str | None, limit: int) -> Listing:
    query = WITH_HISTORY.join(scheduled, scheduled.c.id == messages.c.id).where(outcomes.c.status == "scheduled")
    with database.transaction() as connection:
        if customer is not None:
            query = query.where(messages.c.customer.in_(customer_keys(connection, storable(customer), None)))
        total = connection.scalar(query.with_only_columns(sa.func.count())) or 0
        first = connection.execute(query.order_by(scheduled.c.due_at, scheduled.c.id).limit(limit))
        return Listing(total=total, messages=[view_of(row, id_of(row.id)) for row in first])


def first_accepted(database: Database, due_from_ms: int, due_to_ms: int) -> int | None:
    """When the oldest was accepted of the messages that came due in this span."""
    c = scheduled.c
    with database.transaction() as connection:
        found: int | None = connection.scalar(
            sa.select(sa.func.min(c.accepted_at + 0)).where(c.due_at.between(due_from_ms, due_to_ms))
        )
        return found


def last_due(database: Database, start_ms: int, end_ms: int, kept_since_ms: int) -> int:
    """No message that was accepted in this span is due later, and that is no earlier than its end.

    The table has only the messages that were due from `kept_since_ms` on. Of an older span it assumes the most, if
    any message is scheduled at all.
    """
    c = scheduled.c
    with database.transaction() as connection:
        if start_ms < kept_since_ms and not rows.is_empty(connection, scheduled):
            return end_ms + MAX_AHEAD_MS
        found = connection.scalar(
            sa.select(sa.func.max(c.due_at + 0)).where(c.accepted_at.between(start_ms, end_ms - 1))
        )
        return max(end_ms, found or 0)


class Sparing:
    """Makes retention count from a scheduled message's time instead of its acceptance. It outlives a transaction.

    Pruning would pass over the same spared rows every few seconds. So it remembers for each table up to when all
    other rows are gone, and looks below that only once an hour.
    """

    def __init__(self) -> None:
        self._clear_to: dict[str, int] = {}
        self._forget_at = 0

    def is_needed(self, connection: sa.Connection, cutoff: int) -> bool:
        """Whether any scheduled message was accepted before the cutoff. Ask once for each pruning."""
        if cutoff >= self._forget_at:
            self._clear_to, self._forget_at = {}, cutoff + _LOOK_AGAIN_MS
        return connection.scalar(sa.select(scheduled.c.id).where(scheduled.c.accepted_at < cutoff).limit(1)) is not None

    def conditions(self, message_id: sa.Column[str], cutoff: int) -> list[sa.ColumnElement[bool]]:
        """What a row of this column's table must also meet to be deleted."""
        table = message_id.table
        is_spared = sa.exists().where(scheduled.c.id == message_id, scheduled.c.due_at >= cutoff)
        return [table.c.accepted_at >= self._clear_to.get(table.name, 0), ~is_spared]

    def cleared(self, table: sa.Table, cutoff: int) -> None:
        self._clear_to[table.name] = cutoff
