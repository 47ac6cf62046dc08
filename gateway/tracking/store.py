"""The tracker's SQL. One transaction holds a batch's rows, its Kafka positions and its outbox entry."""

from itertools import chain
from typing import Any

import sqlalchemy as sa

from gateway.billing.records import decode_account_record
from gateway.database import rows, schema
from gateway.database.engine import Database
from gateway.database.rows import storable
from gateway.kafka.topics import RETENTION_MS, Topics
from gateway.model.conversion import text_of
from gateway.model.ids import KEYED
from gateway.model.numbers import digits_of
from gateway.model.outcomes import STATUSES
from gateway.model.records import (
    MAX_VALIDITY_MS,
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
from gateway.tracking import keyed, restores, scheduled
from gateway.tracking.correlation import Correlator, Fact, MessageHistory, decode_history
from gateway.tracking.matching import REMEMBERED_MS, Match
from gateway.tracking.observing import Before, Observer
from gateway.tracking.refunding import stamped_refunds
from gateway.tracking.row_keys import Owner
from gateway.tracking.store_requests import OutboxEntry, RecordRange, StoreRequest, StoreResult
from gateway.tracking.stored_ids import REVIEW_AFTER_MS, StoredIds

_SWEEP = 2000  # the most rows that one statement of a sweep expires or deletes


class _Superseded(Exception):
    """Another tracker has moved a position, so this transaction must roll back."""


def _outcome_rows(histories: dict[str, MessageHistory], ids: set[str]) -> list[tuple[Any, ...]]:
    return [
        (
            id_, (t := histories[id_]).status, t.provider, t.summary.accepted_at,
            t.summary.expires_at if t.awaits_receipt else None, t.partition, encode(t),
        )
        for id_ in sorted(ids)
    ]  # fmt: skip


class TrackingStore:
    """The tables of messages and outcomes, as the tracker writes them."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._topics = Topics(settings.topic_prefix)
        self._database = Database(settings.database)
        self._sparing = scheduled.Sparing()

    def execute(self, request: StoreRequest) -> StoreResult:
        """Carries out a request in one transaction. After DatabaseDown, the same request can be given again."""
        try:
            with self._database.transaction(write=True) as connection:
                return _Transaction(connection, self._settings, self._topics, request).run(self._sparing)
        except _Superseded:
            return StoreResult(superseded=True)


class _Transaction:
    """The work of one StoreRequest, inside its open transaction."""

    def __init__(self, connection: sa.Connection, settings: Settings, topics: Topics, request: StoreRequest) -> None:
        self._sql, self._settings, self._topics, self._request = connection, settings, topics, request
        self._result = StoreResult()
        self._grace_ms = int(settings.receipt_grace_seconds * 1000)
        self._events: list[tuple[Event, int]] = []
        self._event_records: list[tuple[int, int, list[Event]]] = []  # with their partitions and offsets
        self._keyed: list[tuple[int, Message]] = []  # with their offsets
        self._accepted: list[tuple[Any, ...]] = []
        self._has_parts = False  # among those
        self._replacing: dict[str, tuple[Any, ...]] = {}
        self._aliases: dict[str, tuple[str, str, int]] = {}
        self._dead_letters: list[DeadLetter] = []
        self._stored_histories: dict[str, Before] = {}

    def run(self, sparing: scheduled.Sparing) -> StoreResult:
        request, result = self._request, self._result
        if request.opening:
            result.positions = [self._position(*partition) for partition in request.opening]
            result.restored_by = restores.note_restore(self._sql, request, result.positions)
            result.recall_since = restores.recall_since(self._sql)
        restores.remember_told(self._sql, request)
        for span in request.ranges:
            self._advance(span)
            self._read(span)
        self._separate_uses_of_keys()
        ids = StoredIds(self._sql, self._grace_ms, for_format_1=request.config_format < 2)
        correlator = self._correlate(self._match(ids))
        ids.save(request.now_ms)
        self._save(correlator)
        if request.sweep:
            self._delete_old(sparing)
        refunds = stamped_refunds(correlator.refunds, self._event_records)
        self._update_outbox(OutboxEntry(correlator.receipts, self._dead_letters, request.origin, ids.reworded, refunds))
        result.outcomes = [(provider, status, count) for (provider, status), count in correlator.outcomes.items()]
        result.ambiguous = [receipt.account for receipt in ids.matcher.ambiguous]
        observer = Observer()
        observer.accepted(chain(self._accepted, self._replacing.values()))
        observer.changed(correlator.histories, correlator.changed_histories, self._stored_histories)
        result.observations, result.observed = observer.record(), observer.providers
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
                    events = decode_events(value).events
                    self._event_records.append((span.partition, offset, events))
                    self._events += [(event, span.partition) for event in events]
                elif span.topic == self._topics.accounts:
                    # One with a stamp was forwarded by the router, and is listed from the topic that it came by.
                    if isinstance(record := decode_account_record(value), Message) and record.stamp is None:
                        self._accept(record)
                elif span.topic == self._topics.keyed_messages:
                    self._keyed.append((offset, decode_message(value)))
                elif span.topic not in self._topics.fragments:
                    self._accept(decode_message(value))
                elif isinstance(fragment := decode_fragment(value), Fragment):
                    self._accept_part(fragment)
            except UNREADABLE as error:
                # Only events are ours to make dead letters of. The router and assembly do so for their topics.
                if span.topic == self._topics.events:
                    reason = f"unreadable: {error}"
                    self._dead_letters.append(
                        DeadLetter(
                            topic=span.topic, partition=span.partition, offset=offset, value=value, reason=reason, at=0
                        )
                    )

    def _row(self, key: str, m: Message) -> tuple[Any, ...]:
        text = text_of(m) if self._settings.store_text else None
        return (
            key, bool(m.provider), Owner(m.customer, m.generation).key if m.generation else m.customer,
            storable(digits_of(m.source)), storable(digits_of(m.destination)), m.accepted_at, m.segments,
            text and storable(text),
        )  # fmt: skip

    def _accept(self, m: Message) -> None:
        if len(m.parts) == 1:
            self._accepted.append(self._row(m.id, m))
        else:
            self._replacing[m.id] = self._row(m.id, m)  # replaces the row of the part whose id it took
            self._alias(MessageSummary.of(m))

    def _accept_part(self, fragment: Fragment) -> None:
        """The sign tells a part from a whole message, whose row replaces it. Older nodes would show it."""
        if fragment.place.total > 1 and self._request.config_format > 1:
            fragment.message.segments = -fragment.place.total
        self._has_parts = True
        self._accept(fragment.message)

    def _alias(self, summary: MessageSummary) -> None:
        self._aliases |= {id_: (id_, summary.id, summary.accepted_at) for id_ in summary.ids if id_ != summary.id}

    def _separate_uses_of_keys(self) -> None:
        """Accepts the keyed messages, and puts each one's row key in place of its id in its events' summaries."""
        first, again = keyed.drop_repeats(self._sql, self._keyed)
        summaries = [e.summary for e, _ in self._events if not isinstance(e, Reported) and e.summary.id[:1] == KEYED]
        identities = {(m.id, m.accepted_at) for m in first + again} | {(s.id, s.accepted_at) for s in summaries}
        keys = keyed.row_keys(self._sql, identities)
        # A key that is new to `key_uses` but not to `messages` was stored by an older tracker. Whether this request
        # repeats that one is not known here, so it gets a row only if an event shows that it was sent.
        for m in (*(m for m in first if keys[m.id, m.accepted_at] == m.id), *again):
            key = keys[m.id, m.accepted_at]
            self._replacing[key] = self._row(key, m)
        for event, _ in self._events if summaries else ():
            if not isinstance(event, Reported) and (s := event.summary).id != keys.get((s.id, s.accepted_at), s.id):
                s.id = keys[s.id, s.accepted_at]
                owner, segments = Owner(s.customer, s.generation), event.segments if type(event) is Submitted else 1
                addresses = storable(digits_of(s.source)), storable(digits_of(s.destination))
                self._accepted.append((s.id, False, owner.key, *addresses, s.accepted_at, segments, None))

    def _match(self, ids: StoredIds) -> list[tuple[Fact, int]]:
        request, facts = self._request, ids.match(self._events)
        if request.sweep:
            reviewed, held_at = ids.review(request.sweep, request.now_ms)
            facts += reviewed
            if held_at is not None:
                self._sweep_within(held_at + REVIEW_AFTER_MS - request.now_ms)
        if ids.matcher.to_review:
            self._sweep_within(REVIEW_AFTER_MS)
        return facts

    def _correlate(self, facts: list[tuple[Fact, int]]) -> Correlator:
        t, summaries, wanted = schema.outcomes.c, [], set()
        for fact, _ in facts:
            if isinstance(fact, Match):
                wanted.add(fact.message_id)
                continue
            wanted.add(fact.summary.id)
            summaries.append(fact.summary)
            if len(fact.summary.ids) > 1 and not isinstance(fact, Submitted):
                self._alias(fact.summary)
        if self._request.is_spread:
            self._reserve_shared_rows(facts)
        overdue = self._overdue() if self._request.sweep else {}
        histories = {id_: decode_history(value) for id_, value in rows.fetch(self._sql, (t.id, t.trail), wanted)}
        histories |= overdue
        self._stored_histories = {id_: (history.status, len(history.steps)) for id_, history in histories.items()}
        told = restores.load_told(self._sql, chain(summaries, (history.summary for history in histories.values())))
        # An older tracker would publish a receipt that is not final as if it were.
        correlator = Correlator(histories, self._grace_ms, told=told, with_intermediate=self._request.config_format > 1)
        for fact, partition in facts:
            correlator.apply(fact, partition)
        for history in overdue.values():
            correlator.give_up(history, self._request.now_ms)
        return correlator

    def _reserve_shared_rows(self, facts: list[tuple[Fact, int]]) -> None:
        """Makes the row of each message in segments, so that the trackers of its other segments wait for its lock.

        They would otherwise insert it at the same moment, and all but one would have to begin again.
        """
        summaries = (fact.summary for fact, _ in facts if isinstance(fact, Submitted) and fact.segments > 1)
        empty = {summary.id: MessageHistory(summary) for summary in summaries}
        rows.put(self._sql, schema.outcomes, _outcome_rows(empty, set(empty)), "keep")

    def _overdue(self) -> dict[str, MessageHistory]:
        request, t = self._request, schema.outcomes.c
        cutoff = request.now_ms - self._grace_ms
        query = sa.select(t.id, t.trail).where(t.expires_at < cutoff, t.partition.in_(request.sweep)).limit(_SWEEP)
        due = {id_: decode_history(value) for id_, value in self._sql.execute(query.with_for_update())}
        if len(due) == _SWEEP:
            self._sweep_within(0)
        return due

    def _sweep_within(self, delay_ms: int) -> None:
        asked = self._result.sweep_in_ms
        self._result.sweep_in_ms = delay_ms if asked is None else min(asked, delay_ms)

    def _save(self, correlator: Correlator) -> None:
        sql, histories = self._sql, correlator.histories
        # A part's row is often there already, as the whole message that took its id.
        (rows.put if self._has_parts else rows.put_new)(sql, schema.messages, self._accepted, "keep")
        rows.put(sql, schema.messages, list(self._replacing.values()), "replace")
        rows.put(sql, schema.aliases, list(self._aliases.values()), "keep")
        changed, stored = correlator.changed_histories, set(self._stored_histories)
        # A plain insert fails if another tracker made the row meanwhile; the request is then given again.
        rows.put_new(sql, schema.outcomes, _outcome_rows(histories, changed - stored), "fail")
        rows.put(sql, schema.outcomes, _outcome_rows(histories, changed & stored), "replace")
        scheduled.remember(sql, (histories[id_] for id_ in correlator.rescheduled))

    def _delete_old(self, sparing: scheduled.Sparing) -> None:
        now_ms, settings = self._request.now_ms, self._settings
        o = schema.orphans.c
        stale = o.received_at < now_ms - self._grace_ms
        self._result.orphans_expired = self._delete(o.key, stale, o.partition.in_(self._request.sweep))
        if self._request.tracker == 0:
            cutoff = now_ms - int(settings.retention_days * 86_400_000)
            self._delete_messages(cutoff, sparing if sparing.is_needed(self._sql, cutoff) else None)
            self._delete(schema.submissions.c.key, schema.submissions.c.expires_at < cutoff)
            # Another tracker may still need an id, but cannot be further behind than Kafka keeps events.
            unneeded = max(cutoff, now_ms - self._grace_ms - REMEMBERED_MS - RETENTION_MS)
            self._delete(schema.provider_ids.c.key, schema.provider_ids.c.expires_at < unneeded)
            self._delete(schema.key_uses.c.id, schema.key_uses.c.accepted_at < cutoff)
            # By then every message that was open at the restore has ended.
            ended = now_ms - MAX_VALIDITY_MS - self._grace_ms - REMEMBERED_MS
            self._delete(schema.told.c.key, schema.told.c.recalled_at < ended)

    def _delete_messages(self, cutoff: int, sparing: scheduled.Sparing | None) -> None:
        m, a, t = schema.messages.c, schema.aliases.c, schema.outcomes.c
        awaits_nothing = t.status.in_(STATUSES), t.expires_at.is_(None)
        for key, message_id, conditions in ((m.id, m.id, ()), (a.id, a.message_id, ()), (t.id, t.id, awaits_nothing)):
            spared = sparing.conditions(message_id, cutoff) if sparing else []
            if self._delete(key, key.table.c.accepted_at < cutoff, *conditions, *spared) < _SWEEP and sparing:
                sparing.cleared(key.table, cutoff)
        if sparing:
            self._delete(schema.scheduled.c.id, schema.scheduled.c.due_at < cutoff)

    def _delete(self, key: sa.Column[str], *conditions: sa.ColumnElement[bool]) -> int:
        some = sa.select(key).where(*conditions).limit(_SWEEP).correlate(None)
        count = self._sql.execute(key.table.delete().where(key.in_(some))).rowcount
        if count == _SWEEP:
            self._sweep_within(0)
        return count

    def _update_outbox(self, entry: OutboxEntry) -> None:
        """Deletes the entries that have reached Kafka, adds this batch's, and puts those to publish in the result."""
        outbox, request = schema.outbox, self._request
        others = outbox.c.tracker == request.tracker, outbox.c.number.not_in(request.publishing)
        if request.published:
            self._sql.execute(outbox.delete().where(*others, outbox.c.number <= request.published))
        waiting = sa.select(outbox.c.number, outbox.c.parcel).where(*others).order_by(outbox.c.number)
        self._result.outbox = [(number, parcel) for number, parcel in self._sql.execute(waiting)]
        if entry.receipts or entry.dead_letters or entry.reworded or entry.refunds:
            parcel = encode(entry)
            added = self._sql.execute(outbox.insert().values(tracker=request.tracker, parcel=parcel))
            assert added.inserted_primary_key is not None
            self._result.outbox.append((added.inserted_primary_key[0], parcel))
