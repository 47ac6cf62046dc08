"""What one provider connection sends, and what it makes of the answers. No I/O, no clock."""

import math
from collections.abc import Callable
from typing import NamedTuple

from gateway.model.config import Provider
from gateway.model.conversion import style_of, write_message
from gateway.model.outcomes import REFUSAL_ERRORS
from gateway.model.records import MAX_VALIDITY_MS, Ended, FinalStatus, Message, MessageSummary, Noted, Submitted
from gateway.providers.pacing import Pacer, ThrottleBackoff, share_of
from gateway.queues.backlog import Backlog, Job, Progress
from gateway.queues.window import Attempt, Window
from gateway.smpp.constants import Status, describe
from gateway.smpp.times import absolute_time, relative_time
from gateway.text.splitting import TooLong

_SLOW_DOWN = frozenset({Status.THROTTLED, Status.QUEUE_FULL})
_TEMPORARY = _SLOW_DOWN | {Status.SYSTEM_ERROR, Status.TEMPORARY_ERROR, Status.WRONG_BIND_STATE}
# Any provider would say the same, so the message does not move on.
_ABOUT_THE_MESSAGE = frozenset({Status.INVALID_DESTINATION, Status.INVALID_MESSAGE_LENGTH})
# Spaces the traffic classes' concatenation references, which each count their own queue's records.
_REFERENCE_BASE = {"priority": 0, "normal": 85, "bulk": 170}


class Verdict(NamedTuple):
    status: FinalStatus
    error: str
    detail: str = ""
    may_move: bool = False


EXPIRED = Verdict("expired", "validity_expired")


def is_expired(message: Message, now_ms: int) -> bool:
    return now_ms >= message.expires_at or now_ms >= message.accepted_at + MAX_VALIDITY_MS


def receipt_key(provider_id: str, habit: str, *, in_receipt: bool) -> str:
    """The form in which an answer's id and its receipt's id are equal."""
    if habit != "same":
        try:
            return str(int(provider_id, 10 if in_receipt == (habit == "hex-to-decimal") else 16))
        except ValueError:
            return provider_id
    return provider_id


def end(backlog: Backlog[Message], job: Job[Message], verdict: Verdict, provider: str, now_ms: int) -> None:
    backlog.events.append(Ended(MessageSummary.of(job.item), now_ms, *verdict[:3], provider))
    job.queue.finish(job)


