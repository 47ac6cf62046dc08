"""Turns the quality app's verdicts into findings, one for each provider or customer."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from gateway.audit.findings import Finding, Severity
from gateway.model.config import Config
from gateway.model.quality import Alarm, Demotion, Doubt

_DEAD_BELOW = 0.5


def _summary(reasons: list[str]) -> str:
    more = f" `heliograph quality` has {len(reasons) - 2:,} more." if len(reasons) > 2 else ""
    return f"{'. '.join(reasons[:2])}.{more}"


def check_demotions(config: Config, demotions: Sequence[Demotion]) -> Iterator[Finding]:
    """Critical only if messages are being lost: most are not delivered, and no route can take them elsewhere."""
    steered = {name for r in config.routes.values() if r.floor and len(r.providers) > 1 for name in r.providers}
    for name, group in groupby(sorted(demotions, key=attrgetter("provider", "rate")), attrgetter("provider")):
        own = list(group)
        if not config.providers[name].enabled:
            continue
        severity: Severity = "critical" if name not in steered and own[0].rate < _DEAD_BELOW else "warning"
        action = (
            "Routes with a quality floor prefer their other providers until it recovers. Tell the provider."
            if name in steered
            else "No route moves its traffic: use `strategy: quality` with a second provider, or hold its messages."
        )
        yield Finding(severity, "quality", _summary([f"Provider {d.reason}" for d in own]), action, subject=name)


def check_doubts(doubts: Sequence[Doubt]) -> Iterator[Finding]:
    for name, own in groupby(sorted(doubts, key=attrgetter("provider")), attrgetter("provider")):
        summary = _summary([f"Receipts may be false: {doubt.reason}" for doubt in own])
        action = "Send a test message to a handset there. If it does not arrive, take the provider off that route."
        yield Finding("warning", "quality", summary, action, subject=f"{name}/receipts")


def check_alarms(alarms: Sequence[Alarm]) -> Iterator[Finding]:
    for name, group in groupby(sorted(alarms, key=attrgetter("customer")), attrgetter("customer")):
        own = list(group)
        # Adjacent numbers alone are also what a fleet of devices or a load test looks like.
        is_urgent = any(alarm.hold or alarm.kind == "new-country" for alarm in own)
        stop = (
            "It is on hold: see `heliograph holds`."
            if own[0].hold
            else f"`heliograph hold --customer {name}` stops it."
        )
        action = (
            f"{stop} Ask the customer. If it is not theirs, change its password and cancel the messages. "
            "If it is, add the country to its usual_countries, and release them."
        )
        summary = _summary([f"Customer {alarm.reason}" for alarm in own])
        yield Finding("critical" if is_urgent else "warning", "pumping", summary, action, subject=name)
