"""A report's figures: what is kept for each day, and how days add up to a span. No I/O.

A message belongs to the UTC day on which it was accepted, with all that became of it.
"""

import decimal
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import accumulate
from typing import Literal, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from gateway.model.config import CANARY
from gateway.model.errors import OperatorError
from gateway.model.records import MAX_VALIDITY_MS
from gateway.runtime.clock import iso_time

K = TypeVar("K")

DAY_MS = 86_400_000
_EPOCH = date(1970, 1, 1)
# How long after its acceptance a message can change: the longest validity, and a day for the last receipt.
OPEN_DAYS = MAX_VALIDITY_MS // DAY_MS + 1
MAX_LISTED = 1000  # exceptions named for each day; all are counted
_TOP_ERRORS = 5
IN_FLIGHT = "in_flight"
UNRESOLVED = "unresolved"

# The default context rounds at 28 digits.
EXACT = decimal.Context(prec=decimal.MAX_PREC)

Problem = Literal["no_outcome", "outcome_not_archived", "outcome_not_tracked", "outcomes_differ", "not_archived"]


class Usage(Struct, frozen=True):
    """The messages, segments and cost of one customer, through one provider, to one country."""

    customer: str
    provider: str  # empty while, or if, no provider has answered for the message
    country: str  # ISO 3166; empty if the number belongs to none
    messages: int = 0
    segments: int = 0
    cost: Decimal = Decimal(0)
    resent_segments: int = 0
    unpriced_segments: int = 0
    currency: str = ""  # of the cost; empty if the provider's list named none


class Quality(Struct, frozen=True):
    """How well one provider delivered to one country."""

    provider: str
    country: str
    messages: int
    delivered: int
    failed: int
    unknown: int
    in_flight: int
    delivery_rate: float | None  # of the messages that have an outcome, or are overdue
    p50_ms: int | None
    p95_ms: int | None
    top_errors: dict[str, int]
    overdue: int = 0  # of those in flight, the sent ones whose receipt should have come


class Discrepancy(Struct, frozen=True, order=True):
    """One message that does not reconcile. Reports call it an exception."""

    id: str
    problem: Problem
    detail: str


class Reconciliation(Struct, frozen=True):
    """The account of what became of every accepted message.

    `accepted` is the sum of `outcomes`, `in_flight` and `unresolved`.
    """

    accepted: int
    outcomes: dict[str, int]
    in_flight: int
    unresolved: int
    exception_count: int
    exceptions: list[Discrepancy]


class Report(Struct, frozen=True):
    """The usage, quality and reconciliation of a span of days, as `report --json` prints them."""

    first_day: date
    last_day: date
    as_of: int  # the figures hold all that Kafka had stored by this time
    complete: bool  # if not, `warnings` says what is missing
    warnings: list[str]
    usage: list[Usage]
    quality: list[Quality]
    reconciliation: Reconciliation
    format: Literal[1] = 1


class Results(Struct):
    """One provider's results in one country, in a form that can be added up."""

    provider: str
    country: str
    statuses: dict[str, int] = field(default_factory=dict)
    errors: dict[str, int] = field(default_factory=dict)
    delivery_ms: dict[int, int] = field(default_factory=dict)  # by `time_bucket`
    overdue: int = 0


class Day(Struct, tag="report-day/1"):
    """The stored figures of one day. A report on any span is added up from these."""

    day: date
    as_of: int
    warnings: list[str] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)
    results: list[Results] = field(default_factory=list)
    exception_count: int = 0
    exceptions: list[Discrepancy] = field(default_factory=list)
    currencies: dict[str, str] = field(default_factory=dict)  # by provider: of its rows in `report_usage`

    def note_behind(self) -> None:
        """Warns that Kafka could not be read, unless the figures were taken after the day's messages had all ended."""
        if self.as_of < start_of(self.day + timedelta(days=1 + OPEN_DAYS)):
            self.warnings.append(
                f"Kafka did not answer, so whatever happened after {iso_time(self.as_of)} is missing. "
                "Start Kafka, and run the report again."
            )


class Unreconciled(OperatorError):
    """A report has messages that do not reconcile."""


def require_reconciled(report: Report) -> None:
    """Raises Unreconciled, naming the first few exceptions."""
    found = report.reconciliation
    if found.exception_count:
        lines = [f"{e.id}: {e.detail}" for e in found.exceptions[:10]]
        more = [f"... and {found.exception_count - len(lines)} more."] if found.exception_count > len(lines) else []
        count = "1 message does" if found.exception_count == 1 else f"{found.exception_count} messages do"
        head = f"{count} not reconcile from {report.first_day} to {report.last_day}:"
        raise Unreconciled("\n".join([head, *lines, *more, "Trace each with `heliograph messages`."]))


