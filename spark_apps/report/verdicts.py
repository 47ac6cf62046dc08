"""What became of each message, by the tracker's own correlator, and whether the tracker agrees. No I/O, no Spark."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from gateway.model.records import NO_RECEIPT, Ended, MessageSummary, Reported, Submitted
from gateway.reports.figures import IN_FLIGHT, UNRESOLVED, Discrepancy
from gateway.routing.repeats import WINDOW_MS, WINDOW_RECORDS
from gateway.tracking.correlation import OPEN_STATUSES, Correlator, MessageHistory
from gateway.tracking.matching import Match

# The time that a node may take to notice an expiry, or to store an answer, when no grace is set.
MIN_GRACE_MS = 60_000
_RECEIPTS = ("receipt", "ambiguous")


class Row(Struct, gc=False):
    """An archived row with its message's id, or one of three further kinds.

    `joined` says that this id became part of another message; `tracked` gives the tracker's outcome; `ambiguous`
    is a receipt that fits this message and another.
    """

    id: str
    kind: str
    inbound: bool
    customer: str
    destination: str
    accepted_at: int
    expires_at: int
    at: int
    provider: str
    key: str  # with its account
    segments: int
    segment: int
    decisive: int
    status: Any
    error: str
    partition: int
    offset: int
    logged_at: int


class Scope(Struct, frozen=True):
    """The span that a report covers, and how far the log and the tracker had got when it ran."""

    start_ms: int
    end_ms: int  # not included
    as_of: int
    grace_ms: int
    caught_up: bool  # the rows hold all that the tracker has read
    tracked_since: int  # the tracker may have deleted older messages
    tracker_positions: Mapping[int, int]  # in the partitions of message-events


class Verdict(Struct, gc=False):
    """What became of one message, according to the log."""

    message: Row
    submits: list[Row]  # each that a provider accepted, once
    provider: str = ""
    status: str = IN_FLIGHT
    error: str = ""
    done_at: int = 0


def judge(rows: Iterable[Row], scope: Scope) -> Iterator[Verdict | tuple[int, Discrepancy]]:
    """Yields the verdicts and discrepancies of one id. `rows` are all of its rows, in the log's order.

    A discrepancy comes with its message's time of acceptance, which decides its day.
    """
    acceptances: list[Row] = []
    events: dict[int, list[Row]] = {}
    outcomes: dict[int, Row] = {}
    for row in rows:
        kind = row.kind
        if row.inbound or kind == "joined":
            return
        if kind == "tracked":
            outcomes[row.accepted_at] = row
        elif kind == "accepted" or kind == "part":
            acceptances.append(row)
        else:
            events.setdefault(row.accepted_at, []).append(row)

    sends = _sends(acceptances, events)
    for accepted_at in events.keys() - sends.keys():
        sends[accepted_at] = next(
            (row for row in events[accepted_at] if row.kind not in _RECEIPTS), events[accepted_at][0]
        )
    known = next(iter((outcomes or sends).values()))
    if not acceptances and scope.caught_up and scope.start_ms <= known.accepted_at < scope.end_ms:
        yield known.accepted_at, Discrepancy(known.id, "not_archived", "the archive lacks its acceptance")

    for accepted_at, message in sends.items():
        if scope.start_ms <= accepted_at < scope.end_ms:
            own = events.get(accepted_at, [])
            verdict, history = _fold(message, own, scope)
            # An older tracker took a key that was used again after its window for the first message.
            tracked = outcomes.get(accepted_at)
            comparable = tracked is not None or (len(sends) == 1 and not outcomes)
            problem = _compare(verdict, history, own, tracked, scope) if comparable and scope.caught_up else None
            if problem is None and verdict.status == UNRESOLVED:
                problem = Discrepancy(message.id, "no_outcome", "its validity is over, and it has no outcome")
            yield verdict
            if problem and acceptances:
                yield accepted_at, problem


def _sends(acceptances: list[Row], events: Mapping[int, list[Row]]) -> dict[int, Row]:
    """The acceptances of one id that are messages of their own, by time of acceptance.

    A request that repeats an Idempotency-Key has the same id and a later time. It is left out if the router dropped it.
    """
    sends: dict[int, Row] = {}
    previous = None
    for row in acceptances:
        dropped = (
            previous is not None
            and row.accepted_at - previous.accepted_at <= WINDOW_MS
            and row.offset - previous.offset <= WINDOW_RECORDS
        )
        if row.accepted_at in sends:
            if sends[row.accepted_at].kind == "part":
                sends[row.accepted_at] = row
        elif row.accepted_at in events or not dropped:
            sends[row.accepted_at] = row
        previous = row
    return sends


def _fold(message: Row, events: list[Row], scope: Scope) -> tuple[Verdict, MessageHistory]:
    """Replays one message's events through the tracker's correlator."""
    m = message
    summary = MessageSummary(
        id=m.id,
        customer=m.customer,
        source="",
        destination=m.destination,
        ids=(),
        accepted_at=m.accepted_at,
        expires_at=m.expires_at,
        receipt=NO_RECEIPT,
        over_http=False,
        callback="",
    )
    history = MessageHistory(summary)
    correlator, deadline = Correlator({m.id: history}, scope.grace_ms), m.expires_at + scope.grace_ms
    submits: dict[tuple[str, int, int], Row] = {}
    for row in events:
        if row.logged_at > deadline and history.awaits_receipt:
            correlator.give_up(history, deadline)
        if row.kind == "submitted":
            submits[row.key, row.segment, row.at] = row
            event = Submitted(
                summary=summary,
                at=row.at,
                provider=row.provider,
                account="",
                provider_id="",
                key=row.key,
                segment=row.segment,
                segments=row.segments,
                decisive=row.decisive,
            )
            correlator.apply(event, row.partition)
        elif row.kind in _RECEIPTS:
            receipt = Reported(at=row.at, account="", key="", status=row.status or None, error=row.error, original="")
            match = Match("own" if row.kind == "receipt" else "ambiguous", receipt, m.id, m.accepted_at, row.segment)
            correlator.apply(match, row.partition)
        else:
            correlator.apply(
                Ended(summary=summary, at=row.at, status=row.status, error=row.error, detail="", provider=row.provider),
                row.partition,
            )
    if scope.as_of > deadline and history.awaits_receipt:
        correlator.give_up(history, deadline)

    verdict = Verdict(message, list(submits.values()), history.provider)
    if history.status not in OPEN_STATUSES:
        verdict.status, verdict.error, verdict.done_at = history.status, history.error, history.done_at
    elif scope.as_of > m.expires_at + max(scope.grace_ms, MIN_GRACE_MS):
        verdict.status = UNRESOLVED
    return verdict, history


def _compare(
    verdict: Verdict, history: MessageHistory, events: list[Row], tracked: Row | None, scope: Scope
) -> Discrepancy | None:
    """The discrepancy between a verdict and the tracker's outcome, if there is one.

    If the tracker has an outcome that the log lacks, this also sets the verdict to unresolved.
    """
    message, ours = verdict.message, verdict.status
    if tracked is not None and tracked.status == ours:
        return None
    by_event = history.status not in OPEN_STATUSES and history.error != "no_receipt"
    # Two things are not in the log: the order in which the tracker read partitions, and the moment of its sweep.
    order_is_open = len({row.partition for row in events}) > 1
    if tracked is None:
        has_read_all = all(row.offset < scope.tracker_positions.get(row.partition, 0) for row in events)
        if by_event and has_read_all and not order_is_open and message.accepted_at >= scope.tracked_since:
            return Discrepancy(message.id, "outcome_not_tracked", f"it is {ours}, but the tracker has no outcome")
        return None

    theirs = tracked.status
    outlived = (history.done_at if by_event else scope.as_of) >= message.expires_at
    if theirs == "unknown" and history.sent and outlived:
        return None
    if any(row.status == theirs and (order_is_open or row.logged_at >= message.expires_at) for row in events):
        return None
    if by_event:
        return Discrepancy(message.id, "outcomes_differ", f"it is {ours} in the archive, and {theirs} in the tracker")
    verdict.status, verdict.error = UNRESOLVED, ""
    return Discrepancy(message.id, "outcome_not_archived", f"the tracker has it as {theirs}, but the archive does not")
