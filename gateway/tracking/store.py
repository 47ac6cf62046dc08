"""Carries out one order in one transaction: the batch, its Kafka positions and the outbox, or none of them."""

from typing import Any

import sqlalchemy as sa

from gateway.database import rows, schema
from gateway.database.engine import Database
from gateway.kafka.topics import Topics
from gateway.model.conversion import text_of
from gateway.model.numbers import digits_of
from gateway.model.outcomes import STATUSES
from gateway.model.records import (
    UNREADABLE,
    DeadLetter,
    Event,
    Fragment,
    Message,
    Reported,
    Submitted,
    Ticket,
    decode_events,
    decode_fragment,
    decode_message,
    encode,
)
from gateway.runtime.settings import Settings
from gateway.tracking.correlation import Ledger, decode_orphan, decode_trail, submission_key
from gateway.tracking.store_requests import Order, Parcel, Result, Slice

_SWEEP = 2000


class _Superseded(Exception):
    pass


def storable(text: str) -> str:
    return text.replace("\0", "\ufffd")  # PostgreSQL refuses NUL


class Books:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._topics = Topics(settings.topic_prefix)
        self._database = Database(settings.database)

    def carry_out(self, order: Order) -> Result:
        """Raises DatabaseDown, and the same order can then be given again."""
        try:
            with self._database.transaction(write=True) as connection:
                return _Transaction(connection, self._settings, self._topics, order).run()
        except _Superseded:
            return Result(superseded=True)


