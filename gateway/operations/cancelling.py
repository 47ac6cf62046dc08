"""Cancels all the messages of a selection."""

from collections import Counter

import sqlalchemy as sa

from gateway.database.engine import Database
from gateway.database.rows import storable
from gateway.database.schema import aliases, messages, outcomes
from gateway.kafka.blocking import Kafka
from gateway.model.bulk_orders import BulkCancellation
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.records import MAX_AHEAD_MS, MAX_VALIDITY_MS
from gateway.model.selections import FOREVER, Selection
from gateway.operations.orders import check_order, store_orders
from gateway.runtime.clock import wall_ms
from gateway.tracking.row_keys import Owner


def count_waiting(database: Database, selection: Selection) -> Counter[str]:
    """By status, "accepted" or "scheduled", as far as the tracker has got. It knows no class, provider or batch."""
    m, status = messages.c, sa.func.coalesce(outcomes.c.status, "accepted")
    oldest_ms = max(selection.since_ms, selection.until_ms - MAX_AHEAD_MS - 2 * MAX_VALIDITY_MS)
    query = (
        sa.select(m.source, m.destination, status)
        .outerjoin_from(messages, outcomes, outcomes.c.id == m.id)
        .where(m.accepted_at >= oldest_ms, m.accepted_at < selection.until_ms, sa.not_(m.inbound))
        .where(status.in_(("accepted", "scheduled")), ~sa.exists().where(aliases.c.id == m.id))
    )
    if selection.customer:
        query = query.where(m.customer == Owner(selection.customer, selection.generation).key)
    if number := storable(selection.number):
        query = query.where((m.source == number) | (m.destination == number))
    with database.transaction() as connection:
        rows = connection.execute(query.execution_options(yield_per=10_000))
        return Counter(found for source, destination, found in rows if selection.has_addresses(source, destination))


def cancel_selection(
    kafka: Kafka, selection: Selection, author: str, reason: str = "", id_: str = ""
) -> BulkCancellation:
    """Returns the order once it is stored. To repeat it is harmless, as a message ends once.

    `census.count_selection` says beforehand what it would touch.
    """
    if selection.until_ms == FOREVER:
        raise OperatorError("A cancellation is for messages that have been accepted. To stop later ones, hold them.")
    check_order(kafka, author, reason)
    now_ms = wall_ms()
    order = BulkCancellation(id=id_ or new_id(now_ms), selection=selection, at=now_ms, author=author, reason=reason)
    store_orders(kafka, order)
    return order
