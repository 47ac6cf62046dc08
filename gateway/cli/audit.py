"""The command that runs the health audit."""

from typing import TYPE_CHECKING

import typer

from gateway.cli.common import AsJson, print_json, print_table, printable
from gateway.model.errors import OperatorError

if TYPE_CHECKING:
    from gateway.audit.findings import Audit, Figures

_BUSIEST = 8


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Operate")(audit)


def audit(as_json: AsJson = False) -> None:
    """Check the platform's health, and send a canary through it. Fails on a critical finding."""
    from gateway.audit.run import run_audit
    from gateway.audit.wording import count
    from gateway.runtime.settings import load_settings

    settings = load_settings()
    _ = settings.kafka  # a mistyped --home is a mistake to explain, not a platform to audit
    result = run_audit(settings)
    if as_json:
        print_json(result)
    else:
        _print_figures(result.figures)
        _print_findings(result)
    if result.critical:
        checks = ", ".join(dict.fromkeys(finding.check for finding in result.critical))
        raise OperatorError(f"The audit failed with {count(len(result.critical), 'critical finding')}: {checks}.")
    if not as_json:
        typer.echo(f"The audit passed in {result.took_ms / 1000:.1f} s.")


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def _print_figures(figures: "Figures") -> None:
    busiest = sorted(figures.topics.items(), key=lambda item: -item[1].bytes_in)[:_BUSIEST]
    topics = [("all topics", figures.traffic), *busiest] if figures.traffic else []
    tables: dict[tuple[str, ...], list[tuple[object, ...]]] = {
        ("Broker", "Rack", "Partitions", "Leaders"): [(b.id, b.rack, b.partitions, b.leaders) for b in figures.brokers],
        ("Topic", "Messages in/s", "Bytes in/s", "Bytes out/s"): [
            (name, r.messages_in, f"{r.bytes_in:,.0f}", f"{r.bytes_out:,.0f}") for name, r in topics
        ],
        ("Consumer", "Records/s", "Lag", "Oldest (s)"): [
            (c.name, c.rate, c.lag, c.oldest_s) for c in figures.consumers
        ],
        ("Provider", "Messages", "Refused", "Delivered", "Failed submits"): [
            (p.name, p.messages, *map(_percent, (p.refusal_rate, p.delivery_rate, p.submit_error_rate)))
            for p in figures.providers
        ],
        ("Canary", "Milliseconds"): list(figures.canary_ms.items()),
    }
    for headings, rows in tables.items():
        if rows:
            print_table(headings, rows)
            typer.echo()


def _print_findings(result: "Audit") -> None:
    for verdict in ("passed", "skipped"):
        if checks := [check for check, found in result.checks.items() if found == verdict]:
            typer.echo(f"{verdict.title()}: {', '.join(checks)}")
    typer.echo()
    colours = {"critical": "red", "warning": "yellow", "info": "blue"}
    for finding in result.findings:
        label = typer.style(f"{finding.severity.upper():8}", fg=colours[finding.severity], bold=True)
        typer.echo(f"{label}  {finding.check}: {printable(finding.summary)}\n{'':10}{printable(finding.action)}\n")
