"""`heliograph invoice`: a month's statements and margin, and the comparison of a provider's usage file."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gateway.cli.common import AsJson, print_json, print_table, printable
from gateway.model.errors import OperatorError

if TYPE_CHECKING:
    from gateway.reports.invoices.books import Books
    from gateway.reports.invoices.comparison import Comparison
    from gateway.reports.invoices.month import Month

MonthArgument = Annotated[str, typer.Argument(metavar="MONTH", help="YYYY-MM in UTC, this or last.")]
_SHOWN = 10  # differences of each kind, in the terminal
_SIDES = ("our_segments", "their_segments", "our_cost", "their_cost")


def register(app: typer.Typer) -> None:
    invoice = typer.Typer(help="Monthly statements and margin, and providers' usage files.", no_args_is_help=True)
    for command in (make, show, compare):
        invoice.command()(command)
    app.add_typer(invoice, name="invoice")


def make(
    month: MonthArgument = "last",
    close: Annotated[bool, typer.Option("--close", help="Close the month. It then never changes.")] = False,
    accept_missing: Annotated[
        bool, typer.Option("--accept-missing", help="Close it although entries are lost for good.")
    ] = False,
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Instead of HELIOGRAPH_INVOICE_PATH.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write each customer's statement and record of messages, and the margin. Without --close it is a draft."""
    from gateway.reports.invoices.running import invoice_submission, new_order, require_done, stored_books
    from gateway.reports.running import run_job
    from gateway.runtime.settings import load_settings

    settings = load_settings()
    order = new_order(settings, _month(month), out, close=close, accept_missing=accept_missing)
    run_job(settings, invoice_submission(settings, order))
    books = stored_books(settings, order.month)
    _show_books(books, as_json)
    typer.echo(f"Wrote {order.folder}", err=True)
    require_done(books, close=close, accept_missing=accept_missing)


