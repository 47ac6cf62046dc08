"""`heliograph import`: turns another gateway's configuration into a file for `apply`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import printable
from gateway.model.errors import OperatorError

if TYPE_CHECKING:
    from gateway.registry.importers.draft import Draft

imports = typer.Typer(no_args_is_help=True, help="Print a file for `apply` from another gateway's configuration.")


def register(app: typer.Typer) -> None:
    app.add_typer(imports, name="import", rich_help_panel="Configure")


@imports.command()
def kannel(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="kannel.conf, and opensmppbox's file if it has one.")
    ],
    remaining: Annotated[
        Path | None, typer.Option(help="Where to save the file of the Kannel that keeps the modems.")
    ] = None,
    node_url: Annotated[str | None, typer.Option(help="Where HTTP providers reach the nodes' HTTP port.")] = None,
) -> None:
    """Import Kannel's connections, users, services and routing. What is left over is listed on standard error."""
    from gateway.registry.importers.kannel import LOCAL_NODE, import_kannel

    if remaining and remaining.exists():
        raise OperatorError(f"{remaining} exists already. Remove it, or name another file.")
    draft = import_kannel(files, node_url or LOCAL_NODE)
    if remaining and draft.side_files:
        with open(remaining, "x", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.writelines(draft.side_files.values())
    elif remaining:
        draft.notes.remark(f"No Kannel needs to remain, so {remaining} was not written.")
    print_draft(draft)


@imports.command()
def jasmin(
    file: Annotated[Path, typer.Argument(help="A script of jCli commands, or a captured session with its listings.")],
) -> None:
    """Import Jasmin's connectors, users, routes and rates. What is left over is listed on standard error."""
    from gateway.registry.importers.jasmin import import_jasmin

    print_draft(import_jasmin(file))


def print_draft(draft: "Draft") -> None:
    """The file goes to standard output, and all else to standard error."""
    from gateway.registry.importers.draft import check_file

    text = draft.text()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()
    typer.echo("\n".join(map(printable, draft.notes.report())), err=True)
    try:
        check_file(text)
    except OperatorError as error:
        problems = str(error).removesuffix("\nNothing was changed.")
        raise OperatorError(f"\nMend this in the printed file before you apply it:\n{problems}") from None
