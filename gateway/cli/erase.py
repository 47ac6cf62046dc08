"""`heliograph erase`."""

import getpass
import sys
from typing import Annotated

import typer

from gateway.cli.common import running_settings
from gateway.model.errors import OperatorError


def register(app: typer.Typer) -> None:
    app.command()(erase)


def erase(
    number: Annotated[str, typer.Argument(help="With its country code, as in +447700900123.")],
    country: Annotated[str | None, typer.Option(metavar="CODE", help="Of a number in national form.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    wait: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for the archive.")] = 120,
) -> None:
    """Remove a phone number and its texts from the database and the archive. Totals and its opt-out stay."""
    from gateway.database.engine import Database
    from gateway.kafka.blocking import Kafka
    from gateway.kafka.topics import ERASURES_KEPT_MS, RETENTION_MS, SEGMENT_MS
    from gateway.model.keys import check_country
    from gateway.operations import erasure
    from gateway.reports.figures import day_of
    from gateway.reports.invoices.files import MESSAGES_FILE, recorded_months
    from gateway.runtime.clock import wall_ms
    from gateway.tracking.erasing import message_keys

    try:
        country = check_country(country) if country else None
    except ValueError as error:
        raise OperatorError(f"--country: {error}.") from None
    settings = running_settings()
    kafka, database = Kafka(settings), Database(settings.database)
    order = erasure.prepare(database, number, country, getpass.getuser())
    if not yes:
        found, waiting = len(message_keys(database, order)), erasure.waiting_messages(database, order)
        typer.echo(f"Messages from or to +{order.number} in the database: {found}. Yet to be sent: {waiting}.")
        if not (sys.stdin.isatty() and typer.confirm("Cancel those, and erase the number for good?")):
            raise OperatorError("Nothing was changed. Give --yes to erase it.")
        order.at = wall_ms()
    done = erasure.erase(kafka, database, order)
    typer.echo(f"+{order.number} is now {order.stand_in}, and its texts are gone. Totals and its opt-out are kept.")
    typer.echo(f"Database: erased from {done.messages} message{'s' * (done.messages != 1)}.")
    if done.is_tracker_behind:
        typer.echo("  The tracker is behind. What it has yet to write is erased within a day; run this again to hurry.")
    if not done.is_compacted:
        typer.echo("  Its files can hold the old rows until their space is used again, or you run VACUUM.")
    typer.echo(f"Cancelled before they left: {done.cancelled}. Dead letters discarded: {done.dead_letters}.")
    if done.still_waiting:
        typer.echo(f"  Still waiting: {done.still_waiting}. `heliograph messages` shows how they end.")
    if months := recorded_months(settings):
        typer.echo(
            f"Invoices: a {MESSAGES_FILE} that was written earlier is not changed. `heliograph invoice make MONTH` "
            f"writes it again without the number. Months that have one: {', '.join(months)}."
        )
    first, last = (day_of(order.at + kept_ms + SEGMENT_MS) for kept_ms in (RETENTION_MS, ERASURES_KEPT_MS))
    typer.echo(
        f"Kafka: its copy of the messages expires by the end of {first}, UTC. "
        f"That of any still under way, and this order itself, by the end of {last}."
    )
    if not erasure.await_archive(kafka, order, wait):
        raise OperatorError(
            "Archive: not done yet. The Spark driver finishes it, once no report is running, and logs "
            f"`erased numbers from the archive` with the id {order.id}. `heliograph status` shows whether it runs."
        )
    typer.echo("Archive: erased, also from what it has yet to write.")
