"""Customers' rate limits across the cluster. No I/O, no clock.

Each node keeps a token bucket at the full rate, and also takes from it what other nodes' heartbeats say that
they accepted. It may go into debt, so what slips through between heartbeats is paid back.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

IDLE_S = 10  # after this long without a message, a customer is left out of heartbeats


@dataclass(slots=True)
class _Bucket:
    """One customer's token bucket as it stood at the time `at`. A token is a segment."""

    rate: int
    tokens: float
    at: float

    def level(self, now: float) -> float:
        return min(self.rate, self.tokens + (now - self.at) * self.rate)


class Rates:
    """One node's view of what each rate-limited customer may still send. It holds nothing for an idle customer."""

    def __init__(self) -> None:
        self._buckets: dict[str, _Bucket] = {}
        self._spent: dict[str, int] = {}
        self._spent_at: dict[str, float] = {}
        self._heard: dict[str, Mapping[str, int]] = {}

    def take(self, customer: str, rate: int, segments: int, now: float) -> float:
        """Returns 0 if the segments may go, else the seconds until they may. The burst is one second's worth."""
        bucket = self._buckets.get(customer)
        if bucket is None or bucket.at != now or bucket.rate != rate:  # the submits of one read share one refill
            bucket = self._bucket(customer, rate, now)
        # Asking for more than a full bucket must be possible, or a long message could never be sent.
        if bucket.tokens < segments and bucket.tokens < rate:
            return (min(segments, rate) - bucket.tokens) / rate
        bucket.tokens -= segments
        self._spent[customer] = self._spent.get(customer, 0) + segments
        self._spent_at[customer] = now
        return 0

    def report(self, now: float) -> dict[str, int]:
        """The running totals for one heartbeat: the segments accepted here since each customer was last idle.

        A total is forgotten only here, so a heartbeat omits it before it counts from zero again. Older nodes
        rely on that, because they subtract one total from the next even if it fell.
        """
        for customer in [customer for customer, at in self._spent_at.items() if now - at > IDLE_S]:
            del self._spent[customer], self._spent_at[customer]
        # A full bucket is the same as a new one.
        for customer in [name for name, b in self._buckets.items() if now - b.at > IDLE_S and b.level(now) == b.rate]:
            del self._buckets[customer]
        return dict(self._spent)

    def hear(self, others: Iterable[tuple[str, Mapping[str, int]]], rates: Mapping[str, int], now: float) -> None:
        """Charges what other nodes have accepted since the last call. `others` gives each live node's last report."""
        heard, self._heard = self._heard, dict(others)
        for instance, totals in self._heard.items():
            before = heard.get(instance, totals)
            if before is totals:
                continue
            for customer, total in totals.items():
                former = before.get(customer, 0)
                if total != former and (rate := rates.get(customer)):
                    # A total that fell has begun again from zero.
                    self._bucket(customer, rate, now).tokens -= total - former if total > former else total

    def _bucket(self, customer: str, rate: int, now: float) -> _Bucket:
        bucket = self._buckets.get(customer)
        if bucket is None:
            bucket = self._buckets[customer] = _Bucket(rate=rate, tokens=rate, at=now)
        else:
            bucket.rate = rate
            bucket.tokens, bucket.at = bucket.level(now), now
        return bucket
