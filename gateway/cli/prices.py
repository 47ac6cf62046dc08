"""`heliograph prices`: importing and showing price lists, and the table of networks."""

import csv
import re
import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import printable
from gateway.model.errors import OperatorError

if TYPE_CHECKING:
    from gateway.registry.store import Registry
    from gateway.reports.price_changes import PriceChange
    from gateway.reports.price_files import PriceFile
    from gateway.reports.price_imports import Imported


class DecimalMark(StrEnum):
    """The choices of `--decimal`."""

    POINT = "point"
    COMMA = "comma"


class DateOrder(StrEnum):
    """The choices of `--dates`."""

    DMY = "dmy"
    MDY = "mdy"


Owner = Annotated[str, typer.Argument(help="The provider's name, or the plan's or customer's.")]
IsPlan = Annotated[bool, typer.Option("--plan", help="The name is a plan's: these are selling prices.")]
IsCustomer = Annotated[bool, typer.Option("--customer", help="The name is a customer's: these are its own prices.")]
PrefixColumn = Annotated[str | None, typer.Option(metavar="HEADING", help="Where the prefixes are.")]
NetworkColumn = Annotated[str | None, typer.Option(metavar="HEADING", help="Where the MCC and MNC are, in one cell.")]
SheetName = Annotated[str | None, typer.Option(metavar="NAME", help="Which sheet of a workbook.")]
Encoding = Annotated[str, typer.Option(help="Such as utf-16 or cp1252.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")]


def register(app: typer.Typer) -> None:
    prices = typer.Typer(help="Price lists of providers, plans and customers.", no_args_is_help=True)
    prices.command("import")(import_prices)
    prices.command()(show)
    prices.command()(networks)
    app.add_typer(prices, name="prices")


def import_prices(
    provider: Owner,
    file: Annotated[Path, typer.Argument(help="CSV or a workbook, with a price for each prefix, country or network.")],
    plan: IsPlan = False,
    customer: IsCustomer = False,
    start: Annotated[str | None, typer.Option("--from", metavar="DATE", help="When the prices begin, in UTC.")] = None,
    update: Annotated[bool, typer.Option("--update", help="Keep the destinations that the file leaves out.")] = False,
    currency: Annotated[str | None, typer.Option(metavar="CODE", help="If the file names none.")] = None,
    prefix_column: PrefixColumn = None,
    country_column: Annotated[str | None, typer.Option(metavar="HEADING", help="Where the countries are.")] = None,
    network_column: NetworkColumn = None,
    price_column: Annotated[str | None, typer.Option(metavar="HEADING", help="Where the prices are.")] = None,
    sheet: SheetName = None,
    decimal: Annotated[DecimalMark | None, typer.Option(help="The decimal mark, if 1.234 leaves it open.")] = None,
    dates: Annotated[DateOrder | None, typer.Option(help="The order, if 01/02/2027 leaves it open.")] = None,
    encoding: Encoding = "utf-8",
    lines: Annotated[int, typer.Option(min=0, help="How many changes of each kind to list.")] = 20,
    dry_run: DryRun = False,
) -> None:
    """Replace a price list, and show what rose, fell and vanished."""
    from gateway.model.price_keys import read_time
    from gateway.registry.store import Registry
    from gateway.reports import price_imports
    from gateway.reports.price_files import Reading, read_price_file
    from gateway.runtime.clock import wall_ms
    from gateway.runtime.settings import load_settings

    section = _section(plan, customer)
    if currency is not None and not re.fullmatch("[A-Za-z]{3}", currency):
        raise OperatorError(f"--currency {currency} is not a currency. Write its three letters, such as EUR.")
    try:
        start_ms = read_time(start) if start else 0
    except ValueError as error:
        raise OperatorError(f"--from {error}.") from None
    reading = Reading(
        encoding=encoding,
        decimal_mark={None: None, DecimalMark.POINT: ".", DecimalMark.COMMA: ","}[decimal],
        prefix_column=prefix_column,
        price_column=price_column,
        country_column=country_column,
        network_column=network_column,
        sheet=sheet,
        currency=currency and currency.upper(),
        day_first=None if dates is None else dates is DateOrder.DMY,
    )
    found, registry = read_price_file(file, reading), Registry(load_settings())
    wanted = price_imports.Import(
        section=section,
        name=provider,
        prices=found.prices,
        currency=found.currency,
        start_ms=start_ms,
        keep_others=update,
    )
    result = price_imports.import_prices(registry, wanted, wall_ms(), dry_run=dry_run)
    _show_changes(f"{provider} {'would have' if dry_run else 'has'}", found, result, lines)
    _show_notes(found, result, lines)
    if 0 < start_ms < wall_ms():
        typer.echo(f"{start} has passed, so the prices hold from now. Earlier messages keep their prices.")
    if not dry_run:
        _await_nodes(registry, result.version)


