"""The command that shows the addresses at which an HTTP provider brings receipts and replies."""

from typing import Annotated

import typer

from gateway.cli.common import AsJson, print_json, running_settings

_WHERE = {
    "kannel": "Make it the get-url of an sms-service with keyword = default, catch-all = true, max-messages = 0.",
    "jasmin": "Make it the url of an httpccm connector, with method POST, and route MO messages to that.",
    "twilio": "Make it each number's webhook for incoming messages, with HTTP POST.",
}


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Configure")(callbacks)


def callbacks(provider: Annotated[str, typer.Argument(help="An HTTP provider.")], as_json: AsJson = False) -> None:
    """Print the secret addresses to give to an HTTP provider, for its receipts and replies."""
    from gateway.kafka.blocking import Kafka
    from gateway.operations.http_providers import callback_addresses
    from gateway.registry.secrets import Vault
    from gateway.registry.store import published_config

    settings = running_settings()
    found = callback_addresses(published_config(Kafka(settings)), provider, Vault(settings))
    if as_json:
        print_json(found)
        return
    if found.receipts:
        typer.echo(f"Receipts: {found.receipts}")
        if found.kind in _WHERE:
            typer.echo("  There is nothing to set: each request names this address.")
    if found.replies:
        typer.echo(f"Replies:  {found.replies}")
        if found.kind in _WHERE:
            typer.echo(f"  {_WHERE[found.kind]}")
    typer.echo("Whoever knows these can call as this provider. Raise its callback_version to replace them.")
