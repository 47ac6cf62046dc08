"""Two nodes' real governors and delay meters, around a model of the stages and of the CPU that they share.

Accepting costs CPU first. The tracker, on node 0, gets what is left, and finishes its messages in batches. Heartbeats
take time, and the machine's speed wanders. All chance comes from one seed.
"""

import math
import random
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from gateway.cluster.load import Load
from gateway.ingress.overload.delays import Delays, LogReading
from gateway.ingress.overload.governor import Governor

TICK_S = 0.025
_ACCEPT_COST, _FINISH_COST = 1 / 25_000, 1 / 9000  # seconds of the machine for one message
UNLOADED_RATE = 1 / (_ACCEPT_COST + _FINISH_COST)
_LEAST_SHARE = 0.1  # of the machine, for the tracker
_BATCH = 1000


@dataclass
class Sender:
    """A customer that keeps a window full on each of its nodes, or else sends at a fixed rate."""

    name: str
    nodes: tuple = (0, 1)
    rate: float | None = None
    window: int = 200
    start_s: float = 0
    count: float = math.inf
    sent: int = 0
    delayed: int = 0
    refused: int = 0
    unanswered: dict = field(default_factory=lambda: {0: 0, 1: 0})
    accepted: list = field(default_factory=list)  # times and counts
    receipts: list = field(default_factory=list)  # times, counts and waits

    def rate_of(self, what, since, until):
        return sum(entry[1] for entry in getattr(self, what) if since <= entry[0] < until) / (until - since)

    def longest_wait_s(self, since=0):
        return max(wait for at, _, wait in self.receipts if at >= since)


class Simulation:
    def __init__(self, seed, *senders, speed=1.0):
        self.senders, self.now, self.database_is_up = senders, 0.0, True
        self.governors = [Governor(), Governor()]
        self._random, self._speed, self._drift = random.Random(seed), speed, 1.0
        self._delays, self._ticks = Delays(), 0
        self._heard, self._beat_at, self._in_transit = [Load(), Load()], [0, 0], deque()
        self._log, self._end, self._position, self._batch, self._work = deque(), 0, 0, [], 0.0
        self._accepted_now = 0

    def run(self, seconds):
        for _ in range(round(seconds / TICK_S)):
            self.now, self._ticks, self._accepted_now = self.now + TICK_S, self._ticks + 1, 0
            self._drift = min(1.25, max(0.75, self._drift + self._random.gauss(0, 0.02)))
            machine_s = TICK_S * self._speed * self._drift
            if self._ticks % 4 == 0:
                self._step()
            for governor in self.governors:
                for write in governor.throttle.due(self.now):
                    write()
            for sender in self.senders:
                self._send(sender, machine_s * (1 - _LEAST_SHARE) / _ACCEPT_COST)
            self._track(max(_LEAST_SHARE * machine_s, machine_s - self._accepted_now * _ACCEPT_COST))
        return self

    def _step(self):
        while self._in_transit and self._in_transit[0][0] <= self.now:
            _, node, self._heard[node] = self._in_transit.popleft()
        reading = LogReading("tracker", "events/0", self._position, self._end)
        delays = self._delays.of_logs([reading], self.now), self._delays.of_windows((), 0, self.now)
        for node, governor in enumerate(self.governors):
            for write in governor.step(delays[node], [self._heard[1 - node]], self.now):
                write()
            if governor.has_news or self.now >= self._beat_at[node]:
                self._beat_at[node] = self.now + 0.5
                self._in_transit.append((self.now + self._random.uniform(0, 0.15), node, governor.report()))

    def _send(self, sender, most):
        for node in sender.nodes if self.now >= sender.start_s else ():
            if sender.rate:
                count = int((self.now - sender.start_s) * sender.rate) - sender.sent
            else:
                flooding = sum(len(other.nodes) for other in self.senders if not other.rate)
                is_held = sender.unanswered[node] > 0
                count = min(sender.window - sender.unanswered[node], math.inf if is_held else int(most / flooding))
                count = int(most / flooding) if sender.name not in self.governors[node].throttle.lanes else count
            if (count := min(count, sender.count - sender.sent)) > 0:
                self._offer(sender, node, count)

    def _offer(self, sender, node, count):
        throttle, write = self.governors[node].throttle, partial(self._write, sender, node, count)
        sender.sent += count
        if sender.name in throttle.overloading:
            sender.refused += count
            return
        sender.unanswered[node] += count
        if sender.name not in throttle.lanes or throttle.offer(sender.name, count, write, self.now):
            write()
        else:
            sender.delayed += count

    def _write(self, sender, node, count):
        self.governors[node].count(sender.name, count)
        sender.unanswered[node] -= count
        sender.accepted.append((self.now, count))
        self._log.append((sender, count, self.now))
        self._end, self._accepted_now = self._end + count, self._accepted_now + count

    def _track(self, machine_s):
        if not self.database_is_up:
            return
        self._work += machine_s / _FINISH_COST
        while self._batch or self._log:
            if not self._batch:
                while self._log and sum(entry[1] for entry in self._batch) < _BATCH:
                    self._batch.append(self._log.popleft())
            if (size := sum(entry[1] for entry in self._batch)) > self._work:
                return
            for sender, count, at in self._batch:
                sender.receipts.append((self.now, count, self.now - at))
            self._work, self._position, self._batch = self._work - size, self._position + size, []
        self._work = 0
