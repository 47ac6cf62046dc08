"""SMPP's Japanese and Korean codings (5.2.19), in which a character takes a varying number of octets.

SMPP names a character set for each, but not how it is written as octets. The usual form is read first. Another is
taken only on evidence: an escape sequence, octets that the usual form does not allow, or kana where it shows none.
"""

import codecs
import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Final, NamedTuple

JIS: Final = 5
ISO_2022_JP: Final = 10
EXTENDED_KANJI: Final = 13
KS_C_5601: Final = 14

_BARE_JIS = "bare"  # JIS X 0208 as pairs of 7-bit octets: EUC-JP without its high bits
_SHIFTING = "iso2022_jp_ext"
# By data_coding, the usual form first. cp932 and cp949 add vendors' characters to Shift JIS and EUC-KR.
_FORMS = {
    JIS: ("shift_jis", "cp932", "euc_jp", _BARE_JIS),
    ISO_2022_JP: (_SHIFTING,),
    EXTENDED_KANJI: ("euc_jp", "shift_jis", "cp932"),
    KS_C_5601: ("cp949",),
}
CODINGS: Final = frozenset(_FORMS)

_SET_HIGH_BIT = bytes(octet | 0x80 for octet in range(256))
_TWO_KANA = re.compile("[\u3041-\u30ff][^\u3041-\u30ff]*[\u3041-\u30ff]")


class _Reading(NamedTuple):
    """A body's text, and the codec that gave it from `octets`, which are as many as the body's."""

    text: str
    codec: str
    octets: bytes


def _readings(data: bytes, coding: int) -> Iterator[_Reading]:
    shifts = coding != KS_C_5601 and (b"\x1b$" in data or b"\x1b(" in data)
    for form in (_SHIFTING,) if shifts else _FORMS[coding]:
        if form == _BARE_JIS and not data.isascii():
            continue
        codec, octets = ("euc_jp", data.translate(_SET_HIGH_BIT)) if form == _BARE_JIS else (form, data)
        try:
            text = octets.decode(codec)
        except UnicodeDecodeError:
            continue
        # After an escape sequence that it does not know, Python's ISO 2022 codec passes any octets on as Latin-1.
        if "\x1b" not in text:
            yield _Reading(text=text, codec=codec, octets=octets)


def _read(data: bytes, coding: int) -> _Reading | None:
    readings = list(_readings(data, coding))
    return next((r for r in readings if _TWO_KANA.search(r.text)), readings[0] if readings else None)


def decode(data: bytes, coding: int) -> str | None:
    """None if the octets are valid in none of the coding's forms."""
    reading = _read(data, coding)
    return None if reading is None else reading.text


def cut(data: bytes, coding: int, room: int) -> list[bytes] | None:
    """Pieces of at most `room` octets that can each be read alone. None if that cannot be done."""
    if (reading := _read(data, coding)) is None:
        return None
    if reading.codec == _SHIFTING:
        return _cut_shifting(reading.text, room)
    pieces, start = [], 0
    while start < len(data):
        decoder = codecs.getincrementaldecoder(reading.codec)()
        decoder.decode(reading.octets[start : start + room])
        end = start + room - len(decoder.getstate()[0])
        if end <= start:
            return None
        pieces.append(data[start:end])
        start = end
    return pieces


def _cut_shifting(text: str, room: int) -> list[bytes] | None:
    """Each piece is written anew, as it must begin with its own escape sequence, and shift back at its end."""
    pieces, start = [], 0
    while rest := text[start : start + room]:
        count = bisect_right(range(1, len(rest) + 1), room, key=lambda n: len(rest[:n].encode(_SHIFTING)))
        if not count:
            return None
        pieces.append(rest[:count].encode(_SHIFTING))
        start += count
    return pieces or None
