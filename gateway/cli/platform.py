"""Commands that start and stop processes."""

import signal
from typing import Annotated

import typer

from gateway.local.layout import MAX_NODES, Layout, saved_layout

BasePort = Annotated[
    int | None, typer.Option(min=1024, max=65436, help="The first of 100 ports: 2775, or as the last time.")
]
NoAirflow = Annotated[bool, typer.Option("--no-airflow", help="Leave Airflow out.")]


def register(app: typer.Typer) -> None:
    for command in (up, down, node, spark, broker):
        app.command(rich_help_panel="Run")(command)
    passed_on = {"allow_extra_args": True, "ignore_unknown_options": True, "allow_interspersed_args": False}
    app.command(rich_help_panel="Run", context_settings=passed_on)(airflow)


def interrupt_on_termination() -> None:
    """Makes SIGTERM and SIGHUP raise KeyboardInterrupt.

    SIGINT is set too, because a shell starts background jobs with it ignored.
    """
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def up(
    nodes: Annotated[
        int | None, typer.Option(min=1, max=MAX_NODES, help="How many nodes: 2, or as the last time.")
    ] = None,
    base_port: BasePort = None,
    no_airflow: NoAirflow = False,
    detach: Annotated[bool, typer.Option("--detach", help="Return once all is ready.")] = False,
) -> None:
    """Start Kafka, the nodes, Spark and Airflow on this machine, or whichever of them is missing."""
    from gateway.cli.cluster import print_status
    from gateway.local.stack import Stack
    from gateway.operations.status import cluster_status
    from gateway.runtime.settings import load_settings

    settings = load_settings()
    stack, last = Stack(settings, typer.echo), saved_layout(settings.home) or Layout()
    interrupt_on_termination()
    stack.up(Layout(base_port or last.base_port, nodes or last.nodes, not no_airflow))
    typer.echo()
    print_status(cluster_status(settings))
    typer.echo(f"\nData and logs are in {settings.home}. Stop with {'`heliograph down`' if detach else 'Ctrl-C'}.")
    if not detach:
        try:
            stack.wait()
        except KeyboardInterrupt:
            typer.echo("Draining and stopping")
            stack.down()


def down() -> None:
    """Drain and stop all that `up` started. The data stays."""
    from gateway.local.stack import Stack
    from gateway.runtime.settings import load_settings

    settings = load_settings()
    stopped = Stack(settings).down()
    typer.echo(f"Stopped {', '.join(stopped)}." if stopped else f"Nothing was running in {settings.home}.")


def node() -> None:
    """Run one node, set by HELIOGRAPH_* variables. SIGTERM hands its connections over first."""
    import uvloop

    from gateway.node.node import run_node
    from gateway.runtime.settings import load_settings

    uvloop.run(run_node(load_settings()))


def spark() -> None:
    """Run the streaming apps' driver in the foreground, for systemd or a container."""
    from gateway.local.processes import Processes
    from gateway.local.spark import streaming_service
    from gateway.runtime.settings import load_settings

    settings = load_settings()
    Processes(settings.home).become(streaming_service(settings))


def broker(
    metrics: Annotated[str, typer.Option(help="Where its JMX exporter listens.")] = "127.0.0.1:9404",
    heap: Annotated[str, typer.Option(help="The JVM's memory.")] = "1g",
) -> None:
    """Run one Kafka broker in the foreground, with HELIOGRAPH_BROKER_* as its server properties."""
    from gateway.local.broker import broker_service, loopback_properties
    from gateway.local.processes import Processes
    from gateway.runtime.settings import client_settings, load_settings

    home = load_settings().home
    properties = loopback_properties(9092, 9093) | client_settings("HELIOGRAPH_BROKER_")
    Processes(home).become(broker_service("kafka", home / "kafka", properties, metrics, heap))


def airflow(context: typer.Context) -> None:
    """Run Airflow's own command line with Heliograph's set-up, as in `heliograph airflow dags list`."""
    from gateway.local.airflow import become_airflow
    from gateway.runtime.settings import load_settings

    become_airflow(load_settings().home, context.args)
