"""Applies the node's last check to the messages of one connection. No I/O, no clock."""

from collections.abc import Callable

from gateway.model.bulk_orders import BulkOrder, first_queued_at
from gateway.model.held import Held
from gateway.model.last_check import CANCELLED_IN_BULK, Change, Ending, LastCheck
from gateway.model.records import IN_DOUBT, Message, MessageSummary, Noted
from gateway.providers.doubt import Doubt
from gateway.queues.backlog import Backlog, Job
from gateway.runtime import metrics


class ConnectionCheck:
    """What every job passes before it is sent, and while it is parked. Callers skip it unless it `concerns` the job.

    `postpone` moves a job to the schedule.
    """

    def __init__(
        self, backlog: Backlog[Message], provider: str, last_check: LastCheck, postpone: Callable[[Job[Message]], None]
    ) -> None:
        self.rules, self.bulk = last_check.rules, last_check.bulk
        self.doubt: Doubt | None = None  # set after a takeover from an owner that crashed
        self.obeyed_to = -1  # the offset of the last bulk order that such an owner is known to have obeyed
        self._backlog, self._provider, self._postpone = backlog, provider, postpone
        self._outdated: set[Job[Message]] = set()  # jobs whose message changed after their payloads were made

    def concerns(self, job: Job[Message]) -> bool:
        return bool(self.rules or self.doubt or job.item.accepted_at < self.bulk.until_ms)

    def passes(self, job: Job[Message], now_ms: int) -> bool:
        """Like `takes`, just before an attempt. Only then may a job's payloads be dropped, to be made anew."""
        is_taken = self.takes(job, now_ms)
        if job in self._outdated:
            self._outdated.remove(job)
            job.payloads, job.unsent = (), None
        return not is_taken

    def takes(self, job: Job[Message], now_ms: int) -> bool:
        """Returns whether it has finished the job. The caller leaves out a job whose answer is overdue."""
        message, is_doubtful = job.item, self.may_have_left(job)
        if job.in_flight or (job.progress is not None and job.progress.accepted):
            return False
        is_ordered = message.accepted_at < self.bulk.until_ms
        if is_ordered and (cancellation := self.bulk.cancellation_of(message, self._provider)):
            self._end(job, CANCELLED_IN_BULK, now_ms, is_doubtful=self.may_have_left(job, despite=cancellation))
            return True
        self._apply_rules(job, now_ms, is_doubtful=is_doubtful)
        if is_ordered and not job.finished and now_ms < message.expires_at:
            self._apply_holds(job)
        return job.finished

    def may_have_left(self, job: Job[Message], despite: BulkOrder | None = None) -> bool:
        """Whether a provider may have it without having said so: a submit got no answer, or an owner crashed."""
        is_inherited = self.doubt is not None and self.doubt.covers(job)
        if is_inherited and despite is not None:
            is_inherited = self.bulk.offsets[despite.id] > self.obeyed_to
        if job.item.held is not None and job.item.held.may_have_left:
            return True
        return is_inherited or (job.progress is not None and job.progress.resends > 0)

    def note_doubt(self, job: Job[Message]) -> None:
        """Call before a message changes or moves on. Only this connection knows that it may have left already."""
        if self.doubt is not None and self.doubt.covers(job):
            detail = f"a node that crashed may have sent it to {self._provider}"
            self._note(job.item, Change(at=self.doubt.taken_over_ms, event=IN_DOUBT, detail=detail))

    def _apply_rules(self, job: Job[Message], now_ms: int, *, is_doubtful: bool) -> None:
        message, is_changed = job.item, False
        for rule in self.rules:
            answer = rule(message, now_ms)
            if isinstance(answer, Ending):
                self._end(job, answer, now_ms, is_doubtful=is_doubtful)
                return
            if isinstance(answer, Change):
                is_changed = True
                self.note_doubt(job)
                self._note(message, answer)
        if is_changed and message.scheduled_at > now_ms:
            message.held = None  # it now waits for a time, and not for a release
            self._postpone(job)
        elif is_changed and job.payloads:
            self._outdated = {job, *(one for one in self._outdated if not one.finished)}

    def _apply_holds(self, job: Job[Message]) -> None:
        """A held message waits in the schedule, for the end of its validity, until a release brings that forward."""
        message = job.item
        if (hold := self.bulk.hold_of(message, self._provider)) is None:
            return
        message.held = Held(
            hold=hold.id,
            provider=self._provider,
            may_have_left=self.may_have_left(job, despite=hold),
            queued_at=first_queued_at(message),
        )
        message.scheduled_at = message.expires_at
        metrics.HELD.labels(message.customer).inc()
        self._postpone(job)

    def _note(self, message: Message, change: Change) -> None:
        self._backlog.events.append(
            Noted(summary=MessageSummary.of(message), at=change.at, event=change.event, detail=change.detail)
        )

    def _end(self, job: Job[Message], ending: Ending, now_ms: int, *, is_doubtful: bool) -> None:
        self._backlog.events.append((ending.in_doubt() if is_doubtful else ending).event(job.item, now_ms))
        job.queue.finish(job)