def show(
    month: MonthArgument = "last",
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Also write the statements and margin.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what is stored for a month, without Spark."""
    from gateway.reports.invoices.files import month_folder, write_books
    from gateway.reports.invoices.running import stored_books
    from gateway.reports.running import require_platform
    from gateway.runtime.settings import load_settings

    settings, wanted = load_settings(), _month(month)
    require_platform(settings)
    books = stored_books(settings, wanted)
    _show_books(books, as_json)
    if out:
        write_books(books, folder := month_folder(settings, wanted, out), settings.invoice_issuer)
        typer.echo(f"Wrote {folder}", err=True)


def compare(
    provider: Annotated[str, typer.Argument(help="The provider's name.")],
    files: Annotated[list[Path], typer.Argument(help="Its log of messages or its totals, as CSV or workbooks.")],
    month: Annotated[str | None, typer.Option(metavar="YYYY-MM", help="Else the days that the files have.")] = None,
    first: Annotated[datetime | None, typer.Option("--from", formats=["%Y-%m-%d"], metavar="DAY")] = None,
    last: Annotated[datetime | None, typer.Option("--to", formats=["%Y-%m-%d"], metavar="DAY")] = None,
    timezone: Annotated[str, typer.Option(help="Of the provider's days, such as Europe/Berlin.")] = "UTC",
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=HEADING", help="Where the id, to, country, segments, cost, price or date is."),
    ] = None,
    decimal: Annotated[Literal["point", "comma"] | None, typer.Option(help="If 1.234 leaves it open.")] = None,
    dates: Annotated[Literal["dmy", "mdy"] | None, typer.Option(help="If 03/04/2026 leaves it open.")] = None,
    encoding: Annotated[str, typer.Option(help="Such as utf-16 or cp1252.")] = "utf-8",
    csv: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Also write CSV files there.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare what a provider billed with what we saw it accept. Exits with 1 if they differ."""
    from zoneinfo import ZoneInfo

    from gateway.reports.invoices.comparing import compare_usage
    from gateway.reports.invoices.usage_files import Reading
    from gateway.runtime.settings import load_settings

    if (first is None) != (last is None) or (month and first):
        raise OperatorError("Give --month, or both --from and --to.")
    span = (first.date(), last.date()) if first and last else None
    if month:
        span = _month(month).first_day, _month(month).last_day
    try:
        zone = ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        raise OperatorError(f"--timezone {timezone} is unknown. Write one such as Europe/Berlin.") from None
    if len({path.resolve() for path in files}) < len(files):
        raise OperatorError("A file is given twice.")
    reading = Reading(
        encoding=encoding,
        decimal_mark=decimal and {"point": ".", "comma": ","}[decimal],
        day_first=None if dates is None else dates == "dmy",
        columns=_chosen_columns(column or []),
    )
    comparison, notes = compare_usage(load_settings(), provider, files, reading, span, zone)
    for note in notes:
        typer.echo(printable(note), err=True)
    _show_comparison(comparison, csv, as_json)
    if not comparison.agrees:
        raise OperatorError(f"{provider}'s figures differ from ours.")
    typer.echo(f"{provider}'s figures agree with ours.", err=True)


def _month(text: str) -> "Month":
    from gateway.reports.invoices.month import Month
    from gateway.runtime.clock import wall_ms

    this = Month.of(wall_ms())
    return {"this": this, "last": this.previous}.get(text) or Month.parse(text)


def _chosen_columns(pairs: list[str]) -> dict[str, str]:
    from gateway.reports.invoices.usage_columns import HEADINGS

    chosen = {}
    for pair in pairs:
        key, equals, heading = pair.partition("=")
        if not equals or key not in HEADINGS:
            raise OperatorError(f"Write --column as KEY=HEADING, where KEY is one of {', '.join(HEADINGS)}.")
        chosen[key] = heading
    return chosen


def _text(value: object) -> object:
    from gateway.reports.invoices.wording import tidy_amount

    return f"{tidy_amount(value):f}" if isinstance(value, Decimal) else None if value == "" else value


def _show_books(books: "Books", as_json: bool) -> None:
    from gateway.model.money import format_amount
    from gateway.reports.invoices.files import as_plain
    from gateway.reports.invoices.margin import DIMENSIONS, losing_routes, totals
    from gateway.reports.invoices.wording import describe_loss

    summary = books.summary
    if as_json:
        print_json(as_plain(books))
    else:
        typer.echo(f"{summary.month}, UTC: {'closed' if summary.closed else 'a draft'}\n")
        balances = [
            (one.account, part.currency or None, *map(format_amount, (part.opening, *sums, part.closing)))
            for one in books.statements
            if not one.is_idle
            for part in one.sections
            for sums in [(part.total("top-up"), part.total("charge"), part.total("refund"))]
        ]
        print_table(("Statement", "Currency", "Opening", "Top-ups", "Charges", "Refunds", "Closing"), balances)
        figures = ("currency", "messages", "segments", "revenue", "cost", "margin")
        for by in (*((name,) for name in DIMENSIONS), ()):
            typer.echo()
            rows = ([_text(getattr(row, name)) for name in (*by, *figures)] for row in totals(summary.margin, by))
            headings = [name.capitalize() for name in (*(by or ("total",)), *figures)]
            print_table(headings, ([*([] if by else ["all"]), *row] for row in rows))
        if losing := losing_routes(summary.margin):
            typer.echo("\n" + "\n".join(map(describe_loss, losing)))
    for warning in books.warnings:
        typer.echo(f"Incomplete: {warning}", err=True)


def _show_comparison(comparison: "Comparison", csv: Path | None, as_json: bool) -> None:
    from gateway.reports.invoices.files import write_table

    findings, total = comparison.findings, comparison.total
    country_columns = "country", *_SIDES, "currency", "agrees"
    countries = [
        (name, *(getattr(sides, key) for key in _SIDES), comparison.currency, comparison.agrees_on(sides))
        for name, sides in sorted(findings.countries.items())
    ]
    difference_columns = "problem", "place", "provider_id", "message_id", *_SIDES
    differences = {
        problem: [(problem, d.place, d.provider_id, d.message_id, *(getattr(d.sides, k) for k in _SIDES)) for d in some]
        for problem, some in sorted(findings.listed.items())
    }
    listed = [row for some in differences.values() for row in some]
    warnings = list(comparison.warnings)
    if total.unpriced_segments and comparison.question.has_costs:
        warnings.append(f"Our cost leaves out {total.unpriced_segments:,} segments, for which we have no price.")
    if as_json:
        print_json(
            {
                "agrees": comparison.agrees,
                "by_message": comparison.by_message,
                "total": {key: _text(getattr(total, key)) for key in _SIDES},
                "countries": [dict(zip(country_columns, map(_text, row), strict=True)) for row in countries],
                "counts": findings.counts,
                "differences": [dict(zip(difference_columns, map(_text, row), strict=True)) for row in listed],
                "warnings": warnings,
            }
        )
    else:
        rows = [*countries, ("all", *(getattr(total, key) for key in _SIDES), comparison.currency, comparison.agrees)]
        headings = [name.replace("_", " ").capitalize() for name in (*country_columns, *difference_columns)]
        print_table(headings[: len(country_columns)], ([*map(_text, r[:-1]), "yes" if r[-1] else "NO"] for r in rows))
        if differences:
            typer.echo("\nMessages that differ: " + ", ".join(f"{k} {n:,}" for k, n in sorted(findings.counts.items())))
            shown = (list(map(_text, row)) for some in differences.values() for row in some[:_SHOWN])
            print_table(headings[len(country_columns) :], shown)
    for warning in warnings:
        typer.echo(f"Incomplete: {warning}", err=True)
    if csv:
        csv.mkdir(parents=True, exist_ok=True)
        write_table(csv / f"{comparison.question.provider}_countries.csv", country_columns, countries)
        write_table(csv / f"{comparison.question.provider}_differences.csv", difference_columns, listed)
        typer.echo(f"Wrote {csv}", err=True)
