"""Writes messages as submit_sm for one provider, and reads its answers. No I/O, no clock."""

from gateway.model.config import Provider
from gateway.model.conversion import style_of, write_message
from gateway.model.outcomes import REFUSAL_ERRORS
from gateway.model.records import Message
from gateway.providers.transport import Answer, Render, Result
from gateway.queues.backlog import Job, Progress
from gateway.smpp.constants import Status, describe
from gateway.smpp.times import absolute_time, relative_time

TIMED_OUT = Answer(Result.UNANSWERED, code="timeout")

_SLOW_DOWN = frozenset({Status.THROTTLED, Status.QUEUE_FULL})
_TEMPORARY = _SLOW_DOWN | {Status.SYSTEM_ERROR, Status.TEMPORARY_ERROR, Status.WRONG_BIND_STATE}
_ABOUT_THE_MESSAGE = frozenset({Status.INVALID_DESTINATION, Status.INVALID_MESSAGE_LENGTH})


def submit_renderer(provider: Provider) -> Render:
    """Gives the bodies of submit_sm. A message that was begun keeps the style and reference in its progress."""
    usual_style, wants_receipt = style_of(provider), int(provider.receipts != "none")

    def render(job: Job[Message], reference: int, now_ms: int) -> list[bytes]:
        message, style, progress = job.item, usual_style, job.progress
        if progress is not None and progress.style is not None:
            style, reference = progress.style, progress.reference
        validity = ""
        if message.explicit_validity and provider.validity == "absolute":
            validity = absolute_time(message.expires_at)
        elif message.explicit_validity and provider.validity == "relative":
            validity = relative_time(message.expires_at - now_ms)
        schedule = absolute_time(message.scheduled_at) if message.scheduled_at > now_ms else ""
        bodies = write_message(message, style, provider.tlvs, reference, wants_receipt, schedule, validity)
        if len(bodies) > 1:
            job.progress = progress = progress or Progress()
            progress.style, progress.reference = style, reference
        return bodies

    return render


def read_answer(provider: Provider, status: int, provider_id: str) -> Answer:
    """What the command_status of a submit_sm_resp means."""
    if not status:
        return Answer(Result.ACCEPTED, provider_id, receipt_key(provider_id, provider.receipt_ids, in_receipt=False))
    if status == Status.THROTTLED:
        result = Result.THROTTLED
    else:
        result = Result.RETRY if status in _TEMPORARY or status in provider.retry_statuses else Result.REFUSED
    code = f"0x{status:02X}"
    return Answer(
        result,
        code=code,
        detail=describe(status),
        error=provider.errors.get(code) or REFUSAL_ERRORS.get(status, "provider_refused"),
        slow_down=status in _SLOW_DOWN,
        any_provider=status in _ABOUT_THE_MESSAGE,
    )


def receipt_key(provider_id: str, habit: str, *, in_receipt: bool) -> str:
    """The form in which an answer's id and its receipt's id are equal. `habit` is the provider's `receipt_ids`."""
    if habit != "same":
        try:
            return str(int(provider_id, 10 if in_receipt == (habit == "hex-to-decimal") else 16))
        except ValueError:
            return provider_id
    return provider_id
