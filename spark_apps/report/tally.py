"""Adds verdicts up into each day's figures. No I/O, no Spark."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import groupby
from operator import attrgetter

from gateway.model.numbers import country_of, digits_of
from gateway.model.quality import DEFAULT_OVERDUE_S
from gateway.reports.figures import (
    DAY_MS,
    EXACT,
    IN_FLIGHT,
    MAX_LISTED,
    Day,
    Discrepancy,
    Results,
    Usage,
    add_results,
    add_usage,
    day_of,
    time_bucket,
)
from gateway.reports.pricing import PriceHistory
from spark_apps.report.verdicts import Row, Scope, Verdict, judge


def tally(rows: Iterable[Row], scope: Scope, prices: PriceHistory) -> list[Day]:
    """`rows` are grouped by id, in the log's order. Memory grows with the figures, not with the rows."""
    days: defaultdict[int, _Counts] = defaultdict(lambda: _Counts(prices, scope.as_of))
    for _, group in groupby(rows, attrgetter("id")):
        for found in judge(group, scope):
            if isinstance(found, Verdict):
                days[found.message.accepted_at // DAY_MS].add(found)
            else:
                days[found[0] // DAY_MS].add_exception(found[1])
    return [counts.figures(Day(day_of(number * DAY_MS), scope.as_of)) for number, counts in sorted(days.items())]


class _Counts:
    """The running totals of one day, within one Spark task."""

    def __init__(self, prices: PriceHistory, as_of: int) -> None:
        self._prices, self._due_before = prices, as_of - 1000 * DEFAULT_OVERDUE_S
        self._overdue = Counter[tuple[str, str]]()  # by provider and country
        self._exception_count = 0
        self._exceptions: list[Discrepancy] = []
        # The first two keys begin with customer, provider, country and currency.
        self._messages = Counter[tuple[str, str, str, str, str, str]]()  # status, error
        self._segments = Counter[tuple[str, str, str, str, Decimal | None, bool]]()  # price, resent
        self._times: defaultdict[tuple[str, str], defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))

    def add(self, verdict: Verdict) -> None:
        customer, digits = verdict.message.customer, digits_of(verdict.message.destination)
        country = country_of(digits) or ""
        last_at = verdict.submits[-1].at if verdict.submits else verdict.message.accepted_at
        currency = self._prices.currency(verdict.provider, last_at)
        self._messages[customer, verdict.provider, country, currency, verdict.status, verdict.error] += 1
        if verdict.status == "delivered":
            self._times[verdict.provider, country][time_bucket(verdict.done_at - verdict.message.accepted_at)] += 1
        elif verdict.status == IN_FLIGHT and verdict.submits and last_at < self._due_before:
            self._overdue[verdict.provider, country] += 1
        sent = set()
        for submit in verdict.submits:
            price = self._prices.price(submit.provider, digits, submit.at)
            currency = self._prices.currency(submit.provider, submit.at)
            self._segments[customer, submit.provider, country, currency, price, submit.segment in sent] += 1
            sent.add(submit.segment)

    def add_exception(self, exception: Discrepancy) -> None:
        self._exception_count += 1
        insort(self._exceptions, exception)
        del self._exceptions[MAX_LISTED:]

    def figures(self, day: Day) -> Day:
        usage = [Usage(*key[:3], messages=count, currency=key[3]) for key, count in self._messages.items()]
        for (customer, provider, country, currency, price, resent), count in self._segments.items():
            cost = EXACT.multiply(price or 0, count)
            usage.append(
                Usage(
                    customer=customer,
                    provider=provider,
                    country=country,
                    messages=0,
                    segments=count,
                    cost=cost,
                    resent_segments=count * resent,
                    unpriced_segments=count * (price is None),
                    currency=currency,
                )
            )
        results = [Results(*key, delivery_ms=times) for key, times in self._times.items()]
        results += [Results(*key, overdue=count) for key, count in self._overdue.items()]
        for (_, provider, country, _, status, error), count in self._messages.items():
            results.append(Results(provider, country, {status: count}, {error: count} if error else {}))
        day.usage, day.results = add_usage(usage), add_results(results)
        day.exception_count, day.exceptions = self._exception_count, self._exceptions
        return day
