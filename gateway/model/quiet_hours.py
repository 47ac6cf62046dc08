"""Quiet hours: the part of each day, by the clock at the destination, in which bulk is not sent. No I/O, no clock."""

import re
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo

import phonenumbers
from pydantic import AfterValidator

from gateway.model.addresses import INTERNATIONAL, NATIONAL
from gateway.model.numbers import digits_of, from_national

_MINUTE_MS = 60_000
_MAX_SHORT_CODE = 6  # digits
_DECIDING = 5  # the digits by which a number is told to be a mobile
_TIME = r"(\d{1,2})(?:[:.h]?(\d\d)(?::00)?)? ?(?:([ap])\.?m\.?)?"
_SPAN = re.compile(f"{_TIME} ?(?:-|\N{EN DASH}|to) ?{_TIME}", re.ASCII)


def _time_of_day(hour: str, minute: str | None, half: str | None) -> time:
    if half and not 1 <= int(hour) <= 12:
        raise ValueError
    hours = int(hour) % 12 + (12 if half == "p" else 0) if half else int(hour)
    return time(0 if hours == 24 and not int(minute or 0) else hours, int(minute or 0))


def _checked(typed: str) -> str:
    """In the one spelling, 21:00-08:00."""
    try:
        match = _SPAN.fullmatch(" ".join(typed[:100].lower().split()))
        if match is None or bool(match[3]) != bool(match[6]):  # "9-8am" may begin at either nine
            raise ValueError
        start, end = _time_of_day(*match.groups()[:3]), _time_of_day(*match.groups()[3:])
    except ValueError:
        raise ValueError("write when they begin and end, such as 21:00-08:00") from None
    if start == end:
        raise ValueError("they begin when they end, so bulk would never be sent")
    return f"{start:%H:%M}-{end:%H:%M}"


QuietHours = Annotated[str, AfterValidator(_checked)]


def end_of_quiet(hours: str, destination: str, home: str | None, at_ms: int, ton: int = INTERNATIONAL) -> int:
    """The first time from `at_ms` on at which bulk may go to this number.

    That is when it is quiet in none of the time zones where the number may be or, if that never happens, in the
    fewest. Short codes and national numbers are in the country `home`. A number with no known zone has no quiet hours.
    """
    digits = digits_of(destination)
    is_national = ton == NATIONAL or digits[:1] == "0"
    if home and digits == destination and (is_national or ton != INTERNATIONAL):
        digits = from_national(digits, home, surely_national=is_national) or digits
    zones = _zones_of(digits) if len(digits) > _MAX_SHORT_CODE else _zones_of_country(home)
    return max(at_ms, _first_allowed_ms(hours, zones, at_ms // _MINUTE_MS))


def _zones_of(digits: str) -> tuple[str, ...]:
    # Imported here, as most nodes never need it. The library's own look-up parses the number, which is slow.
    from phonenumbers.tzdata import TIMEZONE_DATA, TIMEZONE_LONGEST_PREFIX

    for length in range(TIMEZONE_LONGEST_PREFIX, 0, -1):
        if zones := TIMEZONE_DATA.get(digits[:length]):
            return TIMEZONE_DATA.get(_code_if_nationwide(digits[:_DECIDING], len(digits)), zones)
    return ()


@lru_cache(maxsize=50_000)
def _code_if_nationwide(head: str, length: int) -> str:
    """The calling code of a mobile number that may be anywhere in that code's main country, or else "".

    The data puts every Australian mobile in Sydney, which would end Perth's night at five.
    """
    try:
        number = phonenumbers.parse("+" + head.ljust(length, "5"))
    except phonenumbers.NumberParseException:
        return ""
    code, kind = number.country_code or 0, phonenumbers.number_type(number)
    if kind != phonenumbers.PhoneNumberType.MOBILE or phonenumbers.is_number_type_geographical(kind, code):
        return ""
    is_main = phonenumbers.region_code_for_number(number) == phonenumbers.region_code_for_country_code(code)
    return str(code) if is_main else ""


@lru_cache(maxsize=300)
def _zones_of_country(country: str | None) -> tuple[str, ...]:
    """Those of its ordinary numbers. Its calling code would also give those of the countries that share the code."""
    example = phonenumbers.example_number(country) if country else None
    return _zones_of(f"{example.country_code}{phonenumbers.national_significant_number(example)}") if example else ()


@lru_cache(maxsize=4096)
def _first_allowed_ms(hours: str, zone_names: tuple[str, ...], minute: int) -> int:
    start, end = map(time.fromisoformat, hours.split("-"))
    zones, now = [ZoneInfo(name) for name in zone_names], datetime.fromtimestamp(minute * 60, UTC)

    def quiet_zones(moment: datetime) -> int:
        clocks = [moment.astimezone(zone).time() for zone in zones]
        return sum(start <= clock < end if start < end else not end <= clock < start for clock in clocks)

    if not quiet_zones(now):
        return minute * _MINUTE_MS
    mornings = {
        datetime.combine(now.astimezone(zone).date() + timedelta(days=days), end, zone).astimezone(UTC)
        for zone in zones
        for days in (0, 1)
    }
    best = min([now, *sorted(moment for moment in mornings if moment > now)], key=quiet_zones)
    return int(best.timestamp()) * 1000