class _Transaction:
    def __init__(self, connection: sa.Connection, settings: Settings, topics: Topics, order: Order) -> None:
        self._sql, self._settings, self._topics, self._order = connection, settings, topics, order
        self._result = Result()
        self._events: list[tuple[Event, int]] = []
        self._accepted: list[tuple[Any, ...]] = []
        self._assembled: list[tuple[Any, ...]] = []
        self._aliases: dict[str, tuple[str, str, int]] = {}
        self._dead_letters: list[DeadLetter] = []
        self._stored_trails: set[str] = set()

    def run(self) -> Result:
        order, result = self._order, self._result
        result.positions = [self._position(*partition) for partition in order.opening]
        for piece in order.slices:
            self._advance(piece)
            self._read(piece)
        ledger = self._load_ledger()
        for event, partition in self._events:
            ledger.apply(event, partition)
        if order.sweep:
            self._give_up_waiting(ledger)
        self._save(ledger)
        if order.sweep:
            self._delete_old()
        self._turn_outbox(ledger)
        result.outcomes = [(provider, status, count) for (provider, status), count in ledger.outcomes.items()]
        return result

    def _position(self, topic: str, partition: int) -> tuple[int, int]:
        table = schema.positions
        rows.put(self._sql, table, [(topic, partition, 0, 0)], "keep")
        row = self._sql.execute(sa.select(table).filter_by(topic=topic, partition=partition)).one()
        return row.next_offset, row.read_before

    def _advance(self, piece: Slice) -> None:
        move = schema.positions.update().filter_by(
            topic=piece.topic, partition=piece.partition, next_offset=piece.start
        )
        if not self._sql.execute(move.values(next_offset=piece.end, read_before=piece.read_before_ms)).rowcount:
            raise _Superseded

    def _read(self, piece: Slice) -> None:
        for offset, value in piece.records:
            try:
                if piece.topic == self._topics.events:
                    self._events += [(event, piece.partition) for event in decode_events(value).events]
                elif piece.topic not in self._topics.fragments:
                    self._accept(decode_message(value))
                elif isinstance(fragment := decode_fragment(value), Fragment):
                    self._accept(fragment.message)
            except UNREADABLE as error:
                # Router and assembly set aside what they cannot read, and a replay would pass here too.
                if piece.topic == self._topics.events:
                    reason = f"unreadable: {error}"
                    self._dead_letters.append(DeadLetter(piece.topic, piece.partition, offset, value, reason, 0))

    def _accept(self, m: Message) -> None:
        text = text_of(m) if self._settings.store_text else None
        row = (
            m.id, bool(m.provider), m.customer, digits_of(m.source), digits_of(m.destination), m.accepted_at,
            m.segments, text and storable(text),
        )  # fmt: skip
        if len(m.parts) == 1:
            self._accepted.append(row)
        else:
            self._assembled.append(row)  # replaces the row of the part whose id it took
            self._alias(Ticket.of(m))

    def _alias(self, ticket: Ticket) -> None:
        self._aliases |= {id_: (id_, ticket.id, ticket.accepted_at) for id_ in ticket.ids if id_ != ticket.id}

    def _load_ledger(self) -> Ledger:
        ids, receipt_keys, all_keys = set(), set(), set()
        for event, _ in self._events:
            if isinstance(event, Reported):
                receipt_keys.add(submission_key(event))
                continue
            ids.add(event.ticket.id)
            if isinstance(event, Submitted):
                all_keys.add(submission_key(event))
            elif len(event.ticket.ids) > 1:
                self._alias(event.ticket)
        s, o, t = schema.submissions.c, schema.orphans.c, schema.outcomes.c
        found = rows.fetch(self._sql, (s.key, s.message_id, s.segment), receipt_keys)
        submissions = {key: (message_id, segment) for key, message_id, segment in found}
        ids.update(message_id for message_id, _ in submissions.values())
        any_orphans = bool(self._events) and self._sql.scalar(sa.select(o.key).limit(1)) is not None
        orphans = rows.fetch(self._sql, (o.key, o.receipts), receipt_keys | all_keys) if any_orphans else []
        trails = {id_: decode_trail(trail) for id_, trail in rows.fetch(self._sql, (t.id, t.trail), ids)}
        self._stored_trails = set(trails)
        return Ledger(trails, submissions, {key: decode_orphan(value) for key, value in orphans})

    def _give_up_waiting(self, ledger: Ledger) -> None:
        order, t = self._order, schema.outcomes.c
        cutoff = order.now_ms - int(self._settings.receipt_grace_seconds * 1000)
        query = sa.select(t.id, t.trail).where(t.expires_at < cutoff, t.partition.in_(order.sweep)).limit(_SWEEP)
        due = self._sql.execute(query.with_for_update()).all()
        for id_, value in due:
            self._stored_trails.add(id_)
            ledger.give_up(ledger.trails.setdefault(id_, decode_trail(value)), order.now_ms)
        self._result.more_to_sweep |= len(due) == _SWEEP

    def _save(self, ledger: Ledger) -> None:
        sql, trails = self._sql, ledger.trails
        rows.put(sql, schema.messages, self._accepted, "keep")
        rows.put(sql, schema.messages, self._assembled, "replace")
        rows.put(sql, schema.aliases, list(self._aliases.values()), "keep")
        outcomes = [
            (
                id_, t.status, t.provider, t.ticket.accepted_at, t.ticket.expires_at if t.awaits_receipt else None,
                t.partition, encode(t),
            )
            for id_, t in ((id_, trails[id_]) for id_ in sorted(ledger.changed_trails))
        ]  # fmt: skip
        # A plain insert fails if another tracker made the row meanwhile; the order is then given again.
        rows.put(sql, schema.outcomes, [row for row in outcomes if row[0] not in self._stored_trails], "fail")
        rows.put(sql, schema.outcomes, [row for row in outcomes if row[0] in self._stored_trails], "replace")
        submissions = [(key, *ledger.submissions[key]) for key in sorted(ledger.changed_submissions)]
        rows.put(sql, schema.submissions, [(*r, trails[r[1]].ticket.expires_at) for r in submissions], "replace")
        orphans = {key: ledger.orphans[key] for key in ledger.changed_orphans if key in ledger.orphans}
        rows.remove(sql, schema.orphans.c.key, ledger.changed_orphans - orphans.keys())
        held = [(key, o.partition, self._order.now_ms, encode(o)) for key, o in orphans.items()]
        rows.put(sql, schema.orphans, held, "replace")

    def _delete_old(self) -> None:
        now_ms, settings = self._order.now_ms, self._settings
        o, t = schema.orphans.c, schema.outcomes.c
        stale = o.received_at < now_ms - int(settings.receipt_grace_seconds * 1000)
        self._result.orphans_expired = self._delete(o.key, stale, o.partition.in_(self._order.sweep))
        if self._order.tracker == 0:
            cutoff = now_ms - int(settings.retention_days * 86_400_000)
            self._delete(schema.messages.c.id, schema.messages.c.accepted_at < cutoff)
            self._delete(schema.aliases.c.id, schema.aliases.c.accepted_at < cutoff)
            self._delete(schema.submissions.c.key, schema.submissions.c.expires_at < cutoff)
            self._delete(t.id, t.status.in_(STATUSES), t.accepted_at < cutoff, t.expires_at.is_(None))

    def _delete(self, key: sa.Column[str], *conditions: sa.ColumnElement[bool]) -> int:
        some = sa.select(key).where(*conditions).limit(_SWEEP).correlate(None)
        count = self._sql.execute(key.table.delete().where(key.in_(some))).rowcount
        self._result.more_to_sweep |= count == _SWEEP
        return count

    def _turn_outbox(self, ledger: Ledger) -> None:
        outbox, tracker = schema.outbox, self._order.tracker
        if self._order.published:
            self._sql.execute(
                outbox.delete().filter_by(tracker=tracker).where(outbox.c.number <= self._order.published)
            )
        if ledger.mail or self._dead_letters:
            parcel = encode(Parcel(ledger.mail, self._dead_letters))
            self._sql.execute(outbox.insert().values(tracker=tracker, parcel=parcel))
        waiting = sa.select(outbox.c.number, outbox.c.parcel).filter_by(tracker=tracker).order_by(outbox.c.number)
        self._result.outbox = [(number, parcel) for number, parcel in self._sql.execute(waiting)]
