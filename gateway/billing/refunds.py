"""What is owed for a message that did not leave, and how its charge reads in a timeline. No I/O, no clock.

The tracker asks, because it alone gives a message one final status, however often a crash repeats the event.
"""

from gateway.billing.records import Refund
from gateway.billing.rules import money_text
from gateway.model.charges import Charge
from gateway.model.records import Ended, Stamp

_PLACES = 2**20  # more events than one record can hold


def segments_owed(event: Ended, sent: int) -> int:
    """How many to give back, if this event ends a message of which `sent` segments are known as accepted.

    A submit that went unanswered may have reached the handset, so its message stays charged.
    """
    charge = event.summary.charge
    if charge is None or not charge.number or event.status == "unknown":
        return 0
    return max(0, charge.segments - max(sent, event.sent))


def refund_for(event: Ended, message_id: str, segments: int) -> Refund:
    summary, charge = event.summary, event.summary.charge
    assert charge is not None
    return Refund(
        customer=summary.customer,
        generation=summary.generation,
        amount=(charge.price or 0) * segments,
        currency=charge.currency,
        message_id=message_id,
        accepted_at=summary.accepted_at,
        destination=summary.destination,
        segments=segments,
        charge=charge.number,
        reason=event.error or event.status,
        at=event.at,
    )


def event_stamp(partition: int, offset: int, place: int) -> Stamp:
    """From an event's place in `message-events`, so a tracker whose database was restored gives the same again."""
    return Stamp(source=f"events{partition}", number=offset * _PLACES + place)


def describe(charge: Charge, segments: int) -> str:
    return f"{money_text((charge.price or 0) * segments, charge.currency)} for {segments} segment{'s' * (segments > 1)}"
