"""Makes sure that no hold is forgotten, as its messages would expire unsent."""

from collections.abc import Sequence

from gateway.audit.findings import Finding, Severity
from gateway.audit.wording import span
from gateway.model.bulk_orders import Hold
from gateway.operations.selecting import describe

OLD_HOLD_S = 3600
_MOST_NAMED = 20


def check_holds(holds: Sequence[Hold], now_ms: int) -> list[Finding]:
    """`holds` are those in force, oldest first."""
    findings = []
    for hold in holds[:_MOST_NAMED]:
        age_s, why = max(0, now_ms - hold.at) / 1000, f": {hold.reason.rstrip('.')}" if hold.reason else ""
        severity: Severity = "warning" if age_s > OLD_HOLD_S else "info"
        summary = f"{hold.author} has held the messages of {describe(hold.selection)} for {span(age_s)}{why}."
        action = f"Cancel what is wrong, then run `heliograph release {hold.id}`. Held messages can expire."
        findings.append(Finding(severity, "holds", summary, action, subject=hold.id))
    return findings