def show(name: Owner, plan: IsPlan = False, customer: IsCustomer = False) -> None:
    """Print a price list as CSV, which `prices import` reads."""
    from gateway.database.engine import Database
    from gateway.model.config import list_name
    from gateway.model.price_keys import split_key
    from gateway.registry.store import load
    from gateway.reports.price_changes import next_list
    from gateway.reports.price_imports import list_in
    from gateway.runtime.clock import iso_time, wall_ms
    from gateway.runtime.settings import load_settings

    section, database = _section(plan, customer), Database(load_settings().database)
    config = load(database)
    prices = next_list({}, list_in(config, database, list_name(section, name)), wall_ms())
    currency = config.currency_of(name) if customer else getattr(config, section)[name].currency
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("prefix", "country", "mccmnc", "price", "currency", "effective"))
    for key, price in prices.items():
        destination, since = split_key(key)
        column = 0 if destination.isdecimal() else 2 if "/" in destination else 1
        where = [destination.replace("/", "") if number == column else "" for number in range(3)]
        writer.writerow((*where, f"{price:f}" if price.is_finite() else "", currency, iso_time(since) if since else ""))


def networks(
    file: Annotated[
        Path | None, typer.Argument(help="CSV or a workbook with prefix, and MCCMNC or MCC and MNC.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the table.")] = False,
    prefix_column: PrefixColumn = None,
    network_column: NetworkColumn = None,
    sheet: SheetName = None,
    encoding: Encoding = "utf-8",
    dry_run: DryRun = False,
) -> None:
    """Replace the table from prefixes to mobile networks, which prices by network need."""
    from gateway.registry.store import Registry
    from gateway.reports.network_files import read_network_file
    from gateway.reports.price_headers import Reading
    from gateway.reports.price_imports import import_networks
    from gateway.runtime.settings import load_settings

    if (file is None) != clear:
        raise OperatorError("Give either a file or --clear.")
    reading = Reading(encoding=encoding, prefix_column=prefix_column, network_column=network_column, sheet=sheet)
    new = read_network_file(file, reading) if file else {}
    registry = Registry(load_settings())
    old, version = import_networks(registry, new, dry_run=dry_run)
    moved = sum(old[prefix] != new[prefix] for prefix in old.keys() & new.keys())
    typer.echo(
        f"The table {'would have' if dry_run else 'has'} {len(new)} prefixes of {len(set(new.values()))} networks: "
        f"{len(new.keys() - old.keys())} added, {moved} changed, {len(old.keys() - new.keys())} removed."
    )
    if not dry_run:
        _await_nodes(registry, version)


def _section(plan: bool, customer: bool) -> str:
    if plan and customer:
        raise OperatorError("Give --plan or --customer, not both.")
    return "plans" if plan else "customers" if customer else "providers"


def _await_nodes(registry: "Registry", version: int) -> None:
    from gateway.operations.configure import await_nodes

    if behind := await_nodes(registry.kafka, version):
        typer.echo(f"The change has not reached {', '.join(behind)} yet.")


def _show_changes(subject: str, found: "PriceFile", result: "Imported", lines: int) -> None:
    changes, names = result.changes, [repr(column) for column in found.columns]
    sheet = f" of the sheet {found.sheet!r}" if found.sheet else ""
    typer.echo(
        f"{subject} {result.size} price{'s' * (result.size != 1)}, "
        f"from the columns {', '.join(names[:-1])} and {names[-1]}{sheet}: "
        f"{len(changes.added)} added, {len(changes.rose) + len(changes.fell)} changed, {len(changes.vanished)} removed."
    )
    if result.currency:
        typer.echo(f"They are in {result.currency}.")
    if result.former_currency not in ("", result.currency):
        how = "converted at the stated rate" if result.is_comparable else "not compared, as no rate links the two"
        typer.echo(f"The old prices were in {result.former_currency}, and are {how}.")
    kinds = {"Rose": changes.rose, "Fell": changes.fell} if result.is_comparable else {}
    kinds |= {"Vanished": changes.vanished, "Begin later": [change for change in changes.added if change.since]}
    for title, some in kinds.items():
        _list(title, [_describe(change) for change in some[:lines]], len(some))


def _describe(change: "PriceChange") -> str:
    from gateway.runtime.clock import iso_time

    before, after = ("none" if price is None else f"{price:f}" for price in (change.before, change.after))
    share = f" ({change.after / change.before - 1:+.1%})" if change.before and change.after is not None else ""
    return f"{change.destination}: {before} -> {after}{share}{f' from {iso_time(change.since)}' * bool(change.since)}"


def _show_notes(found: "PriceFile", result: "Imported", lines: int) -> None:
    blank = [key.partition("@")[0] for key, price in found.prices.items() if not price.is_finite()]
    _list("Rows left out", found.left_out[:lines], len(found.left_out))
    for note, some in (
        ("No coverage, as the price is blank", blank),
        ("The dearest price counts where the file has several", found.dearest_of_several),
    ):
        if some:
            typer.echo(f"{note}: {', '.join(some[:lines])}{f' and {len(some) - lines} more' * (len(some) > lines)}.")
    if not result.has_networks and any("/" in key for key in found.prices):
        typer.echo(
            "No table from prefixes to networks is loaded, so each country's dearest price counts. "
            "Load one with `heliograph prices networks FILE`."
        )
    if found.currency and not result.currency:
        typer.echo(f"That they are in {found.currency} is not kept until every node runs this release.")


def _list(title: str, shown: Sequence[str], count: int) -> None:
    if count:
        more = [f"... and {count - len(shown)} more; --lines shows them."] * (count > len(shown))
        typer.echo("\n  ".join([f"{title} ({count}):", *map(printable, shown), *more]))
