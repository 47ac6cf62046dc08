"""Makes a recipient that the provider will not take wait alone. No I/O, no clock.

A throttle does not say whether it is about the connection or about one recipient, so the next answers decide. A
recipient that fails again while others are accepted was refused *alone*; one that soon passes was not.
A provider whose latest failures were of the first kind is *selective*, and its throttles no longer pause the
connection unless many come in a row.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator

from gateway.model.records import Message
from gateway.providers.pacing import FIRST_REST_S, MAX_REST_S, rest_after
from gateway.queues.backlog import Job

_MAX_RANK = 8  # recipients with fewer failures are tried first, up to this many
_LASTING = 4  # a recipient that recovers after fewer failures was only unlucky
_DOUBT = 2  # after such a one, it takes more than this many that are refused alone to make the provider selective
_MAX_RUN = 1000


class Recipient:
    """One customer's recipient whose last attempt failed. One message at a time, the `trial`, is tried again."""

    __slots__ = ("failures", "is_alone", "is_queued", "last", "throttled", "trial", "until", "waiting")

    def __init__(self, job: Job[Message]) -> None:
        self.waiting: list[tuple[int, int, Job[Message]]] = []  # a heap, in the order of their queue
        self.trial: Job[Message] | None = None
        self.last = job  # the one that failed
        self.failures, self.until = 0, -math.inf
        self.throttled = self.is_alone = False
        self.is_queued = False  # for its next trial


