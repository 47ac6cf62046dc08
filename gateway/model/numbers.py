"""Telephone numbers: as people type them, as routes match them, and their countries."""

import re
import unicodedata
from functools import lru_cache
from typing import Final, Literal

import phonenumbers

# How a provider wants international numbers written. "as-sent" is as the customer wrote them.
NumberFormat = Literal["international", "plus", "00", "national", "as-sent"]

# Of a number with its spaces, brackets and invisible marks. Unicode normalisation takes quadratic time.
MAX_TYPED: Final = 64

# Stands for each digit that erasure has taken from a number. `country_of` and price lists still place such a number.
ERASED_DIGIT: Final = "x"

_PUNCTUATION = re.compile(r"[\s().\-/‐-―−]")


class BadNumber(ValueError):
    """Text that is not a usable telephone number. The message says why."""


def digits_of(address: str) -> str:
    """The form in which addresses are matched and searched."""
    return address[1:] if address[:1] == "+" else address.removeprefix("00") or address


def short_code(typed: str) -> str | None:
    """The digits, if this is written as a short code is: 3 to 8 bare digits. Seven or eight may be a number too."""
    return typed if 3 <= len(typed) <= 8 and typed.isascii() and typed.isdecimal() else None


def recipient(typed: str, country: str | None = None) -> tuple[str, bool]:
    """Like `normalise`, but it also takes a short code. Returns the digits, and whether they are one.

    Digits that can be read as a whole number are that number.
    """
    if len(typed) <= 6 and short_code(typed) and not (country and _is_valid(typed, country)):
        return typed, True
    try:
        return normalise(typed, country), False
    except BadNumber:
        if country is not None and short_code(typed) and _is_valid_short(typed, country):
            return typed, True
        raise


def normalise(typed: str, country: str | None = None) -> str:
    """International digits, with no plus. A leading zero is national, and needs `country`."""
    if len(typed) > MAX_TYPED:
        raise BadNumber(f"it is longer than {MAX_TYPED} characters")
    if typed.isascii() and typed.isdecimal() and country is None and typed[0] != "0" and 7 <= len(typed) <= 15:
        return typed
    # Numbers copied from a phone come with invisible direction marks, and full-width digits.
    text = "".join(ch for ch in unicodedata.normalize("NFKC", typed) if unicodedata.category(ch) != "Cf")
    bare = _PUNCTUATION.sub("", text)
    if not re.fullmatch(r"\+?[0-9]+", bare):
        raise BadNumber("a number may hold only digits, a leading +, spaces, dashes, dots and brackets")
    if bare.startswith(("+", "00")):
        digits = _international("+" + digits_of(bare))
    elif country is not None:
        digits = _national_or_international(bare, country)
    elif bare.startswith("0") or text.lstrip().startswith("(") or re.fullmatch(r"\d{3}\D\d{3}\D\d{4}", text):
        raise BadNumber("it looks national, so its country is unknown; add the country code, as in +44")
    else:
        digits = _international("+" + bare)
    if not 7 <= len(digits) <= 15:
        raise BadNumber("an international number has 7 to 15 digits")
    return digits


def searchable(typed: str, country: str | None = None) -> str:
    """A typed address in the form that the store holds. Short codes and senders' names pass through."""
    typed = typed.strip()[: MAX_TYPED + 1]  # still longer than any stored address
    try:
        return normalise(typed, country)
    except BadNumber:
        return digits_of(typed.replace("\0", ""))


def from_national(digits: str, country: str, *, surely_national: bool) -> str | None:
    """The international form of digits from a provider. None for a short code, or if there are two readings."""
    head, tail = _masked(digits)
    found = _from_national(head + "5" * len(tail), country, surely_national)
    return found and found[: len(found) - len(tail)] + tail


def _masked(digits: str) -> tuple[str, str]:
    """The digits that decide how a number is read, and the rest. Looking up only the first makes the caches hit."""
    return (digits, "") if len(digits) <= 8 else (digits[:7], digits[7:])


