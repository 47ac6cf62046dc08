"""`heliograph report`."""

import json
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.model.errors import OperatorError

if TYPE_CHECKING:
    from gateway.reports.figures import Report


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    first: Annotated[str, typer.Option("--from", metavar="DAY", help="YYYY-MM-DD, today or yesterday.")] = "today",
    last: Annotated[str, typer.Option("--to", metavar="DAY", help="The last day, included.")] = "today",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    csv: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Also write CSV files there.")] = None,
    stored: Annotated[bool, typer.Option("--stored", help="Show what earlier runs stored, without Spark.")] = False,
) -> None:
    """Usage, quality and reconciliation for the messages accepted on a span of UTC days."""
    from gateway.database.engine import Database
    from gateway.reports.export import as_plain, write_csv
    from gateway.reports.figures import require_reconciled
    from gateway.reports.running import run_report
    from gateway.reports.stored import stored_report
    from gateway.runtime.settings import load_settings

    settings, span = load_settings(), (_day("--from", first), _day("--to", last))
    result = stored_report(Database(settings.database), *span) if stored else run_report(settings, *span)
    if stored and not result.as_of:
        raise OperatorError(f"No report is stored from {span[0]} to {span[1]}. Run it without --stored.")
    if as_json:
        typer.echo(json.dumps(as_plain(result), indent=2))
    else:
        _show(result)
    for warning in result.warnings:
        typer.echo(f"Incomplete: {warning}", err=True)
    for path in write_csv(result, csv) if csv else ():
        typer.echo(f"Wrote {path}", err=True)
    require_reconciled(result)


def _day(option: str, text: str) -> date:
    if text in ("today", "yesterday"):
        return datetime.now(UTC).date() - timedelta(days=text == "yesterday")
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise OperatorError(f"{option} {text} is not a day. Write it as YYYY-MM-DD, today or yesterday.") from None


def _show(result: "Report") -> None:
    from gateway.reports.export import list_counts
    from gateway.reports.figures import show_costs

    usage, found = result.usage, result.reconciliation
    typer.echo(f"Messages accepted from {result.first_day} to {result.last_day}, UTC")
    _table(
        ("Customer", "Provider", "Country", "Messages", "Segments", "Cost"),
        [(u.customer, u.provider, u.country, u.messages, u.segments, show_costs([u])) for u in usage]
        + [
            (
                "Total",
                " ",
                " ",
                found.accepted,
                sum(u.segments for u in usage),
                show_costs(usage),
            )
        ],
    )
    if unpriced := sum(u.unpriced_segments for u in usage):
        typer.echo(f"Segments sent with no price in force: {unpriced}. Load prices with `heliograph prices import`.")
    if result.quality:
        _table(
            ("Provider", "Country", "Delivered", "p50 ms", "p95 ms", "Top errors"),
            [
                (q.provider, q.country, rate, q.p50_ms, q.p95_ms, list_counts(q.top_errors))
                for q in result.quality
                for rate in [None if q.delivery_rate is None else f"{q.delivery_rate:.1%}"]
            ],
        )
    counts = {"accepted": found.accepted, **found.outcomes, "in flight": found.in_flight}
    typer.echo(f"\nReconciliation: {list_counts(counts | {'exceptions': found.exception_count})}")


def _table(headings: tuple[str, ...], rows: Sequence[tuple[object, ...]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    words = ("Customer", "Provider", "Country", "Top errors")
    columns = (Column(name, justify="left" if name in words else "right", overflow="fold") for name in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*("-" if cell in (None, "") else str(cell) for cell in row))
    Console(markup=False).print("", table)
