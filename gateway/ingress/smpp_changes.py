"""Serves a customer's cancel_sm and replace_sm."""

from functools import partial

from gateway.ingress.cancelling import Cancellations, Result
from gateway.model.config import Customer
from gateway.model.numbers import digits_of
from gateway.model.records import MAX_AHEAD_MS, MAX_VALIDITY_MS
from gateway.model.stops import Replacement
from gateway.smpp.changing import ReplaceSm, decode_cancel_sm, decode_replace_sm
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.times import parse_time
from gateway.tracking.standing import MAX_AT_ONCE, Standing

MAX_REPLACING_OCTETS = 160


async def cancel_sm(cancellations: Cancellations, customer: Customer, body: bytes) -> None:
    """Returns if nothing that it names will be sent. Raises PeerError, or OperatorError if a later try may succeed."""
    asked = decode_cancel_sm(body)
    if asked.id:
        found = await cancellations.find(customer.name, asked.id, as_smpp=True)
        if len(found) > 1 and asked.destination:
            found = [one for one in found if one.destination == digits_of(asked.destination)]
    elif asked.service_type:
        raise PeerError(Status.CANCEL_FAILED, "messages cannot be chosen by their service_type")
    else:
        source = customer.forced_sender or asked.source or customer.default_sender or ""
        found = await cancellations.find_between(customer.name, digits_of(source), digits_of(asked.destination))
    result = await cancellations.cancel_all(customer.name, found[:MAX_AT_ONCE])
    _check(result, Status.CANCEL_FAILED)
    if len(found) > MAX_AT_ONCE:
        raise PeerError(Status.SYSTEM_ERROR, f"{MAX_AT_ONCE} were cancelled; ask again for the rest")


async def replace_sm(
    cancellations: Cancellations, customer: Customer, body: bytes, now_ms: int, default_validity_ms: int
) -> None:
    """Returns if the message will be sent, or was sent, as it says. Raises as `cancel_sm` does."""
    asked = decode_replace_sm(body)
    found = await cancellations.find(customer.name, asked.id, as_smpp=True)
    order_for = partial(read_replacement, asked, customer.name, now_ms, default_validity_ms)
    _check(await cancellations.replace_all(customer.name, found, order_for), Status.REPLACE_FAILED)


def read_replacement(
    asked: ReplaceSm, customer: str, now_ms: int, default_validity_ms: int, message: Standing
) -> Replacement:
    """Raises PeerError. A new time without a validity gets the default one, as a new message would."""
    if message.segments > 1:
        raise PeerError(Status.REPLACE_FAILED, "only a message of one segment can be replaced")
    if len(asked.data) > MAX_REPLACING_OCTETS:
        raise PeerError(Status.INVALID_MESSAGE_LENGTH, "the new text must fit one segment")
    order = Replacement(
        name=message.name, customer=customer, at=now_ms, data=asked.data, receipt=asked.registered_delivery & 3
    )
    status = Status.INVALID_SCHEDULE
    try:
        if asked.schedule:
            order.scheduled_at = max(now_ms, parse_time(asked.schedule, now_ms))
            order.expires_at = order.scheduled_at + default_validity_ms
            if order.scheduled_at > message.accepted_at + MAX_AHEAD_MS:
                raise ValueError("the time is more than 35 days after the message was accepted")
        status, start = Status.INVALID_VALIDITY, order.scheduled_at or max(message.due_at, now_ms)
        # A relative period of zero changes nothing.
        if asked.validity and (expires_at := parse_time(asked.validity, now_ms)) != now_ms:
            if expires_at <= start:
                raise ValueError("the validity ends before the message could be sent")
            order.expires_at, order.explicit_validity = min(expires_at, start + MAX_VALIDITY_MS), True
    except ValueError as error:
        raise PeerError(status, str(error)) from None
    return order


def _check(result: Result, failed: Status) -> None:
    if result is Result.NOT_FOUND:
        raise PeerError(failed, "there is no such message")
    if result is Result.TOO_LATE:
        raise PeerError(failed, "the message has left, or has ended")
    if result is Result.UNDECIDED:
        raise PeerError(Status.SYSTEM_ERROR, "it is not yet known whether the message has left")
