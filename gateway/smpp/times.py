"""SMPP's 16-character times (7.1.1), to and from milliseconds since the epoch."""

import re
from datetime import UTC, datetime, timedelta

_FORMAT = re.compile(r"(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(?:(\d)(\d\d)([-+R]))?", re.ASCII)
_DAY_S = 86_400


def parse_time(value: str, now_ms: int) -> int:
    """Raises ValueError. A relative month is 30 days; a bare 12-digit time is UTC."""
    match = _FORMAT.fullmatch(value)
    if not match:
        raise ValueError("an SMPP time is YYMMDDhhmmsstnnp")
    year, month, day, hour, minute, second, tenths, quarters = (int(n or 0) for n in match.groups()[:8])
    if match[9] == "R":
        days = year * 365 + month * 30 + day
        return now_ms + 1000 * (days * _DAY_S + hour * 3600 + minute * 60 + second)
    local = datetime(2000 + year, month, day, hour, minute, second, tzinfo=UTC)
    ahead = timedelta(minutes=15 * quarters) * (-1 if match[9] == "-" else 1)
    return int((local - ahead).timestamp()) * 1000 + tenths * 100


def absolute_time(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms // 1000, UTC):%y%m%d%H%M%S}{at_ms % 1000 // 100}00+"


def relative_time(span_ms: int) -> str:
    """Rounds up, because a zero period means the SMSC's default."""
    minutes, seconds = divmod(max(1, -(-span_ms // 1000)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    months, days = divmod(days, 30)
    return f"00{min(months, 99):02}{days:02}{hours:02}{minutes:02}{seconds:02}000R"
