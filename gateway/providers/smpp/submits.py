"""Writes messages as submit_sm for one provider, and reads its answers. No I/O, no clock."""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from gateway.model.addresses import destination_for, has_usual_addresses, keeps_addresses, source_for
from gateway.model.config import Provider
from gateway.model.conversion import style_of, write_message
from gateway.model.habits import tlv_octets
from gateway.model.outcomes import REFUSAL_ERRORS
from gateway.model.records import Message
from gateway.model.rewriting import as_sent
from gateway.providers.transport import Answer, Render, Result
from gateway.queues.backlog import Job, Progress
from gateway.smpp.constants import Status, describe
from gateway.smpp.times import absolute_time, relative_time
from gateway.text.rendering import Style

# (message, style, shift tables, concatenation reference, schedule, validity) -> the bodies of submit_sm
Write = Callable[[Message, Style, tuple[str, ...], int, str, str], list[bytes]]

TIMED_OUT = Answer(Result.UNANSWERED, code="timeout")

# int() also takes signs and underscores, which would make different ids equal.
_NUMERAL = re.compile(r" *(?:0[xX])?[0-9a-fA-F]+ *")
_INTERMEDIATE_BIT = 0x10  # of registered_delivery (5.2.17)
_SLOW_DOWN = frozenset({Status.THROTTLED, Status.QUEUE_FULL})
_TEMPORARY = _SLOW_DOWN | {Status.SYSTEM_ERROR, Status.TEMPORARY_ERROR, Status.WRONG_BIND_STATE}
_ABOUT_THE_MESSAGE = frozenset({Status.INVALID_DESTINATION, Status.INVALID_MESSAGE_LENGTH})


def submit_renderer(provider: Provider) -> Render:
    """Gives the bodies of submit_sm. A message that was begun keeps what decides its cuts in its progress."""
    usual_style = style_of(provider)
    write = submit_writer(provider)

    def render(job: Job[Message], reference: int, now_ms: int) -> list[bytes]:
        message, style, progress = job.item, usual_style, job.progress
        tables: tuple[str, ...] = provider.shift_tables
        if progress is not None and progress.style is not None:
            style, reference, tables = progress.style, progress.reference, progress.shift_tables
        validity = ""
        if message.explicit_validity and provider.validity == "absolute":
            validity = absolute_time(message.expires_at)
        elif message.explicit_validity and provider.validity == "relative":
            validity = relative_time(message.expires_at - now_ms)
        schedule = absolute_time(message.scheduled_at) if message.scheduled_at > now_ms else ""
        bodies = write(message, style, tables, reference, schedule, validity)
        if len(bodies) > 1:
            job.progress = progress = progress or Progress()
            progress.style, progress.reference, progress.shift_tables = style, reference, tables
        return bodies

    return render


def submit_writer(provider: Provider) -> Write:
    """Writes a message with the addresses and fields that the provider wants."""
    wants_receipt = int(provider.receipts != "none")
    intermediate = _INTERMEDIATE_BIT if wants_receipt and provider.intermediate_receipts == "ask" else 0
    fixed_tlvs = tuple((tag, tlv_octets(value)) for tag, value in provider.fixed_tlvs.items())
    tags, has_tlvs = (*provider.tlvs, *provider.fixed_tlvs), provider.interface_version != "3.3"
    flash_coding = provider.flash_coding
    given = {
        "service_type": provider.service_type,
        "protocol_id": provider.protocol_id,
        "priority": provider.priority_flag,
    }
    fixed: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    is_plain = not fixed and not fixed_tlvs and has_tlvs and keeps_addresses(provider)

    def adapted(message: Message) -> Message:
        m = replace(message, **fixed)  # a copy, as the message may yet move to another provider
        m.source, m.source_ton, m.source_npi = source_for(provider, message)
        m.destination, m.destination_ton, m.destination_npi = destination_for(provider, message)
        if fixed_tlvs:
            # A customer's own value replaces a fixed one only if the provider's `tlvs` lets that tag through.
            own = tuple(tlv for tlv in m.tlvs if tlv[0] in provider.tlvs or tlv[0] not in provider.fixed_tlvs)
            taken = {tag for tag, _ in own}
            m.tlvs = own + tuple(tlv for tlv in fixed_tlvs if tlv[0] not in taken)
        elif not has_tlvs:
            m.tlvs = ()
        return m

    def write(
        message: Message, style: Style, tables: tuple[str, ...], reference: int, schedule: str, validity: str
    ) -> list[bytes]:
        if message.routing is not None:
            message = as_sent(message)
        if not (is_plain and has_usual_addresses(message)):
            message = adapted(message)
        registered = wants_receipt | intermediate if message.intermediate else wants_receipt
        bodies = write_message(
            message,
            style,
            tags,
            reference,
            registered,
            schedule,
            validity,
            flash_coding=flash_coding,
            shift_tables=tables,
        )
        return [_in_mode(body, provider.messaging_mode) for body in bodies] if provider.messaging_mode else bodies

    return write


def _in_mode(body: bytes, mode: int) -> bytes:
    """Sets the low bits of esm_class (5.2.12), which follows service_type and the two addresses."""
    at = body.index(0, body.index(0, body.index(0) + 3) + 3) + 1
    return body[:at] + bytes((body[at] | mode,)) + body[at + 1 :]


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
    if habit != "same" and _NUMERAL.fullmatch(provider_id):
        try:
            return str(int(provider_id, 10 if in_receipt == (habit == "hex-to-decimal") else 16))
        except ValueError:
            return provider_id
    return provider_id
