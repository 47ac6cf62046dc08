"""Folds events into each message's status. No I/O, no clock.

Events may repeat. A final status is set once. `gateway.tracking.matching` says which message a receipt is about.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Final

from msgspec import field, msgpack

from gateway.billing import refunds
from gateway.model.records import (
    ANY_OUTCOME,
    CANCELLING,
    DELIVERED,
    DUE,
    FAILED,
    FAILURE_ONLY,
    NOT_TAKEN,
    PENDING,
    REPLACED,
    SCHEDULED,
    SUCCESS_ONLY,
    TAKEN,
    UNREPORTED,
    CustomerReceipt,
    Ended,
    FinalStatus,
    MessageSummary,
    Noted,
    Record,
    Reported,
    StageReport,
    Submitted,
)
from gateway.tracking.matching import Bearing, Match

UNSENT_STATUSES: Final = ("accepted", "scheduled", "cancelling")
OPEN_STATUSES: Final = (*UNSENT_STATUSES, "sent")
_MAX_STEPS = 600  # an answer and a receipt for each of 255 segments, and some to spare
_MAX_DETAIL = 300  # characters

# A receipt's bearing -> the step that it adds to the timeline.
_DOUBTS: Final[dict[Bearing, tuple[str, str]]] = {
    "ambiguous": ("ambiguous receipt", "the provider's id was given twice, and its receipt fits either message"),
    "respelt": ("ambiguous receipt", "a receipt's id is a respelling of this id and of another, so it is not used"),
    "misaddressed": ("receipt not used", "a receipt has this id, but names the recipient of another message"),
}

# A noted event -> the status that it gives a message which has not left.
_STATUS_AFTER: Final = {SCHEDULED: "scheduled", DUE: "accepted", CANCELLING: "cancelling"}

# What changes a history: an event, with each receipt replaced by its matches.
Fact = Submitted | Match | Ended | Noted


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
    provider_id: str = ""  # of its first segment. It is kept only for a message with `Reporting`
    refunded: int = 0  # segments
    due_at: int = 0  # the last time for which it was scheduled

    @property
    def awaits_receipt(self) -> bool:
        return bool(self.sent) and self.status in OPEN_STATUSES


class OutboxReceipt(Record):
    """A receipt for a customer, before its queue is chosen."""

    customer: str
    over_http: bool
    receipt: CustomerReceipt


decode_history = msgpack.Decoder(MessageHistory).decode


def told_key(id_: str, accepted_at: int) -> str:
    """Names the final receipt for one id. The id alone would not, as an idempotency key may be used again."""
    return f"{id_}/{accepted_at}"


class Correlator:
    """Applies events and matched receipts to messages' histories.

    It is given the stored histories that a batch may touch. Afterwards `changed_histories` says which to write back,
    and `receipts` holds what customers are to be told. `told` has, by `told_key`, the final receipts that customers
    were sent before the database was restored: those stand. `with_intermediate` allows receipts that are not final.
    """

    def __init__(
        self,
        histories: dict[str, MessageHistory],
        grace_ms: int,
        *,
        told: Mapping[str, CustomerReceipt] | None = None,
        with_intermediate: bool = False,
    ) -> None:
        self.histories = histories
        self.changed_histories: set[str] = set()
        self.rescheduled: set[str] = set()  # those of them that have a new `due_at`
        self.receipts: list[OutboxReceipt] = []
        self.refunds: list[tuple[Ended, int]] = []  # each with the segments that were charged and never left
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self._grace_ms, self._told, self._with_intermediate = grace_ms, told or {}, with_intermediate

    def apply(self, event: Fact, partition: int) -> None:
        if isinstance(event, Submitted):
            self._submitted(event, partition)
        elif isinstance(event, Match):
            if history := self.histories.get(event.message_id):
                self._matched(history, event)
        elif isinstance(event, Noted):
            self._noted(event)
        else:
            self._ended(event)

    def give_up(self, history: MessageHistory, now_ms: int) -> None:
        """Ends a message as unknown, because its receipt did not come in time."""
        self._conclude(history, now_ms, "unknown", "no_receipt", "no receipt came within the validity")

    def _history(self, summary: MessageSummary) -> MessageHistory:
        history = self.histories.get(summary.id)
        if history is None:
            history = self.histories[summary.id] = MessageHistory(summary)
        elif history.status == "cancelling" and not history.summary.ids:
            history.summary = summary  # the node that took the cancellation knew only what `messages` has
        return history

    def _noted(self, event: Noted) -> None:
        history = self._history(event.summary)
        if event.event == CANCELLING and history.status not in UNSENT_STATUSES:
            return
        if not self._step(history, event.at, event.event, event.detail) or history.status not in OPEN_STATUSES:
            return
        if event.event in (SCHEDULED, REPLACED):
            history.summary = event.summary  # its validity may have changed, and the receipts that are wanted
        if event.until:
            history.due_at = event.until
            self.rescheduled.add(event.summary.id)
        if history.status in ("accepted", "scheduled") and not history.sent:
            history.status = _STATUS_AFTER.get(event.event, history.status)

    def _step(self, history: MessageHistory, at: int, event: str, detail: str, limit: int = _MAX_STEPS) -> bool:
        """Returns whether the step is new, and there was room for it."""
        self.changed_histories.add(history.summary.id)
        step = (at, event, detail[:_MAX_DETAIL])
        is_new = len(history.steps) < limit and step not in history.steps
        if is_new:
            history.steps.append(step)
        return is_new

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
            if event.summary.reporting is not None and event.segment == 0:
                history.provider_id = event.provider_id
            if len(history.sent) == history.segments:
                if event.summary.reporting is not None and history.status != "sent":
                    self._report_progress(history, TAKEN, event.at, "")
                history.status = "sent"
                if history.delivered:
                    self._conclude_if_delivered(history, event.at, "")

    def _matched(self, history: MessageHistory, match: Match) -> None:
        receipt, segment = match.receipt, match.segment
        deadline = history.summary.expires_at + self._grace_ms
        if receipt.at > deadline and history.awaits_receipt:
            # By the receipt's own time, and not by whether a sweep came first: a replay must decide alike.
            self.give_up(history, deadline)
        part = f"part {segment + 1}: " if history.segments > 1 else ""
        if match.bearing != "own":
            self._doubted(history, match, part)
        elif receipt.status is None:
            is_new = self._step(history, receipt.at, "receipt", part + receipt.original, _minor_steps(history))
            if is_new and segment == max(0, history.decisive):
                if history.summary.reporting is not None:
                    self._report_progress(history, PENDING, receipt.at, receipt.original, receipt.text)
                elif history.summary.intermediate:
                    self._pass_on_intermediate(history, receipt)
        else:
            self._step(history, receipt.at, "receipt", part + receipt.original)
            if segment in history.delivered or segment >= history.segments:
                return
            if receipt.status == "delivered":
                history.delivered.append(segment)
                self._conclude_if_delivered(history, receipt.at, receipt.original, receipt.text)
            else:
                self._conclude(
                    history, receipt.at, receipt.status, receipt.error, receipt.original, FAILED, receipt.text
                )

    def _doubted(self, history: MessageHistory, match: Match, part: str) -> None:
        """Of a receipt that may be another message's, the timeline shows only why it was not used."""
        receipt, segment = match.receipt, match.segment
        event, reason = _DOUBTS.get(match.bearing) or ("receipt", receipt.original)
        self._step(history, receipt.at, event, part + reason, _minor_steps(history))
        if match.bearing == "ambiguous" and segment not in history.delivered and history.decisive in (-1, segment):
            self._conclude(history, receipt.at, "unknown", "no_receipt", reason)

    def _pass_on_intermediate(self, history: MessageHistory, receipt: Reported) -> None:
        if self._with_intermediate and history.status in OPEN_STATUSES and not self._already_told(history.summary):
            for id_ in history.summary.ids:
                self._tell(history.summary, id_, receipt.at, "unknown", "", receipt.original).is_final = False

    def _report_progress(self, history: MessageHistory, stage: int, at: int, detail: str, text: str = "") -> None:
        if self._with_intermediate and history.status in OPEN_STATUSES and not self._already_told(history.summary):
            self._report(history, stage, at, "unknown", "", detail, text)

    def _report(
        self, history: MessageHistory, stage: int, at: int, status: FinalStatus, error: str, detail: str, text: str
    ) -> None:
        """Tells of a stage of a message with `Reporting`, if its dialect asked for that one."""
        summary, reporting = history.summary, history.summary.reporting
        if reporting is not None and reporting.stages & stage:
            receipt = self._tell(summary, summary.ids[0], at, status, error, detail)
            receipt.is_final = stage not in (TAKEN, PENDING)
            receipt.report = StageReport(
                stage=stage, echo=reporting.echo, provider=history.provider, provider_id=history.provider_id, text=text
            )

    def _ended(self, event: Ended) -> None:
        history = self._history(event.summary)
        if history.status == "sent":
            # Every part was accepted, so this is about a copy made after a crash. The receipt decides.
            self._step(history, event.at, "copy ended", f"{event.status}: {event.detail or event.error}")
        elif history.status in OPEN_STATUSES:
            history.provider = event.provider or history.provider
            self._refund(history, event)
            stage = {"delivered": DELIVERED, "unknown": UNREPORTED}.get(event.status, NOT_TAKEN)
            self._conclude(history, event.at, event.status, event.error, event.detail, stage)
        elif event.status != history.status:  # such as a reply that was replayed from the dead letters
            self._step(history, event.at, f"later {event.status}", event.detail or event.error)

    def _refund(self, history: MessageHistory, event: Ended) -> None:
        charge = event.summary.charge
        if charge is not None and (segments := refunds.segments_owed(event, len(history.sent))):
            history.refunded = segments
            self.refunds.append((event, segments))
            self._step(history, event.at, "refunded", refunds.describe(charge, segments))

    def _conclude_if_delivered(self, history: MessageHistory, at: int, detail: str, text: str = "") -> None:
        if history.status == "sent" and (
            history.decisive in history.delivered or len(history.delivered) == history.segments
        ):
            self._conclude(history, at, "delivered", "", detail, DELIVERED, text)

    def _conclude(
        self,
        history: MessageHistory,
        at: int,
        status: FinalStatus,
        error: str,
        detail: str,
        stage: int = UNREPORTED,
        text: str = "",
    ) -> None:
        """`stage` and `text` are for a message with `Reporting`."""
        if history.status not in OPEN_STATUSES:
            return
        summary = history.summary
        told = self._already_told(summary) if self._told else {}
        if told:
            first = next(iter(told.values()))
            if first.status != status:
                self._step(history, at, "restored", f"it stays {first.status}, as told before the database's restore")
            at, status, error, detail = first.done_at, first.status, first.error, first.detail
        else:
            self.outcomes[history.provider, status] += 1
        history.status, history.error, history.detail, history.done_at = status, error, detail, at
        self.changed_histories.add(summary.id)
        if summary.reporting is not None:
            if not told:
                self._report(history, stage, at, status, error, detail, text)
        elif summary.receipt in (ANY_OUTCOME, SUCCESS_ONLY if status == "delivered" else FAILURE_ONLY):
            for id_ in summary.ids:
                if id_ not in told:
                    self._tell(summary, id_, at, status, error, detail)

    def _already_told(self, summary: MessageSummary) -> dict[str, CustomerReceipt]:
        return {id_: found for id_ in summary.ids if (found := self._told.get(told_key(id_, summary.accepted_at)))}

    def _tell(
        self, summary: MessageSummary, id_: str, at: int, status: FinalStatus, error: str, detail: str
    ) -> CustomerReceipt:
        receipt = CustomerReceipt(
            id=id_,
            source=summary.source,
            destination=summary.destination,
            status=status,
            error=error,
            detail=detail[:_MAX_DETAIL],
            accepted_at=summary.accepted_at,
            done_at=at,
            callback=summary.callback,
            callback_style=summary.callback_style,
            generation=summary.generation,
            address_types=summary.address_types,
        )
        self.receipts.append(OutboxReceipt(summary.customer, summary.over_http, receipt))
        return receipt


def _minor_steps(history: MessageHistory) -> int:
    """The length up to which a timeline takes steps that decide nothing, so that they cannot crowd out the rest."""
    return min(_MAX_STEPS, 50 + 2 * history.segments)
