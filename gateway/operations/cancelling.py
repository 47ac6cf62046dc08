"""Cancels all the messages of a selection, and counts them beforehand."""

from collections import Counter

import sqlalchemy as sa
from pydantic import TypeAdapter, ValidationError

from gateway.database.engine import Database
from gateway.database.rows import storable
from gateway.database.schema import aliases, messages, outcomes
from gateway.kafka.blocking import Kafka
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.keys import Country, Digits
from gateway.model.numbers import searchable
from gateway.model.records import MAX_AHEAD_MS, MAX_VALIDITY_MS, encode
from gateway.model.stops import BulkCancellation, Selection
from gateway.operations.messages import customer_named
from gateway.registry.store import published_config
from gateway.runtime.clock import wall_ms
from gateway.tracking.row_keys import Owner


def read_selection(
    config: Config, customer: str | None, sender: str | None, prefix: str | None, country: str | None
) -> Selection:
    """From filters as they were typed. The caller sets the span of time."""
    selection = Selection(until_ms=0, sender=searchable(sender) if sender else "")
    if customer is not None:
        selection.customer, selection.generation = customer_named(config, customer).name, config.generation(customer)
    try:
        selection.prefix = TypeAdapter(Digits).validate_python(prefix) if prefix else ""
        selection.country = TypeAdapter(Country).validate_python(country) if country else ""
    except ValidationError as error:
        raise OperatorError(error.errors()[0]["msg"].removeprefix("Value error, ") + ".") from None
    return selection


def count_waiting(database: Database, selection: Selection) -> Counter[str]:
    """By status, "accepted" or "scheduled", as far as the tracker has got. It does not know a message's class."""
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


def cancel_selection(kafka: Kafka, selection: Selection, author: str) -> None:
    """Returns once the order is stored. Nodes obey it as soon as they read it, and after any restart."""
    if published_config(kafka).format < 2:
        raise OperatorError("Messages can be cancelled once the cluster's upgrade is complete: see docs/operations.md.")
    now_ms = wall_ms()
    order = BulkCancellation(id=new_id(now_ms), selection=selection, at=now_ms, author=author)
    kafka.write([(kafka.topics.stops, 0, encode(order), order.key)])
