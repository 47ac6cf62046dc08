"""Commands that send and find messages."""

import re
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gateway.cli.common import AsJson, print_json, print_table, printable, running_settings
from gateway.model.errors import OperatorError
from gateway.runtime.clock import iso_time, wait_for, wall_ms

if TYPE_CHECKING:
    from gateway.database.engine import Database
    from gateway.tracking.search import MessageView
    from gateway.tracking.waits import Waiting

_UNITS_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_AWAITED = {
    "router": "the router",
    "provider": "a provider",
    "throttle": "a throttle",
    "part": "a part",
    "time": "its time",
    "hold": "a hold",
    "customer": "its customer",
    "receipt": "a receipt",
}
TIME_HELP = "ISO 8601 (UTC unless it says otherwise), or an age such as 15m, 2h or 7d."


def register(app: typer.Typer) -> None:
    for command in (send, messages):
        app.command(rich_help_panel="Messages")(command)


def send(
    text: Annotated[str, typer.Argument(help="Any length; it is split as needed.")],
    to: Annotated[str, typer.Option(help="An international number, or a short code that a route takes.")],
    sender: Annotated[
        str | None,
        typer.Option("--from", help="A number, or a name of up to 11 characters. By default the customer's own."),
    ] = None,
    customer: Annotated[str | None, typer.Option(help="Whose message it is, if there are several.")] = None,
    traffic_class: Annotated[Literal["priority", "normal", "bulk"] | None, typer.Option("--class")] = None,
    tlv: Annotated[
        list[str] | None,
        typer.Option(metavar="TAG=VALUE", help="An SMPP TLV, such as 0x1400=text or 0x1401=hex:0A01. Repeatable."),
    ] = None,
    transliterate: Annotated[
        bool | None,
        typer.Option(help="Replace look-alike characters if that saves segments. By default as the customer."),
    ] = None,
    send_at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Not before this time, such as 2026-01-31T09:00:00+01:00, or in 15m or 2d."),
    ] = None,
    provider: Annotated[str | None, typer.Option(help="The provider to use, if the customer may ask for it.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A word that routes can match. Repeatable.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait up to a minute for its final status.")] = False,
    as_json: AsJson = False,
) -> None:
    """Send a message in a customer's name."""
    from gateway.database.engine import Database
    from gateway.ingress.http.bodies import Submit, accepted
    from gateway.kafka.blocking import Kafka
    from gateway.operations import messages
    from gateway.tracking.search import get

    settings = running_settings()
    if re.search("[\ud800-\udfff]", "".join((text, to, sender or "", *(tlv or ())))):
        raise OperatorError("The text is not valid in this terminal's encoding. Use a UTF-8 locale.")
    submit = Submit(
        source=sender,
        to=to,
        text=text,
        traffic_class=traffic_class,
        tlvs=_tlvs(tlv or []),
        transliterate=transliterate,
        send_at=_send_at(send_at),
        provider=provider,
        tags=tag,
    )
    message = messages.send(settings, Kafka(settings), customer, submit)
    if message.replaced and (wait or not as_json):
        changes = ", ".join(f"{old!r} with {new!r}" for old, new in message.replaced)
        typer.echo(f"Replaced {changes}.", err=as_json)
    if wait:
        database = Database(settings.database)
        failure = f"{message.id} has no final status yet. Follow it with `heliograph messages {message.id}`."
        done = wait_for(lambda: found if (found := get(database, message.id)) and found.done_at else None, 60, failure)
        (print_json if as_json else _print_message)(done)
        if done.status != "delivered":
            raise typer.Exit(1)
    elif as_json:
        print_json(accepted(message))
    else:
        due = f", scheduled for {iso_time(message.scheduled_at)}" if message.scheduled_at else ""
        typer.echo(f"Accepted as {message.id}, {message.segments} segment{'s' * (message.segments > 1)}{due}.")


def _send_at(text: str | None) -> str | None:
    if delay := re.fullmatch(r"(?:in |\+)?([0-9]{1,5}) ?([smhd])", text or ""):
        return iso_time(wall_ms() + int(delay[1]) * _UNITS_MS[delay[2]])
    return text


def _tlvs(options: list[str]) -> dict[str, str]:
    tlvs: dict[str, str] = {}
    for tag, equals, value in (option.partition("=") for option in options):
        if not equals or tag in tlvs:
            raise OperatorError("Write --tlv as TAG=VALUE, once for each tag, as in --tlv 0x1400=1101234.")
        tlvs[tag] = value
    return tlvs


