"""What a data_coding means (SMPP 5.2.19 below 0x10, TS 23.038 chapter 4 above), and transcoding.

A body is kept as the sender's octets, with GSM unpacked, and with a `coding` whose meaning does not depend on any
peer. That is an alphabet's number in SMPP, or else a data_coding that says more than the alphabet and the message
class, such as 0xC8 for a waiting voicemail. Those are sent on as they came, and `alphabet_of` gives their alphabet.
"""

from typing import Final, Literal

from gateway.text import east_asian, gsm

GSM: Final = 0
ASCII: Final = 1
LATIN1: Final = 3
BINARY: Final = 4
CYRILLIC: Final = 6
HEBREW: Final = 7
UCS2: Final = 8
NO_CLASS: Final = -1

# The two coding groups that can give a message class, and so the two spellings of a flash message.
GENERAL_GROUP: Final = 0x10
CLASS_GROUP: Final = 0xF0

AlphabetName = Literal["gsm", "latin1", "ascii"]
BY_NAME: Final = {"gsm": GSM, "latin1": LATIN1, "ascii": ASCII}
NAMES: Final = {coding: name for name, coding in BY_NAME.items()} | {
    BINARY: "binary",
    east_asian.JIS: "jis",
    CYRILLIC: "cyrillic",
    HEBREW: "hebrew",
    UCS2: "ucs2",
    9: "pictogram",
    east_asian.ISO_2022_JP: "iso-2022-jp",
    east_asian.EXTENDED_KANJI: "extended-kanji",
    east_asian.KS_C_5601: "ks-c-5601",
}

_CODECS = {ASCII: "ascii", LATIN1: "latin-1", UCS2: "utf-16-be"}
_STRICT_CODECS = {CYRILLIC: "iso8859-5", HEBREW: "iso8859-8"}


def _is_compressed(coding: int) -> bool:
    return coding & 0xA0 == 0x20


def alphabet_of(coding: int) -> int:
    """The alphabet of a coding group. A coding that is an alphabet, or is reserved or compressed, gives itself."""
    if coding < 0x10:
        return BINARY if coding == 2 else coding
    if coding < 0x80 and not _is_compressed(coding):
        return (GSM, BINARY, UCS2, coding)[coding >> 2 & 3]
    if coding >= CLASS_GROUP:
        return BINARY if coding & 4 else GSM
    if coding >= 0xC0:  # message waiting
        return UCS2 if coding >= 0xE0 else GSM
    return coding


def name_of(coding: int) -> str:
    return "compressed" if _is_compressed(coding) else NAMES.get(alphabet_of(coding), "reserved")


def read_data_coding(value: int, default: int) -> tuple[int, int]:
    """Returns (coding, message class). `default` is the peer's default alphabet, which only 0 stands for."""
    if value < 0x10:
        return value or default, NO_CLASS
    if value < 0x1C or CLASS_GROUP <= value < 0xF8:
        return alphabet_of(value), value & 3
    return value, NO_CLASS


def write_data_coding(coding: int, message_class: int, default: int, group: int = 0) -> int:
    """`group` is the wanted spelling of a class, if there is one. UCS-2 has only the general group's."""
    if message_class == NO_CLASS:
        return 0 if coding == default else coding
    if coding == UCS2:
        return GENERAL_GROUP | UCS2 | message_class
    if coding == BINARY:
        return (group or CLASS_GROUP) | BINARY | message_class
    return (group or GENERAL_GROUP) | message_class


def is_septets(coding: int) -> bool:
    """Whether a handset gets seven bits for each octet."""
    return alphabet_of(coding) in (GSM, ASCII)


def is_valid(data: bytes, coding: int) -> bool:
    """Whether a body could be transcoded. One in a coding that is always sent on as it came is valid."""
    if coding in (GSM, ASCII):
        return data.isascii()
    return coding != UCS2 or len(data) % 2 == 0


def decode(data: bytes, coding: int, tables: gsm.Tables = gsm.DEFAULT_TABLES) -> str | None:
    """None if the coding has no text, or the octets are not valid in it. Half a surrogate pair becomes U+FFFD."""
    alphabet = coding and alphabet_of(coding)
    if not is_valid(data, alphabet):
        return None
    if alphabet == GSM:
        return gsm.decode(data, tables)
    if alphabet in _CODECS:
        return data.decode(_CODECS[alphabet], "replace")
    if alphabet in east_asian.CODINGS:
        return east_asian.decode(data, alphabet)
    try:
        return data.decode(_STRICT_CODECS[alphabet]) if alphabet in _STRICT_CODECS else None
    except UnicodeDecodeError:
        return None


def encode(text: str, preferred: int = GSM) -> tuple[bytes, int]:
    """Returns (octets, coding): in the preferred alphabet if every character fits, else in UCS-2.

    No character is ever replaced.
    """
    try:
        return gsm.encode(text) if preferred == GSM else text.encode(_CODECS[preferred]), preferred
    except UnicodeEncodeError:
        return text.encode("utf-16-be"), UCS2


def transcode(data: bytes, coding: int, target: int) -> tuple[bytes, int]:
    """Re-encodes a body for a peer whose default alphabet is `target`. Only GSM, ASCII and Latin-1 ever change."""
    if coding == target or coding not in (GSM, ASCII, LATIN1):
        return data, coding
    text = decode(data, coding)
    return (data, coding) if text is None else encode(text, target)
