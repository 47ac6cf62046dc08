"""Commands for messages that have not left."""

import getpass
import sys
from typing import Annotated, Literal

import typer

from gateway.cli.common import AsJson, print_json, print_table, running_settings
from gateway.cli.messages import TIME_HELP, instant, message_database
from gateway.model.errors import OperatorError
from gateway.runtime.clock import wall_ms


def register(app: typer.Typer) -> None:
    for command in (scheduled, cancel):
        app.command(rich_help_panel="Messages")(command)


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


def cancel(
    customer: Annotated[str | None, typer.Option(help="Only this customer's.")] = None,
    sender: Annotated[str | None, typer.Option("--from", "--sender", help="Only from this number or name.")] = None,
    prefix: Annotated[str | None, typer.Option(help="Only to numbers that begin so, such as 447.")] = None,
    country: Annotated[str | None, typer.Option(help="Only to this country, such as GB.")] = None,
    traffic_class: Annotated[Literal["priority", "normal", "bulk"] | None, typer.Option("--class")] = None,
    since: Annotated[str | None, typer.Option(help=f"Only those accepted from then on. {TIME_HELP}")] = None,
    until: Annotated[str | None, typer.Option(help="Only those accepted before then.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """End the queued and scheduled messages that pass all the filters. Those accepted later are sent."""
    from gateway.database.engine import DatabaseDown
    from gateway.kafka.blocking import Kafka
    from gateway.operations.cancelling import cancel_selection, count_waiting, read_selection
    from gateway.registry.store import published_config

    filters = (customer, sender, prefix, country, traffic_class, since, until)
    if not any(filters) or any(typed is not None and not typed.strip() for typed in filters):
        # An empty one is likely an unset variable in a script, and leaving it out would cancel too much.
        raise OperatorError(
            "Say which messages, with --customer, --from, --prefix, --country, --class or a time. None may be empty."
        )
    kafka, now_ms = Kafka(running_settings()), wall_ms()
    selection = read_selection(published_config(kafka), customer, sender, prefix, country)
    selection.traffic_class, selection.since_ms = traffic_class, instant(since) or 0
    selection.until_ms = min(now_ms, instant(until) or now_ms)
    if selection.since_ms >= selection.until_ms:
        raise OperatorError("--since must be in the past, and before --until.")
    if yes:  # first, since counting can take a while and messages are leaving
        cancel_selection(kafka, selection, getpass.getuser())
    try:
        counts = count_waiting(message_database(), selection)
    except DatabaseDown:
        typer.echo("The database is down, so the messages cannot be counted.")
    else:
        bound = " at most, as the count cannot tell classes apart" if traffic_class else ""
        typer.echo(f"{counts['accepted']:,} queued and {counts['scheduled']:,} scheduled messages match{bound}.")
    if not yes:
        if not sys.stdin.isatty():
            raise OperatorError("Nothing was cancelled. Add --yes to cancel them.")
        typer.confirm("Cancel them?", abort=True)
        cancel_selection(kafka, selection, getpass.getuser())
    typer.echo("Cancelled. Each that had not left gets the status cancelled, its receipt and its refund.")
