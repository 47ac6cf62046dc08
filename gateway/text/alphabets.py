"""What a data_coding means (SMPP 5.2.19 below 0x10, TS 23.038 chapter 4 above), and transcoding.

A body is kept as the sender's octets with a `coding`, whose meaning does not depend on any peer:
GSM (unpacked), ASCII, LATIN1, UCS2 or BINARY, or else a data_coding that we pass through untouched.
"""

from typing import Final, Literal

from gateway.text import gsm

GSM: Final = 0
ASCII: Final = 1
LATIN1: Final = 3
BINARY: Final = 4
UCS2: Final = 8
NO_CLASS: Final = -1

AlphabetName = Literal["gsm", "latin1", "ascii"]
BY_NAME: Final = {"gsm": GSM, "latin1": LATIN1, "ascii": ASCII}
NAMES: Final = {coding: name for name, coding in BY_NAME.items()} | {UCS2: "ucs2"}

_CODECS = {ASCII: "ascii", LATIN1: "latin-1", UCS2: "utf-16-be"}


def read_data_coding(value: int, default: int) -> tuple[int, int]:
    """Returns (coding, message class). `default` is the peer's default alphabet."""
    if value < 0x10:
        return value or default, NO_CLASS
    if value < 0x1C:
        return (default, BINARY, UCS2)[value >> 2 & 3], value & 3
    if 0xF0 <= value < 0xF8:
        return BINARY if value & 4 else default, value & 3
    return value, NO_CLASS


def write_data_coding(coding: int, message_class: int, default: int) -> int:
    if message_class == NO_CLASS:
        return 0 if coding == default else coding
    if coding == BINARY:
        return 0xF4 | message_class
    return (0x18 if coding == UCS2 else 0x10) | message_class


def is_septets(coding: int) -> bool:
    """Whether a handset gets seven bits for each octet: GSM, ASCII and message-waiting texts."""
    return coding in (GSM, ASCII) or 0xC0 <= coding < 0xE0


def is_valid(data: bytes, coding: int) -> bool:
    if coding in (GSM, ASCII):
        return data.isascii()
    return coding != UCS2 or len(data) % 2 == 0


def decode(data: bytes, coding: int) -> str | None:
    """None for a coding that is not text to us. Half a surrogate pair becomes U+FFFD."""
    if coding == GSM:
        return gsm.decode(data)
    return data.decode(_CODECS[coding], "replace") if coding in _CODECS else None


def encode(text: str, preferred: int = GSM) -> tuple[bytes, int]:
    """Returns (octets, coding): in the preferred alphabet if every character fits, else in UCS-2.

    No character is ever replaced.
    """
    try:
        return gsm.encode(text) if preferred == GSM else text.encode(_CODECS[preferred]), preferred
    except UnicodeEncodeError:
        return text.encode("utf-16-be"), UCS2


def transcode(data: bytes, coding: int, target: int) -> tuple[bytes, int]:
    """Re-encodes a body for a peer whose default alphabet is `target`. UCS-2 and binary bodies stay as they are."""
    if coding == target or coding not in (GSM, ASCII, LATIN1):
        return data, coding
    return encode(decode(data, coding) or "", target)
