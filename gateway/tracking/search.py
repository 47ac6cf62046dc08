"""Answers "where is my message?" from the message store. Every function here may block."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from confluent_kafka import KafkaException
from msgspec import Struct, field

from gateway.billing.refunds import describe
from gateway.database.engine import Database, DatabaseDown, time_limit
from gateway.database.rows import storable
from gateway.database.schema import aliases, messages, outcomes, positions
from gateway.kafka.blocking import Kafka
from gateway.model.errors import OperatorError
from gateway.model.ids import KEYED, own_id, short_id_range
from gateway.model.money import format_amount
from gateway.runtime.clock import iso_time, monotonic
from gateway.tracking.correlation import MessageHistory, decode_history
from gateway.tracking.row_keys import Owner as Owner
from gateway.tracking.row_keys import id_of
from gateway.tracking.waits import Waiting, stored_wait

MAX_SEARCH_S = 5
MAX_PAGE = 500
_CATCH_UP_S = 2


class Behind(OperatorError):
    """The id is not in the store, but the tracker has not read all that was accepted."""


class SearchTooSlow(OperatorError):
    """A search had to pass over too many messages, and was stopped."""


class Step(Struct):
    """One line of a message's timeline."""

    at: str
    event: str
    detail: str


class MessageView(Struct, kw_only=True):
    """A message with its status and timeline, as the HTTP API, the CLI and the console show it."""

    id: str
    status: str
    direction: str
    customer: str
    source: str = field(name="from")
    destination: str = field(name="to")
    segments: int
    text: str | None
    provider: str | None
    error: str | None
    detail: str | None
    accepted_at: str
    done_at: str | None
    timeline: list[Step]
    price: str | None = None  # what it was charged, less its refund
    currency: str | None = None
    send_at: str | None = None  # if it is or was scheduled
    waiting: Waiting | None = None  # until it has its final status


class Page(Struct):
    """One page of search results. `next` is the cursor of the page after it, if there is one."""

    messages: list[MessageView]
    next: str | None


@dataclass(frozen=True)
class Query:
    """The filters of a search. One that is None matches every message."""

    customer: str | None = None
    number: str | None = None  # the sender or the recipient, as stored: without a plus
    status: str | None = None
    since_ms: int | None = None
    until_ms: int | None = None
    cursor: str | None = None
    limit: int = 50
    generation: int | None = None  # of the customer. None takes in the removed customers of that name
    source: str | None = None  # like `number`, for one end alone
    destination: str | None = None
    addresses: tuple[str, ...] = ()  # like `number`, for any one of several spellings
    # No index serves these two, so give `since_ms` with them.
    ending: str | None = None  # the last digits of the sender or the recipient
    any_case: str | None = None  # the sender or the recipient, in any letter case


def _history(row: Any) -> MessageHistory | None:
    return decode_history(row.trail) if row.trail else None


def _owner(row: Any) -> Owner:
    """A reply to a number that nobody had when it came gets its customer from the router."""
    if not row.customer and (history := _history(row)):
        return Owner(history.summary.customer, history.summary.generation)
    return Owner.of_key(row.customer)


def view_of(row: Any, id_: str) -> MessageView:
    history = _history(row)
    steps = [(row.accepted_at, "accepted", ""), *(history.steps if history else ())]
    price = currency = None
    if history and (charge := history.summary.charge) and charge.number:
        price, currency = format_amount((charge.price or 0) * (charge.segments - history.refunded)), charge.currency
        steps.insert(1, (row.accepted_at, "charged", describe(charge, charge.segments)))
    if history and history.done_at:
        steps.append((history.done_at, history.status, history.error))
    return MessageView(
        id=id_,
        status=history.status if history else "accepted",
        direction="in" if row.inbound else "out",
        customer=_owner(row).name,
        source=row.source,
        destination=row.destination,
        segments=max(1, row.segments),
        text=row.text,
        provider=(history.provider or None) if history else None,
        error=(history.error or None) if history else None,
        detail=(history.detail or None) if history else None,
        accepted_at=iso_time(row.accepted_at),
        done_at=iso_time(history.done_at) if history and history.done_at else None,
        send_at=iso_time(history.due_at) if history and history.due_at else None,
        waiting=stored_wait(history, is_reply=row.inbound, parts=max(0, -row.segments)),
        price=price,
        currency=currency or None,
        # Acceptance stays first, whatever the nodes' clocks say.
        timeline=[Step(iso_time(at), *rest) for at, *rest in (steps[0], *sorted(steps[1:], key=lambda s: s[0]))],
    )


WITH_HISTORY = sa.select(messages, outcomes.c.trail).outerjoin(outcomes, outcomes.c.id == messages.c.id)


def get(database: Database, id_: str, owner: Owner | None = None) -> MessageView | None:
    """The stored message with this id, or None. The id of any part finds the whole message.

    Where several share the id, as after an idempotency key's window, it is the newest. With `owner`, it is theirs.
    """
    id_ = own_id(id_)
    return view_of(row, id_) if (row := find_row(database, id_, owner)) else None


def find_row(database: Database, id_: str, owner: Owner | None) -> Any:
    """The row behind `get`, or None."""
    m = messages.c
    newest = WITH_HISTORY.order_by((m.accepted_at + 0).desc()).limit(1)  # adding 0 keeps the planner on the ids
    with database.transaction() as connection:
        key = id_
        if short := short_id_range(id_):
            theirs = [m.customer.concat("") == owner.key] if owner else []
            key = (
                connection.scalar(sa.select(sa.func.max(m.id)).where(m.id >= short[0], m.id <= short[1], *theirs))
                or id_
            )
        whole = connection.scalar(sa.select(aliases.c.message_id).filter_by(id=key))
        for one in filter(None, (whole, key)):
            uses = (m.id > f"{one}~") & (m.id < f"{one}~~") if one.startswith(KEYED) else sa.false()
            if row := connection.execute(newest.where((m.id == one) | uses)).first():
                return row if owner in (None, _owner(row)) else None
    return None


