"""Commands that change or explain the configuration."""

import os
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import print_table, printable, running_settings
from gateway.model.errors import OperatorError

if TYPE_CHECKING:
    from gateway.operations.configure import Applied, Confirm
    from gateway.registry.changes import Change

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the difference, and change nothing.")]
Note = Annotated[str, typer.Option(help="Why, for `config history`.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask after a warning.")]

_SIGNS = {"create": "+", "update": "~", "remove": "-"}


def register(app: typer.Typer) -> None:
    for command in (apply, route, webhook_secret):
        app.command(rich_help_panel="Configure")(command)


def apply(
    file: Annotated[Path, typer.Argument(help="YAML with customers, providers and routes.")],
    dry_run: DryRun = False,
    prune: Annotated[bool, typer.Option("--prune", help="Remove what the file does not name.")] = False,
    note: Note = "",
    yes: Yes = False,
) -> None:
    """Create or update all that a file describes, or nothing."""
    from gateway.operations import configure
    from gateway.registry.document import read_document
    from gateway.registry.warnings import warnings_for

    document, confirm = read_document(file, os.environ), asking(not (yes or dry_run))
    applied = configure.apply(running_settings(), document, prune=prune, dry_run=dry_run, note=note, confirm=confirm)
    print_applied(applied, dry_run)
    for warning in warnings_for(document, applied.changes):
        typer.echo(f"Warning: {warning}", err=True)


def asking(may_ask: bool) -> "Confirm":
    """Prints the warnings about a change, and at a terminal asks whether to go on. A script goes on."""

    def confirm(warnings: list[str]) -> None:
        for warning in warnings:
            typer.echo(f"Warning: {printable(warning)}", err=True)
        if may_ask and sys.stdin.isatty() and sys.stderr.isatty() and not typer.confirm("Go on?", err=True):
            raise OperatorError("Nothing was changed.")

    return confirm


def print_changes(changes: Iterable["Change"], indent: str = "") -> None:
    if lines := [f"{indent}{_SIGNS[change.action]} {printable(change)}" for change in changes]:
        typer.echo("\n".join(lines))


def print_applied(applied: "Applied", dry_run: bool) -> None:
    print_changes(applied.changes)
    for note in applied.notes:
        typer.echo(note)
    if not applied.changes:
        typer.echo("No changes.")
    elif dry_run:
        typer.echo("This was a dry run: nothing was changed.")
    else:
        behind = f" It has not reached {', '.join(applied.behind)} yet." if applied.behind else ""
        typer.echo(f"Applied as version {applied.version}.{behind}")
    if applied.switched_format:
        typer.echo("The cluster has switched to configuration format 2. Earlier releases can no longer run on it.")


def route(
    number: Annotated[str, typer.Argument(help="The destination.")],
    customer: Annotated[str | None, typer.Option(help="Whose message it is.")] = None,
    sender: Annotated[str, typer.Option("--from", help="Its sender.")] = "",
    provider: Annotated[str, typer.Option(help="The provider that it asks for, as Kannel's smsc does.")] = "",
    tag: Annotated[list[str] | None, typer.Option(help="One of its tags. Repeatable.")] = None,
    text: Annotated[str, typer.Option(help="Its text.")] = "",
    at: Annotated[str | None, typer.Option(metavar="TIME", help="Its time, such as 2027-01-31T09:00+01:00.")] = None,
) -> None:
    """Explain which route and provider a message to a number gets."""
    from gateway.database.engine import Database
    from gateway.kafka.blocking import Kafka
    from gateway.operations.explaining import Question, explain
    from gateway.operations.quality import current_picture
    from gateway.operations.status import connection_rows, running_nodes
    from gateway.registry.price_topic import find_lists
    from gateway.registry.store import published_config

    settings = running_settings()
    kafka = Kafka(settings)
    config = published_config(kafka)
    question = Question(
        number=number, at_ms=_time(at), customer=customer, sender=sender, provider=provider, tags=tag or (), text=text
    )
    demotions = current_picture(kafka, config, _time(None)).demotions
    way = explain(config, question, partial(find_lists, kafka, Database(settings.database)), demotions)
    typer.echo("\n".join(map(printable, way.lines)))
    how = {"failover": "in the route's order", "weights": "drawn by weight", "least-cost": "cheapest first"}
    how["quality"] = "in the route's order among those that are delivering"
    typer.echo(f"\nProviders, {how[way.strategy]}:")
    connections, rows = connection_rows(config, running_nodes(kafka)), []
    for offer in way.offers:
        states = dict.fromkeys(row.state for row in connections if row.provider == offer.name)
        share = None if offer.share is None else f"{offer.share:.0%}"
        rows.append((offer.name, ", ".join(states) if offer.enabled else "disabled", share, offer.price))
    print_table(("Provider", "State", "Share", "Price"), rows)
    for offer in way.offers:
        if offer.rewrite:
            typer.echo(printable(f"For {offer.name} it is rewritten {offer.rewrite}."))


def _time(typed: str | None) -> int:
    try:
        moment = datetime.fromisoformat(typed) if typed else datetime.now(UTC)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or not 1971 <= moment.year <= 9000:
        raise OperatorError("Write --at with its offset from UTC, as in 2027-01-31T09:00+01:00 or 2027-01-31T08:00Z.")
    return int(moment.timestamp() * 1000)


def webhook_secret(customer: str) -> None:
    """Print the secret with which a customer checks its webhooks' signatures."""
    from gateway.kafka.blocking import Kafka
    from gateway.operations.messages import customer_named
    from gateway.registry.secrets import Vault
    from gateway.registry.store import published_config

    settings = running_settings()
    config = published_config(Kafka(settings))
    typer.echo(Vault(settings).webhook_secret(customer_named(config, customer), config.generation(customer)))
