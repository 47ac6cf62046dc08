"""The tracker's SQL. One transaction holds a batch's rows, its Kafka positions and its outbox entry."""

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
    MessageSummary,
    Reported,
    Submitted,
    decode_events,
    decode_fragment,
    decode_message,
    encode,
)
from gateway.runtime.settings import Settings
from gateway.tracking.correlation import Correlator, decode_history, decode_orphan, submission_key
from gateway.tracking.store_requests import OutboxEntry, RecordRange, StoreRequest, StoreResult

_SWEEP = 2000  # the most rows that one statement of a sweep expires or deletes


class _Superseded(Exception):
    """Another tracker has moved a position, so this transaction must roll back."""


def storable(text: str) -> str:
    return text.replace("\0", "\ufffd")  # PostgreSQL refuses NUL


class TrackingStore:
    """The tables of messages and outcomes, as the tracker writes them."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._topics = Topics(settings.topic_prefix)
        self._database = Database(settings.database)

    def execute(self, request: StoreRequest) -> StoreResult:
        """Carries out a request in one transaction. After DatabaseDown, the same request can be given again."""
        try:
            with self._database.transaction(write=True) as connection:
                return _Transaction(connection, self._settings, self._topics, request).run()
        except _Superseded:
            return StoreResult(superseded=True)


class _Transaction:
    """The work of one StoreRequest, inside its open transaction."""

    def __init__(self, connection: sa.Connection, settings: Settings, topics: Topics, request: StoreRequest) -> None:
        self._sql, self._settings, self._topics, self._request = connection, settings, topics, request
        self._result = StoreResult()
        self._events: list[tuple[Event, int]] = []
        self._accepted: list[tuple[Any, ...]] = []
        self._assembled: list[tuple[Any, ...]] = []
        self._aliases: dict[str, tuple[str, str, int]] = {}
        self._dead_letters: list[DeadLetter] = []
        self._stored_histories: set[str] = set()

    def run(self) -> StoreResult:
        request, result = self._request, self._result
        result.positions = [self._position(*partition) for partition in request.opening]
        for span in request.ranges:
            self._advance(span)
            self._read(span)
        correlator = self._load_correlator()
        for event, partition in self._events:
            correlator.apply(event, partition)
        if request.sweep:
            self._give_up_waiting(correlator)
        self._save(correlator)
        if request.sweep:
            self._delete_old()
        self._update_outbox(correlator)
        result.outcomes = [(provider, status, count) for (provider, status), count in correlator.outcomes.items()]
        return result

    def _position(self, topic: str, partition: int) -> tuple[int, int]:
        table = schema.positions
        rows.put(self._sql, table, [(topic, partition, 0, 0)], "keep")
        row = self._sql.execute(sa.select(table).filter_by(topic=topic, partition=partition)).one()
        return row.next_offset, row.read_before

    def _advance(self, span: RecordRange) -> None:
        move = schema.positions.update().filter_by(topic=span.topic, partition=span.partition, next_offset=span.start)
        if not self._sql.execute(move.values(next_offset=span.end, read_before=span.read_before_ms)).rowcount:
            raise _Superseded

    def _read(self, span: RecordRange) -> None:
        for offset, value in span.records:
            try:
                if span.topic == self._topics.events:
                    self._events += [(event, span.partition) for event in decode_events(value).events]
                elif span.topic not in self._topics.fragments:
                    self._accept(decode_message(value))
                elif isinstance(fragment := decode_fragment(value), Fragment):
                    self._accept(fragment.message)
            except UNREADABLE as error:
                # Only events are ours to make dead letters of. The router and assembly do so for their topics.
                if span.topic == self._topics.events:
                    reason = f"unreadable: {error}"
                    self._dead_letters.append(
                        DeadLetter(
                            topic=span.topic, partition=span.partition, offset=offset, value=value, reason=reason, at=0
                        )
                    )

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
            self._alias(MessageSummary.of(m))

    def _alias(self, summary: MessageSummary) -> None:
        self._aliases |= {id_: (id_, summary.id, summary.accepted_at) for id_ in summary.ids if id_ != summary.id}

    def _load_correlator(self) -> Correlator:
        ids, receipt_keys, all_keys = set(), set(), set()
        for event, _ in self._events:
            if isinstance(event, Reported):
                receipt_keys.add(submission_key(event))
                continue
            ids.add(event.summary.id)
            if isinstance(event, Submitted):
                all_keys.add(submission_key(event))
            elif len(event.summary.ids) > 1:
                self._alias(event.summary)
        s, o, t = schema.submissions.c, schema.orphans.c, schema.outcomes.c
        found = rows.fetch(self._sql, (s.key, s.message_id, s.segment), receipt_keys)
        submissions = {key: (message_id, segment) for key, message_id, segment in found}
        ids.update(message_id for message_id, _ in submissions.values())
        any_orphans = bool(self._events) and self._sql.scalar(sa.select(o.key).limit(1)) is not None
        orphans = rows.fetch(self._sql, (o.key, o.receipts), receipt_keys | all_keys) if any_orphans else []
        histories = {id_: decode_history(history) for id_, history in rows.fetch(self._sql, (t.id, t.trail), ids)}
        self._stored_histories = set(histories)
        return Correlator(histories, submissions, {key: decode_orphan(value) for key, value in orphans})

    def _give_up_waiting(self, correlator: Correlator) -> None:
        request, t = self._request, schema.outcomes.c
        cutoff = request.now_ms - int(self._settings.receipt_grace_seconds * 1000)
        query = sa.select(t.id, t.trail).where(t.expires_at < cutoff, t.partition.in_(request.sweep)).limit(_SWEEP)
        due = self._sql.execute(query.with_for_update()).all()
        for id_, value in due:
            self._stored_histories.add(id_)
            correlator.give_up(correlator.histories.setdefault(id_, decode_history(value)), request.now_ms)
        self._result.more_to_sweep |= len(due) == _SWEEP

    def _save(self, correlator: Correlator) -> None:
        sql, histories = self._sql, correlator.histories
        rows.put(sql, schema.messages, self._accepted, "keep")
        rows.put(sql, schema.messages, self._assembled, "replace")
        rows.put(sql, schema.aliases, list(self._aliases.values()), "keep")
        outcomes = [
            (
                id_, t.status, t.provider, t.summary.accepted_at, t.summary.expires_at if t.awaits_receipt else None,
                t.partition, encode(t),
            )
            for id_, t in ((id_, histories[id_]) for id_ in sorted(correlator.changed_histories))
        ]  # fmt: skip
        # A plain insert fails if another tracker made the row meanwhile; the request is then given again.
        rows.put(sql, schema.outcomes, [row for row in outcomes if row[0] not in self._stored_histories], "fail")
        rows.put(sql, schema.outcomes, [row for row in outcomes if row[0] in self._stored_histories], "replace")
        submissions = [(key, *correlator.submissions[key]) for key in sorted(correlator.changed_submissions)]
        rows.put(sql, schema.submissions, [(*r, histories[r[1]].summary.expires_at) for r in submissions], "replace")
        orphans = {key: correlator.orphans[key] for key in correlator.changed_orphans if key in correlator.orphans}
        rows.remove(sql, schema.orphans.c.key, correlator.changed_orphans - orphans.keys())
        held = [(key, o.partition, self._request.now_ms, encode(o)) for key, o in orphans.items()]
        rows.put(sql, schema.orphans, held, "replace")

    def _delete_old(self) -> None:
        now_ms, settings = self._request.now_ms, self._settings
        o, t = schema.orphans.c, schema.outcomes.c
        stale = o.received_at < now_ms - int(settings.receipt_grace_seconds * 1000)
        self._result.orphans_expired = self._delete(o.key, stale, o.partition.in_(self._request.sweep))
        if self._request.tracker == 0:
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

    def _update_outbox(self, correlator: Correlator) -> None:
        """Deletes the entries that have reached Kafka, adds this batch's, and puts all that remain in the result."""
        outbox, tracker = schema.outbox, self._request.tracker
        if self._request.published:
            self._sql.execute(
                outbox.delete().filter_by(tracker=tracker).where(outbox.c.number <= self._request.published)
            )
        if correlator.receipts or self._dead_letters:
            entry = encode(OutboxEntry(correlator.receipts, self._dead_letters))
            self._sql.execute(outbox.insert().values(tracker=tracker, parcel=entry))
        waiting = sa.select(outbox.c.number, outbox.c.parcel).filter_by(tracker=tracker).order_by(outbox.c.number)
        self._result.outbox = [(number, entry) for number, entry in self._sql.execute(waiting)]
