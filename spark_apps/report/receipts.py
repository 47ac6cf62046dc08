"""Matches the archive's receipts to its submits, by the tracker's own matcher. No I/O, no Spark."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct

from gateway.model.records import NO_RECEIPT, MessageSummary, Reported, Submitted
from gateway.tracking.matching import Matcher, id_key
from spark_apps.report.verdicts import MIN_GRACE_MS


class KeyedRow(Struct, gc=False):
    """An archived answer or receipt. `group` is equal for at least all that have the same `id_key`."""

    group: str
    kind: str
    account: str
    key: str
    id: str
    source: str
    destination: str  # of a receipt: the recipient that it names
    accepted_at: int
    expires_at: int
    at: int
    submitted_at: int
    segment: int
    status: Any
    error: str
    detail: str
    logged_at: int
    partition: int
    offset: int
    place: int


class MatchedRow(NamedTuple):
    """A receipt that bears on a message's status, at the place in the log where the tracker learnt so."""

    kind: str  # receipt, or ambiguous
    id: str
    accepted_at: int
    segment: int
    at: int
    status: str
    error: str
    logged_at: int
    partition: int
    offset: int
    place: int
    turn: int  # among the matches of that place


_KINDS = {"own": "receipt", "ambiguous": "ambiguous"}


def match_receipts(rows: Iterable[KeyedRow], grace_ms: int) -> Iterator[MatchedRow]:
    """`rows` are grouped by `group`, in the log's order."""
    for _, group in groupby(rows, attrgetter("group")):
        matcher, reported_at = Matcher({}, {}, grace_ms), dict[str, int]()
        for row in group:
            event = _event(row)
            key = id_key(event)
            if key in matcher.orphans and row.logged_at - reported_at[key] > max(grace_ms, MIN_GRACE_MS):
                del matcher.orphans[key]  # as the tracker's sweep has
            if isinstance(event, Submitted):
                matches = matcher.answered(key, event, row.partition)
            else:
                matches, reported_at[key] = matcher.reported(key, event, row.partition), row.logged_at
            for turn, match in enumerate(matches):
                receipt = match.receipt
                yield MatchedRow(
                    kind=_KINDS[match.bearing],
                    id=match.message_id,
                    accepted_at=match.accepted_at,
                    segment=match.segment,
                    at=receipt.at,
                    status=receipt.status or "",
                    error=receipt.error,
                    logged_at=row.logged_at,
                    partition=row.partition,
                    offset=row.offset,
                    place=row.place,
                    turn=turn,
                )


def _event(row: KeyedRow) -> Submitted | Reported:
    if row.kind == "receipt":
        return Reported(
            at=row.at,
            account=row.account,
            key=row.key,
            status=row.status,
            error=row.error,
            original=row.detail,
            recipient=row.destination,
            submitted_at=row.submitted_at,
        )
    summary = MessageSummary(
        id=row.id,
        customer="",
        source=row.source,
        destination=row.destination,
        ids=(),
        accepted_at=row.accepted_at,
        expires_at=row.expires_at,
        receipt=NO_RECEIPT,
        over_http=False,
        callback="",
    )
    return Submitted(
        summary=summary,
        at=row.at,
        provider="",
        account=row.account,
        provider_id="",
        key=row.key,
        segment=row.segment,
        segments=0,
        decisive=-1,
    )
