"""Each customer's quota on the messages that wait for providers. No I/O, no clock.

A node counts what waits in the queues that it owns, and its heartbeats tell of the customers that have used a
noticeable part of their quota there. Admission adds up all nodes' counts, and what this node has accepted since.
"""

import heapq
from collections.abc import Iterable, Mapping

from gateway.model.config import Customer

MAX_REPORTED = 100  # customers in one heartbeat; more take turns
_NOTICEABLE = 64  # a count below this fraction of the quota is not reported
_COUNTED_WITHIN_S = 0.6  # an accepted message is in its queue's count by then, unless the router is behind
_ZERO_REPORTS = 3  # a node that is busy may see only the last of several heartbeats
_FORGET_S = 120  # longer than the turns of 20,000 customers take


class Quotas:
    """One node's estimate of how many messages each customer has waiting. It holds nothing for an idle customer."""

    def __init__(self) -> None:
        self._heard: dict[str, dict[str, tuple[int, float]]] = {}  # instance -> customer -> its count, and when
        self._last_reports: dict[str, Mapping[str, int]] = {}
        self._totals: dict[str, int] = {}
        # Accepted here and in no count yet: in this interval, and in the one before.
        self._accepted: dict[str, int] = {}
        self._accepted_before: dict[str, int] = {}
        self._interval_ends = self._forget_at = 0.0
        self._told: dict[str, tuple[int, int]] = {}  # customer -> the last count that we reported, and in which report
        self._zeros_left: dict[str, int] = {}
        self._reports = 0

    def waiting(self, customer: str) -> int:
        return self._totals.get(customer, 0) + self._accepted.get(customer, 0) + self._accepted_before.get(customer, 0)

    def add(self, customer: str, messages: int) -> None:
        """Counts messages that were just accepted."""
        self._accepted[customer] = self._accepted.get(customer, 0) + messages

    def counted(self) -> Mapping[str, int]:
        """The cluster's counts, for the customers that have used a noticeable part of their quota."""
        return self._totals

    def report(self, waiting: Mapping[str, int], customers: Mapping[str, Customer]) -> dict[str, int]:
        """The counts for one heartbeat, from what waits in this node's queues. Zero withdraws an earlier count.

        Of too many, those go first that have changed most against their quota, and then those told longest ago.
        """
        counts = dict.fromkeys(self._told, 0)
        for name, count in waiting.items():
            if (customer := customers.get(name)) and count * _NOTICEABLE >= customer.max_queued:
                counts[name] = count
        self._reports += 1

        def urgency(name: str) -> float:
            told, report = self._told.get(name, (0, 0))
            quota = customers[name].max_queued if name in customers else 1
            return abs(counts[name] - told) / quota * _NOTICEABLE + (self._reports - report) * MAX_REPORTED / len(
                counts
            )

        names = counts if len(counts) <= MAX_REPORTED else heapq.nlargest(MAX_REPORTED, counts, key=urgency)
        for name in names:
            self._told[name] = counts[name], self._reports
            zeros_left = self._zeros_left.pop(name, _ZERO_REPORTS) - 1
            if not counts[name] and zeros_left:
                self._zeros_left[name] = zeros_left
            elif not counts[name]:
                del self._told[name]
        return {name: counts[name] for name in names}

    def hear(self, reports: Iterable[tuple[str, Mapping[str, int]]], now: float) -> None:
        """Takes the last report of each live node, this one included."""
        if now >= self._interval_ends:
            self._accepted_before, self._accepted = self._accepted, {}
            self._interval_ends = now + _COUNTED_WITHIN_S
        former, self._last_reports = self._last_reports, dict(reports)
        for instance in former.keys() - self._last_reports.keys():
            for name in list(self._heard.get(instance, ())):
                self._note(instance, name, 0, now)
            self._heard.pop(instance, None)
        for instance, report in self._last_reports.items():
            if report is not former.get(instance):
                for name, count in report.items():
                    self._note(instance, name, count, now)
                    self._accepted.pop(name, None)
                    self._accepted_before.pop(name, None)
        if now >= self._forget_at:
            self._forget_at = now + _FORGET_S / 4
            for instance, counts in self._heard.items():
                for name in [name for name, (_, at) in counts.items() if now - at > _FORGET_S]:
                    self._note(instance, name, 0, now)

    def _note(self, instance: str, name: str, count: int, now: float) -> None:
        counts = self._heard.setdefault(instance, {})
        total = self._totals.pop(name, 0) + count - counts.pop(name, (0, now))[0]
        if count:
            counts[name] = count, now
        if total:
            self._totals[name] = total
