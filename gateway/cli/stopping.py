"""Commands that hold, release, cancel and resend many messages at once. Each says first what it would touch."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gateway.cli.common import AsJson, print_json, print_table, printable, running_settings
from gateway.cli.messages import TIME_HELP, instant, message_database
from gateway.model.errors import OperatorError
from gateway.runtime.authors import current_author
from gateway.runtime.clock import wall_ms

if TYPE_CHECKING:
    from gateway.kafka.blocking import Kafka
    from gateway.model.selections import Selection
    from gateway.operations.selecting import Filters

_HURRIED_COUNT_S = 2  # with --yes, since messages are leaving while they are counted
_DAY_MS = 86_400_000

Customer = Annotated[str | None, typer.Option(help="Only this customer's.")]
Provider = Annotated[str | None, typer.Option(help="Only those that wait for this provider.")]
Sender = Annotated[str | None, typer.Option("--from", "--sender", help="Only from this number or name.")]
Prefix = Annotated[str | None, typer.Option(help="Only to numbers that begin so, such as 447.")]
Country = Annotated[str | None, typer.Option(help="Only to this country, such as GB.")]
Class = Annotated[Literal["priority", "normal", "bulk"] | None, typer.Option("--class", help="Only of this class.")]
Batch = Annotated[str | None, typer.Option(metavar="ID", help="Only those of this batch.")]
Since = Annotated[str | None, typer.Option(help=f"Only those accepted from then on. {TIME_HELP}")]
Until = Annotated[str | None, typer.Option(help="Only those accepted before then.")]
Reason = Annotated[str, typer.Option(help="For `heliograph holds`. Customers do not see it.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def register(app: typer.Typer) -> None:
    for command in (hold, release, cancel, resend, holds):
        app.command(rich_help_panel="Messages")(command)


def hold(
    context: typer.Context,
    customer: Customer = None,
    provider: Provider = None,
    sender: Sender = None,
    prefix: Prefix = None,
    country: Country = None,
    traffic_class: Class = None,
    batch: Batch = None,
    since: Since = None,
    until: Until = None,
    reason: Reason = "",
    yes: Yes = False,
) -> None:
    """Keep back the messages that pass all the filters, and those still to come, until they are released."""
    from gateway.operations.holding import place_hold

    kafka, selection = _select(_filters(context))
    _show_waiting(kafka, selection, is_hurried=yes)
    _confirm("Hold them, and all later ones that match?", "held", yes=yes)
    placed = place_hold(kafka, selection, reason, current_author().who)
    typer.echo(f"Hold {placed.id} is in force. End it with `heliograph release {placed.id}`.")
    _show_obedience(kafka)


def release(
    context: typer.Context,
    hold_id: Annotated[str | None, typer.Argument(metavar="[HOLD]", help="Only from the hold with this id.")] = None,
    customer: Customer = None,
    provider: Provider = None,
    sender: Sender = None,
    prefix: Prefix = None,
    country: Country = None,
    traffic_class: Class = None,
    batch: Batch = None,
    since: Since = None,
    until: Until = None,
    yes: Yes = False,
) -> None:
    """End a hold, or let the messages that pass all the filters out of every hold."""
    from gateway.kafka.blocking import Kafka
    from gateway.operations import holding
    from gateway.operations.selecting import describe

    filters = _filters(context)
    kafka, selection = (Kafka(running_settings()), None) if hold_id and filters.is_empty else _select(filters)
    if not (found := holding.holds_to_release(kafka, hold_id, selection)):
        typer.echo("No hold is in force for those messages.")
        return
    held = holding.count_held(kafka, found, selection)
    for one in found:
        why = f" ({one.reason})" if one.reason else ""
        about = f"{describe(one.selection)}, by {one.author}{why}"
        typer.echo(printable(f"{held.count(one.id):,} held messages match in hold {one.id}: {about}."))
    _confirm("Release them?", "released", yes=yes)
    for one in holding.release(kafka, [one.id for one in found], selection, current_author().who):
        typer.echo(f"Hold {one.id} {'stays in force for its other messages' if one.is_in_force else 'has ended'}.")


def cancel(
    context: typer.Context,
    customer: Customer = None,
    provider: Provider = None,
    sender: Sender = None,
    prefix: Prefix = None,
    country: Country = None,
    traffic_class: Class = None,
    batch: Batch = None,
    since: Since = None,
    until: Until = None,
    reason: Reason = "",
    yes: Yes = False,
) -> None:
    """End the queued, held and scheduled messages that pass all the filters. Those accepted later are sent."""
    from gateway.operations.cancelling import cancel_selection

    kafka, selection = _select(_filters(context))
    _end_now(selection)
    _show_waiting(kafka, selection, is_hurried=yes)
    _confirm("Cancel them?", "cancelled", yes=yes)
    cancel_selection(kafka, selection, current_author().who, reason)
    typer.echo("Cancelled. Each that had not left gets the status cancelled, its receipt and its refund.")
    _show_obedience(kafka)


def resend(
    context: typer.Context,
    customer: Customer = None,
    provider: Annotated[str | None, typer.Option(help="Only those that failed at this provider.")] = None,
    sender: Sender = None,
    prefix: Prefix = None,
    country: Country = None,
    traffic_class: Class = None,
    batch: Batch = None,
    since: Annotated[str | None, typer.Option(help="Only those accepted from then on. By default a day.")] = None,
    until: Until = None,
    via: Annotated[
        str | None, typer.Option(help="The provider to use. By default the next of each one's route.")
    ] = None,
    status: Annotated[
        list[str] | None,
        typer.Option(
            help="Repeatable. By default undelivered, rejected and expired; unknown and sent may arrive twice."
        ),
    ] = None,
    reason: Reason = "",
    yes: Yes = False,
) -> None:
    """Send the failed messages that pass all the filters again, through another provider. None is resent twice."""
    from gateway.operations import resending

    kafka, selection = _select(_filters(context))
    _end_now(selection)
    if since is None:
        selection.since_ms = selection.until_ms - _DAY_MS
    plan = resending.plan_resend(kafka, message_database(), selection, via, status or ())
    typer.echo("\n".join(plan.summary()))
    if plan.resends:
        _confirm("Resend them?", "resent", yes=yes)
        resending.resend(kafka, plan, current_author().who, reason)
        typer.echo("Resent. Each one's timeline has the id of its copy.")


def holds(
    history: Annotated[
        bool, typer.Option("--history", help="List every hold, release, cancel, resend and replay of the last 90 days.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the holds that are in force, with what each has, who placed it and why."""
    from gateway.kafka.blocking import Kafka
    from gateway.operations import actions

    kafka = Kafka(running_settings())
    rows = actions.past_actions(kafka) if history else actions.current_holds(kafka)
    if as_json:
        print_json(rows)
    elif rows:
        print_table(
            ("Time", "Action", "Id", "Of", "Messages", "Author", "Reason"),
            ((row.at, row.action, row.id, row.selection, row.messages, row.author, row.reason) for row in rows),
        )
    else:
        typer.echo("Nothing was held, cancelled or resent." if history else "No hold is in force.")


