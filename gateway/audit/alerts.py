"""Decides what an audit has to tell: the findings that have begun or ended since the last that was told. No I/O.

An *alert* is all that one check finds about one subject. It outlasts changes of wording, such as a growing count.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

import msgspec

from gateway.audit.findings import NOT_MADE, SEVERITIES, Audit, Finding, Severity, Verdict, gravest_first
from gateway.audit.wording import span

MAX_TOLD: Final = 30  # alerts under one heading of a notice
AUDIT_FAILED: Final = "audit"  # in place of a check's name, when the audit itself did not finish


class Alert(msgspec.Struct, frozen=True):
    """A finding that somebody was told of, and that has not ended."""

    check: str
    subject: str
    severity: Severity  # the gravest that it has had, so that one which wavers between two is told once
    summary: str  # as it was told
    action: str
    since: int


class OpenAlerts(msgspec.Struct, tag="alerts/1"):
    """The stored form of the alerts."""

    alerts: list[Alert]


class News(NamedTuple):
    """What has changed since the last notice."""

    begun: list[Alert]  # or become critical
    ended: list[Alert]
    open: list[Alert]  # all, to be stored once the notice has gone

    def notice(self, now_ms: int) -> str:
        """Empty if there is nothing to tell."""
        begun = [f"{a.severity.upper()} {a.check}: {a.summary} {a.action}" for a in self.begun]
        ended = [f"ENDED {a.check}, after {span((now_ms - a.since) / 1000)}. It was: {a.summary}" for a in self.ended]
        if not begun and not ended:
            return ""
        others = ", ".join(dict.fromkeys(alert.check for alert in self.open if alert not in self.begun))
        last = [f"Still open: {others}."] if others else [] if begun else ["Nothing else is open."]
        return "\n".join([*_first(begun), *_first(ended), *last])


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - MAX_TOLD
    return lines[:MAX_TOLD] + [f"... and {more:,} more. See `heliograph audit`."] * (more > 0)


def news_of(audit: Audit, before: Sequence[Alert], least: Severity = "warning") -> News:
    """An alert ends only when its check was made again and found nothing as grave as `least` about its subject."""
    rank = SEVERITIES.index
    found: dict[tuple[str, str], Alert] = {}
    for finding in audit.findings:  # the gravest first
        if rank(finding.severity) <= rank(least):
            key = finding.check, finding.subject
            first = found.get(key, Alert(*key, finding.severity, "", "", audit.at))
            summary = f"{first.summary} {finding.summary}".lstrip()
            found[key] = msgspec.structs.replace(first, summary=summary, action=first.action or finding.action)
    unknown = {check for check, verdict in audit.checks.items() if verdict == "skipped"}
    unknown |= {finding.check for finding in audit.findings if finding.subject == NOT_MADE}

    news = News([], [], [])
    for told in before:
        now = found.pop((told.check, told.subject), None)
        # One that began after this audit did was told by `news_of_some`.
        if now is None and told.check not in unknown and told.since <= audit.at:
            news.ended.append(told)
        elif now is not None and rank(now.severity) < rank(told.severity):
            news.begun.append(graver := msgspec.structs.replace(now, since=told.since))
            news.open.append(graver)
        else:
            news.open.append(told)
    news.begun.extend(found.values())
    news.begun.sort(key=lambda alert: rank(alert.severity))
    news.open.extend(found.values())
    return news


def news_of_some(findings: list[Finding], before: Sequence[Alert], now_ms: int, least: Severity = "warning") -> News:
    """For findings that cannot wait for the next audit. Only an audit ends them."""
    checks: dict[str, Verdict] = {alert.check: "skipped" for alert in before}
    return news_of(Audit(at=now_ms, took_ms=0, checks=checks, findings=gravest_first(findings)), before, least)


def news_of_failure(reason: str, before: Sequence[Alert], now_ms: int) -> News:
    """For an audit that crashed or ran out of time. The next one that finishes ends this alert."""
    if any(alert.check == AUDIT_FAILED for alert in before):
        return News([], [], list(before))
    summary = f"The audit did not finish, so nothing is being checked: {reason.rstrip('.')}."
    failed = Alert(AUDIT_FAILED, "", "critical", summary, "Read the log of the health_audit run.", now_ms)
    return News([failed], [], [*before, failed])


def encode_alerts(alerts: list[Alert]) -> str:
    return msgspec.json.encode(OpenAlerts(alerts)).decode()


def decode_alerts(stored: str) -> list[Alert]:
    """What cannot be read counts as none: better to tell twice than not at all."""
    try:
        return msgspec.json.decode(stored, type=OpenAlerts).alerts
    except msgspec.MsgspecError:
        return []
