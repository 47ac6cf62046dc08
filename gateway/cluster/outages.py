"""Why a provider's connection is down, since when, and its next try, as the reason in a heartbeat.

It is a sentence, so whatever shows a unit's reason shows all three, in any release.
"""

import re
from datetime import UTC, datetime
from typing import NamedTuple

_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
_OUTAGE = re.compile(rf"(.*) \(since ({_TIME}), next try ({_TIME})\)", re.DOTALL)


class Outage(NamedTuple):
    """The times are in RFC 3339, by the clock of the connection's node. They are None if the reason has none."""

    cause: str
    since: str | None = None
    next_try: str | None = None

    def __str__(self) -> str:
        return f"{self.cause} (since {self.since}, next try {self.next_try})" if self.since else self.cause


def outage(cause: str, *, since_ms: int, next_try_ms: int) -> Outage:
    since, next_try = (
        f"{datetime.fromtimestamp(ms // 1000, UTC):%Y-%m-%dT%H:%M:%SZ}" for ms in (since_ms, next_try_ms)
    )
    return Outage(cause=cause, since=since, next_try=next_try)


def parse_outage(reason: str) -> Outage:
    found = _OUTAGE.fullmatch(reason)
    return Outage(cause=found[1], since=found[2], next_try=found[3]) if found else Outage(cause=reason)
