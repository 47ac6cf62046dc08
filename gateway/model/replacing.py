"""Applies a replace_sm to its message. No I/O, no clock."""

from gateway.model.conversion import read_replacing_text
from gateway.model.keys import Peer
from gateway.model.last_check import Change, Ending
from gateway.model.records import REPLACED, Message
from gateway.model.stops import Replacement


def replace_times(message: Message, replacement: Replacement) -> bool:
    """Returns whether that changed the message."""
    former = message.scheduled_at, message.expires_at
    message.scheduled_at = replacement.scheduled_at or message.scheduled_at
    replace_validity(message, replacement)
    return former != (message.scheduled_at, message.expires_at)


def replace_validity(message: Message, replacement: Replacement) -> None:
    if replacement.expires_at:
        message.expires_at, message.explicit_validity = replacement.expires_at, replacement.explicit_validity


def replace(message: Message, replacement: Replacement, customer: Peer, now_ms: int) -> Change | Ending | None:
    """None if the message is as the replacement says already.

    replace_sm names no coding, so only here can its text be found unfit. The former text is then not sent either.
    """
    former = message.parts, message.receipt, message.scheduled_at, message.expires_at
    if replacement.data:
        try:
            message.parts = (read_replacing_text(replacement.data, message, customer),)
        except ValueError as error:
            return Ending("rejected", "invalid_message", f"the text of its replace_sm {error}")
    message.receipt = replacement.receipt
    replace_validity(message, replacement)
    if replacement.scheduled_at > now_ms:
        message.scheduled_at = replacement.scheduled_at
    if former == (message.parts, message.receipt, message.scheduled_at, message.expires_at):
        return None
    return Change(at=replacement.at, event=REPLACED, detail="by replace_sm")
