"""Keeps two drivers on different hosts off one shared checkpoint, by their heartbeats. No I/O, no clock.

A driver first listens. If it has heard no other active driver for a lease and a margin, it declares itself
active, and goes on to run only if it reads that back with still no rival before it.
"""

import math

from gateway.cluster.signals import SparkBeat

LEASE_S = 15.0
_SILENCE_S = LEASE_S + 5


def is_active(beat: SparkBeat) -> bool:
    return any(app.state != "standby" for app in beat.apps)


class Lease:
    def __init__(self, instance: str) -> None:
        self.claiming = False  # whether our heartbeats are to say that we are active
        self.won = False
        self._instance = instance
        self._quiet_since = math.inf
        self._until = -math.inf

    def confirm(self, heard: list[SparkBeat], sent_at: float, now: float) -> None:
        """`heard` is the log since the last call, up to our own heartbeat that was sent at `sent_at`."""
        rival = any(beat.instance != self._instance and is_active(beat) for beat in heard)
        if self.won:
            # A rival's claim stands only after a silence that would have ended our lease.
            self._until = sent_at + LEASE_S if now < self._until else self._until
        elif rival or self._quiet_since == math.inf:
            self.claiming, self._quiet_since = False, now
        elif self.claiming:
            self.won, self._until = True, sent_at + LEASE_S
        else:
            self.claiming = sent_at - self._quiet_since >= _SILENCE_S

    def doubt(self) -> None:
        """Our heartbeat did not come back, so we may have missed a rival's."""
        if not self.won:
            self.claiming, self._quiet_since = False, math.inf

    def lapsed(self, now: float) -> bool:
        return self.won and now >= self._until
