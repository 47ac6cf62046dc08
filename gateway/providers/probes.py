"""Chooses what to try while a provider throttles everything that it is sent. No I/O, no clock.

The cause may be the connection, or a run of recipients at the head of a queue. So each attempt between two pauses is a
*probe* of another part of the backlog: the classes and customers take turns, and the message is not always the next.
"""

from gateway.model.records import Message
from gateway.providers.recipients import Recipients
from gateway.queues.backlog import PartitionQueue
from gateway.queues.window import Attempt, Window

# The golden ratio's multiples spread evenly over a range, however many of them are taken.
_GOLDEN = 0.618034


class Probes:
    """The probes of one connection."""

    def __init__(self, queues: list[PartitionQueue[Message]], window: Window[Message], recipients: Recipients) -> None:
        self._window, self._recipients = window, recipients
        self._seen = dict.fromkeys(queues, 0)  # each queue's `arrivals` at its last probe; the longest ago first
        self._count, self._wants_newest = 0, True

    @property
    def has_news(self) -> bool:
        """Whether messages have come since their queue's last probe."""
        return any(queue.has_work and queue.arrivals != seen for queue, seen in self._seen.items())

    def launch(self, now: float) -> list[Attempt[Message]]:
        """One attempt to a recipient that has not failed, if there is any. Queues with news go first."""
        self._window.requeue_due(now)
        for queue in sorted(self._seen, key=lambda queue: queue.arrivals == self._seen[queue]):
            if queue.expect_wait():
                break  # we are asked again when its customers have those records
            self._wants_newest = self._seen.pop(queue) != queue.arrivals or not self._count % 2
            self._seen[queue] = queue.arrivals
            if queue.has_work and (attempts := self._window.launch_one(queue, self._reorder, now)):
                self._count += 1
                return attempts
        return []

    def reset(self) -> None:
        """The next probe is the first after an acceptance."""
        self._count = 0

    def _reorder(self, queue: PartitionQueue[Message]) -> None:
        """Brings one message forward: the newest in sight and one from elsewhere, by turns."""
        while len(queue.jobs) < queue.max_open // 2 and (job := queue.take()):
            queue.ready.append(job)
        untried = [job for job in queue.ready if not job.finished and self._recipients.of(job) is None]
        if untried:
            place = -1 if self._wants_newest else int(self._count // 2 * _GOLDEN % 1 * len(untried))
            # Its recipient's first, so that no handset's messages change their order.
            chosen = next(job for job in untried if job.item.destination == untried[place].item.destination)
            queue.ready.remove(chosen)
            queue.ready.appendleft(chosen)
