"""Turns the delay of a node's slowest stage into a limit on any one customer's rate.

It is a proportional-integral controller. `_capacity` is its estimate of the limit at which the stages just keep up,
and the limit is below that estimate while the delay is above its target.
"""

import math
from collections import deque
from collections.abc import Mapping

from gateway.cluster.load import Limit
from gateway.ingress.overload.delays import Delay

TARGET_S = 0.35  # a receipt passes several stages, and must come within 2 s
MIN_TOTAL = 1000  # messages a second that the heavy senders may always send between them
LIGHT = 50  # messages a second at which no customer is ever slowed
# A sender at this many times its usual rate is in a surge, which is cut sooner and deeper than a steady rate.
_SURGE, _USUAL_S = 3, 3
_SURGE_CUT, _STEADY_CUT = 0.5, 0.9
_PROPORTIONAL = 1.2  # the limit falls by a factor of e for each 1 / this many seconds of delay
_INTEGRAL = 0.15
_MAX_ERROR_S = 1.5
_LOOK_AHEAD_S = 0.3
_TREND_S = 0.8
_PROBING = 0.1  # the capacity's growth a second, for each second that the stages have had time to spare
_CATCHING_UP = -1  # a delay that falls by a second each second needs no help
_KEEP_S = 10  # so that a sender who pauses does not get a fresh start


class Controller:
    """One node's limit, or none while its stages keep up."""

    def __init__(self) -> None:
        self._capacity: float | None = None
        self._stage = ""
        self._usual = 0.0  # the heaviest sender's rate, over the last few seconds
        self._history: deque[tuple[float, float]] = deque()  # times and delays
        self._began_at = self._needed_at = self._behind_at = 0.0

    def step(self, delay: Delay, sending: Mapping[str, float], anyone_slowed: bool, now: float) -> Limit | None:
        """`sending` has the heaviest customers' rates over the whole cluster."""
        passed_s = min(0.5, now - self._history[-1][0]) if self._history else 0
        trend = self._trend(delay.seconds, now)
        heaviest = max(sending.values(), default=0)
        floor = max(LIGHT, MIN_TOTAL / max(1, sum(rate > LIGHT for rate in sending.values())))
        self._usual += (heaviest - self._usual) * passed_s / _USUAL_S
        if delay.seconds > TARGET_S / 2:
            self._stage, self._behind_at = delay.stage, now
        if self._capacity is None:
            onset_s, cut = (TARGET_S / 2, _SURGE_CUT) if heaviest > _SURGE * self._usual else (TARGET_S, _STEADY_CUT)
            if delay.seconds <= onset_s or trend < _CATCHING_UP or heaviest <= floor:
                return None
            self._capacity, self._began_at, self._needed_at = cut * heaviest, now, now
        if anyone_slowed:
            self._needed_at = now
        elif now - self._needed_at > _KEEP_S:
            self._capacity = None
            return None

        error_s = min(_MAX_ERROR_S, delay.seconds - TARGET_S)
        if error_s < 0 and anyone_slowed:
            growth = -error_s * _INTEGRAL + _PROBING * min(4, max(0, now - self._behind_at - 1))
            self._capacity *= math.exp(growth * passed_s)
        elif error_s > 0 and trend > -0.1:  # else the limit is already low enough
            self._capacity *= math.exp(-error_s * _INTEGRAL * passed_s)
        if anyone_slowed:
            # A rate far above any that was lately reached, as when another node's limit is lower, is only a guess.
            self._capacity = min(self._capacity, 2 * max(heaviest, self._usual))
        self._capacity = max(floor, self._capacity)
        expected_s = min(_MAX_ERROR_S, max(-TARGET_S, delay.seconds + _LOOK_AHEAD_S * trend - TARGET_S))
        return Limit(
            per_second=round(max(floor, self._capacity * math.exp(-_PROPORTIONAL * expected_s))),
            stage=self._stage,
            delay_s=round(delay.seconds, 1),
            for_s=int(now - self._began_at),
        )

    def _trend(self, delay_s: float, now: float) -> float:
        """The delay's change a second. A stage finishes in batches, so two readings in a row would not show it."""
        history = self._history
        history.append((now, delay_s))
        while len(history) > 2 and now - history[1][0] >= _TREND_S:
            history.popleft()
        return (delay_s - history[0][1]) / max(_TREND_S, now - history[0][0])
