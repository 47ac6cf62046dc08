"""Judges the backlogs in Kafka by their age, since a count of records means nothing without a rate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gateway.audit.facts import Backlog, Cluster
from gateway.audit.findings import Consumer, Finding, Severity
from gateway.audit.wording import count, span

# Shares of a topic's retention.
RETENTION_WARNING, RETENTION_CRITICAL = 0.5, 0.8
# How many waiting customers an audit names. It bounds the stored result when thousands wait, as after an outage.
NAMED_CUSTOMERS = 50

# kind of consumer -> (seconds for a warning, seconds for a critical finding, what to do)
_LAG_LIMITS: dict[str, tuple[float, float | None, str]] = {
    "router": (30, 300, "Check the nodes' load and logs; add nodes if they are busy."),
    "delivery": (30, 300, "Check the nodes' load and logs; add nodes if they are busy."),
    "tracker": (60, 1800, "Check the database. Statuses and receipts are late until it catches up."),
    "provider": (900, None, "Check that it is bound, then raise its rate, window or binds, or route around it."),
    "customer": (3600, None, "Ask the customer to bind a receiver, or to mend its webhook."),
}


def oldest_customers(backlogs: Sequence[Backlog]) -> list[Backlog]:
    """The customers with the oldest backlogs in the shared delivery topic, and one entry that adds up the rest."""
    ordered = sorted(backlogs, key=lambda backlog: (-(backlog.oldest_s or 0), backlog.consumer))
    named, rest = ordered[:NAMED_CUSTOMERS], ordered[NAMED_CUSTOMERS:]
    if rest:
        name = f"customer/({count(len(rest), 'other')})"
        named.append(replace(rest[0], consumer=name, lag=sum(b.lag for b in rest), rate=sum(b.rate for b in rest)))
    return named


def consumers(backlogs: Sequence[Backlog], cluster: Cluster) -> list[Consumer]:
    """Each consumer's backlogs added up over its topics, and then the active Spark apps."""
    groups: dict[str, list[Backlog]] = {}
    for backlog in backlogs:
        groups.setdefault(backlog.consumer, []).append(backlog)
    spark = [Consumer(f"spark/{app.app}", app.rate, app.lag) for _, app in cluster.spark if app.state != "standby"]
    return [_add_up(name, group) for name, group in groups.items()] + spark


def _add_up(name: str, backlogs: Sequence[Backlog]) -> Consumer:
    return Consumer(
        name=name,
        rate=round(sum(b.rate for b in backlogs), 1),
        lag=sum(b.lag for b in backlogs),
        oldest_s=max((round(b.oldest_s, 1) for b in backlogs if b.oldest_s is not None), default=None),
    )


def check_lag(found: Sequence[Consumer]) -> Iterator[Finding]:
    for consumer in found:
        kind, oldest_s = consumer.name.partition("/")[0], consumer.oldest_s or 0
        if kind not in _LAG_LIMITS:
            continue
        warning_s, critical_s, action = _LAG_LIMITS[kind]
        if oldest_s > warning_s:
            severity: Severity = "critical" if critical_s and oldest_s > critical_s else "warning"
            rate = f"{consumer.rate:,.0f} read a second"
            summary = f"{consumer.name} is {span(oldest_s)} behind: {count(consumer.lag, 'record')} waiting, {rate}."
            yield Finding(severity, "lag", summary, action, subject=consumer.name)


def check_retention(backlogs: Sequence[Backlog]) -> Iterator[Finding]:
    for b in backlogs:
        action = f"{_LAG_LIMITS[b.consumer.partition('/')[0]][2]} To gain time, raise the topic's retention.ms."
        if b.lost:
            summary = f"Kafka deleted {count(b.lost, 'record')} of {b.topic} before {b.consumer} had finished them."
            yield Finding("critical", "retention", summary, action, subject=b.topic)
        elif b.oldest_s and b.retention_s and (share := b.oldest_s / b.retention_s) >= RETENTION_WARNING:
            summary = (
                f"The backlog of {b.consumer} in {b.topic} is {span(b.oldest_s)} old, "
                f"and the topic's retention is {span(b.retention_s)}."
            )
            yield Finding(
                "critical" if share >= RETENTION_CRITICAL else "warning", "retention", summary, action, subject=b.topic
            )


def check_dead_letters(number: int) -> Iterator[Finding]:
    if number:
        action = "See why with `heliograph dead-letters list`, then replay or discard them."
        yield Finding("warning", "dead-letters", f"{count(number, 'record')} set aside as dead letters.", action)
