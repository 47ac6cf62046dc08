"""What an unfinished message waits for, as far as its own row and timeline tell. No I/O, no clock."""

from typing import Literal

from msgspec import Struct, field

from gateway.model.held import ON_HOLD, RELEASED
from gateway.runtime.clock import iso_time
from gateway.tracking.correlation import OPEN_STATUSES, MessageHistory

Cause = Literal["router", "provider", "throttle", "part", "time", "hold", "customer", "receipt"]


class Waiting(Struct, kw_only=True):
    """What a message waits for, and about how long. What cannot be told is None."""

    cause: Cause = field(name="for")
    detail: str
    provider: str | None = None
    hold: str | None = None  # the hold's id
    ahead: int | None = None  # about how many of its customer's messages go first
    seconds: int | None = None  # about how much longer
    until: str | None = None  # by when the wait ends at the latest


def stored_wait(history: MessageHistory | None, *, is_reply: bool, parts: int) -> Waiting | None:
    """None once it has its final status. `parts` is their total if the row is of one part of several, and else 0."""
    if history is not None and history.status not in OPEN_STATUSES:
        return None
    if parts and history is None:
        return Waiting(cause="part", detail=f"it is one of {parts} parts, which have not all been joined yet")
    if is_reply:
        return Waiting(cause="customer", detail="its customer's bind or webhook has not taken it yet")
    return Waiting(cause="provider", detail="it is queued") if history is None else _wait_after(history)


def _wait_after(history: MessageHistory) -> Waiting:
    expiry = iso_time(history.summary.expires_at) if history.summary.ids else None
    if history.status == "scheduled":
        return Waiting(cause="time", detail="it is scheduled", until=iso_time(history.due_at))
    if history.status == "sent":
        detail = f"{history.provider} has it, and has not reported"
        return Waiting(cause="receipt", detail=detail, provider=history.provider, until=expiry)
    # Steps of a hold come from one scheduler, in their order. The others may be read before or after them.
    last = next(((event, detail) for _, event, detail in reversed(history.steps) if event in (ON_HOLD, RELEASED)), None)
    if last is not None and last[0] == ON_HOLD and not history.sent:
        return on_hold(last[1], expiry)
    if history.steps and history.steps[-1][1] in ("waiting", "held"):
        return Waiting(cause="throttle", detail=history.steps[-1][2], until=expiry)
    return Waiting(cause="provider", detail="it is queued", provider=history.provider or None, until=expiry)


def on_hold(hold_id: str, expiry: str | None) -> Waiting:
    return Waiting(cause="hold", detail="the operator has put it on hold", hold=hold_id, until=expiry)