class Recipients:
    """A connection's failed recipients, and the open jobs that wait for them.

    `on_alone` is called for each job that waits for a recipient which was refused alone.
    """

    def __init__(self, on_alone: Callable[[Job[Message]], None]) -> None:
        self.failed: dict[tuple[str, str], Recipient] = {}
        self.run = 0  # recipients that were throttled for the first time since the last acceptance
        self._on_alone = on_alone
        self._evidence = self._failed_before_run = 0
        self._last_was_accepted = False
        self._order = itertools.count()
        self._resting: list[tuple[float, int, Recipient]] = []
        # Those whose rest is over, by rank: after a throttle, and after a temporary error.
        self._due: dict[bool, list[tuple[int, int, Recipient]]] = {True: [], False: []}
        # Trials after throttles are spaced out, or many recipients together would make a storm of them.
        self._next_trial_at, self._trial_rest_s = -math.inf, 0.0

    @property
    def is_selective(self) -> bool:
        return self._evidence > 0

    @property
    def next_at(self) -> float | None:
        """When another trial may be due."""
        times = [self._resting[0][0]] if self._resting else []
        return min([*times, self._next_trial_at] if self._due[True] else times, default=None)

    def of(self, job: Job[Message]) -> Recipient | None:
        # By customer too, as it may be the sender or the text that the provider objects to.
        return self.failed.get((job.item.customer, job.item.destination))

    def keep(self, recipient: Recipient, job: Job[Message]) -> None:
        """The job waits for its recipient, and is put back in its queue for a trial or when the recipient recovers."""
        heapq.heappush(recipient.waiting, (job.offset, next(self._order), job))
        if recipient.is_alone and job is not recipient.last and not (job.throttles or job.tries):
            self._on_alone(job)
        self._queue(recipient)

    def accepted(self, job: Job[Message]) -> None:
        self._last_was_accepted = True
        self.run, self._failed_before_run = 0, len(self.failed)
        if self._trial_rest_s > FIRST_REST_S:
            self._next_trial_at, self._trial_rest_s = -math.inf, FIRST_REST_S
        if self.failed and (recipient := self.of(job)) is not None:
            if recipient.throttled and not (recipient.is_alone and recipient.failures >= _LASTING):
                self._evidence = -_DOUBT
            self._next_trial_at, self._trial_rest_s = -math.inf, 0
            self.forget(job)

    def forget(self, job: Job[Message]) -> None:
        """The provider gave a final answer for the job's recipient, so its other messages need not wait."""
        if (recipient := self.failed.pop((job.item.customer, job.item.destination), None)) is not None:
            for _, _, waiting in sorted(recipient.waiting, reverse=True):
                waiting.queue.put_back(waiting)
            recipient.waiting.clear()

    def fail(self, job: Job[Message], now: float, *, throttled: bool, window: int) -> bool:
        """Notes a throttle or a temporary error. Returns whether the whole connection should pause for it."""
        recipient, follows_acceptance = self.of(job), self._last_was_accepted
        self._last_was_accepted = False
        if recipient is None:
            recipient = self.failed[job.item.customer, job.item.destination] = Recipient(job)
            self._rest(recipient, job, now, throttled)
            self.run += throttled
            longest_run = min(_MAX_RUN, max(2 * window, self._failed_before_run)) if self.is_selective else 0
            return throttled and self.run > longest_run
        if job is not recipient.trial:
            return False  # one more of the attempts that were under way when it first failed
        self._trial_failed(recipient, job, now, throttled, follows_acceptance)
        return throttled and recipient.failures == 2 and not (recipient.is_alone or self.is_selective)

    def grant(self, limit: int, now: float, *, max_failures: float = math.inf) -> int:
        """Puts up to `limit` waiting jobs back in their queues, as trials. Returns how many."""
        while self._resting and self._resting[0][0] <= now:
            _, order, recipient = heapq.heappop(self._resting)
            heapq.heappush(self._due[recipient.throttled], (min(recipient.failures, _MAX_RANK), order, recipient))
        count = 0
        for throttled, due in self._due.items():
            while due and count < limit and due[0][0] <= max_failures:
                if throttled and now < self._next_trial_at:
                    break
                if self._begin_trial(heapq.heappop(due)[2]):
                    count += 1
                    self._next_trial_at = now + self._trial_rest_s if throttled else self._next_trial_at
        return count

    def hurry(self) -> None:
        """Lets the next trial go without waiting for the spacing between trials."""
        self._next_trial_at = -math.inf

    def waiting_jobs(self) -> Iterator[Job[Message]]:
        return (job for recipient in self.failed.values() for _, _, job in recipient.waiting if not job.finished)

    def tidy(self) -> None:
        """Follows the jobs that ended without an answer: those that expired, moved or were given up."""
        for key, recipient in list(self.failed.items()):
            if any(job.finished for _, _, job in recipient.waiting):
                recipient.waiting = sorted(entry for entry in recipient.waiting if not entry[2].finished)
            if recipient.trial is not None and recipient.trial.finished:
                recipient.trial = None
            if recipient.waiting:
                self._queue(recipient)
            elif recipient.trial is None and recipient.last.finished:
                del self.failed[key]

    def _trial_failed(
        self, recipient: Recipient, job: Job[Message], now: float, throttled: bool, follows_acceptance: bool
    ) -> None:
        if follows_acceptance and not recipient.is_alone:
            recipient.is_alone = True
            self._evidence += 1
            for waiting in (job, *(entry[2] for entry in recipient.waiting)):
                self._on_alone(waiting)
        if throttled:
            is_suspect = not recipient.is_alone and (self.run or not self.is_selective)
            self._trial_rest_s = min(MAX_REST_S, max(FIRST_REST_S, 2 * self._trial_rest_s if is_suspect else 0))
            self._next_trial_at = now + self._trial_rest_s
        self._rest(recipient, job, now, throttled)

    def _rest(self, recipient: Recipient, job: Job[Message], now: float, throttled: bool) -> None:
        """After a temporary error only the message rests, as its tries are counted."""
        recipient.failures += 1
        recipient.trial, recipient.last, recipient.throttled = None, job, throttled
        recipient.until = now + rest_after(recipient.failures) if throttled else now
        self._queue(recipient)

    def _queue(self, recipient: Recipient) -> None:
        if recipient.waiting and recipient.trial is None and not recipient.is_queued:
            recipient.is_queued = True
            heapq.heappush(self._resting, (recipient.until, next(self._order), recipient))

    def _begin_trial(self, recipient: Recipient) -> bool:
        recipient.is_queued = False
        while recipient.waiting:
            if not (job := heapq.heappop(recipient.waiting)[2]).finished:
                recipient.trial = job
                job.queue.put_back(job)
                return True
        return False
