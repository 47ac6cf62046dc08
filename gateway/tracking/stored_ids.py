"""Loads and saves the matcher's rows, and has it review the receipts that it holds."""

import hashlib
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from gateway.database import rows
from gateway.database.schema import messages, orphans, outcomes, provider_ids, reviews, scheduled, submissions
from gateway.model.records import MAX_AHEAD_MS, MAX_VALIDITY_MS, Event, Reported, Submitted, encode
from gateway.tracking.correlation import OPEN_STATUSES, Fact, MessageHistory, decode_history
from gateway.tracking.evidence import Closing, Use
from gateway.tracking.matching import (
    REMEMBERED_MS,
    Match,
    Matcher,
    ProviderId,
    decode_orphan,
    decode_provider_id,
    id_key,
)

# How long a doubtful receipt waits for an answer that fits it better.
REVIEW_AFTER_MS = 1500
_MAX_KEY = 300  # characters. PostgreSQL refuses an index entry of over 2,700 bytes, which would stop the tracker
_EXPIRY = attrgetter("expires_at")
_MAX_REVIEWS = 1000  # in one transaction


def _row_key(key: str) -> str:
    if len(key) > _MAX_KEY or "\0" in key:
        return f"{key.partition('/')[0]}/#{hashlib.sha256(key.encode()).hexdigest()}"
    return key


def _exact_key(event: Submitted | Reported) -> str:
    return _row_key(f"{event.account}/{event.key}")


