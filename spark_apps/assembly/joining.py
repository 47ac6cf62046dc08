"""Makes one message of the parts that came. No I/O, no clock."""

from msgspec.structs import replace

from gateway.model.conversion import text_of
from gateway.model.records import Message, Part
from gateway.text import alphabets, shifting

MAX_IDS_A_PART = 16


def join(parts: dict[int, Message]) -> Message:
    """Joins parts, given by number, into one message.

    Its fields are the first part's, except that any part can ask for a receipt or set an earlier expiry. Parts in
    different codings are all converted to UCS-2, or marked binary if one is not text.
    """
    ordered = [parts[number] for number in sorted(parts)]
    whole = replace(ordered[0], parts=tuple([m.parts[0] for m in ordered]), segments=len(ordered))
    for m in ordered[1:]:
        whole.receipt = whole.receipt or m.receipt
        whole.intermediate = whole.intermediate or m.intermediate
        if m.explicit_validity and (not whole.explicit_validity or m.expires_at < whole.expires_at):
            whole.expires_at, whole.explicit_validity = m.expires_at, True
    if any(m.coding != whole.coding for m in ordered):
        converted = [part for m in ordered if (part := _in_ucs2(m)) is not None]
        if len(converted) == len(ordered):
            whole.coding, whole.parts = alphabets.UCS2, tuple(converted)
        else:
            whole.coding = alphabets.BINARY
    return whole


def _in_ucs2(message: Message) -> Part | None:
    part = message.parts[0]
    if (text := text_of(message)) is None:
        return None
    # UCS-2 keeps its octets, as it may end in half a surrogate pair.
    data = part.data if alphabets.alphabet_of(message.coding) == alphabets.UCS2 else text.encode("utf-16-be")
    return Part(ids=part.ids, data=data, elements=shifting.without_tables(part.elements))


def merge_repeat(held: Message, again: Message) -> bool:
    """Adds the id of a part that was sent again to its first copy. False if it is another message's part."""
    first, second = held.parts[0], again.parts[0]
    if (first.data, first.elements) != (second.data, second.elements):
        return False
    ids = tuple(dict.fromkeys(first.ids + second.ids))
    if len(ids) > MAX_IDS_A_PART:
        return False
    first.ids, held.receipt = ids, held.receipt or again.receipt
    return True
