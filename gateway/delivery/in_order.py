"""Keeps the callbacks of one message in their order, where a dialect reports several stages. No I/O, no clock."""

from gateway.model.records import Delivery
from gateway.queues.backlog import Job

_SHORTEST_WAIT_S, _LONGEST_WAIT_S = 0.01, 1.0
_SPARE = 100


class InOrder:
    """The unfinished callbacks of one queue, by message.

    An application that stores each status as it comes would show "sent" for good, if that call overtook "delivered".
    A callback that has moved to the retry queue counts as finished here, so the order holds only until then.
    """

    def __init__(self) -> None:
        self._open: dict[str, list[tuple[Job[Delivery], float]]] = {}  # with when each was first asked about
        self._tidy_at = _SPARE

    def wait_s(self, job: Job[Delivery], now: float) -> float:
        """How long to wait before asking again, or 0 if the call may begin. Jobs must first come in their order."""
        if len(self._open) > self._tidy_at:
            self._open = {id_: jobs for id_, jobs in self._open.items() if not all(one.finished for one, _ in jobs)}
            self._tidy_at = 2 * len(self._open) + _SPARE
        jobs = self._open.setdefault(job.item.id, [])
        since = next((at for one, at in jobs if one is job), None)
        if since is None:
            jobs.append((job, since := now))
        if next(one for one, _ in jobs if not one.finished) is job:
            return 0
        return min(_LONGEST_WAIT_S, max(_SHORTEST_WAIT_S, now - since))
