"""Applies transliteration to a stored message, where that cannot change what a handset does with it."""

from gateway.model.conversion import HANDSET_TLVS, text_of
from gateway.model.records import Message, MessageSummary, Noted, Part
from gateway.text import alphabets, gsm, splitting
from gateway.text.transliteration import transliterate

_SIM_CLASS = 2
_MAX_LISTED = 20
# Protocol identifiers of text for a person: an ordinary message, and the seven that replace an earlier one.
_FOR_A_PERSON = frozenset({0, *range(0x41, 0x48)})
_MAX_OCTETS = 2 * 153 * splitting.MAX_SEGMENTS  # of UCS-2 that could fit SMS as GSM


def _is_plain_text(message: Message) -> bool:
    """Header elements may point into the text; ports and the rest hand it to a program, which may expect its octets."""
    return (
        message.coding in (alphabets.UCS2, alphabets.LATIN1, alphabets.ASCII)
        and message.message_class != _SIM_CLASS
        and message.protocol_id in _FOR_A_PERSON
        and not any(part.elements for part in message.parts)
        and not any(tag in HANDSET_TLVS for tag, _ in message.tlvs)
    )


def transliterate_message(message: Message) -> None:
    """Brings a whole message into the GSM alphabet, in place, and notes the changes in `replaced`.

    It changes nothing unless all the text then fits that alphabet, in no more segments than before.
    """
    if not _is_plain_text(message) or len(message.body) > _MAX_OCTETS:
        return
    if (result := transliterate(text_of(message) or "")) is None:
        return
    septets = gsm.encode(result.text)
    try:
        segments = len(splitting.split(septets, alphabets.GSM))
    except splitting.TooLong:
        return
    try:
        if segments > len(splitting.split(message.body, message.coding)):
            return
    except splitting.TooLong:
        pass  # it fits SMS only once it is transliterated
    first, *rest = message.parts
    message.parts = (Part(ids=first.ids, data=septets), *(Part(ids=part.ids, data=b"") for part in rest))
    message.coding, message.segments, message.replaced = alphabets.GSM, segments, result.replaced


def transliterated_event(message: Message) -> Noted:
    """The step in the timeline of a message that has `replaced`."""
    changes = [f"{old!r} became {new!r}" for old, new in message.replaced[:_MAX_LISTED]]
    if (more := len(message.replaced) - _MAX_LISTED) > 0:
        changes.append(f"and {more} more")
    summary = MessageSummary.of(message)
    return Noted(summary=summary, at=message.accepted_at, event="transliterated", detail=", ".join(changes))
