"""Decides which of one customer's HTTP calls may begin. No I/O, no clock.

Calls are limited at three levels: the exact address, its endpoint (see `endpoint_of`), and all of the customer's
callbacks together. The configured webhook counts at the first level only, so no callback can take its place. When slow
calls fill one of the wider levels, an address that is known to answer still passes, and so do a few new ones.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, TypeVar

V = TypeVar("V")

AT_ONCE = 32  # calls to one customer's callbacks while they are quick, unless its window is larger
SLOW_S = 0.25  # calls that are this old on average are not worth waiting for
HUNG_S = 1  # and at this age they may never be answered
FAILED_RETRIES_A_SECOND = 50  # of one customer's callbacks; retries that succeed are not counted
FAILURES_OF_THE_DEAD = 20  # in a row
_REMEMBERED = 1000  # addresses and endpoints, in each table


class Target(NamedTuple):
    """Where a call goes. The customer's configured webhook has no `endpoint`."""

    url: str
    endpoint: str | None


class Room(Enum):
    """Whether a call may begin, and if not, what fills its place."""

    FREE = auto()
    BUSY = auto()  # calls that will end soon
    SLOW = auto()  # slow calls to other addresses, which may yet be answered
    HUNG = auto()  # calls to other addresses that look dead; this one may be alive, and can be tried beside them
    NONE = auto()  # slow calls to this very address or to its working endpoint, or all that the customer may have


class Hold(NamedTuple):
    """An address has asked for no calls until then, by `Retry-After` or by 410."""

    until: float
    gone: bool


@dataclass(slots=True)
class _Level:
    """The calls in progress at one level."""

    count: int = 0
    began: float = 0  # the sum of their starting times

    def mean_age_s(self, now: float) -> float:
        return now - self.began / self.count


@dataclass(slots=True)
class _History:
    """How an endpoint's calls have ended."""

    failures: int = 0  # since the last success
    has_answered: bool = False
    answers_slowly: bool = False  # its last slow call succeeded


class CallLimits:
    """One customer's calls in progress on this node, and what is remembered of its addresses."""

    def __init__(self) -> None:
        self._addresses: dict[str, _Level] = {}
        self._endpoints: dict[str, _Level] = {}
        self._callbacks = _Level()
        self._retries_paid_at = -math.inf
        # By hash, as an address may have 2,000 characters.
        self._prompt: dict[int, None] = {}
        self._histories: dict[int, _History] = {}
        self._holds: dict[int, Hold] = {}

    @property
    def callbacks(self) -> int:
        """How many calls to callbacks are in progress."""
        return self._callbacks.count

    def room(self, target: Target, window: int, share: int, now: float, *, yielding: bool = False) -> Room:
        """`window` is the limit for an address and for an endpoint. `share` is the most for all callbacks together.

        A call that is `yielding` leaves half of `AT_ONCE` to others.
        """
        if (level := self._addresses.get(target.url)) and level.count >= window:
            return Room.BUSY if level.mean_age_s(now) < SLOW_S else Room.NONE
        if target.endpoint is None:
            return Room.FREE
        if self._callbacks.count >= share:
            return Room.NONE
        history = self._histories.get(hash(target.endpoint)) or _History()
        if (level := self._endpoints.get(target.endpoint)) and level.count >= window:
            return self._beside(level, now, passes=hash(target.url) in self._prompt, working=history.answers_slowly)
        if self._callbacks.count >= max(window, AT_ONCE // 2 if yielding else AT_ONCE):
            return self._beside(self._callbacks, now, passes=self.is_answering(target), working=False)
        return Room.FREE

    def begin(self, target: Target, now: float) -> None:
        self._count(target, 1, now)

    def end(self, target: Target, began: float, now: float, *, taken: bool) -> None:
        self._count(target, -1, began)
        slow = now - began >= HUNG_S
        if taken and now - began < SLOW_S:
            _remember(self._prompt, hash(target.url), None)
        elif slow:
            self._prompt.pop(hash(target.url), None)
        key = hash(target.endpoint)
        history = self._histories.get(key) or _History()
        history.failures = 0 if taken else history.failures + 1
        history.has_answered |= taken
        if slow:
            history.answers_slowly = taken
        # A flood of dead endpoints must not push out the few that work.
        if history.has_answered or key in self._histories or len(self._histories) < _REMEMBERED:
            _remember(self._histories, key, history)

    def is_answering(self, target: Target) -> bool:
        """Whether its endpoint has taken a delivery, and has not failed often since."""
        history = self._histories.get(hash(target.endpoint))
        return history is not None and history.has_answered and history.failures < FAILURES_OF_THE_DEAD

    def is_known_to_work(self, target: Target) -> bool:
        return self.is_answering(target) or hash(target.url) in self._prompt

    def may_retry(self, now: float) -> bool:
        """Whether the customer's callbacks are within `FAILED_RETRIES_A_SECOND`, with a second's worth to spare."""
        return self._retries_paid_at < now + 1

    def retry_failed(self, now: float) -> None:
        self._retries_paid_at = max(self._retries_paid_at, now) + 1 / FAILED_RETRIES_A_SECOND

    def hold(self, url: str, hold: Hold) -> None:
        _remember(self._holds, hash(url), max(hold, self._holds.get(hash(url), hold)))

    def hold_on(self, url: str, now: float) -> Hold | None:
        hold = self._holds.get(hash(url))
        return hold if hold and hold.until > now else None

    def forget_holds(self) -> None:
        self._holds.clear()

    @staticmethod
    def _beside(level: _Level, now: float, *, passes: bool, working: bool) -> Room:
        age_s = level.mean_age_s(now)
        if age_s < SLOW_S:
            return Room.BUSY
        if passes:
            return Room.FREE
        return Room.NONE if working else Room.SLOW if age_s < HUNG_S else Room.HUNG

    def _count(self, target: Target, change: int, began: float) -> None:
        tables = [(self._addresses, target.url)]
        if target.endpoint is not None:
            tables.append((self._endpoints, target.endpoint))
            total = self._callbacks
            total.count += change
            total.began = total.began + change * began if total.count else 0
        for table, key in tables:
            level = table.get(key) or table.setdefault(key, _Level())
            level.count += change
            level.began += change * began
            if not level.count:
                del table[key]


def _remember(table: dict[int, V], key: int, value: V) -> None:
    """Beyond `_REMEMBERED` entries, the one that was written longest ago goes."""
    table.pop(key, None)
    table[key] = value
    if len(table) > _REMEMBERED:
        del table[next(iter(table))]
