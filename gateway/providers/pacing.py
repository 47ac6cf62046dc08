"""Keeps a bind within its provider's rate, and slows it when the provider says so."""

import math

FIRST_REST_S, MAX_REST_S = 0.1, 5  # after a throttle


def rest_after(throttles: int) -> float:
    return min(MAX_REST_S, FIRST_REST_S * 2.0 ** min(throttles - 1, 10))


def share_of(rate: int, slot: int, slots: int) -> int:
    """Whole numbers, because a provider counts whole PDUs in each second."""
    return rate // slots + (slot < rate % slots)


class Pacer:
    """A token bucket that starts empty. No span of 1.015 s has more than `rate` sends, which allows for jitter."""

    def __init__(self, rate: int, now: float) -> None:
        self.rate = rate
        self._refill, self._burst = 0.975 * rate, 1 + 0.01 * rate
        self._tokens, self._at = 0.0, now

    def available(self, now: float) -> int:
        self._tokens = min(self._burst, self._tokens + (now - self._at) * self._refill)
        self._at = now
        return max(0, int(self._tokens))

    def spend(self, count: int) -> None:
        """More than are available is a debt, which later sends wait out."""
        self._tokens -= count

    def next_token(self) -> float:
        return self._at + max(0, 1 - self._tokens) / self._refill


class ThrottleBackoff:
    """The pause after a throttle. The connection then starts with a window of 1, which grows with each acceptance."""

    def __init__(self) -> None:
        self.since = self.until = -math.inf
        self.window = math.inf
        self._rest_s = 0.0

    def throttled(self, now: float) -> None:
        if now >= self.until:  # the rest of one window's refusals count as one
            self._rest_s = min(MAX_REST_S, max(FIRST_REST_S, 2 * self._rest_s))
            self.since, self.until, self.window = now, now + self._rest_s, 1

    def cut_short(self, now: float) -> None:
        self.until = min(self.until, now)

    def forgive(self) -> None:
        """A throttle was about its recipient, so it counts for the connection as an acceptance would, and more."""
        self.window += 1
        self._rest_s = 0

    def succeeded(self, now: float) -> None:
        if now >= self.until:
            self.window += 1
            self._rest_s /= 2
