"""Keeps two drivers on different hosts off one shared checkpoint, by their heartbeats. No I/O, no clock.

A driver first listens. Once it has heard no other active driver for a lease and a margin, it declares itself active
in its heartbeat. It has won if it reads that heartbeat back with no other active driver's before it.
"""

import math

from gateway.cluster.signals import SparkBeat

LEASE_S = 15.0
_SILENCE_S = LEASE_S + 5


def is_active(beat: SparkBeat) -> bool:
    return any(app.state != "standby" for app in beat.apps)


class Lease:
    """One driver's right to use the shared checkpoints. It may start once `won`, and must end once `lapsed`."""

    def __init__(self, instance: str) -> None:
        self.claiming = False  # whether our heartbeats are to say that we are active
        self.won = False
        self._instance = instance
        self._quiet_since = math.inf
        self._until = -math.inf

    def confirm(self, heard: list[SparkBeat], sent_at: float, now: float) -> None:
        """Renews or advances the claim, now that our heartbeat sent at `sent_at` has been read back.

        `heard` holds every heartbeat since the last call, up to that one.
        """
        rival = any(beat.instance != self._instance and is_active(beat) for beat in heard)
        if self.won:
            # Rivals can be ignored: one can win only after a silence that would have ended our lease.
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
