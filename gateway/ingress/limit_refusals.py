"""Counts and logs what a customer's limits refuse, whichever way it came in."""

import math

from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log


class LimitRefusals:
    """Counts every refusal, and logs one a second for each customer and limit."""

    def __init__(self) -> None:
        self._logged_at: dict[tuple[str, str], float] = {}

    def note(self, customer: str, limit: str, refused: str) -> None:
        """`limit` is the key in the customer's entry, and `refused` the sender or destination that it excludes."""
        metrics.LIMIT_REFUSALS.labels(customer, limit).inc()
        now = monotonic()
        if now - self._logged_at.get((customer, limit), -math.inf) >= 1:
            self._logged_at[customer, limit] = now
            log.warning("refused by a limit", customer=customer, limit=limit, refused=refused)