class Submitter:
    def __init__(
        self,
        backlog: Backlog[Message],
        provider: Provider,
        slot: int,
        now: float,
        move_on: Callable[[Job[Message], str], bool],
    ) -> None:
        """`move_on` offers a refused job to the next provider, and says whether there was one."""
        self.window = Window(backlog, self._prepare)
        self._backlog, self._slot, self._move_on = backlog, slot, move_on
        self._backoff = ThrottleBackoff()
        self._pacer: Pacer | None = None
        self._overdue: dict[Attempt[Message], float] = {}  # -> when we stop waiting
        self._now_ms = 0
        self.configure(provider, now)

    def configure(self, provider: Provider, now: float) -> None:
        self.provider = provider
        self._style = style_of(provider)
        self._account = provider.account or provider.name
        share = share_of(provider.rate, self._slot, provider.binds) if provider.rate else 0
        if share != (self._pacer.rate if self._pacer else 0):
            self._pacer = Pacer(share, now) if share else None

    @property
    def awaiting(self) -> int:
        return len(self.window.in_flight) + len(self._overdue)

    def launch(self, now: float, now_ms: int) -> tuple[list[Attempt[Message]], float | None]:
        """Returns what to submit now, and when to ask again even if nothing happens."""
        self._now_ms = now_ms
        if now < self._backoff.until:
            return [], self._backoff.until
        room = int(min(self.provider.window, self._backoff.window)) - len(self.window.in_flight)
        if room <= 0:
            return [], None
        if self._pacer is None:
            attempts = self.window.launch(room, now)
            return attempts, self.window.next_retry
        allowed = self._pacer.available(now)
        attempts = self.window.launch(min(room, allowed), now)
        self._pacer.spend(len(attempts))
        return attempts, self._pacer.next_token() if len(attempts) == allowed else self.window.next_retry

    def answered(self, attempt: Attempt[Message], status: int, provider_id: str, now: float, now_ms: int) -> None:
        """Also for an answer that comes after we gave up on it."""
        awaited = self.window.land(attempt) or self._overdue.pop(attempt, None) is not None
        job = attempt.job
        if not status:
            self._backoff.succeeded(now)
            self._record_acceptance(attempt, provider_id, now_ms)
            if not self.window.is_settled(attempt):
                self.window.accept(attempt)
        elif awaited and not self.window.is_settled(attempt):
            self._refused(attempt, status, now)
        if job.verdict is not None:
            self._conclude(job, now_ms)

    def overdue(self, attempt: Attempt[Message], now: float) -> None:
        """Frees its place in the window, and waits as long again: a resend could reach the handset twice."""
        if self.window.land(attempt):
            self._overdue[attempt] = now + self.provider.response_seconds

    def give_up(self, now: float, now_ms: int, *, link_lost: bool = False) -> None:
        """Applies the provider's policy to the submits that will not be answered."""
        attempts = [attempt for attempt, until in self._overdue.items() if link_lost or until <= now]
        attempts += self.window.in_flight if link_lost else ()
        for attempt in sorted(attempts, key=lambda f: (f.job.offset, f.index), reverse=True):
            self.window.land(attempt)
            self._overdue.pop(attempt, None)
            job = attempt.job
            if not self.window.is_settled(attempt) and job.verdict is None:
                self._unanswered(attempt, now_ms)
            if job.verdict is not None:
                self._conclude(job, now_ms)

    def _prepare(self, job: Job[Message]) -> list[bytes] | tuple[()]:
        message, provider, now_ms = job.item, self.provider, self._now_ms
        if job.verdict is None and is_expired(message, now_ms):
            job.verdict = EXPIRED
        if job.verdict is None:
            if job.payloads:
                return job.payloads  # type: ignore[return-value]
            try:
                return self._render(job, message, provider)
            except (TooLong, ValueError) as error:
                job.verdict = Verdict("rejected", "invalid_message", str(error)[:200])
        self._conclude(job, now_ms)
        return ()

    def _render(self, job: Job[Message], message: Message, provider: Provider) -> list[bytes]:
        style, progress = self._style, job.progress
        reference = job.offset * provider.binds + self._slot + _REFERENCE_BASE[message.traffic_class]
        if progress is not None and progress.style is not None:
            style, reference = progress.style, progress.reference
        validity = ""
        if message.explicit_validity and provider.validity == "absolute":
            validity = absolute_time(message.expires_at)
        elif message.explicit_validity and provider.validity == "relative":
            validity = relative_time(message.expires_at - self._now_ms)
        schedule = absolute_time(message.scheduled_at) if message.scheduled_at > self._now_ms else ""
        wish = int(provider.receipts != "none")
        bodies = write_message(message, style, provider.tlvs, reference, wish, schedule, validity)
        if len(bodies) > 1:
            job.progress = progress = progress or Progress()
            progress.style, progress.reference = style, reference
        return bodies

    def _record_acceptance(self, attempt: Attempt[Message], provider_id: str, now_ms: int) -> None:
        provider, count = self.provider, len(attempt.job.payloads)
        key = receipt_key(provider_id, provider.receipt_ids, in_receipt=False)
        decisive = 0 if provider.receipts == "first" else count - 1 if provider.receipts == "last" else -1
        summary = MessageSummary.of(attempt.job.item)
        self._backlog.events.append(
            Submitted(summary, now_ms, provider.name, self._account, provider_id, key, attempt.index, count, decisive)
        )

    def _refused(self, attempt: Attempt[Message], status: int, now: float) -> None:
        job, provider = attempt.job, self.provider
        if status in _SLOW_DOWN:
            self._backoff.throttled(now)
        if job.verdict is not None:
            return
        if status == Status.THROTTLED:  # says nothing about the message, so only its validity ends this
            self.window.requeue(attempt)
        elif status in _TEMPORARY or status in provider.retry_statuses:
            job.tries += 1
            rounds = math.ceil(job.tries / len(job.payloads))
            if rounds < provider.max_tries:
                self.window.retry(attempt, now + min(60, 0.25 * 2 ** min(rounds, 10)))
            else:
                job.verdict = Verdict("rejected", "retries_exhausted", describe(status), may_move=True)
        else:
            error = provider.errors.get(f"0x{status:02X}") or REFUSAL_ERRORS.get(status, "provider_refused")
            job.verdict = Verdict("rejected", error, describe(status), status not in _ABOUT_THE_MESSAGE)

    def _unanswered(self, attempt: Attempt[Message], now_ms: int) -> None:
        job, provider = attempt.job, self.provider
        progress = job.progress = job.progress or Progress()
        if provider.unanswered == "unknown" or progress.resends >= provider.max_resends * len(job.payloads):
            job.verdict = Verdict("unknown", "no_answer", "the provider did not answer the submit")
            return
        progress.resends += 1
        job.queue.changed = True
        self._backlog.events.append(Noted(MessageSummary.of(job.item), now_ms, "unanswered", f"by {provider.name}"))
        self.window.requeue(attempt)

    def _conclude(self, job: Job[Message], now_ms: int) -> None:
        """Waits for the other segments' answers: one acceptance ties the message to this provider."""
        if job.finished or job.in_flight or any(attempt.job is job for attempt in self._overdue):
            return
        verdict: Verdict = job.verdict
        if not (verdict.may_move and self._move_on(job, verdict.detail)):
            end(self._backlog, job, verdict, self.provider.name, now_ms)
