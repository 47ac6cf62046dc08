"""The command that shows what waits."""

from typing import Annotated

import typer

from gateway.cli.common import AsJson, print_json, print_table, running_settings


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Messages")(queues)


def queues(
    customer: Annotated[str | None, typer.Option(help="Only this customer's.")] = None,
    provider: Annotated[str | None, typer.Option(help="Only this provider's.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="Rows in the table. JSON has all.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Show how many messages wait, since when and for what, by provider, class and customer."""
    from gateway.audit.wording import span
    from gateway.kafka.blocking import Kafka
    from gateway.operations.queues import survey_queues
    from gateway.operations.selecting import Filters, read_selection
    from gateway.registry.store import published_config

    kafka = Kafka(running_settings())
    if customer is not None or provider is not None:  # a misspelt name must not read as an empty queue
        read_selection(published_config(kafka), Filters(customer=customer, provider=provider))
    found = survey_queues(kafka)
    rows = [row for row in found.rows if customer in (None, row.customer) and provider in (None, row.provider)]
    if not found.is_complete:
        typer.echo("There was no time to read everything, so some depths are not exact.", err=True)
    if as_json:
        print_json(rows)
    elif rows:
        print_table(
            ("Provider", "Class", "Customer", "Depth", "Oldest", "Waits for", "Detail"),
            (
                (r.provider, r.traffic_class, r.customer, f"{r.depth:,}", span(r.oldest_s), r.waits_for, r.detail)
                for r in rows[:limit]
            ),
        )
        if len(rows) > limit:
            typer.echo(f"And {len(rows) - limit:,} shorter queues: raise --limit to see them.")
    else:
        typer.echo("Nothing waits.")