def _filters(context: typer.Context) -> "Filters":
    """From the options that all these commands share."""
    from gateway.operations.selecting import Filters

    typed = context.params
    names = ("customer", "provider", "sender", "prefix", "country", "traffic_class", "batch")
    since_ms, until_ms = instant(typed["since"]), instant(typed["until"])
    return Filters(**{name: typed[name] for name in names}, since_ms=since_ms, until_ms=until_ms)


def _select(filters: "Filters") -> tuple["Kafka", "Selection"]:
    from gateway.kafka.blocking import Kafka
    from gateway.operations.selecting import read_selection
    from gateway.registry.store import published_config

    kafka = Kafka(running_settings())
    return kafka, read_selection(published_config(kafka), filters)


def _end_now(selection: "Selection") -> None:
    selection.until_ms = min(selection.until_ms, wall_ms())
    if selection.since_ms >= selection.until_ms:
        raise OperatorError("--since must be in the past.")


def _show_waiting(kafka: "Kafka", selection: "Selection", *, is_hurried: bool) -> None:
    from gateway.operations.census import PATIENCE_S, count_selection, describe_count
    from gateway.registry.store import published_config

    found = count_selection(kafka, published_config(kafka), selection, _HURRIED_COUNT_S if is_hurried else PATIENCE_S)
    typer.echo(describe_count(found))


def _confirm(question: str, done: str, *, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise OperatorError(f"Nothing was {done}. Add --yes to go ahead.")
    typer.confirm(question, abort=True)


def _show_obedience(kafka: "Kafka") -> None:
    from gateway.operations.orders import describe_obedience

    typer.echo(describe_obedience(kafka))
