"""The commands of `heliograph config`: the configuration's export, history and rollback."""

from typing import Annotated

import typer

from gateway.cli.common import AsJson, print_json, printable, running_settings
from gateway.cli.configure import DryRun, Note, Yes, asking, print_applied, print_changes

_CHANGES_SHOWN = 10  # of one version


def register(app: typer.Typer) -> None:
    config = typer.Typer(no_args_is_help=True, help="Export the configuration, see who changed it, or go back.")
    for command in (export, history, diff, rollback, recover):
        config.command()(command)
    app.add_typer(config, name="config", rich_help_panel="Configure")


def export() -> None:
    """Print the configuration as a file that `apply` takes back with no change. It holds no secret."""
    from gateway.operations.config_history import export_config
    from gateway.runtime.settings import load_settings

    typer.echo(export_config(load_settings()).encode(), nl=False)


def history(
    entry: Annotated[str, typer.Argument(help="Only changes to this: a name, routes/uk, or routes.")] = "",
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many versions.")] = 20,
    before: Annotated[int | None, typer.Option(min=1, max=2**62, metavar="VERSION", help="Only earlier ones.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show who changed what, when and by which way, the newest first."""
    from gateway.model.config import SECTIONS
    from gateway.operations.config_history import open_database, read_place
    from gateway.registry.changes import Change
    from gateway.registry.history import versions
    from gateway.runtime.clock import iso_time
    from gateway.runtime.settings import load_settings

    entry = printable(entry.strip())
    section, name = read_place(entry) if "/" in entry or entry in SECTIONS else ("", entry)
    database = open_database(load_settings())
    shown = 1000 if as_json else _CHANGES_SHOWN
    found = versions(database, section=section, name=name, before=before, limit=limit, changes_each=shown)
    if as_json:
        print_json(found)
        return
    for version in found:
        typer.echo(printable(f"Version {version.version}  {iso_time(version.at)}  {version.author}, by {version.way}"))
        if version.note:
            typer.echo(f"    {printable(version.note)}")
        print_changes((Change(**change) for change in version.changes), indent="    ")
        if more := version.changed - len(version.changes):
            typer.echo(f"    and {more:,} more: see `heliograph config diff {version.version - 1} {version.version}`")
        elif not version.changed:
            typer.echo("    No entry changed, only the topics' layout or the format.")
    if not found:
        typer.echo(f"No change{f' to {entry}' if entry else ''} is recorded.")


def diff(
    earlier: Annotated[int | None, typer.Argument(help="A version. By default the one before the newest.")] = None,
    later: Annotated[int | None, typer.Argument(help="Another. By default the newest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what differs between two versions. For a file, use `apply --dry-run`."""
    from gateway.operations.config_history import compare_versions, open_database
    from gateway.runtime.settings import load_settings

    changes = compare_versions(open_database(load_settings()), earlier, later)
    if as_json:
        print_json([change._asdict() for change in changes])
    elif changes:
        print_changes(changes)
    else:
        typer.echo("No differences.")


def rollback(
    version: Annotated[int, typer.Argument(min=0, help="The version to go back to, from `config history`.")],
    only: Annotated[
        list[str] | None, typer.Option(metavar="ENTRY", help="Only this: routes/uk, or routes. Repeatable.")
    ] = None,
    with_secrets: Annotated[bool, typer.Option("--with-secrets", help="Restore its passwords too.")] = False,
    remove_customers: Annotated[
        bool, typer.Option("--remove-customers", help="Allow it to remove the customers that came later.")
    ] = False,
    note: Note = "",
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Make a new version that is like an earlier one, prices included. Secrets stay as they are now."""
    from gateway.operations.config_history import read_place, roll_back
    from gateway.registry.rolling_back import Rollback
    from gateway.runtime.authors import current_author

    wanted = Rollback(version, [read_place(entry) for entry in only or ()], with_secrets, remove_customers)
    confirm = asking(not (yes or dry_run))
    applied = roll_back(running_settings(), current_author(), wanted, note=note, dry_run=dry_run, confirm=confirm)
    print_applied(applied, dry_run)


def recover() -> None:
    """After a restore, bring the database up to the configuration that the cluster runs."""
    from gateway.operations.config_history import recover_config
    from gateway.runtime.authors import current_author

    before, after = recover_config(running_settings(), current_author())
    typer.echo(
        f"The database had version {before}, and now has what the cluster runs, as version {after}."
        if after != before
        else f"The database and the cluster both have version {after}."
    )
