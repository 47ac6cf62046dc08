"""Which failed messages may be sent again, and the new message that is made of one. No I/O, no clock."""

from typing import Final

from msgspec import structs

from gateway.model.ids import resend_id
from gateway.model.records import MAX_VALIDITY_MS, NO_RECEIPT, Message, Routing
from gateway.model.stops import message_name

FAILED_STATUSES: Final = ("undelivered", "rejected", "expired")
# These may have reached the handset, so they are sent again only when asked for by name.
DOUBTFUL_STATUSES: Final = ("unknown", "sent")
# The gateway refused these for a reason that no provider changes.
FINAL_ERRORS: Final = ("opted_out", "no_credit", "daily_cap", "incomplete")
RESENT: Final = "resent"  # the step in the failed message's timeline


def resent_copy(message: Message, via: str, failed_at: str, now_ms: int, *, is_paid: bool) -> Message:
    """A new message with the same content, from the record that was accepted. Its id is the same each time.

    Its customer has had a final status, and never saw the new id, so it gets no receipt. Unless the first `is_paid`,
    it is charged at the first's price.
    """
    id_ = resend_id(message_name(message.id, message.accepted_at))
    validity_ms = min(MAX_VALIDITY_MS, message.expires_at - max(message.accepted_at, message.scheduled_at))
    return structs.replace(
        message,
        id=id_,
        parts=tuple(structs.replace(part, ids=() if at else (id_,)) for at, part in enumerate(message.parts)),
        accepted_at=now_ms,
        expires_at=message.expires_at if message.explicit_validity else now_ms + validity_ms,
        scheduled_at=0,
        stamp=None,
        receipt=NO_RECEIPT,
        intermediate=False,
        reporting=None,
        callback="",
        charge=None if is_paid else message.charge,
        refused_by=(failed_at,) if failed_at else (),
        routing=Routing(provider=via, tags=message.routing.tags if message.routing else ()),
    )
