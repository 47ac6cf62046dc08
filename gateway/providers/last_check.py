"""Applies the node's last check to the messages of one connection. No I/O, no clock."""

from collections.abc import Callable

from gateway.model.last_check import Change, Ending, LastCheck
from gateway.model.records import Message, MessageSummary, Noted
from gateway.providers.doubt import Doubt
from gateway.queues.backlog import Backlog, Job


class ConnectionCheck:
    """What every job passes before it is sent, and while it is parked. Callers skip it unless `rules` or `doubt`.

    `postpone` moves a job to the schedule.
    """

    def __init__(
        self, backlog: Backlog[Message], last_check: LastCheck, postpone: Callable[[Job[Message]], None]
    ) -> None:
        self.rules = last_check.rules
        self.doubt: Doubt | None = None  # set after a takeover from an owner that crashed
        self._backlog, self._postpone = backlog, postpone
        self._outdated: set[Job[Message]] = set()  # jobs whose message changed after their payloads were made

    def passes(self, job: Job[Message], now_ms: int) -> bool:
        """Like `takes`, just before an attempt. Only then may a job's payloads be dropped, to be made anew."""
        is_taken = self.takes(job, now_ms)
        if job in self._outdated:
            self._outdated.remove(job)
            job.payloads, job.unsent = (), None
        return not is_taken

    def takes(self, job: Job[Message], now_ms: int) -> bool:
        """Returns whether it has finished the job. The caller leaves out a job whose answer is overdue."""
        message, is_changed = job.item, False
        is_doubtful = self.may_have_left(job)
        if job.in_flight or (job.progress is not None and job.progress.accepted):
            return False
        for rule in self.rules:
            answer = rule(message, now_ms)
            if isinstance(answer, Ending):
                self._end(job, answer, now_ms, is_doubtful=is_doubtful)
                return True
            if isinstance(answer, Change):
                is_changed = True
                self._note(message, answer)
        if not is_changed:
            return False
        if message.scheduled_at > now_ms:
            self._postpone(job)
        elif job.payloads:
            self._outdated = {job, *(one for one in self._outdated if not one.finished)}
        return job.finished

    def may_have_left(self, job: Job[Message]) -> bool:
        """Whether a provider may have it without having said so: a submit got no answer, or an owner crashed."""
        is_inherited = self.doubt is not None and self.doubt.covers(job)
        return is_inherited or (job.progress is not None and job.progress.resends > 0)

    def _note(self, message: Message, change: Change) -> None:
        self._backlog.events.append(
            Noted(summary=MessageSummary.of(message), at=change.at, event=change.event, detail=change.detail)
        )

    def _end(self, job: Job[Message], ending: Ending, now_ms: int, *, is_doubtful: bool) -> None:
        if is_doubtful and not ending.is_certain:
            ending = Ending("unknown", "no_answer", f"it was stopped ({ending.error}), but may have left before")
        self._backlog.events.append(ending.event(job.item, now_ms))
        job.queue.finish(job)