def day_of(at_ms: int) -> date:
    return _EPOCH + timedelta(days=at_ms // DAY_MS)


def start_of(day: date) -> int:
    return (day - _EPOCH).days * DAY_MS


def time_bucket(milliseconds: int) -> int:
    """A duration cut to three significant digits, which bounds a histogram and keeps percentiles within 1%."""
    if milliseconds < 1000:
        return max(milliseconds, 0)  # two nodes' clocks may disagree
    unit: int = 10 ** (len(str(milliseconds)) - 3)
    return milliseconds - milliseconds % unit


def percentile(histogram: Mapping[int, int], percent: int) -> int | None:
    """The percentile by nearest rank, or None for an empty histogram."""
    values, total = sorted(histogram), sum(histogram.values())
    running = accumulate(histogram[value] for value in values)
    return next((value for value, seen in zip(values, running, strict=True) if seen * 100 >= total * percent), None)


def total_cost(costs: Iterable[Decimal]) -> Decimal:
    """The exact sum, in one spelling however the prices were written: no exponent, no trailing zeros."""
    with decimal.localcontext(EXACT):
        return Decimal(f"{sum(costs, Decimal(0)).normalize():f}")


def costs_by_currency(rows: Iterable[Usage]) -> dict[str, Decimal]:
    """Never adds two currencies. Costs that name none count with the only one that is named, or else apart."""
    groups: dict[str, list[Decimal]] = {}
    for row in rows:
        if row.cost:
            groups.setdefault(row.currency, []).append(row.cost)
    if len(groups) == 2 and "" in groups:
        groups[max(groups)] += groups.pop("")
    return {currency: total_cost(costs) for currency, costs in sorted(groups.items())} or {"": Decimal(0)}


def show_costs(rows: Iterable[Usage]) -> str:
    """As in `12.5 EUR + 3 USD`."""
    return " + ".join(f"{cost:f} {currency}".strip() for currency, cost in costs_by_currency(rows).items())


def add_usage(rows: Iterable[Usage]) -> list[Usage]:
    groups: dict[tuple[str, str, str, str], list[Usage]] = {}
    for row in rows:
        groups.setdefault((row.customer, row.provider, row.country, row.currency), []).append(row)
    return [
        Usage(
            *key[:3],
            currency=key[3],
            messages=sum(row.messages for row in group),
            segments=sum(row.segments for row in group),
            cost=total_cost(row.cost for row in group),
            resent_segments=sum(row.resent_segments for row in group),
            unpriced_segments=sum(row.unpriced_segments for row in group),
        )
        for key, group in sorted(groups.items())
    ]


def add_results(rows: Iterable[Results]) -> list[Results]:
    groups: dict[tuple[str, str], list[Results]] = {}
    for row in rows:
        groups.setdefault((row.provider, row.country), []).append(row)
    return [
        Results(
            *key,
            statuses=dict(_add(row.statuses for row in group)),
            errors=dict(_add(row.errors for row in group)),
            delivery_ms=dict(_add(row.delivery_ms for row in group)),
            overdue=sum(row.overdue for row in group),
        )
        for key, group in sorted(groups.items())
    ]


def add_partial_days(one: Day, other: Day) -> Day:
    """Adds up the figures of two disjoint sets of one day's messages."""
    return replace(
        one,
        usage=add_usage(one.usage + other.usage),
        results=add_results(one.results + other.results),
        exception_count=one.exception_count + other.exception_count,
        exceptions=sorted(one.exceptions + other.exceptions)[:MAX_LISTED],
    )


def summarise(first_day: date, last_day: date, days: Sequence[Day]) -> Report:
    results = add_results(row for day in days for row in day.results if row.provider != CANARY)
    statuses = _add(row.statuses for row in results)
    accepted, in_flight, unresolved = statuses.total(), statuses.pop(IN_FLIGHT, 0), statuses.pop(UNRESOLVED, 0)
    warnings = list(dict.fromkeys(warning for day in days for warning in day.warnings))
    return Report(
        first_day,
        last_day,
        as_of=min((day.as_of for day in days), default=0),
        complete=not warnings,
        warnings=warnings,
        usage=add_usage(row for day in days for row in day.usage if row.customer != CANARY),
        quality=[_quality(row) for row in results],
        reconciliation=Reconciliation(
            accepted=accepted,
            outcomes=dict(sorted(statuses.items())),
            in_flight=in_flight,
            unresolved=unresolved,
            exception_count=sum(day.exception_count for day in days),
            exceptions=sorted(exception for day in days for exception in day.exceptions),
        ),
    )


def _add(counts: Iterable[Mapping[K, int]]) -> Counter[K]:
    total: Counter[K] = Counter()
    for some in counts:
        total.update(some)
    return total


def _quality(row: Results) -> Quality:
    statuses, times = Counter(row.statuses), row.delivery_ms
    errors = sorted(row.errors.items(), key=lambda item: (-item[1], item[0]))
    delivered, unknown = statuses["delivered"], statuses["unknown"]
    ended = statuses.total() - statuses[IN_FLIGHT] - statuses[UNRESOLVED]
    return Quality(
        row.provider,
        row.country,
        messages=statuses.total(),
        delivered=delivered,
        failed=ended - delivered - unknown,
        unknown=unknown,
        in_flight=statuses[IN_FLIGHT],
        delivery_rate=round(delivered / (ended + row.overdue), 6) if ended + row.overdue else None,
        p50_ms=percentile(times, 50),
        p95_ms=percentile(times, 95),
        top_errors=dict(errors[:_TOP_ERRORS]),
        overdue=row.overdue,
    )
