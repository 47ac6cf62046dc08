"""Bounds the automatic answers to one handset, so that two automatic answerers fall silent. No I/O, no clock.

A limit on the rate would not do that: a slow exchange would stay below it for ever. So answers are counted for as long
as they follow each other with no pause. One answer that is withheld ends the exchange, as the other side then has
nothing to answer. Each count is stored with its answer and read by every node, so a crash or a handover keeps it.
"""

import hashlib
from collections import OrderedDict
from typing import Final

from gateway.model.answer_counts import PAUSE_MS, AnswerCount

MAX_REMEMBERED: Final = 200_000  # handsets; the one that was answered longest ago is forgotten first


def pair_of(customer: str, generation: int, number: str) -> int:
    """Stands for a customer and a handset, and is the same in every process."""
    return int.from_bytes(hashlib.sha256(f"{customer}/{generation}/{number}".encode()).digest()[:7])


class Conversations:
    """How many answers each pair of customer and handset has had since their last pause."""

    def __init__(self) -> None:
        self._runs: OrderedDict[int, tuple[int, int]] = OrderedDict()  # the count, and the last answer's time

    def answered(self, pair: int, arrived_ms: int) -> int:
        """For a reply that arrived at this time. However long it has been retried since, that is no pause."""
        count, at = self._runs.get(pair, (0, arrived_ms))
        return count if arrived_ms - at < PAUSE_MS else 0

    def add(self, pair: int, answers: int, arrived_ms: int, now_ms: int) -> int:
        """Returns the new count."""
        count = max(0, self.answered(pair, arrived_ms) + answers)
        self._keep(pair, count, now_ms)
        return count

    def hear(self, stored: AnswerCount) -> None:
        """Of any node's answer. This node's own come back too, late, and must not lower its count."""
        count, at = self._runs.get(stored.pair, (0, 0))
        if stored.at - at >= PAUSE_MS:
            count = 0
        if at - stored.at < PAUSE_MS:
            self._keep(stored.pair, max(count, stored.count), max(at, stored.at))

    def _keep(self, pair: int, count: int, at: int) -> None:
        self._runs[pair] = count, at
        self._runs.move_to_end(pair)
        if len(self._runs) > MAX_REMEMBERED:
            self._runs.popitem(last=False)
