"""National language tables in a message: the header elements that name them, and the choice of which to send with.

The elements are in TS 23.040, 9.2.3.24.15 and 16. They hold for the segment that carries them, and for GSM text only.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from gateway.text import alphabets, gsm, splitting, udh
from gateway.text.gsm import DEFAULT_TABLES, Tables
from gateway.text.national import DEFAULT, LANGUAGES, LOCKING, SINGLE

_SINGLE_SHIFT, _LOCKING_SHIFT = 0x24, 0x25


def tables_of(elements: bytes) -> Tables:
    """The tables that header elements name. An element that names no table is ignored, and the last one counts."""
    if not elements:
        return DEFAULT_TABLES
    locking = single = DEFAULT
    for element in udh.each_element(elements):
        if len(element) == 3 and element[0] == _LOCKING_SHIFT and element[2] in LOCKING:
            locking = element[2]
        elif len(element) == 3 and element[0] == _SINGLE_SHIFT and element[2] in SINGLE:
            single = element[2]
    return Tables(locking=locking, single=single)


def elements_of(tables: Tables) -> bytes:
    named = ((_SINGLE_SHIFT, tables.single), (_LOCKING_SHIFT, tables.locking))
    return b"".join(bytes((kind, 1, language)) for kind, language in named if language != DEFAULT)


def without_tables(elements: bytes) -> bytes:
    return b"".join(e for e in udh.each_element(elements) if e[0] not in (_SINGLE_SHIFT, _LOCKING_SHIFT))


def decode_parts(parts: Sequence[tuple[bytes, bytes]], coding: int) -> str | None:
    """The text of parts, which are (header elements, data). A character may be cut between two of them."""
    if alphabets.alphabet_of(coding) != alphabets.GSM:
        return alphabets.decode(b"".join([data for _, data in parts]), coding)
    texts = []
    for tables, run in groupby(parts, lambda part: tables_of(part[0])):
        text = alphabets.decode(b"".join([data for _, data in run]), coding, tables)
        if text is None:
            return None
        texts.append(text)
    return "".join(texts)


def _choices(languages: Iterable[str]) -> Iterator[Tables]:
    """Single shift alone comes first, as a handset without the tables then still shows most of the text."""
    numbers = [LANGUAGES[name] for name in languages]
    yield from (Tables(single=number) for number in numbers)
    for number in numbers:
        if number in LOCKING:
            yield Tables(locking=number)
            yield Tables(locking=number, single=number)


def encode(text: str, languages: Iterable[str], concatenation_octets: int) -> tuple[bytes, bytes] | None:
    """(header elements, septets) in the tables of those languages that give the fewest segments.

    None if the text needs no tables, if none hold it, or if UCS-2 takes fewer segments.
    """
    needed = set(text)
    if needed <= gsm.characters():
        return None

    def segments(data: bytes, coding: int, elements: bytes) -> int:
        try:
            return len(splitting.split(data, coding, len(elements), concatenation_octets))
        except splitting.TooLong:
            return splitting.MAX_SEGMENTS + 1

    ways = [(elements_of(t), gsm.encode(text, t)) for t in _choices(languages) if needed <= gsm.characters(t)]
    if not ways:
        return None
    counts = [segments(septets, alphabets.GSM, elements) for elements, septets in ways]
    if min(counts) > segments(text.encode("utf-16-be"), alphabets.UCS2, b""):
        return None
    return ways[counts.index(min(counts))]
