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
    CustomerReceipt,
    Ended,
    Event,
    FinalStatus,
    MessageSummary,
    Noted,
    Record,
    Reported,
    Submitted,
)

OPEN_STATUSES: Final = ("accepted", "sent")
_MAX_STEPS = 600  # an answer and a receipt for each of 255 segments, and some to spare
_MAX_ORPHAN_RECEIPTS = 10


class MessageHistory(Record, tag="trail/1"):
    """All that is known about one message after its acceptance."""

    summary: MessageSummary
    status: str = "accepted"
    error: str = ""
    detail: str = ""
    provider: str = ""
    partition: int = 0  # of message-events, where its receipts will come
    segments: int = 0
    decisive: int = -1  # the segment whose receipt stands for all, or -1 if each has its own
    sent: list[int] = field(default_factory=list)  # the segments that the provider accepted
    delivered: list[int] = field(default_factory=list)  # those that it reported delivered
    steps: list[tuple[int, str, str]] = field(default_factory=list)  # time, event, detail
    done_at: int = 0

    @property
    def awaits_receipt(self) -> bool:
        return bool(self.sent) and self.status in OPEN_STATUSES


class OutboxReceipt(Record):
    """A receipt for a customer, before its queue is chosen."""

    customer: str
    over_http: bool
    receipt: CustomerReceipt


class Orphan(Record, tag="orphan/1"):
    """The receipts for a provider's id that matches no submit yet. They are applied if the submit's event comes."""

    partition: int
    receipts: list[Reported]


decode_history = msgpack.Decoder(MessageHistory).decode
decode_orphan = msgpack.Decoder(Orphan).decode


def submission_key(event: Submitted | Reported) -> str:
    return f"{event.account}/{event.key}"


class Correlator:
    """Matches receipts to submits, and applies events to messages' histories.

    It is given the stored rows that a batch of events may touch. Afterwards the `changed_` sets say which to write
    back, and `receipts` holds what customers are to be told.
    """

    def __init__(
        self, histories: dict[str, MessageHistory], submissions: dict[str, tuple[str, int]], orphans: dict[str, Orphan]
    ):
        self.histories, self.submissions, self.orphans = histories, submissions, orphans
        self.changed_histories: set[str] = set()
        self.changed_submissions: set[str] = set()
        self.changed_orphans: set[str] = set()
        self.receipts: list[OutboxReceipt] = []
        self.outcomes: Counter[tuple[str, str]] = Counter()

    def apply(self, event: Event, partition: int) -> None:
        if isinstance(event, Submitted):
            self._submitted(event, partition)
        elif isinstance(event, Reported):
            self._reported(event, partition)
        elif isinstance(event, Noted):
            self._step(self._history(event.summary), event.at, event.event, event.detail)
        else:
            self._ended(event)

    def give_up(self, history: MessageHistory, now_ms: int) -> None:
        """Ends a message as unknown, because its receipt did not come in time."""
        self._conclude(history, now_ms, "unknown", "no_receipt", "no receipt came within the validity")

    def _history(self, summary: MessageSummary) -> MessageHistory:
        history = self.histories.get(summary.id)
        if history is None:
            history = self.histories[summary.id] = MessageHistory(summary)
        return history

    def _step(self, history: MessageHistory, at: int, event: str, detail: str) -> None:
        self.changed_histories.add(history.summary.id)
        step = (at, event, detail)
        if len(history.steps) < _MAX_STEPS and step not in history.steps:
            history.steps.append(step)

    def _submitted(self, event: Submitted, partition: int) -> None:
        history = self._history(event.summary)
        part = f", part {event.segment + 1} of {event.segments}" if event.segments > 1 else ""
        self._step(history, event.at, "submitted", f"to {event.provider} as {event.provider_id}{part}")
        if history.status in OPEN_STATUSES:
            if history.segments != event.segments:  # the first submit, or a resend that was split differently
                history.sent, history.delivered = [], []
            history.provider, history.partition = event.provider, partition
            history.segments, history.decisive = event.segments, event.decisive
            if event.segment not in history.sent:
                history.sent.append(event.segment)
            if len(history.sent) == history.segments:
                history.status = "sent"
                if history.delivered:
                    self._conclude_if_delivered(history, event.at, "")
        key = submission_key(event)
        self.submissions[key] = history.summary.id, event.segment
        self.changed_submissions.add(key)
        if orphan := self.orphans.pop(key, None):
            self.changed_orphans.add(key)
            for receipt in orphan.receipts:
                self._reported(receipt, partition)

    def _reported(self, event: Reported, partition: int) -> None:
        key = submission_key(event)
        message_id, segment = self.submissions.get(key, ("", 0))
        history = self.histories.get(message_id)
        if history is None:
            orphan = self.orphans.setdefault(key, Orphan(partition, []))
            if event not in orphan.receipts and (event.status or len(orphan.receipts) < _MAX_ORPHAN_RECEIPTS):
                orphan.receipts = [*orphan.receipts[: 2 * _MAX_ORPHAN_RECEIPTS], event]
                self.changed_orphans.add(key)
            return
        part = f"part {segment + 1}: " if history.segments > 1 else ""
        self._step(history, event.at, "receipt", part + event.original)
        if event.status is None or segment in history.delivered or segment >= history.segments:
            return
        if event.status == "delivered":
            history.delivered.append(segment)
            self._conclude_if_delivered(history, event.at, event.original)
        else:
            self._conclude(history, event.at, event.status, event.error, event.original)

    def _ended(self, event: Ended) -> None:
        history = self._history(event.summary)
        if history.status == "sent":
            # Every part was accepted, so this is about a copy made after a crash. The receipt decides.
            self._step(history, event.at, "copy ended", f"{event.status}: {event.detail or event.error}")
        elif history.status in OPEN_STATUSES:
            history.provider = event.provider or history.provider
            self._conclude(history, event.at, event.status, event.error, event.detail)

    def _conclude_if_delivered(self, history: MessageHistory, at: int, detail: str) -> None:
        if history.status == "sent" and (
            history.decisive in history.delivered or len(history.delivered) == history.segments
        ):
            self._conclude(history, at, "delivered", "", detail)

    def _conclude(self, history: MessageHistory, at: int, status: FinalStatus, error: str, detail: str) -> None:
        if history.status not in OPEN_STATUSES:
            return
        history.status, history.error, history.detail, history.done_at = status, error, detail, at
        self.changed_histories.add(history.summary.id)
        self.outcomes[history.provider, status] += 1
        summary = history.summary
        if summary.receipt in (ANY_OUTCOME, SUCCESS_ONLY if status == "delivered" else FAILURE_ONLY):
            for id_ in summary.ids:
                receipt = CustomerReceipt(
                    id=id_,
                    source=summary.source,
                    destination=summary.destination,
                    status=status,
                    error=error,
                    detail=detail,
                    accepted_at=summary.accepted_at,
                    done_at=at,
                    callback=summary.callback,
                    callback_style=summary.callback_style,
                )
                self.receipts.append(OutboxReceipt(summary.customer, summary.over_http, receipt))
