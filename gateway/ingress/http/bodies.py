"""The HTTP API's bodies, and how one becomes a message. No I/O, no clock."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from gateway.delivery.callback_guard import Networks, check_callback
from gateway.model.config import Customer
from gateway.model.numbers import BadNumber, normalise
from gateway.model.records import ANY_OUTCOME, MAX_VALIDITY_MS, NO_RECEIPT, Message, Part, TrafficClass
from gateway.text import alphabets, splitting

MAX_BODY_BYTES = 1_000_000
MAX_BATCH = 1000

_INTERNATIONAL, _ALPHANUMERIC, _ISDN = 1, 5, 1
# The characters that ASCII and the GSM basic table share, less those that handsets show differently.
_SENDER_NAME = re.compile(r"[A-Za-z0-9 !\"#%&'()*+,./:;<=>?_@$-]{1,11}")


class Problem(Exception):
    """An answer in the form of RFC 9457. `code` is stable; `detail` is for people."""

    def __init__(self, status: int, code: str, detail: str, retry_after_s: int | None = None) -> None:
        super().__init__(detail)
        self.status, self.code, self.detail, self.retry_after_s = status, code, detail, retry_after_s


class ProblemBody(Struct):
    type: str
    title: str
    status: int
    code: str
    detail: str


class Submit(Struct, forbid_unknown_fields=True, gc=False):
    source: Annotated[str, Meta(description="A number, or a name of up to 11 characters")] = field(name="from")
    to: Annotated[str, Meta(description="An international number, in any usual notation")]
    text: str
    validity: Annotated[int, Meta(ge=1, le=MAX_VALIDITY_MS // 1000, description="Seconds")] | None = None
    traffic_class: TrafficClass | None = field(name="class", default=None)
    callback: Annotated[str, Meta(description="Where this message's receipt is posted")] | None = None
    flash: bool = False


class SubmitBatch(Struct, forbid_unknown_fields=True):
    messages: Annotated[list[Submit], Meta(min_length=1, max_length=MAX_BATCH)]


class Accepted(Struct, gc=False):
    id: str
    segments: int
    status: Literal["accepted"] = "accepted"


class AcceptedBatch(Struct):
    messages: list[Accepted]


_decode = msgspec.json.Decoder(Submit).decode
_decode_batch = msgspec.json.Decoder(SubmitBatch).decode


def parse_submits(body: bytes, *, batch: bool) -> list[Submit]:
    try:
        return _decode_batch(body).messages if batch else [_decode(body)]
    except msgspec.ValidationError as error:
        raise Problem(422, "invalid_request", str(error)) from None
    except (ValueError, RecursionError) as error:
        raise Problem(400, "invalid_json", f"The body must be JSON in UTF-8: {error}") from None


def _sender(typed: str, country: str | None) -> tuple[str, int, int]:
    if typed.isascii() and typed.isdecimal() and len(typed) <= 8:
        return typed, 0, _ISDN  # a short code
    if any(char.isalpha() or char in "&!*#@" for char in typed):
        if not _SENDER_NAME.fullmatch(typed):
            raise Problem(422, "invalid_sender", "`from` must be a number, or a name of up to 11 plain characters")
        return typed, _ALPHANUMERIC, 0
    try:
        return normalise(typed, country), _INTERNATIONAL, _ISDN
    except BadNumber as error:
        raise Problem(422, "invalid_sender", f"`from` is not usable: {error}") from None


def build_message(
    submit: Submit, customer: Customer, id_: str, now_ms: int, validity_ms: int, allowed: Networks
) -> Message:
    """Raises Problem."""
    try:
        destination = normalise(submit.to, customer.country)
    except BadNumber as error:
        raise Problem(422, "invalid_destination", f"`to` is not usable: {error}") from None
    source, ton, npi = _sender(submit.source, customer.country)
    if not submit.text:
        raise Problem(422, "invalid_request", "`text` is empty")
    data, coding = alphabets.encode(submit.text)
    try:
        segments = 1 if len(data) <= 140 else len(splitting.split(data, coding))
    except splitting.TooLong as error:
        raise Problem(422, "too_long", f"`text` is too long: {error}") from None
    if segments > customer.max_segments:
        raise Problem(422, "too_long", f"`text` needs {segments} segments; the limit is {customer.max_segments}")
    if submit.callback is not None:
        try:
            check_callback(submit.callback, allowed)
        except ValueError as error:
            raise Problem(422, "invalid_callback", f"`callback` is not usable: {error}") from None
    message = Message(
        id_, customer.name, source, destination, (Part((id_,), data),), now_ms, now_ms + validity_ms, coding,
        segments, ton, npi, _INTERNATIONAL, _ISDN,
        ANY_OUTCOME if submit.callback or customer.webhook or customer.deliver_by == "smpp" else NO_RECEIPT,
        submit.traffic_class or customer.traffic_class, True, submit.callback or "",
    )  # fmt: skip
    if submit.validity is not None:
        message.expires_at, message.explicit_validity = now_ms + 1000 * submit.validity, True
    if submit.flash:
        message.message_class = 0
    return message
