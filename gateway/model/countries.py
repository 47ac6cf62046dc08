"""A number's country, cheaply enough to ask for every message. No I/O."""

from functools import lru_cache

import phonenumbers

from gateway.model.numbers import country_of

_REGIONS = {str(code): regions for code, regions in phonenumbers.COUNTRY_CODE_TO_REGION_CODE.items()}
# By a number's first three digits, where its calling code is one country's alone.
_BY_CODE = {
    start: regions[0]
    for start in map(str, range(100, 1000))
    for length in (1, 2, 3)
    if len(regions := _REGIONS.get(start[:length], ())) == 1
}
# Stands for short codes, and for whatever else has no country. ISO 3166 leaves this code to its users.
NO_COUNTRY = "ZZ"


def quick_country(digits: str) -> str:
    """Like `country_of`, whose cache is too small for traffic to many countries or to all of North America."""
    if not 7 <= len(digits) <= 15:
        return NO_COUNTRY
    # Under +1 and +7 the area code decides, and under the other shared codes up to six digits do.
    return _BY_CODE.get(digits[:3]) or _by_start(digits[: 4 if digits[0] in "17" else 6], len(digits))


@lru_cache(maxsize=50_000)
def _by_start(start: str, length: int) -> str:
    return country_of(start.ljust(length, "5")) or NO_COUNTRY
