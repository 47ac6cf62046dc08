"""How far behind a node's stages are for want of CPU, as opposed to waiting for a peer or the database."""

import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

# A partition in which nothing is finished for this long is waiting for something, and fewer messages would not help.
STALLED_S = 3
# A window is short of CPU while the event loop's lateness is at least this share of its round trip.
_OWN_SHARE = 0.25
_AT_ITS_RATE = 0.85
_LEAST_LATENESS_S = 0.0005  # what a turn of the loop takes, though its timers are too coarse to show it
_FORGIVE_S = 1
_SMOOTH_S = 0.5
_MAX_ENDS = 2000


class Delay(NamedTuple):
    """A stage, and for how long what it has not finished has waited."""

    seconds: float = 0
    stage: str = ""


class LogReading(NamedTuple):
    """One partition of a stage that needs no peer: the router, the tracker, or the sharing out of deliveries."""

    stage: str
    partition: str
    position: int
    end: int


class WindowReading(NamedTuple):
    """A queue that is sent to a peer through a window: a provider's connection, or one customer's deliveries."""

    stage: str
    queue: str
    waiting: int
    finished: int  # a running count
    window: int
    rate: float = math.inf  # the most that the peer allows


class _Log:
    """One partition's ends that are not yet reached, each with the time when it was first seen."""

    def __init__(self, position: int) -> None:
        self.ends: deque[tuple[int, float]] = deque()
        self.position, self.moved_at = position, -math.inf

    def delay_s(self, reading: LogReading, now: float) -> float:
        ends = self.ends
        if reading.position != self.position:
            self.position, self.moved_at = reading.position, now
        if reading.end > (ends[-1][0] if ends else reading.position):
            if len(ends) >= _MAX_ENDS:
                ends = self.ends = deque(list(ends)[::2])
            ends.append((reading.end, now))
        while ends and (ends[0][0] <= reading.position or reading.end <= reading.position):
            ends.popleft()
        delay_s = now - ends[0][1] if ends else 0
        return delay_s if min(delay_s, now - self.moved_at) < STALLED_S else 0


class _Window:
    """One queue's rate, and the part of its backlog that built up while it was short of CPU."""

    def __init__(self, reading: WindowReading, now: float) -> None:
        self.last, self.at = reading, now
        self.rate: float | None = None
        self.excess = 0.0

    def delay_s(self, reading: WindowReading, lateness_s: float, now: float) -> float:
        last, passed_s = self.last, max(1e-3, now - self.at)
        self.last, self.at = reading, now
        rate = max(0, reading.finished - last.finished) / passed_s
        if self.rate is not None:
            rate = self.rate + (rate - self.rate) * -math.expm1(-passed_s / _SMOOTH_S)
        self.rate = rate
        # While a window is kept full, its round trip is its size divided by its rate (Little's law).
        own_s = lateness_s + _LEAST_LATENESS_S
        if own_s * rate >= _OWN_SHARE * reading.window and rate < _AT_ITS_RATE * reading.rate:
            self.excess += reading.waiting - last.waiting
        else:
            self.excess *= math.exp(-passed_s / _FORGIVE_S)
        self.excess = min(max(0, self.excess), reading.waiting)
        return self.excess / max(1, rate) if self.excess > reading.window else 0


class Delays:
    """Follows a node's partitions and windows from reading to reading. It forgets any that a reading leaves out."""

    def __init__(self) -> None:
        self._logs: dict[tuple[str, str], _Log] = {}
        self._windows: dict[str, _Window] = {}

    def of_logs(self, readings: Iterable[LogReading], now: float) -> Delay:
        """The longest delay. It needs no broker's clock: a record is as old as the first reading that showed it."""
        logs, worst = {}, Delay()
        for reading in readings:
            log = logs[reading[:2]] = self._logs.get(reading[:2]) or _Log(reading.position)
            if (delay_s := log.delay_s(reading, now)) > worst.seconds:
                worst = Delay(delay_s, reading.stage)
        self._logs = logs
        return worst

    def of_windows(self, readings: Iterable[WindowReading], lateness_s: float, now: float) -> Delay:
        """The longest delay. `lateness_s` is by how much the event loop has lately been late for its timers."""
        windows, worst = {}, Delay()
        for reading in readings:
            if (window := self._windows.get(reading.queue)) is None:
                window = _Window(reading, now)
            elif (delay_s := window.delay_s(reading, lateness_s, now)) > worst.seconds:
                worst = Delay(delay_s, reading.stage)
            windows[reading.queue] = window
        self._windows = windows
        return worst
