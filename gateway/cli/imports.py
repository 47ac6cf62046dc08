"""`heliograph import`: turns another gateway's configuration into a file for `apply`."""

import sys
from typing import TYPE_CHECKING

import typer

from gateway.cli.common import printable
from gateway.model.errors import OperatorError

if TYPE_CHECKING:
    from gateway.registry.importers.draft import Draft

imports = typer.Typer(no_args_is_help=True, help="Print a file for `apply` from another gateway's configuration.")


def register(app: typer.Typer) -> None:
    app.add_typer(imports, name="import", rich_help_panel="Configure")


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