def look_up(
    database: Database, kafka: Kafka, partitions: int, id_: str, owner: Owner | None = None
) -> MessageView | None:
    """Like `get`, but waits briefly for the tracker to catch up.

    So None means that the id had not been accepted when this was called. Raises Behind or DatabaseDown.
    """
    id_ = own_id(id_)
    if not (short_id_range(id_) or (len(id_) == 32 and id_.isascii() and id_.isalnum())):
        return None
    if found := get(database, id_, owner):
        return found
    behind = Behind("Tracking is behind, so this message may exist. Try again shortly.")
    topics, deadline = (*kafka.topics.whole, *kafka.topics.fragments), monotonic() + _CATCH_UP_S
    try:
        ends = kafka.end_offsets([(topic, p) for topic in topics for p in range(partitions)], _CATCH_UP_S)
    except KafkaException:
        raise behind from None
    while monotonic() < deadline:
        with database.transaction() as connection:
            read = {(row.topic, row.partition): row.next_offset for row in connection.execute(sa.select(positions))}
        found = get(database, id_, owner)
        if found or all(read.get(partition, 0) >= end for partition, end in ends.items()):
            return found
        time.sleep(0.02)
    raise behind


def search(database: Database, query: Query) -> Page:
    """Newest first. Raises ValueError for a cursor that we did not give out, and SearchTooSlow."""
    m, o = messages.c, outcomes.c
    numbers, ends = (query.number,) if query.number else query.addresses, (m.source, m.destination)
    # Ordering by the table that has the filter's index lets the database stop after one page.
    by_status = query.status not in (None, "accepted") and not numbers
    at, id_ = (o.accepted_at, o.id) if by_status else (m.accepted_at, m.id)
    select = WITH_HISTORY.where(~sa.exists().where(aliases.c.id == m.id))
    if query.status is not None:
        select = select.where((o.status if by_status else sa.func.coalesce(o.status, "accepted")) == query.status)
    for end, address in ((m.source, query.source), (m.destination, query.destination)):
        if address is not None:
            select = select.where(end == storable(address))
    if query.ending is not None:
        select = select.where(sa.or_(*(end.endswith(query.ending, autoescape=True) for end in ends)))
    if query.any_case is not None:
        select = select.where(sa.or_(*(sa.func.lower(end) == sa.func.lower(storable(query.any_case)) for end in ends)))
    if query.since_ms is not None:
        select = select.where(at >= query.since_ms)
    if query.until_ms is not None:
        select = select.where(at < query.until_ms)
    if query.cursor is not None:
        last_at, _, last_id = query.cursor.partition("-")
        if not (last_at.isascii() and last_at.isdecimal() and len(last_at) < 16 and last_id.replace("~", "").isalnum()):
            raise ValueError("the cursor is not one that a page gave")
        select = select.where(at <= int(last_at), sa.or_(at < int(last_at), id_ < last_id))
    select = select.order_by(at.desc(), id_.desc()).limit(query.limit + 1)
    selects = [select.where(end == storable(number)) for end in ends for number in numbers] or [select]
    with _searching(database) as connection:
        if query.customer is not None:
            # A number's index is the more selective. Appending "" stops the planner from using the customer's.
            customer = m.customer.concat("") if numbers or query.destination else m.customer
            keys = customer_keys(connection, storable(query.customer), query.generation)
            selects = [one.where(customer == key) for one in selects for key in keys]
        found = {row.id: row for one in selects for row in connection.execute(one)}
    rows = sorted(found.values(), key=lambda row: (row.accepted_at, row.id), reverse=True)
    page = rows[: query.limit]
    more = f"{page[-1].accepted_at}-{page[-1].id}" if len(rows) > query.limit else None
    return Page([view_of(row, id_of(row.id)) for row in page], more)


def has_address(database: Database, address: str) -> bool:
    """Whether any stored message is from or to it."""
    found = (sa.exists().where(end == storable(address)) for end in (messages.c.source, messages.c.destination))
    with database.transaction() as connection:
        return bool(connection.scalar(sa.select(sa.or_(*found))))


def nth_newest_at(database: Database, place: int) -> int | None:
    """When the message was accepted that has so many newer ones. None if there are not that many."""
    at = messages.c.accepted_at
    with database.transaction() as connection:
        found: int | None = connection.scalar(sa.select(at).order_by(at.desc()).offset(place).limit(1))
    return found


@contextmanager
def _searching(database: Database) -> Iterator[sa.Connection]:
    """Filters that no one index serves, such as a quiet customer and a common status, can mean reading every row."""
    deadline = math.inf
    try:
        with database.transaction() as connection:
            deadline = monotonic() + MAX_SEARCH_S
            with time_limit(connection, MAX_SEARCH_S):
                yield connection
    except DatabaseDown:
        if monotonic() < deadline:
            raise
        raise SearchTooSlow(f"The search took over {MAX_SEARCH_S} s. Narrow it with `since` and `until`.") from None


def customer_keys(connection: sa.Connection, name: str, generation: int | None) -> list[str]:
    """The values of `messages.customer` for one generation of a name, or for each that has messages."""
    if generation is not None:
        return [Owner(name, generation).key]
    keys, after, customer = [name], f"{name}#", messages.c.customer
    while key := connection.scalar(sa.select(sa.func.min(customer)).where(customer > after, customer < f"{name}$")):
        keys.append(after := key)
    return keys
