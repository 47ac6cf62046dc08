"""Commands for trying the platform out."""

import contextlib
from dataclasses import asdict
from typing import Annotated, Literal

import typer

from gateway.cli.common import AsJson, print_json, running_settings
from gateway.cli.platform import BasePort, NoAirflow, interrupt_on_termination
from gateway.model.errors import OperatorError
from gateway.simulator.habits import MISBEHAVIOURS, Habits


def register(app: typer.Typer) -> None:
    for command in (demo, simulate, bench):
        app.command(rich_help_panel="Try")(command)


def demo(
    stop: Annotated[bool, typer.Option("--exit", help="Stop after the sample traffic.")] = False,
    base_port: BasePort = None,
    no_airflow: NoAirflow = False,
) -> None:
    """Start the platform with simulated providers, and send sample traffic through it."""
    from gateway.local.layout import Layout, saved_layout
    from gateway.runtime.settings import load_settings
    from gateway.simulator.demo import run_demo

    settings = load_settings()
    last = saved_layout(settings.home) or Layout()
    interrupt_on_termination()
    run_demo(settings, Layout(base_port or last.base_port, 2, not no_airflow), typer.echo, stay=not stop)


def simulate(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 2700,
    host: str = "127.0.0.1",
    kind: Annotated[
        Literal["smpp", "kannel", "jasmin", "twilio", "http"], typer.Option(help="Its protocol, as a provider's kind.")
    ] = "smpp",
    reply_url: Annotated[str, typer.Option(help="Where --echo calls, over HTTP: see `heliograph callbacks`.")] = "",
    system_id: Annotated[str | None, typer.Option(help="The only one let in. Any, if not given.")] = None,
    password: Annotated[str | None, typer.Option(envvar="HELIOGRAPH_SIMULATOR_PASSWORD", help="Likewise.")] = None,
    binds: Annotated[int | None, typer.Option(min=1, help="Refuse further binds.")] = None,
    rate: Annotated[int | None, typer.Option(min=1, help="Throttle beyond this many submits a second.")] = None,
    delay: Annotated[float, typer.Option(min=0, help="Seconds before each answer.")] = 0,
    receipts: bool = True,
    receipt_delay: Annotated[float, typer.Option(min=0, help="Seconds from answer to receipt.")] = 0,
    receipt_ids: Literal["same", "hex-to-decimal", "decimal-to-hex"] = "same",
    echo: Annotated[bool, typer.Option("--echo", help="Reply to each message with its own text.")] = False,
    misbehave: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(MISBEHAVIOURS)}.")] = None,
    every: Annotated[int, typer.Option(min=1, help="Misbehave at every this many submits.")] = 10,
    linger: Annotated[float, typer.Option(min=0, help="Seconds for which a dropped bind still counts.")] = 0,
    demand: Annotated[
        list[str] | None, typer.Option(help="KEY=VALUE that a bind or submit must have, such as source_ton=3.")
    ] = None,
    reports: Annotated[Literal["all", "first", "last"], typer.Option(help="The parts that get a receipt.")] = "all",
    country_code: Annotated[
        str, typer.Option(help="Write its numbers as national in receipts and replies, such as 44.")
    ] = "",
    quiet: Annotated[bool, typer.Option("--quiet", help="Print no line for each submit.")] = False,
) -> None:
    """Run a simulated provider (an SMSC, or an HTTP API) until Ctrl-C."""
    import uvloop

    from gateway.simulator.http_smsc import HttpSmsc, run_http_simulator
    from gateway.simulator.quirks import Demands
    from gateway.simulator.simulate import run_simulator

    if kind != "smpp" and echo and not reply_url:
        raise OperatorError("Over HTTP, --echo needs --reply-url. `heliograph callbacks PROVIDER` shows that address.")
    if kind != "smpp" and (binds or linger or demand or country_code or receipt_ids != "same" or reports != "all"):
        raise OperatorError("--binds, --linger, --receipt-ids, --demand, --reports and --country-code need SMPP.")
    try:
        demands = Demands.parse(demand) if demand else None
    except ValueError as error:
        raise OperatorError(f"--demand: {error}") from None
    if unknown := set(misbehave or ()) - MISBEHAVIOURS.keys():
        raise OperatorError(f"There is no misbehaviour {min(unknown)}; choose from {', '.join(MISBEHAVIOURS)}.")
    habits = Habits(
        system_id=system_id,
        password=password,
        binds=binds,
        rate=rate,
        delay_s=delay,
        receipts=receipts,
        receipt_delay_s=receipt_delay,
        receipt_ids=receipt_ids,
        echo=echo,
        misbehaviours=tuple(misbehave or ()),
        every=every,
        linger_s=linger,
        demands=demands,
        reports=reports,
        country_code=country_code,
    )
    interrupt_on_termination()
    with contextlib.suppress(KeyboardInterrupt):
        if kind == "smpp":
            uvloop.run(run_simulator(habits, host, port, typer.echo, quiet=quiet))
        else:
            smsc = HttpSmsc(kind, habits, remember=False)
            smsc.reply_url = reply_url
            uvloop.run(run_http_simulator(smsc, host, port, typer.echo, quiet=quiet))


def bench(
    count: Annotated[int, typer.Option("--messages", min=1, max=5_000_000)] = 50_000,
    protocol: Literal["smpp", "http"] = "smpp",
    connections: Annotated[int | None, typer.Option(min=1, max=1000, help="4 binds, or 100 for HTTP.")] = None,
    window: Annotated[int, typer.Option(min=1, max=1000, help="Of each bind.")] = 100,
    batch: Annotated[int, typer.Option(min=1, max=1000, help="Messages in an HTTP request.")] = 1,
    parts: Annotated[int, typer.Option(min=1, max=255, help="Parts of each SMPP message.")] = 1,
    receipts: Annotated[bool, typer.Option("--receipts", help="Wait for receipts too, over SMPP.")] = False,
    rate: Annotated[float | None, typer.Option(min=1, help="PDUs a second. As fast as possible, if not given.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a load through the platform on this host, to a simulated provider of its own."""
    import uvloop

    from gateway.runtime.link import BindFailed
    from gateway.simulator.bench import bench
    from gateway.simulator.measure import Shape

    if (parts > 1 or receipts) if protocol == "http" else batch > 1:
        raise OperatorError("--parts and --receipts are for --protocol smpp, and --batch is for --protocol http.")
    connections = connections or (4 if protocol == "smpp" else 100)
    shape = Shape(
        count=count * parts,
        protocol=protocol,
        connections=connections,
        window=window,
        batch=batch,
        parts=parts,
        receipts=receipts,
        rate=rate,
    )
    try:
        result = uvloop.run(bench(running_settings(), shape))
    except (TimeoutError, BindFailed) as error:
        raise OperatorError(f"The load could not reach a node: {error}. See `heliograph status`.") from None
    if as_json:
        print_json(asdict(result))
    else:
        typer.echo(
            f"{result.per_second:,.0f} {'parts' if parts > 1 else 'messages'} a second reached the provider. "
            f"From customer to provider: p50 {result.p50_ms:,.1f} ms, p99 {result.p99_ms:,.1f} ms.\n"
            f"Lost {result.lost}, duplicated {result.duplicated}, refused and sent again {result.refusals}"
            + (f", receipts missing {result.receipts_missing}." if receipts else ".")
        )
    if result.lost or result.duplicated or result.receipts_missing:
        raise typer.Exit(1)
