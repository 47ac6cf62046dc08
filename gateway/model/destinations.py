"""The country that a message would reach, where a limit depends on it. No I/O.

`numbers.country_of` makes the best of any digits. Here, digits that a carrier could read in another way have no
country at all.
"""

import re
from functools import lru_cache

import phonenumbers

from gateway.model.addresses import INTERNATIONAL, ISDN, NATIONAL
from gateway.model.numbers import BadNumber, from_national, recipient, short_code
from gateway.model.records import Message

_REGIONS = {str(code): regions for code, regions in phonenumbers.COUNTRY_CODE_TO_REGION_CODE.items()}
_SHORTEST, _LONGEST = 7, 15


def settle_destination(message: Message, home: str | None) -> str | None:
    """The destination's country, or None if that is not certain. `home` is the country of national numbers.

    A number that has a country is made international in place, so that no provider can take it for a national one
    of its own. A short code stays as it is, and counts as in `home`.
    """
    typed, ton = message.destination, message.destination_ton
    if typed.startswith(("+", "00")):
        digits = typed.removeprefix("+") if typed[0] == "+" else typed[2:]
    elif ton != INTERNATIONAL and _is_short_code(typed, home):
        return home
    elif ton == NATIONAL or typed[0] == "0":
        digits = (home and from_national(typed, home, surely_national=True)) or ""
    elif ton != INTERNATIONAL and home:
        digits = from_national(typed, home, surely_national=False) or typed
    else:
        digits = typed
    if country := certain_country(digits):
        message.destination, message.destination_ton, message.destination_npi = digits, INTERNATIONAL, ISDN
    return country


def _is_short_code(typed: str, home: str | None) -> bool:
    try:
        return bool(short_code(typed)) and recipient(typed, home)[1]
    except BadNumber:
        return False


def certain_country(digits: str) -> str | None:
    """Of an international number without its plus. Countries that share a calling code are told apart."""
    code = next((digits[:length] for length in (1, 2, 3) if digits[:length] in _REGIONS), None)
    if code is None or not _SHORTEST <= len(digits) <= _LONGEST:
        return None
    # Only the deciding digits are looked up, which makes the cache hit. Under +1 they are the area code.
    deciding = len(code) + (3 if code == "1" or len(_REGIONS[code]) == 1 else 5)
    return _certain_country(code, digits[:deciding].ljust(len(digits), "5")[len(code) :])


@lru_cache(maxsize=100_000)
def _certain_country(code: str, national: str) -> str | None:
    regions = _REGIONS[code]
    plan = phonenumbers.PhoneMetadata.metadata_for_region(regions[0])
    if plan is None:
        return None  # satellite and other global services
    zeros = len(national) - len(national.lstrip("0"))
    number = phonenumbers.PhoneNumber(
        country_code=int(code),
        national_number=int(national),
        italian_leading_zero=bool(zeros),
        number_of_leading_zeros=zeros if zeros > 1 else None,
    )
    if phonenumbers.is_valid_number(number):
        return phonenumbers.region_code_for_number(number)
    # The plans do not know it. It may be in a new range, or it may be another country's number in disguise:
    trunk = plan.national_prefix or ""
    # behind a trunk prefix, or behind what dials abroad once a provider has taken off the calling code,
    if (trunk and national.startswith(trunk)) or any(
        re.match(plan.international_prefix or "00", dialled) for dialled in (national, trunk + national)
    ):
        return None
    # or before more digits, which some networks ignore.
    if len(regions) > 1 and not phonenumbers.is_possible_number(number):
        return None
    return phonenumbers.region_code_for_number(number) or regions[0]
