"""Customers' rate limits across the cluster. No I/O, no clock.

Each node keeps a bucket at the full rate, and also takes from it what other nodes' heartbeats say that
they accepted. It may go into debt, so what slips through between heartbeats is paid back.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass


@dataclass
class _Bucket:
    tokens: float
    at: float

    def refill(self, rate: int, now: float) -> None:
        self.tokens, self.at = min(rate, self.tokens + (now - self.at) * rate), now


class Rates:
    def __init__(self) -> None:
        self.spent: dict[str, int] = {}
        self._buckets: dict[str, _Bucket] = {}
        self._heard: dict[str, Mapping[str, int]] = {}

    def take(self, customer: str, rate: int, segments: int, now: float) -> float:
        """Returns 0 if the segments may go, else the seconds until they may. The burst is one second's worth."""
        bucket = self._bucket(customer, rate, now)
        # Asking for more than a full bucket must be possible, or a long message could never be sent.
        if bucket.tokens < (needed := min(segments, rate)):
            return (needed - bucket.tokens) / rate
        bucket.tokens -= segments
        self.spent[customer] = self.spent.get(customer, 0) + segments
        return 0

    def hear(self, others: Iterable[tuple[str, Mapping[str, int]]], rates: Mapping[str, int], now: float) -> None:
        """`others` gives each live node's running totals."""
        heard, self._heard = self._heard, dict(others)
        for instance, totals in self._heard.items():
            before = heard.get(instance, totals)
            if before is not totals:
                for customer in totals.keys() & rates.keys():
                    bucket = self._bucket(customer, rates[customer], now)
                    bucket.tokens -= totals[customer] - before.get(customer, 0)

    def _bucket(self, customer: str, rate: int, now: float) -> _Bucket:
        bucket = self._buckets.get(customer) or self._buckets.setdefault(customer, _Bucket(rate, now))
        bucket.refill(rate, now)
        return bucket
