"""`heliograph opt-outs`: the customers' lists, and the operator's list for all of them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from gateway.cli.common import AsJson, print_json, print_table, printable, running_settings
from gateway.model.errors import OperatorError

if TYPE_CHECKING:
    from gateway.kafka.blocking import Kafka
    from gateway.model.config import Config
    from gateway.registry.opt_out_files import NumberFile

_LINES_NAMED = 10

Whose = Annotated[str | None, typer.Option("--customer", metavar="NAME", help="This customer's list.")]
ForAll = Annotated[bool, typer.Option("--all-customers", help="The operator's list, which holds for every customer.")]
Country = Annotated[str | None, typer.Option(metavar="CODE", help="Of national numbers; by default the customer's.")]
Numbers = Annotated[list[str], typer.Argument(help="Such as +447700900123.")]


class _List(NamedTuple):
    """The list that a command is about."""

    kafka: "Kafka"
    name: str
    title: str
    country: str | None
    warning: str  # why it is not in force, if it is not


def register(app: typer.Typer) -> None:
    opt_outs = typer.Typer(no_args_is_help=True, help="Numbers that get no messages: show, change, import, export.")
    for command in (show, add, remove):
        opt_outs.command()(command)
    opt_outs.command("import")(import_file)
    for other in (export, prune):
        opt_outs.command()(other)
    app.add_typer(opt_outs, name="opt-outs", rich_help_panel="Configure")


def show(
    number: Annotated[str | None, typer.Argument(help="Leave it out for the size of each list.")] = None,
    customer: Annotated[str | None, typer.Option(metavar="NAME", help="Only the lists that hold for it.")] = None,
    country: Country = None,
    as_json: AsJson = False,
) -> None:
    """Show the lists, or which of them have a number."""
    from gateway.model.handsets import home_country
    from gateway.model.opt_outs import shown
    from gateway.operations.messages import customer_named
    from gateway.operations.opt_outs import owners
    from gateway.registry.opt_out_files import since_text
    from gateway.routing.opt_out_topic import load

    kafka, config = _platform()
    entry = None if customer is None else customer_named(config, customer)
    country = _checked(country) or (home_country(entry) if entry else None)
    spelt = None if number is None else _spellings(number, country)
    whose, rows = owners(config), []
    for name, numbers in sorted(load(kafka, numbers=spelt).opt_outs.lists.items()):
        owner = whose.get(name, name.partition("/")[0])
        if customer and not (name in whose and owner in (None, customer)):
            continue
        is_on = owner is None or (name in whose and config.customers[owner].opt_out)
        state = "in force" if is_on else "opt_out is off" if name in whose else "customer removed"
        about: dict[str, object] = {"customer": owner, "state": state}
        if spelt is None:
            rows.append(about | {"numbers": numbers.count})
        else:
            rows += [
                about | {"number": shown(one.number), "since": since_text(one.at_ms), "origin": one.origin}
                for one in numbers.after()
            ]
    if as_json:
        print_json(rows)
    elif rows:
        cells = (["(all)" if cell is None else cell for cell in row.values()] for row in rows)
        print_table([key.capitalize() for key in rows[0]], cells)
    else:
        typer.echo("The lists are empty." if number is None else f"{printable(number)} is on no list.")


def add(numbers: Numbers, customer: Whose = None, for_all: ForAll = False, country: Country = None) -> None:
    """Put numbers on a list. Messages to them that are queued or scheduled are stopped too."""
    from gateway.model.opt_outs import OptOut
    from gateway.operations import opt_outs
    from gateway.runtime.clock import wall_ms

    target, entry = _list(customer, for_all, country), OptOut(at=wall_ms(), origin="operator")
    done = opt_outs.add(target.kafka, target.name, {_number(typed, target.country): entry for typed in numbers})
    typer.echo(f"Added {done.numbers:,} to {target.title}, which has {done.size:,}.{target.warning}")


def remove(numbers: Numbers, customer: Whose = None, for_all: ForAll = False, country: Country = None) -> None:
    """Take numbers off a list."""
    from gateway.operations import opt_outs

    target = _list(customer, for_all, country)
    spelt = [number for typed in numbers for number in _spellings(typed, target.country)]
    done = opt_outs.remove(target.kafka, target.name, spelt)
    typer.echo(f"Removed {done.numbers:,} from {target.title}, which has {done.size:,}.")


def import_file(
    file: Annotated[Path, typer.Argument(help="CSV, a workbook, or one number on each line.")],
    customer: Whose = None,
    for_all: ForAll = False,
    country: Country = None,
    column: Annotated[str | None, typer.Option(help="The numbers' heading, or their place counted from 1.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="Which sheet of a workbook.")] = None,
    encoding: Annotated[str, typer.Option(help="Such as utf-16 or cp1252.")] = "utf-8",
    skip_unreadable: Annotated[bool, typer.Option("--skip-unreadable", help="Import the other rows.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what would be added, and add nothing.")] = False,
) -> None:
    """Add a file's numbers to a list. It takes none off, and is safe to repeat."""
    from gateway.model.opt_outs import MAX_LISTED, shown
    from gateway.operations import opt_outs
    from gateway.registry.opt_out_files import Reading, read_numbers
    from gateway.runtime.clock import wall_ms
    from gateway.runtime.sheets import open_sheets

    target = _list(customer, for_all, country)
    reading = Reading(now_ms=wall_ms(), most=MAX_LISTED, country=target.country, column=column, sheet=sheet)
    found = read_numbers(open_sheets(file, encoding), reading)
    _say_what_was_left_out(found, file)
    if found.unreadable and not skip_unreadable:
        raise OperatorError("Nothing was added. Correct those rows, or give --country, or --skip-unreadable.")
    first = next((f", beginning with {shown(number)}" for number in found.entries), "")
    typer.echo(f"Numbers in column {found.column}: {len(found.entries):,}{first}.")
    done = opt_outs.add(target.kafka, target.name, found.entries, dry_run=dry_run)
    did, has = ("Would add", "would have") if dry_run else ("Added", "has")
    typer.echo(f"{did} {done.numbers:,} to {target.title}, which {has} {done.size:,}.{target.warning}")


