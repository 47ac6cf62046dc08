"""Measures how many messages a second a connection sends. No I/O, no clock."""

from collections import deque

_READINGS = 6


class PaceMeter:
    """The rate of a running count over its last few readings, which come about a second apart."""

    def __init__(self) -> None:
        self._readings: deque[tuple[float, int]] = deque(maxlen=_READINGS)

    def note(self, now: float, count: int) -> None:
        readings = self._readings
        while len(readings) > 1 and readings[0][1] == readings[1][1]:
            readings.popleft()  # the idle time before a burst says nothing of its pace
        readings.append((now, count))

    @property
    def rate(self) -> float:
        if len(self._readings) < 2:
            return 0
        (start, first), (end, last) = self._readings[0], self._readings[-1]
        return round((last - first) / (end - start), 1)
