"""What the message store knows of whether some messages have left. Every function here may block."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa
from confluent_kafka import KafkaException

from gateway.database.engine import Database
from gateway.database.rows import storable
from gateway.database.schema import aliases, messages, outcomes, positions
from gateway.kafka.blocking import Kafka
from gateway.model.ids import own_id, smpp_id
from gateway.model.records import IN_DOUBT, MessageSummary
from gateway.model.stops import message_name
from gateway.runtime.clock import monotonic
from gateway.tracking.correlation import UNSENT_STATUSES, decode_history
from gateway.tracking.row_keys import Owner, id_of
from gateway.tracking.search import WITH_HISTORY, Behind, find_row, look_up

MAX_AT_ONCE = 256  # as many as one submit_multi makes
_CATCH_UP_S = 3


class Standing(NamedTuple):
    """One of a customer's messages, as far as the tracker has followed it."""

    key: str  # of its row
    source: str
    destination: str
    segments: int
    accepted_at: int
    due_at: int  # 0 if it was never scheduled
    status: str
    may_have_left: bool  # a provider has accepted a segment, or has not answered a submit, or a crash left it in doubt
    steps: list[tuple[int, str, str]]

    @property
    def id(self) -> str:
        return id_of(self.key)

    @property
    def name(self) -> str:
        return message_name(self.id, self.accepted_at)

    @property
    def queued_at(self) -> int:
        return max(self.accepted_at, self.due_at)

    @property
    def is_waiting(self) -> bool:
        return self.status in ("accepted", "scheduled") and not self.may_have_left

    def summary(self, customer: str, generation: int = 0) -> MessageSummary:
        """For an event about it. It has no ids, which tells the tracker to take another event's summary instead."""
        return MessageSummary(
            id=self.id,
            customer=customer,
            source=self.source,
            destination=self.destination,
            ids=(),
            accepted_at=self.accepted_at,
            expires_at=self.accepted_at,
            receipt=0,
            over_http=False,
            callback="",
            generation=generation,
        )


def _standing(row: Any) -> Standing:
    history = decode_history(row.trail) if row.trail else None
    steps = history.steps if history else []
    return Standing(
        key=row.id,
        source=row.source,
        destination=row.destination,
        segments=abs(row.segments),
        accepted_at=row.accepted_at,
        due_at=history.due_at if history else 0,
        status=history.status if history else "accepted",
        may_have_left=any(event in ("submitted", "unanswered", IN_DOUBT) for _, event, _ in steps),
        steps=steps,
    )


def _read(database: Database, *conditions: sa.ColumnElement[bool]) -> list[Standing]:
    query = WITH_HISTORY.where(sa.not_(messages.c.inbound), *conditions).limit(MAX_AT_ONCE + 1)
    with database.transaction() as connection:
        return [_standing(row) for row in connection.execute(query)]


def by_id(
    database: Database, kafka: Kafka, partitions: int, owner: Owner, id_: str, *, as_smpp: bool
) -> list[Standing]:
    """The message, if the customer sent one with this id. Over SMPP, an id stands for all of a submit_multi.

    Raises Behind or DatabaseDown.
    """
    id_ = own_id(id_)
    if look_up(database, kafka, partitions, id_, owner) is None or (row := find_row(database, id_, owner)) is None:
        return []
    if as_smpp and row.id[0] in "ms" and smpp_id(row.id) == smpp_id(stem := row.id[:30] + "00"):
        return _read(database, messages.c.id.between(stem, stem[:30] + "ff"))
    return [] if row.inbound else [_standing(row)]


def by_addresses(
    database: Database, kafka: Kafka, partitions: int, owner: Owner, source: str, destination: str
) -> list[Standing]:
    """The customer's unsent messages between two addresses: MAX_AT_ONCE at most, or one more. Raises Behind."""
    _await_tracker(database, kafka, (*kafka.topics.whole, *kafka.topics.fragments), partitions)
    m = messages.c
    return _read(
        database,
        m.destination == storable(destination),
        m.source.concat("") == storable(source),  # appending "" keeps the planner on the destination's index
        m.customer.concat("") == owner.key,
        sa.func.coalesce(outcomes.c.status, "accepted").in_(UNSENT_STATUSES),
        ~sa.exists().where(aliases.c.id == m.id),
    )


def latest(database: Database, kafka: Kafka, partitions: int, known: Iterable[Standing]) -> list[Standing]:
    """The same messages after every event that was stored before this call. Raises Behind or DatabaseDown."""
    _await_tracker(database, kafka, (kafka.topics.events,), partitions)
    return _read(database, messages.c.id.in_([one.key for one in known]))


def _await_tracker(database: Database, kafka: Kafka, topics: Iterable[str], partitions: int) -> None:
    behind, deadline = Behind("Tracking is behind. Try again shortly."), monotonic() + _CATCH_UP_S
    try:
        ends = kafka.end_offsets([(topic, p) for topic in topics for p in range(partitions)], _CATCH_UP_S)
    except KafkaException:
        raise behind from None
    while monotonic() < deadline:
        with database.transaction() as connection:
            read = {(row.topic, row.partition): row.next_offset for row in connection.execute(sa.select(positions))}
        if all(read.get(partition, 0) >= end for partition, end in ends.items()):
            return
        time.sleep(0.02)
    raise behind
