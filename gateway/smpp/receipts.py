"""Delivery receipts: the TLVs (5.3.2) and the conventional text (appendix B)."""

import contextlib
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

MAX_TEXT = 1024  # characters of a receipt that are read; its fields come first

# Appendix B to the letter, which most receipts follow.
_CONVENTIONAL = re.compile(
    r"id:([\w-]+) sub:\d+ dlvrd:\d+ submit date:(\d+) done date:(\d+) stat:(\w+) err:(\w+)(?: |$)", re.ASCII
)
_QUOTE = re.compile(r"(?<![^\s,;])te?xt ?[:=]", re.IGNORECASE)
_NAME = r"(?:(?:submit|done) date|\w{1,32}):"
_FIELD = re.compile(
    r"(?<![^\s,;])(id|stat|err|(?:submit|done)[ _]?date):"
    # A value may follow a space, but an empty value must not swallow the next field's name.
    rf"(?: (?!{_NAME}))?"
    # A comma or semicolon belongs to the value, unless it ends the field.
    rf"([^\s\x00-\x1f,;]*(?:[,;](?![\s\x00]|$|{_NAME})[^\s\x00-\x1f,;]*)*)",
    re.IGNORECASE,
)
_ANY_FIELD = re.compile(r"(?<![^\s,;])\w+: ?\S*")
_LETTER = re.compile(r"[^\W\d]")
_DATE_FORMATS = {10: ("%y%m%d%H%M",), 12: ("%y%m%d%H%M%S", "%Y%m%d%H%M"), 14: ("%Y%m%d%H%M%S",)}


class Receipt(Struct, frozen=True, gc=False):
    """A provider's delivery receipt, parsed.

    `state` is a key of STATES where we know the spelling. `done` and `submitted` are the provider's dates, unparsed.
    """

    message_id: str
    state: str
    error: str = ""
    done: str = ""
    text_id: str = ""  # the id in the text, which a TLV overrides as `message_id`
    submitted: str = ""
    word: str = ""  # after stat:, in upper case
    number: int | None = None  # message_state, which overrides the word as `state` if SMPP 3.4 defines it


def is_receipt(m: ShortMessage) -> bool:
    """Whether its esm_class marks it as one."""
    return bool(m.esm_class & (c.ESM_RECEIPT | c.ESM_INTERMEDIATE))


def standard_state(word: str) -> str:
    """The key of STATES that an upper-case word or a number spells, or else the word itself."""
    return _SPELLINGS.get(word, word)


def read_fields(text: str, *, cut: bool = False) -> dict[str, str]:
    """The values of a receipt's text, by the first four letters of their names. `cut` says its end may be missing.

    The sender's own words follow the fields, with or without "text:", and may imitate any of them. So the first of
    each name counts, and no id or state is read from among words that follow the state or the error.
    """
    text, cut = text[:MAX_TEXT], cut or len(text) > MAX_TEXT
    if found := _CONVENTIONAL.match(text):
        return {"id": found[1], "subm": found[2], "done": found[3], "stat": found[4], "err": found[5]}
    head = _QUOTE.split(text, 1)[0]
    fields: dict[str, str] = {}
    end, quoting = 0, False
    for found in _FIELD.finditer(head):
        name, value, gap = found[1][:4].lower(), found[2], head[end : found.start()]
        if len(gap) > 1 and ("stat" in fields or "err" in fields):
            quoting = quoting or bool(_LETTER.search(_ANY_FIELD.sub("", gap)))
        end = found.end()
        # The beginning of an id, or of a state's number, is another id or state.
        is_partial = cut and end == len(text) and (name == "id" or (name == "stat" and value.isdecimal()))
        if not is_partial and not (quoting and name in ("id", "stat")):
            fields.setdefault(name, value)
    return fields


def parse_receipt(m: ShortMessage, fields: dict[str, str] | None = None) -> Receipt | None:
    """None when neither the TLVs nor the text give an id and a state. Give `fields` if the text is not plain ASCII."""
    if fields is None:
        fields = read_fields(m.data.decode("latin-1"))
    text_id, word, error = fields.get("id", ""), fields.get("stat", "").upper()[:32], fields.get("err", "")
    message_id, number = text_id, None
    for tag, value in m.tlvs:
        if tag == c.TLV_RECEIPTED_MESSAGE_ID:
            message_id = decode_string(value) or message_id
        elif tag == c.TLV_MESSAGE_STATE and 1 <= len(value) <= 4:
            number = int.from_bytes(value)
        elif tag == c.TLV_NETWORK_ERROR and not error and len(value) == 3:
            error = f"{int.from_bytes(value[1:]):03}"
    state = _SPELLINGS.get(word, word)
    if number is not None:
        state = _BY_NUMBER.get(number) or state or str(number)
    if not message_id or not state:
        return None
    return Receipt(
        message_id=message_id[:128],
        state=state,
        error=error[:32],
        done=fields.get("done", "")[:32],
        text_id=text_id[:128],
        submitted=fields.get("subm", "")[:32],
        word=word,
        number=number,
    )


@lru_cache(maxsize=4096)
def parse_date(date: str) -> int:
    """A receipt's date as if it were UTC, in milliseconds. Zero if it has no reading, or two."""
    digits = re.sub(r"[-:T]", "", date[:12] if re.fullmatch(r"\d{15}[-+]", date) else date.removesuffix("Z"))
    readings = []
    for layout in _DATE_FORMATS.get(len(digits), ()):
        with contextlib.suppress(ValueError):
            read = datetime.strptime(digits, layout).replace(tzinfo=UTC)
            # strptime also takes fields of one digit, so see that it read each in its place.
            if 2000 <= read.year < 2100 and f"{read:{layout}}" == digits:
                readings.append(int(read.timestamp()) * 1000)
    return readings[0] if len(readings) == 1 else 0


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
