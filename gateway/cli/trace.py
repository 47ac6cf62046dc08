"""The commands that show what a customer or provider and the gateway send each other, and what went wrong lately."""

import contextlib
import os
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from gateway.cli.common import AsJson, print_json, print_table, printable, running_settings
from gateway.cli.platform import interrupt_on_termination
from gateway.model.traces import MAX_FRAMES_A_SECOND, MAX_TRACE_BYTES, MAX_TRACE_S, Frame
from gateway.runtime.clock import iso_time


class Side(StrEnum):
    """Which of two namesakes is meant."""

    CUSTOMER = "customer"
    PROVIDER = "provider"


def register(app: typer.Typer) -> None:
    for command in (trace, activity):
        app.command(rich_help_panel="Messages")(command)


def activity(
    name: Annotated[str, typer.Argument(metavar="PROVIDER|CUSTOMER")],
    side: Annotated[Side | None, typer.Option(help="If a customer and a provider share the name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a customer's binds, refusals and webhook calls, or a provider's errors, of the last hour."""
    from gateway.kafka.blocking import Kafka
    from gateway.operations.activity import ask_activity
    from gateway.operations.status import running_nodes
    from gateway.operations.tracing import peer_named
    from gateway.registry.store import published_config

    kafka = Kafka(running_settings())
    peer = peer_named(published_config(kafka), name, side.value if side else None)
    found = ask_activity(kafka, peer, [beat.node for beat in running_nodes(kafka)])
    if found.silent_nodes:
        typer.echo(f"This leaves out {', '.join(found.silent_nodes)}, which did not answer.", err=True)
    if as_json:
        print_json(found)
        return
    if found.binds:
        print_table(("Node", "Address", "Bind"), ((bind.node, bind.address, bind.kind) for bind in found.binds))
        typer.echo()
    if found.occurrences:
        rows = ((iso_time(one.last_at), one.topic, one.code, one.count, one.detail) for one in found.occurrences)
        print_table(("Last", "What", "Result", "Times", "Latest case"), rows)
    else:
        typer.echo("Nothing was refused or has failed in the last hour.")


def trace(
    name: Annotated[str, typer.Argument(metavar="PROVIDER|CUSTOMER")],
    seconds: Annotated[float, typer.Option(min=0.1, max=MAX_TRACE_S, help="End after this long.")] = 60,
    count: Annotated[int | None, typer.Option(min=1, help="End after this many PDUs or HTTP messages.")] = None,
    max_bytes: Annotated[int, typer.Option(min=1, max=MAX_TRACE_BYTES, help="End after this much.")] = 10_000_000,
    text: Annotated[bool, typer.Option("--text", help="Show the messages' text. Passwords stay masked.")] = False,
    pcap: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write a file for Wireshark.")] = None,
    side: Annotated[Side | None, typer.Option(help="If a customer and a provider share the name.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each.")] = False,
) -> None:
    """Show a provider's or customer's PDUs and HTTP calls as they pass, on all nodes."""
    from gateway.kafka.blocking import Kafka
    from gateway.operations.tracing import follow_trace, peer_named
    from gateway.registry.store import published_config
    from gateway.runtime.pcap import PcapWriter

    kafka = Kafka(running_settings())
    peer = peer_named(published_config(kafka), name, side.value if side else None)
    nodes: set[str] = set()
    shown = skipped = size = 0
    interrupt_on_termination()
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        capture = PcapWriter(stack.enter_context(open(pcap, "wb", buffering=0, opener=_private))) if pcap else None
        for batch in follow_trace(kafka, peer, keep_text=text, seconds=seconds, max_bytes=max_bytes):
            if batch.node not in nodes:
                nodes.add(batch.node)
                typer.echo(f"Tracing {peer.side} {name} on {batch.node}.", err=True)
            skipped += batch.skipped
            for frame in batch.frames[: count and count - shown]:
                typer.echo(_line(batch.node, frame, as_json=as_json))
                shown, size = shown + 1, size + len(frame.data)
                if capture:
                    capture.write(frame)
            if shown == count or size >= max_bytes or batch.is_full:
                break
    left_out = f" {skipped:,} were left out: a node copies {MAX_FRAMES_A_SECOND:,} a second, up to --max-bytes."
    typer.echo(f"The trace ended after {shown:,} PDUs or HTTP messages.{left_out if skipped else ''}", err=True)


def _private(path: str, flags: int) -> int:
    """A capture holds phone numbers, and perhaps text."""
    return os.open(path, flags, 0o600)


def _line(node: str, frame: Frame, *, as_json: bool) -> str:
    from gateway.operations.frames import describe

    at, (what, fields) = datetime.fromtimestamp(frame.at_us / 1e6, UTC), describe(frame)
    direction, port = "sent" if frame.sent else "received", frame.client[1]
    if as_json:
        row = {"at": at, "node": node, "connection": port, "direction": direction, "what": what, "fields": fields}
        return msgspec.json.encode(row).decode()
    arrow = "--" if frame.note else "->" if frame.sent else "<-"
    values = "".join(f" {key}={value!r}" if key == "text" else f" {key}={value}" for key, value in fields.items())
    return printable(f"{at:%H:%M:%S.%f}"[:-3] + f" {node}:{port} {arrow} {what}{values}")