def messages(
    id_: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this message's timeline.")] = None,
    number: Annotated[str | None, typer.Option(help="The sender or the recipient, or its last digits.")] = None,
    customer: str | None = None,
    status: Annotated[
        str | None, typer.Option(help="Such as scheduled, accepted, sent, delivered or undelivered.")
    ] = None,
    since: Annotated[str | None, typer.Option(help=TIME_HELP)] = None,
    until: Annotated[str | None, typer.Option(help="Like --since.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 20,
    as_json: AsJson = False,
) -> None:
    """Search messages, newest first, or trace one."""
    from gateway.model.outcomes import STATUSES
    from gateway.operations.searching import find_messages
    from gateway.registry.store import load
    from gateway.tracking.search import Query

    database = message_database()
    if id_ is not None:
        (print_json if as_json else _print_message)(_trace(id_))
        return
    if status not in (None, *STATUSES):
        raise OperatorError(f"There is no status {status}; choose from {', '.join(STATUSES)}.")
    query = Query(customer=customer, status=status, since_ms=instant(since), until_ms=instant(until), limit=limit)
    page = find_messages(database, load(database), number or "", query)
    if page.note:
        typer.echo(printable(page.note), err=True)
    if as_json:
        print_json(page.messages)
    elif page.messages:
        print_table(
            ("Id", "Accepted", "Customer", "From", "To", "Provider", "Status", "Error"),
            (
                (m.id, m.accepted_at, m.customer, m.source, m.destination, m.provider, m.status, m.error)
                for m in page.messages
            ),
        )
        if page.next:
            typer.echo("There are more: raise --limit, or narrow the search.")
    else:
        typer.echo("No message matches.")


def message_database() -> "Database":
    from gateway.database.engine import Database
    from gateway.runtime.settings import load_settings

    settings = load_settings()
    if not settings.database_url and not (settings.home / "heliograph.db").exists():
        raise OperatorError(f"{settings.home} has no database. Choose another --home, or set HELIOGRAPH_DATABASE_URL.")
    return Database(settings.database)


def _trace(id_: str) -> "MessageView":
    from gateway.database.engine import Database
    from gateway.kafka.blocking import Kafka
    from gateway.operations.locating import with_its_wait
    from gateway.registry.store import published_config
    from gateway.runtime.settings import load_settings
    from gateway.tracking.search import get, look_up

    settings = load_settings()
    database = Database(settings.database)
    if (found := get(database, id_)) is None:
        kafka = Kafka(running_settings())
        found = look_up(database, kafka, published_config(kafka).partitions, id_)
    if found is None:
        raise OperatorError(f"No message has the id {id_}, or it is past retention. To find a number, use --number.")
    return with_its_wait(settings, database, found, lambda: Kafka(running_settings(), timeout_s=3))


def instant(text: str | None) -> int | None:
    from gateway.ingress.http.queries import parse_instant

    if text is None:
        return None
    if age := re.fullmatch(r"([0-9]{1,6})([smhd])", text):
        return wall_ms() - int(age[1]) * _UNITS_MS[age[2]]
    try:
        return parse_instant(text)
    except ValueError:
        raise OperatorError(f"{text} is not a time. Write {TIME_HELP}") from None


def _describe_wait(waiting: "Waiting") -> str:
    from gateway.audit.wording import span

    words = [f"Waits for {_AWAITED[waiting.cause]}: {waiting.detail}"]
    if waiting.ahead:
        words.append(f"about {waiting.ahead:,} of its customer's go first")
    if waiting.seconds is not None:
        words.append(f"about {span(waiting.seconds)} more")
    elif waiting.until:
        words.append(f"until {waiting.until} at the latest")
    return "; ".join(words)


def _print_message(m: "MessageView") -> None:
    lines = [
        f"{m.id}: {m.status}"
        + (f" ({m.error}: {m.detail})" if m.error else "")
        + (f" until {m.send_at}" if m.status == "scheduled" else ""),
        f"{'For' if m.direction == 'in' else 'By'} {m.customer or 'no customer'}, from {m.source} to {m.destination}, "
        f"{m.segments} segment{'s' * (m.segments > 1)}",
        *([] if m.waiting is None else [_describe_wait(m.waiting)]),
        *([] if m.text is None else [f"Text: {m.text}"]),
    ]
    typer.echo("\n".join(map(printable, lines)) + "\n")
    print_table(("Time", "Event", "Detail"), ((step.at, step.event, step.detail) for step in m.timeline))
