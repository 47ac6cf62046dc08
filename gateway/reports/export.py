"""A report as JSON for programs, and as CSV files for spreadsheets."""

import csv
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from gateway.model.errors import OperatorError
from gateway.reports.figures import Discrepancy, Quality, Report, Usage

# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"[\s=+\-@'.\d＝＋－＠]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-_ ]?\d",
    re.IGNORECASE,
)


def as_plain(report: Report) -> dict[str, Any]:
    """Ready for JSON. A cost is a decimal string without an exponent."""
    plain: dict[str, Any] = msgspec.to_builtins(report)
    for row, usage in zip(plain["usage"], report.usage, strict=True):
        row["cost"] = f"{usage.cost:f}"
    return plain


def write_csv(report: Report, folder: Path) -> list[Path]:
    """Writes usage, quality and exceptions, each named after the span, and returns the files."""
    tables: dict[str, tuple[type[msgspec.Struct], Sequence[msgspec.Struct]]] = {
        "usage": (Usage, report.usage),
        "quality": (Quality, report.quality),
        "exceptions": (Discrepancy, report.reconciliation.exceptions),
    }
    paths = [folder / f"{name}_{report.first_day}_{report.last_day}.csv" for name in tables]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, (kind, rows) in zip(paths, tables.values(), strict=True):
            with path.open("w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file)
                writer.writerow(kind.__struct_fields__)
                writer.writerows(map(csv_cell, msgspec.structs.astuple(row)) for row in rows)
    except OSError as error:
        raise OperatorError(f"{error.filename} cannot be written: {error.strerror}. Choose another folder.") from None
    return paths


def list_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())


def csv_cell(value: object) -> object:
    """A value as a spreadsheet will take it: a number without an exponent, and text as text."""
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, dict):
        value = list_counts(value)
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.match(value) else value
