"""The command that shows live quality."""

from typing import Annotated, Any

import typer

from gateway.cli.common import AsJson, print_json, print_table, printable, running_settings
from gateway.model.errors import OperatorError


def register(app: typer.Typer) -> None:
    app.command()(quality)


def quality(
    provider: Annotated[str | None, typer.Option(help="Show only this provider.")] = None,
    country: Annotated[str | None, typer.Option(help="Show only this country, such as GB.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show how each provider is delivering to each country, and any suspected pumping."""
    from gateway.kafka.blocking import Kafka
    from gateway.model.keys import check_country
    from gateway.operations.quality import live_quality
    from gateway.registry.document import suggest
    from gateway.registry.store import published_config
    from gateway.runtime.clock import wall_ms

    try:
        wanted = {"provider": provider, "country": country and check_country(country)}
    except ValueError as error:
        raise OperatorError(f"--country: {error}.") from None
    kafka = Kafka(running_settings())
    config = published_config(kafka)
    if provider is not None and provider not in config.providers:
        raise OperatorError(f"There is no provider {printable(provider)}; {suggest(provider, config.providers)}")
    found = live_quality(kafka, config, wall_ms())
    for name in ("providers", "below_floor", "pumping", "false_receipts"):
        found[name] = [row for row in found[name] if all(not v or row.get(k) in (v, "") for k, v in wanted.items())]
    if as_json:
        print_json(found)
        return
    if found["providers"]:
        typer.echo(f"The last 5 minutes of messages whose receipts were due, as of {found['at']}:")
        headings = ("Provider", "Country", "Messages", "Delivered", "Overdue", "Receipt delay", "Used")
        print_table(headings, map(_cells, found["providers"]))
    else:
        typer.echo(
            "No figures: no receipt has fallen due lately, or Spark's quality app is down (see `heliograph status`)."
        )
    print_verdicts(found)


def print_verdicts(found: dict[str, Any]) -> None:
    lines = [f"Below its floor since {row['since']}: {row['reason']}." for row in found["below_floor"]]
    for row in found["pumping"]:
        held = f"It was put on hold {row['hold']}." if row["hold"] else "It is not held."
        lines.append(f"Suspected pumping since {row['since']}: {row['reason']}. {held}")
    lines += [f"Receipts in doubt: {row['reason']}." for row in found.get("false_receipts", ())]
    if lines:
        typer.echo("\n" + "\n".join(map(printable, lines)))


def _cells(row: dict[str, Any]) -> tuple[object, ...]:
    delivered, overdue, used = (
        None if row[key] is None else f"{row[key]:.1%}" for key in ("delivery_rate", "overdue_share", "used_share")
    )
    delay = None if row["delay_s"] is None else f"{row['delay_s']:.1f} s"
    return row["provider"], row["country"], f"{row['messages']:,}", delivered, overdue, delay, used
