"""The stored daily reports, shaped for charts and as CSV. The canary's messages are left out."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gateway.audit.facts import CANARY
from gateway.database.engine import Database
from gateway.registry.history import removed_by
from gateway.reports.export import write_csv
from gateway.reports.figures import DAY_MS, Day, Usage, costs_by_currency, day_of, start_of, summarise
from gateway.reports.invoices.files import table_csv
from gateway.reports.stored import load_days
from gateway.runtime.clock import iso_time

_COUNTRIES = 12
_ROWS = 100  # of a table on the page; the CSV has all


def _days_without_canary(database: Database, first: date, last: date) -> list[Day]:
    return [
        replace(
            day,
            usage=[row for row in day.usage if row.customer != CANARY],
            results=[row for row in day.results if row.provider != CANARY],
        )
        for day in load_days(database, first, last)
    ]


def _totals(rows: Sequence[Usage]) -> dict[str, Any]:
    costs = {currency: f"{cost:f}" for currency, cost in costs_by_currency(rows).items()}
    return {
        "messages": sum(row.messages for row in rows),
        "segments": sum(row.segments for row in rows),
        "unpriced_segments": sum(row.unpriced_segments for row in rows),
        "cost": next(iter(costs.values())) if len(costs) == 1 else None,
        "costs": costs,
    }


def _ranked(rows: Sequence[Usage], key: str) -> list[dict[str, Any]]:
    groups: dict[str, list[Usage]] = {}
    for row in rows:
        groups.setdefault(getattr(row, key), []).append(row)
    totals = [{"name": name, **_totals(group)} for name, group in groups.items()]
    return sorted(totals, key=lambda row: -row["messages"])


def _day(day: Day) -> dict[str, Any]:
    found = summarise(day.day, day.day, [day]).reconciliation
    delivered = found.outcomes.get("delivered", 0)
    failed, pending = sum(found.outcomes.values()) - delivered, found.in_flight + found.unresolved
    counts = {"delivered": delivered, "failed": failed, "pending": pending}
    return {"day": day.day, **counts, "overdue": sum(row.overdue for row in day.results), **_totals(day.usage)}


def _incomplete(days: Sequence[Day]) -> list[dict[str, Any]]:
    """The days that had not ended when their report was made."""
    return [{"day": day.day, "as_of": day.as_of} for day in days if day.as_of < start_of(day.day) + DAY_MS]


def file_name(database: Database, stem: str, first: date, last: date) -> str:
    """It names the span, and says if a day in it was incomplete, as the file outlives the page that says so."""
    cut = _incomplete(load_days(database, first, last))
    mark = f"_incomplete_as_of_{iso_time(cut[-1]['as_of'])[:16].replace(':', '')}Z" if cut else ""
    return f"{stem}_{first}_{last}{mark}.csv"


def customer_usage(database: Database, customer: str, generation: int, first: date, last: date) -> bytes:
    """By day and country. It names no provider and no cost, so the customer can be sent it.

    Daily reports go by name, so the days on which a removed namesake could send are left out.
    """
    if generation:
        first = max(first, day_of(removed_by(database, "customers", customer) + DAY_MS))
    totals: dict[tuple[date, str], Counter[str]] = {}
    for day in load_days(database, first, last):
        for row in (row for row in day.usage if row.customer == customer):
            counts = {"messages": row.messages, "segments": row.segments - row.resent_segments}
            totals.setdefault((day.day, row.country), Counter()).update(counts)
    rows = ((*key, counts["messages"], counts["segments"]) for key, counts in sorted(totals.items()))
    return table_csv(("day", "country", "messages", "segments"), rows)


def quality_by_country(database: Database, provider: str, first: date, last: date) -> list[dict[str, Any]]:
    """The provider's busiest countries, each with its delivery rate on every day that has one."""
    countries: dict[str, dict[str, Any]] = {}
    for day in load_days(database, first, last):
        own = replace(day, usage=[], results=[row for row in day.results if row.provider == provider])
        for row in summarise(day.day, day.day, [own]).quality:
            found = countries.setdefault(row.country, {"country": row.country, "messages": 0, "days": {}})
            found["messages"] += row.messages
            found["days"][day.day.isoformat()] = row.delivery_rate
    return sorted(countries.values(), key=lambda found: -found["messages"])[:_COUNTRIES]


def charts(database: Database, first: date, last: date) -> dict[str, Any]:
    days = _days_without_canary(database, first, last)
    report = summarise(first, last, days)
    return {
        "first": first,
        "last": last,
        "days": [_day(day) for day in days],
        "totals": _totals(report.usage),
        "by": {key: _ranked(report.usage, key) for key in ("customer", "provider", "country")},
        "quality": sorted(report.quality, key=lambda row: -row.messages)[:_ROWS],
        "reconciliation": replace(report.reconciliation, exceptions=report.reconciliation.exceptions[:_ROWS]),
        "warnings": report.warnings,
        "made_at": report.as_of,
        "incomplete": _incomplete(days),
    }


def csv(database: Database, table: str, first: date, last: date) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        files = write_csv(summarise(first, last, _days_without_canary(database, first, last)), Path(folder))
        return next(file for file in files if file.name.startswith(table)).read_bytes()
