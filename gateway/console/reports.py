"""The stored daily reports, shaped for charts and as CSV. The canary's messages are left out."""

import tempfile
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gateway.audit.facts import CANARY
from gateway.database.engine import Database
from gateway.reports.export import write_csv
from gateway.reports.figures import Day, Usage, costs_by_currency, summarise
from gateway.reports.stored import load_days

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
    }


def csv(database: Database, table: str, first: date, last: date) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        files = write_csv(summarise(first, last, _days_without_canary(database, first, last)), Path(folder))
        return next(file for file in files if file.name.startswith(table)).read_bytes()
