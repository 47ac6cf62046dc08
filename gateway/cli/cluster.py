"""Commands that look at or act on a running cluster."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli.common import AsJson, print_json, print_table, printable, running_settings
from gateway.cli.quality import print_verdicts
from gateway.model.errors import OperatorError
from gateway.runtime.authors import current_author

if TYPE_CHECKING:
    from gateway.kafka.blocking import Kafka
    from gateway.model.records import DeadLetter

Names = Annotated[list[str] | None, typer.Argument(help="As `list` shows them.", show_default=False)]
Everything = Annotated[bool, typer.Option("--all", help="Every dead letter.")]


def register(app: typer.Typer) -> None:
    for command in (status, drain):
        app.command(rich_help_panel="Operate")(command)
    letters = typer.Typer(no_args_is_help=True, help="List, replay or discard the records that were set aside.")
    for name, action in (("list", list_dead_letters), ("replay", replay), ("discard", discard)):
        letters.command(name)(action)
    app.add_typer(letters, name="dead-letters", rich_help_panel="Operate")


def print_status(found: dict[str, Any]) -> None:
    if found["nodes"]:
        print_table(
            ("Node", "State", "SMPP", "HTTP", "Customer binds", "Notes"),
            (
                (
                    n["id"], n["state"], n["smpp"], n["http"], sum(n["customer_binds"].values()),
                    "; ".join(["rebalancer"] * n["rebalancer"] + n["problems"]),
                )
                for n in found["nodes"]
            ),
        )  # fmt: skip
    else:
        typer.echo("No node is running. Start them with `heliograph up`.")
    typer.echo()
    if found["connections"]:
        keys = ("provider", "slot", "node", "state", "queued")
        print_table([key.title() for key in keys], ([row[key] for key in keys] for row in found["connections"]))
        for row in (row for row in found["connections"] if row["reason"]):
            since = f" since {row['down_since']}" if row["down_since"] else ""
            next_try = f". Next try at {row['next_try']}" if row["next_try"] else ""
            typer.echo(
                printable(f"{row['provider']}/{row['slot']} is {row['state']}{since}: {row['reason']}{next_try}")
            )
    else:
        typer.echo("No providers yet. Add them with `heliograph apply FILE`.")
    typer.echo()
    apps = ([app.get(key, "") for key in ("app", "state", "batch", "lag", "error")] for app in found["spark"])
    print_table(("Spark app", "State", "Batch", "Lag", "Error"), apps)
    typer.echo(f"\nKafka    {found['kafka']['bootstrap']}")
    if airflow := found["airflow"]:
        typer.echo(f"Airflow  {airflow['url']}  user {airflow['username']}, password in {airflow['password_file']}")
    _print_capacity(found)
    print_verdicts(found)


def _print_capacity(found: dict[str, Any]) -> None:
    from msgspec import convert

    from gateway.cluster.disks import describe
    from gateway.cluster.load import Disk
    from gateway.operations.load import Overload, QuotaUse

    lines = [str(convert(found["overload"], Overload))] if found["overload"] else []
    lines += [str(use) for use in convert(found["quotas"], list[QuotaUse])]
    disks = convert(found["disks"], list[Disk])
    lines += [f"{describe(disk)}: it is full, so new messages are refused." for disk in disks if disk.is_full]
    if lines:
        typer.echo("\n" + "\n".join(map(printable, lines)))


def status(as_json: AsJson = False) -> None:
    """Show the nodes, the providers' connections, the Spark apps, and who is slowed or refused."""
    from gateway.operations.status import cluster_status

    (print_json if as_json else print_status)(cluster_status(running_settings()))


def drain(node: Annotated[str, typer.Argument(help="Its id, as `status` shows it.")]) -> None:
    """Make a node hand over its connections and end, wherever it runs."""
    from gateway.kafka.blocking import Kafka
    from gateway.operations import drain

    drain.drain(Kafka(running_settings()), node)
    typer.echo(f"{node} has handed over and left.")


def list_dead_letters(as_json: AsJson = False) -> None:
    """Show each with its reason. The JSON includes the record itself, in Base64."""
    from gateway.kafka.blocking import Kafka
    from gateway.operations.dead_letters import dead_letters
    from gateway.runtime.clock import iso_time

    letters = dead_letters(Kafka(running_settings()))
    if as_json:
        print_json([{"name": d.name, "at": iso_time(d.at), "reason": d.reason, "value": d.value} for d in letters])
    elif letters:
        print_table(("Name", "Set aside", "Reason"), ((d.name, iso_time(d.at), d.reason) for d in letters))
    else:
        typer.echo("There are no dead letters.")


def _chosen(names: list[str] | None, everything: bool) -> tuple["Kafka", list["DeadLetter"]]:
    from gateway.kafka.blocking import Kafka
    from gateway.operations.dead_letters import choose, dead_letters

    if bool(names) == everything:
        raise OperatorError("Name the dead letters, or give --all.")
    kafka = Kafka(running_settings())
    return kafka, choose(kafka, names) if names else dead_letters(kafka)


def replay(names: Names = None, everything: Everything = False) -> None:
    """Put them back where they came from."""
    from gateway.operations import dead_letters

    kafka, letters = _chosen(names, everything)
    chosen = list(filter(dead_letters.is_replayable, letters)) if everything else letters
    dead_letters.replay(kafka, chosen, current_author().who)
    rest = f" {len(letters) - len(chosen)} hold no Kafka record, and stay." if chosen != letters else ""
    typer.echo(f"Replayed {len(chosen)}.{rest}")


def discard(names: Names = None, everything: Everything = False) -> None:
    """Delete them for good."""
    from gateway.operations import dead_letters

    kafka, letters = _chosen(names, everything)
    dead_letters.discard(kafka, letters)
    typer.echo(f"Discarded {len(letters)}.")
