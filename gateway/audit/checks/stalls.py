"""Judges the gaps in a node's heartbeats, and the stalls of its event loop that may explain them."""

from collections.abc import Iterator

from gateway.audit.findings import Finding
from gateway.audit.wording import span
from gateway.cluster.member import LEASE_S
from gateway.cluster.signals import Heartbeat
from gateway.model.stalls import Stall

LATE_BEAT_S = 2
_GAP_AGE_S = 90  # the audit sees the gaps of about the last minute


def check_pauses(beat: Heartbeat, pause_s: float) -> Iterator[Finding]:
    """`pause_s` is the longest recent gap between the node's heartbeats."""
    node, stalls = beat.node, sorted(beat.about.stalls, key=lambda stall: -stall.seconds)
    if pause_s > LATE_BEAT_S:
        summary = f"{node} sent no heartbeat for {pause_s:.1f} s; at {LEASE_S:g} s a node gives up its connections."
        action = "Look for a busy host, swapping, or a slow way to Kafka."
        if cause := next((s for s in stalls if s.age_s < _GAP_AGE_S and s.seconds >= pause_s / 2), None):
            summary, action = f"{summary} Its {cause}.", _action(cause)
        yield Finding("warning", "nodes", summary, action, subject=node)
    elif stalls:
        summary = f"{span(stalls[0].age_s)} ago, {node}'s {stalls[0]}."
        yield Finding("info", "nodes", summary, _action(stalls[0]), subject=node)


def _action(stall: Stall) -> str:
    if stall.was_busy:
        return "This is the node's own work, and not Kafka. Add a node if it is load; else report it, with the log."
    return "This is not Kafka. Look for a busy host, a CPU limit, swapping, or a paused machine."
