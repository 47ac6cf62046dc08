"""The records on `erasures`, and the rules by which a telephone number is recognised and replaced. No I/O."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Final

import phonenumbers
from msgspec import msgpack

from gateway.model.numbers import ERASED_DIGIT, country_of, to_national
from gateway.model.records import MAX_VALIDITY_MS, Record

# How long after an erasure a message from before it can still give rise to records: its validity, and a day.
LATE_RECORDS_MS: Final = MAX_VALIDITY_MS + 86_400_000
MIN_ERASED_DIGITS: Final = 3
_TAIL = 4  # digits at the end, which every spelling of a number has

_NUMBER = re.compile(r"\+?[0-9]{4,}")


class Erasure(Record, tag="erasure/1"):
    """An operator's order to replace a number in all messages that were accepted until `at`."""

    id: str
    number: str  # international digits
    stand_in: str
    at: int
    author: str


class ArchiveErased(Record, tag="archive-erased/1"):
    """The streaming driver's word that the archive no longer holds the number of an erasure."""

    id: str
    files: int  # that it wrote anew


decode_erasure = msgpack.Decoder(Erasure | ArchiveErased).decode


def stand_in_for(number: str, priced_digits: int) -> str:
    """The number with as few digits left as keep its country, and its longest prefix that has had a price."""
    most = len(number) - MIN_ERASED_DIGITS
    masks = (number[:kept].ljust(len(number), ERASED_DIGIT) for kept in range(min(priced_digits, most), most + 1))
    shortest = len(str(_calling_code(number)))
    fitting = (
        mask for mask in masks if mask.index(ERASED_DIGIT) >= shortest and country_of(mask) == country_of(number)
    )
    return next(fitting, number[:most].ljust(len(number), ERASED_DIGIT))


def _calling_code(number: str) -> int:
    codes = (int(number[:length]) for length in (1, 2, 3))
    return next((code for code in codes if code in phonenumbers.COUNTRY_CODE_TO_REGION_CODE), 0)


def significant_digits(number: str) -> str:
    """What is left without the calling code. Nearly every spelling ends with these."""
    code = _calling_code(number)
    return number[len(str(code)) :] if code else number


@lru_cache(maxsize=10_000)
def spellings_of(number: str) -> frozenset[str]:
    """The digits as they may be stored. A national form that is also somebody's international number is left out."""
    country = country_of(number)
    national = to_national(number, country) if country in phonenumbers.SUPPORTED_REGIONS and country else None
    others = {f"00{number}", f"011{number}", significant_digits(number), national or number}
    return frozenset({number} | {digits for digits in others if not _is_a_number(digits)})


def _is_a_number(digits: str) -> bool:
    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(f"+{digits}"))
    except phonenumbers.NumberParseException:
        return False


class Eraser:
    """Replaces the numbers of some erasures in text."""

    def __init__(self, erasures: Iterable[Erasure]) -> None:
        self.erasures = list(erasures)
        self._by_tail: dict[str, list[Erasure]] = {}
        for erasure in self.erasures:
            self._by_tail.setdefault(erasure.number[-_TAIL:], []).append(erasure)

    def hints(self) -> list[str]:
        """Digits of which any text with an erased number holds one, for a quick search."""
        spellings = {spelling for erasure in self.erasures for spelling in spellings_of(erasure.number)}
        shortest = {significant_digits(erasure.number) for erasure in self.erasures}
        return sorted(shortest | {s for s in spellings if not any(s[n:] in shortest for n in range(len(s)))})

    def masked(self, text: str, accepted_at: int) -> str:
        """The text of a record about a message that was accepted at that time, with stand-ins for erased numbers."""
        return _NUMBER.sub(lambda found: self._replacement(found[0], accepted_at), text)

    def _replacement(self, typed: str, accepted_at: int) -> str:
        digits = typed.removeprefix("+")
        for erasure in self._by_tail.get(digits[-_TAIL:], ()):
            # A route may have put a technical prefix before it.
            is_prefixed = digits.endswith(erasure.number) and not _is_a_number(digits)
            if accepted_at <= erasure.at and (digits in spellings_of(erasure.number) or is_prefixed):
                return erasure.stand_in
        return typed
