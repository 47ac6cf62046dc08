"""Drains a backlog through a window. Providers' binds, customers' binds and webhooks all use it."""

import heapq
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Generic

from gateway.queues.backlog import Backlog, Job, Lane, Progress, T

# Bounds memory and the size of a checkpoint. A lane that has this many waits for some to finish.
MAX_OPEN = 2000


class Flight(Generic[T]):
    """One try at one payload of a job."""

    __slots__ = ("index", "job")

    def __init__(self, job: Job[T], index: int) -> None:
        self.job, self.index = job, index

    @property
    def payload(self) -> Any:
        return self.job.payloads[self.index]


class Window(Generic[T]):
    def __init__(self, backlog: Backlog[T], prepare: Callable[[Job[T]], Sequence[Any]]) -> None:
        """`prepare` is asked before each try for the job's payloads; it gives none if it ended the job."""
        self.backlog = backlog
        self.flying: set[Flight[T]] = set()
        self._prepare = prepare
        self._delayed: list[tuple[float, int, Flight[T]]] = []
        self._order = itertools.count()

    @property
    def next_retry(self) -> float | None:
        return self._delayed[0][0] if self._delayed else None

    def launch(self, limit: int, now: float) -> list[Flight[T]]:
        """Up to `limit` tries. Lanes share by weight, so the urgent overtake and nobody starves."""
        while self._delayed and self._delayed[0][0] <= now:
            self.requeue(heapq.heappop(self._delayed)[2])
        flights: list[Flight[T]] = []
        lanes = [lane for lane in self.backlog.lanes if lane.ready or lane.records]
        while lanes and len(flights) < limit:
            lane = next((lane for lane in lanes if lane.credit > 0), None)
            if lane is None:
                for lane in self.backlog.lanes:
                    lane.credit = lane.weight
                continue
            wanted = limit - len(flights)
            if len(lanes) > 1:
                wanted = min(wanted, lane.credit)
            got = self._launch_from(lane, wanted, flights)
            lane.credit = max(0, lane.credit - got) if len(lanes) > 1 else lane.weight
            if got < wanted:
                lanes.remove(lane)
        self.flying.update(flights)
        return flights

    def land(self, flight: Flight[T]) -> bool:
        """Frees the try's place. False if it had landed before."""
        if flight not in self.flying:
            return False
        self.flying.remove(flight)
        flight.job.flying -= 1
        return True

    def accept(self, flight: Flight[T]) -> None:
        """The peer took this payload; the job is finished once it has taken all."""
        job = flight.job
        if len(job.payloads) > 1:
            progress = job.progress = job.progress or Progress()
            progress.accepted.append(flight.index)
            job.lane.changed = True
            if len(progress.accepted) < len(job.payloads):
                return
        job.lane.finish(job)

    def is_settled(self, flight: Flight[T]) -> bool:
        job = flight.job
        return job.finished or (job.progress is not None and flight.index in job.progress.accepted)

    def retry(self, flight: Flight[T], at: float) -> None:
        heapq.heappush(self._delayed, (at, next(self._order), flight))

    def requeue(self, flight: Flight[T]) -> None:
        job = flight.job
        if not job.finished and job.unsent is not None:
            if not job.unsent:
                job.lane.ready.appendleft(job)
            job.unsent.append(flight.index)

    def _launch_from(self, lane: Lane[T], limit: int, flights: list[Flight[T]]) -> int:
        count = 0
        while count < limit:
            job = lane.ready.popleft() if lane.ready else lane.take() if len(lane.jobs) < MAX_OPEN else None
            if job is None:
                break
            if job.finished or not (payloads := self._prepare(job)):
                continue
            if job.unsent is None:
                job.payloads, job.unsent = payloads, list(range(len(payloads) - 1, -1, -1))
            while job.unsent and count < limit:
                index = job.unsent.pop()
                if job.progress is None or index not in job.progress.accepted:
                    flights.append(Flight(job, index))
                    job.flying += 1
                    count += 1
            if job.unsent:
                lane.ready.appendleft(job)
        return count
