"""Folds events into each message's status. No I/O, no clock.

Events may repeat, and a receipt may precede its submit's answer. A final status is set once.
"""

from collections import Counter
from typing import Final

from msgspec import field, msgpack

from gateway.model.records import (
    ANY_OUTCOME,
    FAILURE_ONLY,
    SUCCESS_ONLY,
    Ended,
    Event,
    FinalStatus,
    Noted,
    Notice,
    Record,
    Reported,
    Submitted,
    Ticket,
)

OPEN_STATUSES: Final = ("accepted", "sent")
_MAX_STEPS = 600  # an answer and a receipt for each of 255 segments, and some to spare
_MAX_ORPHAN_RECEIPTS = 10


class Trail(Record, tag="trail/1"):
    """All that is known about one message after its acceptance."""

    ticket: Ticket
    status: str = "accepted"
    error: str = ""
    detail: str = ""
    provider: str = ""
    partition: int = 0
    segments: int = 0
    decisive: int = -1
    sent: list[int] = field(default_factory=list)
    delivered: list[int] = field(default_factory=list)
    steps: list[tuple[int, str, str]] = field(default_factory=list)  # time, event, detail
    done_at: int = 0

    @property
    def awaits_receipt(self) -> bool:
        return bool(self.sent) and self.status in OPEN_STATUSES


class Mail(Record):
    """A receipt for a customer, before its queue is chosen."""

    customer: str
    over_http: bool
    notice: Notice


class Orphan(Record, tag="orphan/1"):
    partition: int
    receipts: list[Reported]


decode_trail = msgpack.Decoder(Trail).decode
decode_orphan = msgpack.Decoder(Orphan).decode


def submission_key(event: Submitted | Reported) -> str:
    return f"{event.account}/{event.key}"


class Ledger:
    """Holds the rows that a batch may touch. Afterwards, the `changed_` sets say which to write."""

    def __init__(self, trails: dict[str, Trail], submissions: dict[str, tuple[str, int]], orphans: dict[str, Orphan]):
        self.trails, self.submissions, self.orphans = trails, submissions, orphans
        self.changed_trails: set[str] = set()
        self.changed_submissions: set[str] = set()
        self.changed_orphans: set[str] = set()
        self.mail: list[Mail] = []
        self.outcomes: Counter[tuple[str, str]] = Counter()

    def apply(self, event: Event, partition: int) -> None:
        if isinstance(event, Submitted):
            self._submitted(event, partition)
        elif isinstance(event, Reported):
            self._reported(event, partition)
        elif isinstance(event, Noted):
            self._step(self._trail(event.ticket), event.at, event.event, event.detail)
        else:
            self._ended(event)

    def give_up(self, trail: Trail, now_ms: int) -> None:
        self._conclude(trail, now_ms, "unknown", "no_receipt", "no receipt came within the validity")

    def _trail(self, ticket: Ticket) -> Trail:
        trail = self.trails.get(ticket.id)
        if trail is None:
            trail = self.trails[ticket.id] = Trail(ticket)
        return trail

    def _step(self, trail: Trail, at: int, event: str, detail: str) -> None:
        self.changed_trails.add(trail.ticket.id)
        step = (at, event, detail)
        if len(trail.steps) < _MAX_STEPS and step not in trail.steps:
            trail.steps.append(step)

    def _submitted(self, event: Submitted, partition: int) -> None:
        trail = self._trail(event.ticket)
        part = f", part {event.segment + 1} of {event.segments}" if event.segments > 1 else ""
        self._step(trail, event.at, "submitted", f"to {event.provider} as {event.provider_id}{part}")
        if trail.status in OPEN_STATUSES:
            if trail.segments != event.segments:  # also a resend, after a crash, that was cut differently
                trail.sent, trail.delivered = [], []
            trail.provider, trail.partition = event.provider, partition
            trail.segments, trail.decisive = event.segments, event.decisive
            if event.segment not in trail.sent:
                trail.sent.append(event.segment)
            if len(trail.sent) == trail.segments:
                trail.status = "sent"
                if trail.delivered:
                    self._conclude_if_delivered(trail, event.at, "")
        key = submission_key(event)
        self.submissions[key] = trail.ticket.id, event.segment
        self.changed_submissions.add(key)
        if orphan := self.orphans.pop(key, None):
            self.changed_orphans.add(key)
            for receipt in orphan.receipts:
                self._reported(receipt, partition)

    def _reported(self, event: Reported, partition: int) -> None:
        key = submission_key(event)
        message_id, segment = self.submissions.get(key, ("", 0))
        trail = self.trails.get(message_id)
        if trail is None:
            orphan = self.orphans.setdefault(key, Orphan(partition, []))
            if event not in orphan.receipts and (event.status or len(orphan.receipts) < _MAX_ORPHAN_RECEIPTS):
                orphan.receipts = [*orphan.receipts[: 2 * _MAX_ORPHAN_RECEIPTS], event]
                self.changed_orphans.add(key)
            return
        part = f"part {segment + 1}: " if trail.segments > 1 else ""
        self._step(trail, event.at, "receipt", part + event.original)
        if event.status is None or segment in trail.delivered or segment >= trail.segments:
            return
        if event.status == "delivered":
            trail.delivered.append(segment)
            self._conclude_if_delivered(trail, event.at, event.original)
        else:
            self._conclude(trail, event.at, event.status, event.error, event.original)

    def _ended(self, event: Ended) -> None:
        trail = self._trail(event.ticket)
        if trail.status == "sent":
            # Every part was accepted, so this is about a copy made after a crash. The receipt decides.
            self._step(trail, event.at, "copy ended", f"{event.status}: {event.detail or event.error}")
        elif trail.status in OPEN_STATUSES:
            trail.provider = event.provider or trail.provider
            self._conclude(trail, event.at, event.status, event.error, event.detail)

    def _conclude_if_delivered(self, trail: Trail, at: int, detail: str) -> None:
        if trail.status == "sent" and (trail.decisive in trail.delivered or len(trail.delivered) == trail.segments):
            self._conclude(trail, at, "delivered", "", detail)

    def _conclude(self, trail: Trail, at: int, status: FinalStatus, error: str, detail: str) -> None:
        if trail.status not in OPEN_STATUSES:
            return
        trail.status, trail.error, trail.detail, trail.done_at = status, error, detail, at
        self.changed_trails.add(trail.ticket.id)
        self.outcomes[trail.provider, status] += 1
        t = trail.ticket
        if t.receipt in (ANY_OUTCOME, SUCCESS_ONLY if status == "delivered" else FAILURE_ONLY):
            for id_ in t.ids:
                notice = Notice(id_, t.source, t.destination, status, error, detail, t.accepted_at, at, t.callback)
                self.mail.append(Mail(t.customer, t.over_http, notice))
