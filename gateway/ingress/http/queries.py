"""The query string of a search in the native API."""

import re
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from gateway.model.config import Customer
from gateway.model.numbers import MAX_TYPED, searchable
from gateway.model.outcomes import STATUSES
from gateway.tracking.search import MAX_PAGE, Query

_MAX_PARAMETERS = 50


def parse_instant(text: str) -> int:
    """ISO 8601, in UTC unless it says otherwise. Raises ValueError."""
    # An unescaped plus in a query string arrives as a space.
    at = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text))
    return round((at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp() * 1000)


def read_query(customer: Customer, text: str) -> Query:
    """Raises ValueError."""
    given = dict(parse_qsl(text, max_num_fields=_MAX_PARAMETERS))
    names = ("number", "status", "since", "until", "cursor", "limit")
    if unknown := given.keys() - names:
        raise ValueError(f"there is no parameter `{min(unknown)[:MAX_TYPED]}`; choose from {', '.join(names)}")
    if overlong := [name for name, value in given.items() if len(value) > MAX_TYPED]:
        raise ValueError(f"`{overlong[0]}` is longer than {MAX_TYPED} characters")
    if given.get("status", STATUSES[0]) not in STATUSES:
        raise ValueError(f"`status` must be one of {', '.join(STATUSES)}")
    limit = given.get("limit", "50")
    if not limit.isdecimal() or not 1 <= int(limit) <= MAX_PAGE:
        raise ValueError(f"`limit` must be from 1 to {MAX_PAGE}")
    try:
        since, until = (parse_instant(given[name]) if name in given else None for name in ("since", "until"))
    except ValueError:
        raise ValueError("`since` and `until` must be ISO 8601 times, such as 2026-01-31T12:00:00Z") from None
    number = searchable(given["number"], customer.country) if "number" in given else None
    return Query(
        customer=customer.name,
        number=number,
        status=given.get("status"),
        since_ms=since,
        until_ms=until,
        cursor=given.get("cursor"),
        limit=int(limit),
    )