def export(customer: Whose = None, for_all: ForAll = False) -> None:
    """Print a list as CSV, which `import` takes."""
    from gateway.registry.opt_out_files import CSV_HEADER, csv_lines
    from gateway.routing.opt_out_topic import load

    target = _list(customer, for_all, None)
    numbers = load(target.kafka, names={target.name}).opt_outs.named(target.name)
    sys.stdout.write(CSV_HEADER)
    sys.stdout.writelines(csv_lines(numbers.after()))


def prune(yes: Annotated[bool, typer.Option("--yes", help="Without it, the lists are only named.")] = False) -> None:
    """Delete the lists of removed customers. Until then they stop what those left queued or scheduled."""
    from gateway.operations import opt_outs

    sizes = opt_outs.prune(*_platform(), dry_run=not yes)
    for name, size in sizes.items():
        typer.echo(f"{'Deleted' if yes else '--yes would delete'} the list of {name.partition('/')[0]}, with {size:,}.")
    if not sizes:
        typer.echo("No removed customer has a list.")


def _platform() -> tuple["Kafka", "Config"]:
    from gateway.kafka.blocking import Kafka
    from gateway.registry.store import published_config

    kafka = Kafka(running_settings())
    return kafka, published_config(kafka)


def _list(customer: str | None, for_all: bool, country: str | None) -> _List:
    from gateway.model.handsets import home_country
    from gateway.model.opt_outs import OPERATORS_LIST, list_of
    from gateway.operations.messages import customer_named

    if (customer is not None) == for_all:
        raise OperatorError("Say which list: --customer NAME, or --all-customers for the operator's.")
    country, (kafka, config) = _checked(country), _platform()
    if customer is None:
        is_mixed = config.format == 1 and config.customers
        warning = " Nodes of an earlier release ignore it, so finish the upgrade." if is_mixed else ""
        return _List(kafka, name=OPERATORS_LIST, title="the list for all customers", country=country, warning=warning)
    entry = customer_named(config, customer)
    return _List(
        kafka,
        name=list_of(customer, config.generation(customer)),
        title=f"the list of {customer}",
        country=country or home_country(entry),
        warning="" if entry.opt_out else f" It has no effect until {customer} has `opt_out: true`.",
    )


def _checked(country: str | None) -> str | None:
    from gateway.model.keys import check_country

    try:
        return check_country(country) if country else None
    except ValueError as error:
        raise OperatorError(f"--country: {error}.") from None


def _number(typed: str, country: str | None) -> str:
    from gateway.model.numbers import MAX_TYPED, BadNumber
    from gateway.registry.opt_out_files import read_number

    try:
        return read_number(typed, country)
    except BadNumber as error:
        raise OperatorError(f"{typed[:MAX_TYPED]!r} is not usable: {error}. Nothing was changed.") from None


def _spellings(typed: str, country: str | None) -> set[str]:
    """Bare digits are also sought as they are: a provider may have given them so, with no country known."""
    try:
        return {_number(typed, country), typed}
    except OperatorError:
        if typed.isdecimal():
            return {typed}
        raise


def _say_what_was_left_out(found: "NumberFile", file: Path) -> None:
    notes = [f"{file}, {why}." for why in found.unreadable[:_LINES_NAMED]]
    if len(found.unreadable) > _LINES_NAMED:
        notes.append(f"In all, {len(found.unreadable):,} rows cannot be read.")
    if lines := found.passed_over:
        named = ", ".join(map(str, lines[:_LINES_NAMED])) + (", ..." if len(lines) > _LINES_NAMED else "")
        notes.append(f"Rows with no number were passed over: {len(lines):,}, at line {named}.")
    if found.undated:
        notes.append(f"Dates that are not written as 2027-01-31 count as today: {found.undated:,}.")
    for note in notes:
        typer.echo(printable(note), err=True)
