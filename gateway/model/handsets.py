"""Which handset an address means, however it is spelt. No I/O.

Over SMPP a recipient is kept as it came, which may be with a plus, with 00, in national form, or with a trunk zero
after the country code. An opt-out has to hold for all of them.
"""

import re
from functools import cache

import phonenumbers

from gateway.model.addresses import INTERNATIONAL, NATIONAL
from gateway.model.customer import Customer
from gateway.model.numbers import country_of, digits_of, from_national

_SHORTEST = 7  # anything shorter is a short code
_LONGEST_NATIONAL = 11  # without a trunk zero
_NOT_DIGITS = re.compile(r"[^0-9]")


@cache
def _codes_with_trunk_zero() -> frozenset[str]:
    """Such as "440". Italy is not among them: its leading zeros are part of the number."""
    return frozenset(
        f"{code}0"
        for code, regions in phonenumbers.COUNTRY_CODE_TO_REGION_CODE.items()
        if phonenumbers.ndd_prefix_for_region(regions[0], True) == "0"
    )


def _without_trunk_zero(digits: str) -> str:
    for length in (3, 4):
        if digits[:length] in _codes_with_trunk_zero():
            return digits[: length - 1] + digits[length:]
    return digits


def home_country(customer: Customer) -> str | None:
    """In which its national numbers are read: its `country`, or else that of its first whole number."""
    if customer.country or not customer.numbers:
        return customer.country
    whole = next((number for number in customer.numbers[:10] if len(number) > 8), None)
    return whole and country_of(whole)


def spellings(address: str, ton: int, country: str | None) -> tuple[str, ...]:
    """Every number under which a recipient could be listed. `country` is the one in which it may be national."""
    digits = address if address.isdecimal() else _NOT_DIGITS.sub("", address)
    is_marked = address[:1] == "+" or digits[:2] == "00"
    if is_marked:
        digits = digits_of(digits)
    found = (digits, _without_trunk_zero(digits)) if "0" in digits[2:4] else (digits,)
    if country and not is_marked and (national := _national_reading(digits, ton, country)):
        return (*found, national)
    return found


@cache
def _calling_code(country: str) -> str:
    return str(phonenumbers.country_code_for_region(country))


def _national_reading(digits: str, ton: int, country: str) -> str | None:
    longest = _LONGEST_NATIONAL - digits.startswith(_calling_code(country))
    if ton != NATIONAL and digits[:1] != "0" and len(digits) > longest:
        return None
    return from_national(digits, country, surely_national=True)


def sender_numbers(address: str, ton: int, customer: Customer) -> tuple[str, ...]:
    """The numbers to list for the handset that sent a reply: two if it can be read two ways, and none if it is none."""
    if not re.fullmatch(r"\+?[0-9]{1,20}", address):
        return ()
    digits, country = digits_of(address), home_country(customer)
    found: tuple[str, ...] = (digits,)
    if digits == address and country and (national := _national_reading(digits, ton, country)):
        if digits[0] == "0" or ton == NATIONAL:
            found = (national,)
        elif sure := from_national(digits, country, surely_national=False):
            found = (sure,)
        elif ton != INTERNATIONAL:
            found = (digits, national)
    return tuple(number for number in found if len(number) >= _SHORTEST)
