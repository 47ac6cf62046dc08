"""Sends the jobs of some queues, a limited number at a time. No I/O, no clock."""

import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Generic

from gateway.queues.backlog import MAX_OPEN as MAX_OPEN
from gateway.queues.backlog import Job, PartitionQueue, Progress, T


class Attempt(Generic[T]):
    """One try at one payload of a job."""

    __slots__ = ("index", "job")

    def __init__(self, job: Job[T], index: int) -> None:
        self.job, self.index = job, index

    @property
    def payload(self) -> Any:
        return self.job.payloads[self.index]


class Window(Generic[T]):
    """The attempts that await an answer, and those that wait to be made again.

    Providers' connections, customers' binds and webhooks all send through one.
    """

    def __init__(
        self, queues: list[PartitionQueue[T]], prepare: Callable[[Job[T]], Sequence[Any]], max_skips: float = math.inf
    ) -> None:
        """`prepare` is asked before each attempt for the job's payloads. It gives none if it ended or kept the job.

        A launch leaves a queue after `max_skips` such jobs, and is then `interrupted`.
        """
        self._queues = queues
        self.in_flight: set[Attempt[T]] = set()
        self._prepare = prepare
        self._delayed: list[tuple[float, int, Attempt[T]]] = []
        self._order = itertools.count()
        self._max_skips = self._skips_left = max_skips
        self._launched: list[Attempt[T]] = []
        self.interrupted = False

    @property
    def next_retry(self) -> float | None:
        return self._delayed[0][0] if self._delayed else None

    def launch(self, limit: int, now: float) -> list[Attempt[T]]:
        """Up to `limit` new attempts. Queues share by weight, so urgent ones overtake and none is starved."""
        attempts = self._begin(now)
        queues = [queue for queue in self._queues if queue.has_work]
        while queues and len(attempts) < limit:
            queue = next((queue for queue in queues if queue.credit > 0), None)
            if queue is None:
                for queue in self._queues:
                    queue.credit = queue.weight
                continue
            wanted = limit - len(attempts)
            if len(queues) > 1:
                wanted = min(wanted, queue.credit)
            self._skips_left = self._max_skips
            got = queue.share(wanted, self._launch_from)
            queue.credit = max(0, queue.credit - got) if len(queues) > 1 else queue.weight
            if got < wanted:
                queues.remove(queue)
        self.in_flight.update(attempts)
        return attempts

    def launch_one(
        self, queue: PartitionQueue[T], reorder: Callable[[PartitionQueue[T]], None], now: float
    ) -> list[Attempt[T]]:
        """At most one attempt, from this queue. `reorder` may first change which job of the chosen member is next."""

        def serve(member: PartitionQueue[T], limit: int) -> int:
            reorder(member)
            return self._launch_from(member, limit)

        attempts = self._begin(now)
        queue.share(1, serve)
        self.in_flight.update(attempts)
        return attempts

    def release(self, attempt: Attempt[T]) -> bool:
        """Frees the attempt's place in the window. False if it was free already."""
        if attempt not in self.in_flight:
            return False
        self.in_flight.remove(attempt)
        attempt.job.in_flight -= 1
        return True

    def accept(self, attempt: Attempt[T]) -> None:
        """The peer took this payload; the job is finished once it has taken all."""
        job = attempt.job
        if len(job.payloads) > 1:
            progress = job.progress = job.progress or Progress()
            progress.accepted.append(attempt.index)
            job.queue.advance()
            if len(progress.accepted) < len(job.payloads):
                return
        job.queue.finish(job)

    def is_settled(self, attempt: Attempt[T]) -> bool:
        """Whether its payload needs no more sending, as when an earlier attempt was accepted late."""
        job = attempt.job
        return job.finished or (job.progress is not None and attempt.index in job.progress.accepted)

    def retry(self, attempt: Attempt[T], at: float) -> None:
        heapq.heappush(self._delayed, (at, next(self._order), attempt))

    def requeue(self, attempt: Attempt[T]) -> None:
        """Puts its payload at the head of its queue."""
        job = attempt.job
        if not job.finished and job.unsent is not None:
            if not job.unsent:
                job.queue.put_back(job)
            job.unsent.append(attempt.index)

    def requeue_due(self, now: float) -> None:
        """Requeues the retries whose time has come. A launch does so first."""
        while self._delayed and self._delayed[0][0] <= now:
            self.requeue(heapq.heappop(self._delayed)[2])

    def _begin(self, now: float) -> list[Attempt[T]]:
        """Starts a launch. Returns the list to which `_launch_from` adds."""
        if self._delayed:
            self.requeue_due(now)
        self._launched, self._skips_left, self.interrupted = [], self._max_skips, False
        return self._launched

    def _launch_from(self, queue: PartitionQueue[T], limit: int) -> int:
        count, attempts = 0, self._launched
        while count < limit and self._skips_left > 0:
            job = queue.ready.popleft() if queue.ready else queue.take() if len(queue.jobs) < queue.max_open else None
            if job is None:
                break
            if job.finished or not (payloads := self._prepare(job)):
                self._skips_left -= 1
                self.interrupted |= self._skips_left <= 0
                continue
            if job.unsent is None:
                job.payloads, job.unsent = payloads, list(range(len(payloads) - 1, -1, -1))
            while job.unsent and count < limit:
                index = job.unsent.pop()
                if job.progress is None or index not in job.progress.accepted:
                    attempts.append(Attempt(job, index))
                    job.in_flight += 1
                    count += 1
            if job.unsent:
                queue.ready.appendleft(job)
        return count
