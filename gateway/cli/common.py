"""What the commands share: finding the platform, and printing."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from gateway.model.errors import OperatorError

if TYPE_CHECKING:
    from gateway.runtime.settings import Settings

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def running_settings() -> "Settings":
    """The settings. Raises OperatorError at once if they name an embedded broker that is not running.

    Otherwise the command would wait out a connection timeout first.
    """
    from gateway.cluster.disks import name_full_disk
    from gateway.local.processes import Processes
    from gateway.runtime.settings import client_settings, load_settings

    settings = load_settings()
    embedded = settings.kafka != client_settings("HELIOGRAPH_KAFKA_")
    if embedded and not Processes(settings.home).pid("kafka"):
        down = f"Kafka is not running in {settings.home}. Start the platform with `heliograph up`."
        raise OperatorError(name_full_disk(settings) + down)
    return settings


def print_json(value: Any) -> None:
    typer.echo(msgspec.json.format(msgspec.json.encode(value)))


def printable(value: object) -> str:
    """Escapes control characters. Senders and texts come from outside, and must not control the terminal."""
    return "-" if value is None else "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table without cutting any cell short, so that ids can be copied."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=10_000, force_terminal=sys.stdout.isatty())
    with console.capture() as captured:
        console.print(table)
    typer.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
