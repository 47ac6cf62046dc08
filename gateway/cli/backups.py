"""The commands that back up the databases, and restore them."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.common import running_settings
from gateway.model.errors import OperatorError


def register(app: typer.Typer) -> None:
    for command in (backup, restore):
        app.command(rich_help_panel="Operate")(command)


def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder for it.")],
    with_keys: Annotated[
        bool, typer.Option("--with-keys", help="Add the home's keys. Whoever has the backup can then read its secrets.")
    ] = False,
) -> None:
    """Copy both databases, the opt-outs and the balances, while the platform runs."""
    from gateway.operations.backups import back_up
    from gateway.runtime.clock import wall_ms
    from gateway.runtime.settings import load_settings

    manifest = back_up(load_settings(), folder.absolute(), wall_ms(), typer.echo, with_keys=with_keys)
    typer.echo(
        f"{folder} has {', '.join(manifest.files)}, with version {manifest.config_version} of the configuration."
    )
    key = "" if with_keys else "the secret key, which a restore needs, "
    typer.echo(f"It does not have {key}the archive, or the messages that wait.")


def restore(
    folder: Annotated[Path, typer.Argument(help="One that `heliograph backup` or the housekeeping DAG made.")],
    with_airflow: Annotated[bool, typer.Option("--with-airflow", help="Restore Airflow's database too.")] = False,
    opt_outs: Annotated[
        bool, typer.Option("--opt-outs", help="Only add its opt-outs to a running cluster, whose Kafka was lost.")
    ] = False,
    check: Annotated[bool, typer.Option("--check", help="Only check that the backup is whole.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Replace the database by a backup's. Stop the nodes first."""
    from gateway.database.engine import parse_url
    from gateway.kafka.blocking import Kafka
    from gateway.operations import backups, kafka_books
    from gateway.runtime.authors import current_author
    from gateway.runtime.clock import iso_time, wall_ms
    from gateway.runtime.settings import load_settings

    settings, folder = load_settings(), folder.absolute()
    if check:
        manifest = backups.verify(folder)
        typer.echo(f"The backup of {iso_time(manifest.at)} is whole. It has {', '.join(manifest.files)}.")
        return
    if opt_outs:
        if kafka_books.OPT_OUTS not in backups.verify(folder).files:
            raise OperatorError("This backup has no opt-outs, as Kafka did not answer when it was made.")
        typer.echo(f"Opt-outs added: {kafka_books.restore_opt_outs(Kafka(running_settings()), folder):,}.")
        return
    target = parse_url(settings.database).render_as_string().partition("?")[0]
    question = f"Replace {target} by the backup of {iso_time(backups.read_manifest(folder).at)}?"
    if not yes and not sys.stdin.isatty():
        raise OperatorError(f"{question} Add --yes to do so.")
    if not yes and not typer.confirm(question):
        raise OperatorError("Nothing was changed.")
    backups.restore(settings, current_author(), folder, wall_ms(), typer.echo, with_airflow=with_airflow)
