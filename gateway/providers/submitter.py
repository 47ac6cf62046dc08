"""What one provider connection sends, and what it makes of the answers. No I/O, no clock."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from gateway.model.config import Provider
from gateway.model.records import MAX_VALIDITY_MS, Ended, FinalStatus, Message, MessageSummary, Noted, Submitted
from gateway.model.rewriting import check_rewritten, describe_rewrite
from gateway.providers.last_check import ConnectionCheck
from gateway.providers.pacing import Pacer, share_of
from gateway.providers.recipients import Recipient
from gateway.providers.throttling import Throttling
from gateway.providers.transport import Answer, CannotCarry, Render, Result
from gateway.queues.backlog import Backlog, Job, Progress
from gateway.queues.window import Attempt, Window
from gateway.runtime import metrics
from gateway.text.splitting import TooLong

# Each traffic class numbers its concatenation references by its own queue's offsets. These keep the three apart.
_REFERENCE_BASE = {"priority": 0, "normal": 85, "bulk": 170}
_MAX_SKIPS = 200  # messages of one class that are ended or set to wait in one turn of the event loop


class Verdict(NamedTuple):
    """The final status that a message gets here, once its other segments are answered, unless it fails over."""

    status: FinalStatus
    error: str
    detail: str = ""
    may_move: bool = False


EXPIRED = Verdict("expired", "validity_expired")


def is_expired(message: Message, now_ms: int) -> bool:
    return now_ms >= message.expires_at or now_ms >= (message.released_at or message.accepted_at) + MAX_VALIDITY_MS


def end(backlog: Backlog[Message], job: Job[Message], verdict: Verdict, provider: str, now_ms: int) -> None:
    ended = Ended(
        MessageSummary.of(job.item),
        at=now_ms,
        status=verdict.status,
        error=verdict.error,
        detail=verdict.detail,
        provider=provider,
        sent=len(job.progress.accepted) if job.progress else 0,
    )
    backlog.events.append(ended)
    job.queue.finish(job)


class Submitter:
    """The policy of one connection, for any transport: its window and rate, retries, and unanswered submits.

    It takes jobs from the backlog, and puts there the events that their answers cause.
    """

    def __init__(
        self,
        backlog: Backlog[Message],
        provider: Provider,
        slot: int,
        now: float,
        renderer: Callable[[Provider], Render],
        move_on: Callable[[Job[Message], str], bool],
        hold: Callable[[Job[Message]], bool] = lambda job: False,
        check: ConnectionCheck | None = None,
    ) -> None:
        """`move_on` offers a refused job to the next provider, and `hold` a waiting one to the `held` queue.

        Each says whether it took the job.
        """
        self.window = Window(backlog.queues, self._prepare, max_skips=_MAX_SKIPS)
        self._throttling = Throttling(backlog.queues, self.window, on_alone=self._note_waiting)
        self.recipients = self._throttling.recipients
        self._backlog, self._slot, self._renderer = backlog, slot, renderer
        self._move_on, self._hold, self._check = move_on, hold, check
        self._pacer: Pacer | None = None
        self._overdue: dict[Attempt[Message], float] = {}  # -> when we stop waiting
        self._now_ms = 0
        self.accepted = 0  # a running count of messages
        self.throttled_at = -math.inf
        self.configure(provider, now)

    def configure(self, provider: Provider, now: float) -> None:
        self.provider = provider
        self._render = self._renderer(provider)
        self._account = provider.account_name
        share = share_of(provider.rate, self._slot, provider.binds) if provider.rate else 0
        if share != (self._pacer.rate if self._pacer else 0):
            self._pacer = Pacer(share, now) if share else None

    @property
    def awaiting(self) -> int:
        return len(self.window.in_flight) + len(self._overdue)

    def launch(self, now: float, now_ms: int) -> tuple[list[Attempt[Message]], float | None]:
        """Returns what to submit now, and when to ask again even if nothing happens."""
        self._now_ms = now_ms
        if (until := self._throttling.paused_until(now)) is not None:
            return [], until
        room = int(min(self.provider.window, self._throttling.backoff.window)) - len(self.window.in_flight)
        if room <= 0:
            return [], None
        allowed = room + 1 if self._pacer is None else self._pacer.available(now)
        attempts = self._throttling.launch(min(room, allowed), now)
        if self._pacer is not None:
            self._pacer.spend(len(attempts))
            if len(attempts) == allowed:
                return attempts, self._pacer.next_token()
        if self.window.interrupted:
            return attempts, now
        if len(attempts) == room or not self.recipients.failed:
            return attempts, self.window.next_retry
        return attempts, min((at for at in (self.window.next_retry, self.recipients.next_at) if at), default=None)

    def expire_waiting(self, now_ms: int) -> None:
        """Ends the messages whose validity ran out while they waited for their recipient."""
        for job in [job for job in self.recipients.waiting_jobs() if is_expired(job.item, now_ms)]:
            job.verdict = job.verdict or EXPIRED
            self._conclude(job, now_ms)
        self.recipients.tidy()

    def drop_stopped(self, now_ms: int) -> bool:
        """Takes held and cancelled messages off the heads of the queues, even while nothing may be sent.

        Returns whether to go on. It leaves a queue at its first message that is to be sent.
        """
        if (check := self._check) is None:
            return False
        left = _MAX_SKIPS
        for queue in [member for one in self._backlog.queues for member in one.members() if member.records]:
            while queue.ready and queue.ready[0].finished:
                queue.ready.popleft()
            while left and not queue.ready and len(queue.jobs) < queue.max_open and (job := queue.take()):
                left -= 1
                if not check.takes(job, now_ms):
                    queue.put_back(job)
            queue.served()
        return not left

    def awaits_answer(self, job: Job[Message]) -> bool:
        return bool(job.in_flight) or self._is_overdue(job)

    def spend(self, segments: int) -> None:
        """Counts more segments against the rate, for attempts that each carried several."""
        if self._pacer is not None:
            self._pacer.spend(segments)

    def answered(self, attempt: Attempt[Message], answer: Answer, now: float, now_ms: int) -> None:
        """Also for an answer that comes after we gave up on it."""
        job, result = attempt.job, answer.result
        if answer.pause_s:
            self._throttling.pause(now + answer.pause_s)
        if result is Result.UNANSWERED:
            # Frees its place in the window, and waits as long again: a resend could reach the handset twice.
            if self.window.release(attempt):
                self._overdue[attempt] = now + self.provider.response_seconds
                self._throttling.failed(job, answer, now, self.provider.window)
            return
        awaited = self.window.release(attempt) or self._overdue.pop(attempt, None) is not None
        if result is Result.ACCEPTED:
            self._throttling.accepted(job, now)
            self._record_acceptance(attempt, answer, now_ms)
            if not self.window.is_settled(attempt):
                self.window.accept(attempt)
                self.accepted += job.finished
        elif awaited and not self.window.is_settled(attempt):
            self._failed(attempt, answer, now, now_ms)
        if job.verdict is not None:
            self._conclude(job, now_ms)

    def give_up(self, now: float, now_ms: int, *, link_lost: bool = False) -> None:
        """Applies the provider's policy to the submits that will not be answered."""
        attempts = [attempt for attempt, until in self._overdue.items() if link_lost or until <= now]
        attempts += self.window.in_flight if link_lost else ()
        for attempt in sorted(attempts, key=lambda f: (f.job.offset, f.index), reverse=True):
            self.window.release(attempt)
            self._overdue.pop(attempt, None)
            job = attempt.job
            if not self.window.is_settled(attempt) and job.verdict is None:
                self._unanswered(attempt, now_ms)
            if job.verdict is not None:
                self._conclude(job, now_ms)

    def _prepare(self, job: Job[Message]) -> Sequence[Any]:
        message, now_ms = job.item, self._now_ms
        if job.verdict is None and is_expired(message, now_ms):
            job.verdict = EXPIRED
        if job.verdict is None:
            check = self._check
            if check and check.concerns(job) and not self._is_overdue(job) and not check.passes(job, now_ms):
                return ()
            recipient = self.recipients.of(job) if self.recipients.failed else None
            if recipient is not None and job is not recipient.trial:
                self._wait_for(recipient, job)
                return ()
            if job.payloads:
                return job.payloads
            reference = job.offset * self.provider.binds + self._slot + _REFERENCE_BASE[message.traffic_class]
            try:
                if message.routing is not None and message.routing.sent_as:
                    self._note(job, "rewritten", describe_rewrite(message))
                    check_rewritten(message)
                return self._render(job, reference, now_ms)
            except (TooLong, ValueError) as error:
                may_move = isinstance(error, CannotCarry)
                job.verdict = Verdict("rejected", "invalid_message", str(error)[:200], may_move=may_move)
        self._conclude(job, now_ms)
        return ()

    def _wait_for(self, recipient: Recipient, job: Job[Message]) -> None:
        """Keeps the job in memory, or moves it to the `held` queue before waiting jobs could block their customer's.

        A recipient may fill half of the room that the others have left, so there is some for the next.
        """
        room = job.queue.max_open * 3 // 4 - len(job.queue.jobs)
        is_surplus = len(recipient.waiting) >= room and bool(recipient.waiting or self.recipients.is_selective)
        progress = job.progress or Progress()
        is_begun = progress.accepted or progress.resends or job.in_flight or self._is_overdue(job)
        if is_surplus and not is_begun and self._hold(job):
            self._note(job, "held", f"too many wait for recipients that {self.provider.name} is not taking")
        else:
            self.recipients.keep(recipient, job)

    def _note_waiting(self, job: Job[Message]) -> None:
        metrics.WAITED_FOR_RECIPIENT.labels(self.provider.name).inc()
        self._note(job, "waiting", f"{self.provider.name} is not taking messages for this recipient")

    def _note(self, job: Job[Message], event: str, detail: str) -> None:
        self._backlog.events.append(Noted(MessageSummary.of(job.item), at=self._now_ms, event=event, detail=detail))

    def _is_overdue(self, job: Job[Message]) -> bool:
        return any(attempt.job is job for attempt in self._overdue)

    def _record_acceptance(self, attempt: Attempt[Message], answer: Answer, now_ms: int) -> None:
        provider, count = self.provider, len(attempt.job.payloads)
        event = Submitted(
            MessageSummary.of(attempt.job.item),
            at=now_ms,
            provider=provider.name,
            account=self._account,
            provider_id=answer.provider_id,
            key=answer.receipt_key,
            segment=attempt.index,
            segments=count,
            decisive=0 if provider.receipts == "first" else count - 1 if provider.receipts == "last" else -1,
            sent_as=None if (routing := attempt.job.item.routing) is None else routing.sent_as,
        )
        if answer.segments <= 1:
            self._backlog.events.append(event)
            return
        # The provider cut the message itself, and sends one receipt. Each segment still has its event, for its price.
        for segment in range(answer.segments):
            key = f"{event.key}#{segment + 1}" if segment else event.key
            self._backlog.events.append(replace(event, key=key, segment=segment, segments=answer.segments, decisive=0))

    def _failed(self, attempt: Attempt[Message], answer: Answer, now: float, now_ms: int) -> None:
        job, result = attempt.job, answer.result
        rest_s = self._throttling.failed(job, answer, now, self.provider.window)
        if result is Result.THROTTLED or answer.slow_down:
            self.throttled_at = now
        if job.verdict is not None:
            return
        if result is Result.THROTTLED and rest_s:
            self.window.retry(attempt, now + rest_s)
        elif result in (Result.THROTTLED, Result.UNSENT):
            self.window.requeue(attempt)
        elif result is Result.LOST:
            self._unanswered(attempt, now_ms)
        elif result is Result.RETRY:
            job.tries += 1
            rounds = math.ceil(job.tries / len(job.payloads))
            if rounds < self.provider.max_tries:
                self.window.retry(attempt, now + min(60, 0.25 * 2 ** min(rounds, 10)))
            else:
                job.verdict = Verdict("rejected", "retries_exhausted", answer.detail, may_move=True)
        else:
            job.verdict = Verdict("rejected", answer.error, answer.detail, may_move=not answer.any_provider)

    def _unanswered(self, attempt: Attempt[Message], now_ms: int) -> None:
        job, provider = attempt.job, self.provider
        progress = job.progress = job.progress or Progress()
        if provider.unanswered == "unknown" or progress.resends >= provider.max_resends * len(job.payloads):
            job.verdict = Verdict("unknown", "no_answer", "the provider did not answer the submit")
            return
        progress.resends += 1
        job.queue.advance()
        self._backlog.events.append(Noted(MessageSummary.of(job.item), now_ms, "unanswered", f"by {provider.name}"))
        self.window.requeue(attempt)

    def _conclude(self, job: Job[Message], now_ms: int) -> None:
        """Ends or moves the message, once no segment awaits an answer: one acceptance would tie it to this provider."""
        if job.finished or job.in_flight or self._is_overdue(job):
            return
        verdict: Verdict = job.verdict
        if not (verdict.may_move and self._move_on(job, verdict.detail)):
            end(self._backlog, job, verdict, self.provider.name, now_ms)
