"""Commands for messages that have not left."""

from typing import Annotated

import typer

from gateway.cli.common import AsJson, print_json, print_table
from gateway.cli.messages import message_database


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Messages")(scheduled)


def scheduled(
    customer: str | None = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 20,
    as_json: AsJson = False,
) -> None:
    """List the messages that wait for their time, the next first."""
    from gateway.tracking.scheduled import listing

    found = listing(message_database(), customer, limit)
    if as_json:
        print_json(found._asdict())
    elif found.messages:
        rows = ((m.id, m.send_at, m.customer, m.source, m.destination) for m in found.messages)
        print_table(("Id", "Due", "Customer", "From", "To"), rows)
        if more := found.total - len(found.messages):
            typer.echo(f"And {more:,} more: raise --limit to see them.")
    else:
        typer.echo("No message is scheduled.")
