"""Which messages a connection's former owner may have sent just before it crashed. No I/O, no clock."""

from collections import Counter

from gateway.model.config import Provider
from gateway.model.records import Message
from gateway.queues.backlog import MAX_OPEN, Job

# An owner pauses when a result is 100 ms old and in no checkpoint. This much of its rate leaves a margin.
_UNRECORDED_S = 0.5


class Doubt:
    """The messages that may have left although no checkpoint says so.

    They were queued before the takeover, and are those that the checkpoint lists as open, and the next few of each
    customer in each queue. A cancellation cannot promise anything about them.
    """

    def __init__(self, provider: Provider | None, taken_over_ms: int, left_open: int) -> None:
        self.taken_over_ms = taken_over_ms
        unrecorded = min(MAX_OPEN, int(provider.rate * _UNRECORDED_S) + 1) if provider and provider.rate else MAX_OPEN
        self._reach = left_open + (provider.window if provider else 0) + unrecorded
        self._met = Counter[tuple[str, str]]()  # by queue and customer
        self._jobs: set[tuple[str, int]] = set()  # by queue and offset

    def covers(self, job: Job[Message]) -> bool:
        """Ask about every job, in the order in which they are taken."""
        if job.item.queued_at > self.taken_over_ms:
            return False
        queue = job.queue.name
        if (queue, job.offset) not in self._jobs and self._met[queue, job.item.customer] < self._reach:
            self._met[queue, job.item.customer] += 1
            self._jobs.add((queue, job.offset))
        return (queue, job.offset) in self._jobs

    def may_cover_unread(self, queue: str, customer: str, queued_at: int) -> bool:
        """The same for a message that may be anywhere in what has not yet been taken from this queue."""
        return queued_at <= self.taken_over_ms and self._met[queue, customer] < self._reach