@lru_cache(maxsize=50_000)
def _from_national(digits: str, country: str, surely_national: bool) -> str | None:
    if len(digits) < 7:
        number = _parse(digits, country) if surely_national and _is_valid(digits, country) else None
        is_mobile = number and phonenumbers.number_type(number) == phonenumbers.PhoneNumberType.MOBILE
        return _e164(number) if number and is_mobile else None
    if len(digits) <= 8 and _is_valid_short(digits, country) and not _is_valid(digits, country):
        return None
    if surely_national and (number := _parse(digits, country)) and _is_complete(number):
        return _e164(number)
    try:
        return _national_or_international(digits, country)
    except BadNumber:
        return None


def to_national(digits: str, country: str) -> str | None:
    """International digits as they are dialled within `country`. None for a number under another calling code."""
    head, tail = _masked(digits)
    found = _to_national(head + "5" * len(tail), country)
    return found and found[: len(found) - len(tail)] + tail


@lru_cache(maxsize=50_000)
def _to_national(digits: str, country: str) -> str | None:
    code = str(phonenumbers.country_code_for_region(country))
    if not digits.startswith(code):
        return None
    number = _parse("+" + digits)
    if number is None or not phonenumbers.is_valid_number(number):
        # The plans know no format for a range that is newer than they are. North America dials ten digits.
        trunk = "" if code == "1" else phonenumbers.ndd_prefix_for_region(country, True) or ""
        return trunk + digits[len(code) :]
    return re.sub(r"\D", "", phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL))


def _is_valid(digits: str, country: str) -> bool:
    """Whether the digits are a whole number as it is dialled in that country, with its trunk prefix if it has one."""
    number = _parse(digits, country)
    return bool(number and phonenumbers.is_valid_number(number) and to_national(_e164(number), country) == digits)


def _is_valid_short(digits: str, country: str) -> bool:
    number = _parse(digits, country)
    return number is not None and phonenumbers.is_valid_short_number_for_region(number, country)


def _parse(text: str, country: str | None = None) -> phonenumbers.PhoneNumber | None:
    try:
        return phonenumbers.parse(text, country)
    except phonenumbers.NumberParseException:
        return None


def _e164(number: phonenumbers.PhoneNumber) -> str:
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)[1:]


def _international(text: str) -> str:
    if text.startswith("+0"):
        raise BadNumber("no country code begins with 0")
    # Only a trunk prefix, as in +44 (0)20, needs the numbering plans, and they are slow.
    if "0" not in text[2:5]:
        return text[1:]
    number = _parse(text)
    return _e164(number) if number else text[1:]


def _is_complete(number: phonenumbers.PhoneNumber) -> bool:
    """Unlike is_possible_number, false for a local number that lacks its area code."""
    return phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE


def _national_or_international(bare: str, country: str) -> str:
    readings = [number for number in (_parse(bare, country), _parse("+" + bare)) if number]
    for test in (phonenumbers.is_valid_number, _is_complete):
        found = sorted({_e164(number) for number in readings if test(number)})
        if len(found) > 1:
            raise BadNumber(f"it could be +{found[0]} or +{found[1]}; write it with a + and its country code")
        if found:
            return found[0]
    raise BadNumber(f"it is neither a number in {country} nor an international one")


def country_of(digits: str) -> str | None:
    if len(digits) > MAX_TYPED:
        return None
    # The first seven digits decide the country, even under a shared calling code. Masking the rest makes the cache hit.
    return _country_of(digits[:7].ljust(len(digits), "5"))


@lru_cache(maxsize=50_000)
def _country_of(digits: str) -> str | None:
    number = _parse("+" + digits.replace(ERASED_DIGIT, "5"))
    if number is None or number.country_code is None:
        return None
    region = phonenumbers.region_code_for_number(number)
    return region or phonenumbers.region_code_for_country_code(number.country_code)