class StoredIds:
    """The matcher of one transaction, with its tables.

    The trackers of configuration format 1 know only exact ids, in `submissions` and `orphans`. What they stored is
    read here, and with `for_format_1` it is written as well, as one of them may take over at any moment.
    """

    def __init__(self, sql: sa.Connection, grace_ms: int, *, for_format_1: bool) -> None:
        self.matcher = Matcher({}, {}, grace_ms)
        self.reworded: list[tuple[int, Reported]] = []  # for the log, with their partitions
        self._sql, self._grace_ms, self._for_format_1 = sql, grace_ms, for_format_1
        self._answered: set[str] = set()
        self._stored: set[str] = set()  # the keys that have a row
        self._submissions: dict[str, tuple[str, str, int, int]] = {}
        self._orphan_rows: dict[str, set[str]] = {}  # an id's key -> the rows of `orphans` that were read for it

    def match(self, events: Sequence[tuple[Event, int]]) -> list[tuple[Fact, int]]:
        """The events with their partitions, in which each receipt is replaced by its matches."""
        keyed = [(_row_key(id_key(e)), e) for e, _ in events if type(e) is Submitted or type(e) is Reported]
        if keyed:
            self._load({key for key, _ in keyed})
            self._load_orphans(keyed)
            self._load_submissions(keyed)
        matcher, keys = self.matcher, iter(keyed)
        facts: list[tuple[Fact, int]] = []
        for event, partition in events:
            if type(event) is Submitted:
                facts.append((event, partition))
                key = next(keys)[0]
                matches = matcher.answered(key, event, partition)
                self._answered.add(key)
                if self._for_format_1:
                    exact, summary = _exact_key(event), event.summary
                    self._submissions[exact] = exact, summary.id, event.segment, summary.expires_at
            elif isinstance(event, Reported):
                matches = matcher.reported(next(keys)[0], event, partition)
            else:
                facts.append((event, partition))
                continue
            for match in matches:
                facts.append((match, partition))
        return facts

    def review(self, partitions: list[int], now_ms: int) -> tuple[list[tuple[Fact, int]], int | None]:
        """Reviews what is due. Also returns when the oldest receipt that is left was held, if any is."""
        r = reviews.c
        query = sa.select(reviews).where(r.partition.in_(partitions)).order_by(r.held_at).limit(_MAX_REVIEWS + 1)
        waiting = self._sql.execute(query).all()
        due = [row for row in waiting[:_MAX_REVIEWS] if row.held_at <= now_ms - REVIEW_AFTER_MS]
        self._load({row.key for row in due} - self.matcher.ids.keys())
        facts: list[tuple[Fact, int]] = []
        for row in due:
            for found in self.matcher.review(row.key, self._is_awaited):
                if isinstance(found, Match):
                    facts.append((found, row.partition))
                else:
                    self.reworded.append((row.partition, found))
        rows.remove(self._sql, r.key, [row.key for row in due])
        return facts, waiting[len(due)].held_at if len(due) < len(waiting) else None

    def save(self, now_ms: int) -> None:
        sql, matcher = self._sql, self.matcher
        rows.put_new(sql, provider_ids, self._id_rows(self._answered - self._stored), "replace")
        rows.put(sql, provider_ids, self._id_rows(self._answered & self._stored), "replace")
        rows.put(sql, provider_ids, self._id_rows(matcher.changed_ids - self._answered), "replace", ("expires_at",))
        rows.put(sql, reviews, [(key, partition, now_ms) for key, partition in matcher.to_review.items()], "replace")
        rows.put(sql, submissions, sorted(self._submissions.values()), "replace")
        held = {}
        for key in matcher.changed_orphans & matcher.orphans.keys():
            orphan = matcher.orphans[key]
            for spelling in {key, *(map(_exact_key, orphan.receipts) if self._for_format_1 else ())}:
                held[spelling] = spelling, orphan.partition, now_ms, encode(orphan)
        read = {row for key in matcher.changed_orphans for row in self._orphan_rows.get(key, ())}
        rows.remove(sql, orphans.c.key, read - held.keys())
        rows.put(sql, orphans, list(held.values()), "replace")

    def _id_rows(self, keys: set[str]) -> list[tuple[Any, ...]]:
        ids = self.matcher.ids
        return [(key, max(map(_EXPIRY, ids[key].uses)), encode(ids[key])) for key in sorted(keys)]

    def _load(self, keys: set[str]) -> None:
        found = rows.fetch(self._sql, (provider_ids.c.key, provider_ids.c.uses), keys)
        self.matcher.ids |= {key: decode_provider_id(value) for key, value in found}
        self._stored.update([key for key, _ in found])

    def _load_orphans(self, keyed: list[tuple[str, Submitted | Reported]]) -> None:
        if rows.is_empty(self._sql, orphans):
            return
        spellings = {spelling: key for key, event in keyed for spelling in (key, _exact_key(event))}
        for spelling, value in rows.fetch(self._sql, (orphans.c.key, orphans.c.receipts), spellings):
            key, found = spellings[spelling], decode_orphan(value)
            self._orphan_rows.setdefault(key, set()).add(spelling)
            merged = self.matcher.orphans.setdefault(key, found)
            merged.receipts += [receipt for receipt in found.receipts if receipt not in merged.receipts]

    def _load_submissions(self, keyed: list[tuple[str, Submitted | Reported]]) -> None:
        s, ids = submissions.c, self.matcher.ids
        oldest = min(event.at for _, event in keyed) - self._grace_ms - REMEMBERED_MS
        if (self._sql.scalar(sa.select(sa.func.max(s.expires_at))) or -1) < max(0, oldest):
            return
        spellings = {_exact_key(event): (key, event.key) for key, event in keyed}
        unseen = []
        for exact, message_id, segment in rows.fetch(self._sql, (s.key, s.message_id, s.segment), spellings):
            key, spelling = spellings[exact]
            if key not in ids or all((use.message_id, use.segment) != (message_id, segment) for use in ids[key].uses):
                unseen.append((key, spelling, message_id, segment))
        trails = dict(rows.fetch(self._sql, (outcomes.c.id, outcomes.c.trail), {row[2] for row in unseen}, lock=False))
        for key, spelling, message_id, segment in unseen:
            if message_id in trails:
                use = _use_in(decode_history(trails[message_id]), spelling, segment)
                ids.setdefault(key, ProviderId([])).uses.append(use)

    def _is_awaited(self, receipt: Reported) -> bool:
        m, status = messages.c, sa.func.coalesce(outcomes.c.status, "accepted")
        since = receipt.at - MAX_VALIDITY_MS
        latest = (
            sa.select(status)
            .select_from(messages.outerjoin(outcomes, outcomes.c.id == m.id))
            .outerjoin(scheduled, scheduled.c.id == m.id)
            .where(m.destination == rows.storable(receipt.recipient), status.not_in(("scheduled", "cancelling")))
            .where(m.accepted_at >= since - MAX_AHEAD_MS, sa.func.coalesce(scheduled.c.due_at, m.accepted_at) >= since)
            .order_by(m.accepted_at.desc())
            .limit(20)
        )
        return any(found in (*OPEN_STATUSES, "unknown") for found in self._sql.scalars(latest))


def _use_in(history: MessageHistory, key: str, segment: int) -> Use:
    """What a row of `submissions` leaves out, from its message's history."""
    m = history.summary
    times = {event: at for at, event, _ in history.steps}
    was_reported = segment in history.delivered or (history.status not in OPEN_STATUSES and "receipt" in times)
    return Use(
        key=key,
        message_id=m.id,
        segment=segment,
        source=m.source,
        destination=m.destination,
        accepted_at=m.accepted_at,
        expires_at=m.expires_at,
        answered_at=times.get("submitted", m.accepted_at),
        closing=Closing(at=times.get("receipt", 0), key=key) if was_reported else None,
    )
