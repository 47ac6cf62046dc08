"""A month's figures as files for people and spreadsheets, and as JSON for programs."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from gateway.model.money import format_amount
from gateway.reports.export import csv_cell
from gateway.reports.invoices.books import Books
from gateway.reports.invoices.margin import DIMENSIONS, MarginRow, losing_routes, totals
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.page import statement_page
from gateway.reports.invoices.statements import AccountId, Line, Statement
from gateway.reports.invoices.wording import describe, tidy_amount
from gateway.runtime.settings import Settings

MESSAGES_FILE = "messages.csv"
_STATEMENT_COLUMNS = (
    "kind",
    "description",
    "adjusts",
    "country",
    "messages",
    "segments",
    "price",
    "amount",
    "currency",
)
_FIGURES = (
    "currency", "messages", "segments", "revenue", "cost", "margin", "below_cost_segments", "uncharged_segments",
    "unpriced_segments",
)  # fmt: skip


def month_folder(settings: Settings, month: Month, out: Path | None) -> Path:
    return (out.absolute() if out else _root(settings)) / str(month)


def recorded_months(settings: Settings) -> list[str]:
    """Those whose folder has a record of messages, and so has telephone numbers."""
    return sorted(month.name for month in _root(settings).glob("*") if any(month.glob(f"customers/*/{MESSAGES_FILE}")))


def _root(settings: Settings) -> Path:
    return settings.home / settings.invoice_path.expanduser()


def account_folder(folder: Path, account: AccountId) -> Path:
    """Everything in it can be sent to that customer as it is."""
    return folder / "customers" / str(account)


def write_books(books: Books, folder: Path, issuer: str) -> None:
    """Writes all but each account's record of messages, which only the job can make."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    for statement in books.statements:
        if not statement.is_idle:
            (own := account_folder(folder, statement.account)).mkdir(parents=True, exist_ok=True)
            (own / "statement.csv").write_bytes(statement_csv(statement, books.summary.closed))
            (own / "statement.html").write_text(statement_page(statement, books.summary, issuer), encoding="utf-8")
    rows = books.summary.margin
    tables = {f"margin_by_{name}": ((name,), totals(rows, (name,))) for name in DIMENSIONS}
    others = {"margin": ((*DIMENSIONS, "adjustment"), rows), "losing_routes": (DIMENSIONS, losing_routes(rows))}
    for name, (keys, some) in (tables | others).items():
        columns = (*keys, *_FIGURES)
        write_table(folder / f"{name}.csv", columns, (margin_cells(row, columns) for row in some))


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.write_bytes(table_csv(columns, rows))


def table_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([columns, *(map(csv_cell, row) for row in rows)])
    return text.getvalue().encode()


def statement_csv(statement: Statement, closed: bool) -> bytes:
    return table_csv(_STATEMENT_COLUMNS, _statement_rows(statement, closed))


def _statement_rows(statement: Statement, closed: bool) -> Iterator[Sequence[object]]:
    def balance(kind: str, description: str, units: int, currency: str) -> Sequence[object]:
        return kind, description, *[None] * 5, _decimal(units), currency

    for section in statement.sections:
        yield balance("opening", "Opening balance", section.opening, section.currency)
        for line in section.lines:
            counts = (line.messages, line.segments, _decimal(line.price)) if line.messages else [None] * 3
            yield (
                line.kind,
                describe(line),
                line.adjusts,
                line.country,
                *counts,
                _decimal(line.amount),
                section.currency,
            )
        yield balance("closing", "Closing balance" + " (draft)" * (not closed), section.closing, section.currency)


def _decimal(units: int) -> Decimal:
    return Decimal(format_amount(units))


def margin_cells(row: MarginRow, columns: Sequence[str]) -> list[object]:
    values = (getattr(row, name) for name in columns)
    return [tidy_amount(value) if isinstance(value, Decimal) else value for value in values]


def plain_margins(rows: Iterable[MarginRow], *keys: str) -> list[dict[str, object]]:
    """The rows' `keys` and figures, ready for JSON."""
    columns = (*keys, *_FIGURES)
    cells = ([f"{v:f}" if isinstance(v, Decimal) else v for v in margin_cells(row, columns)] for row in rows)
    return [dict(zip(columns, values, strict=True)) for values in cells]


def as_plain(books: Books) -> dict[str, Any]:
    """Ready for JSON. An amount is a decimal string."""
    summary = books.summary

    return {
        "month": summary.month,
        "closed": summary.closed,
        "as_of": summary.as_of,
        "warnings": books.warnings,
        "rates": {pair: f"{rate:f}" for pair, rate in summary.rates.items()},
        "statements": [
            {
                "customer": statement.customer,
                "generation": statement.generation,
                "currency": section.currency,
                "opening": format_amount(section.opening),
                "closing": format_amount(section.closing),
                "lines": list(map(_plain_line, section.lines)),
            }
            for statement in books.statements
            if not statement.is_idle
            for section in statement.sections
        ],
        "totals": plain_margins(totals(summary.margin)),
        "margin": plain_margins(summary.margin, *DIMENSIONS, "adjustment"),
        "losing_routes": plain_margins(losing_routes(summary.margin), *DIMENSIONS),
    }


def _plain_line(line: Line) -> dict[str, object]:
    return msgspec.structs.asdict(line) | {"amount": format_amount(line.amount), "price": format_amount(line.price)}
