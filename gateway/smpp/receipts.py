"""Delivery receipts: the TLVs (5.3.2) and the conventional text (appendix B)."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from msgspec import Struct

from gateway.smpp import constants as c
from gateway.smpp.codec import ShortMessage, decode_string, encode_string

STATES = {
    "ENROUTE": 1,
    "DELIVRD": 2,
    "EXPIRED": 3,
    "DELETED": 4,
    "UNDELIV": 5,
    "ACCEPTD": 6,
    "UNKNOWN": 7,
    "REJECTD": 8,
}
_BY_NUMBER = {number: name for name, number in STATES.items()}
_SPELLINGS = {
    "DELIVERED": "DELIVRD",
    "UNDELIVERED": "UNDELIV",
    "UNDELIVERABLE": "UNDELIV",
    "FAILED": "UNDELIV",
    "REJECTED": "REJECTD",
    "ACCEPTED": "ACCEPTD",
} | {str(number): name for number, name in _BY_NUMBER.items()}

_QUOTE = re.compile(r"(?<![^\s,;])text:", re.IGNORECASE)
_NAME = r"(?:(?:submit|done) date|\w+):"
_FIELD = re.compile(
    r"(?<![^\s,;])(id|stat|err|done[ _]date):"
    # A value may follow a space, but an empty value must not swallow the next field's name.
    rf"(?: (?!{_NAME}))?"
    # A comma or semicolon belongs to the value, unless it ends the field.
    rf"([^\s\x00,;]*(?:[,;](?![\s\x00]|$|{_NAME})[^\s\x00,;]*)*)",
    re.IGNORECASE,
)


class Receipt(Struct, frozen=True, gc=False):
    """A provider's delivery receipt, parsed.

    `state` is a key of STATES where we know the spelling. `done` is the provider's date, unparsed.
    """

    message_id: str
    state: str
    error: str = ""
    done: str = ""
    text_id: str = ""  # the id in the text, which a TLV overrides as `message_id`


def is_receipt(m: ShortMessage) -> bool:
    return bool(m.esm_class & (c.ESM_RECEIPT | c.ESM_INTERMEDIATE))


def parse_receipt(m: ShortMessage) -> Receipt | None:
    """None when neither the TLVs nor the text give an id and a state."""
    # What follows "text:" is the sender's own, and may imitate any field.
    head = _QUOTE.split(m.data.decode("latin-1"), 1)[0]
    fields = {name[:4].lower(): value for name, value in _FIELD.findall(head)}
    message_id, state, error = fields.get("id", ""), fields.get("stat", "").upper(), fields.get("err", "")
    for tag, value in m.tlvs:
        if tag == c.TLV_RECEIPTED_MESSAGE_ID:
            message_id = decode_string(value) or message_id
        elif tag == c.TLV_MESSAGE_STATE:
            state = _BY_NUMBER.get(int.from_bytes(value), state)
        elif tag == c.TLV_NETWORK_ERROR and not error and len(value) == 3:
            error = f"{int.from_bytes(value[1:]):03}"
    if not message_id or not state:
        return None
    done, text_id = fields.get("done", "")[:32], fields.get("id", "")[:128]
    return Receipt(
        message_id=message_id[:128],
        state=_SPELLINGS.get(state, state[:32]),
        error=error[:32],
        done=done,
        text_id=text_id,
    )


@lru_cache(maxsize=256)
def _date(minute: int) -> str:
    return f"{datetime.fromtimestamp(minute * 60, UTC):%y%m%d%H%M}"


def build_receipt(
    source: str, destination: str, message_id: str, state: str, error: int, submitted_ms: int, done_ms: int
) -> ShortMessage:
    """`source` and `destination` are the receipt's own: the reverse of the message's."""
    text = (
        f"id:{message_id} sub:001 dlvrd:{'001' if state == 'DELIVRD' else '000'} "
        f"submit date:{_date(submitted_ms // 60_000)} done date:{_date(done_ms // 60_000)} "
        f"stat:{state} err:{error:03} text:"
    )
    tlvs = (
        (c.TLV_RECEIPTED_MESSAGE_ID, encode_string(message_id)),
        (c.TLV_MESSAGE_STATE, bytes((STATES[state],))),
    )
    return ShortMessage(source, destination, text.encode("latin-1"), esm_class=c.ESM_RECEIPT, tlvs=tlvs)
