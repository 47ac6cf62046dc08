"""Bounds the automatic answers to one handset, so that two automatic answerers fall silent. No I/O, no clock.

A limit on the rate would not do that: a slow exchange would stay below it for ever. So answers are counted for as long
as they follow each other with no pause. One answer that is withheld ends the exchange, as the other side then has
nothing to answer. The counts need not outlive the node: a new owner starts them again, and ends the exchange later.
"""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Final

PAUSE_S: Final = 3600
MAX_REMEMBERED: Final = 200_000  # handsets; the one that was answered longest ago is forgotten first


class Conversations:
    """How many answers each pair of customer and handset has had since their last pause."""

    def __init__(self) -> None:
        self._runs: OrderedDict[int, tuple[int, float]] = OrderedDict()  # by hash: the count, and the last one's time

    def answered(self, pair: Hashable, now: float) -> int:
        count, at = self._runs.get(hash(pair), (0, now))
        return count if now - at < PAUSE_S else 0

    def add(self, pair: Hashable, answers: int, now: float) -> None:
        key = hash(pair)
        self._runs[key] = self.answered(pair, now) + answers, now
        self._runs.move_to_end(key)
        if len(self._runs) > MAX_REMEMBERED:
            self._runs.popitem(last=False)
