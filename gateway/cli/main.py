"""The entry point. Commands import what they need when they run, so that each starts quickly."""

import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli import (
    audit,
    backups,
    callbacks,
    cluster,
    config_history,
    configure,
    credit,
    erase,
    imports,
    invoices,
    messages,
    opt_outs,
    platform,
    prices,
    quality,
    queues,
    reports,
    scheduling,
    stopping,
    trace,
    trials,
)
from gateway.model.authors import Author
from gateway.model.errors import OperatorError
from gateway.runtime.authors import acting_as, local_user

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (
    platform,
    cluster,
    audit,
    backups,
    quality,
    configure,
    config_history,
    credit,
    imports,
    callbacks,
    messages,
    scheduling,
    opt_outs,
    stopping,
    queues,
    erase,
    trace,
    prices,
    reports,
    invoices,
    trials,
):
    module.register(app)


@app.callback(invoke_without_command=True)
def options(
    home: Annotated[
        Path | None, typer.Option(envvar="HELIOGRAPH_HOME", help="Holds a local platform's data, logs and secrets.")
    ] = None,
    show_version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """A clustered SMS gateway."""
    if home:
        os.environ["HELIOGRAPH_HOME"] = str(home.expanduser().absolute())
    if show_version:
        typer.echo(f"heliograph {version('heliograph')}")
        raise typer.Exit


def _home_first(arguments: list[str]) -> list[str]:
    """Moves --home to the front, where Typer expects it, so that a user may write it anywhere."""
    for at, word in enumerate(arguments[: arguments.index("--") if "--" in arguments else None]):
        if word == "--home" or word.startswith("--home="):
            end = at + (2 if word == "--home" else 1)
            return arguments if end > len(arguments) else arguments[at:end] + arguments[:at] + arguments[end:]
    return arguments


def _command(arguments: list[str]) -> str:
    """As in `heliograph prices import`, given arguments that have --home first."""
    words = arguments[2:] if arguments[:1] == ["--home"] else [w for w in arguments if not w.startswith("--home=")]
    is_group = any(words[:1] == [group.name] for group in app.registered_groups)
    return " ".join(["heliograph", *words[: 1 + is_group]])


def main() -> None:
    from confluent_kafka import KafkaException

    arguments = _home_first(sys.argv[1:])
    try:
        with acting_as(Author(local_user(), _command(arguments))):
            app(arguments, prog_name="heliograph")
    except OperatorError as error:
        sys.exit(str(error))
    except KafkaException as error:
        sys.exit(f"Kafka failed a request: {error.args[0].str()}. Check the brokers, then try again.")
    except OSError as error:
        sys.exit(f"{error.filename or 'The system refused'}: {error.strerror or error}. Check it, then try again.")
