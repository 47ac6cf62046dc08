"""The native API's bodies, and how one becomes a submission. No I/O, no clock."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from gateway.ingress.admission import Submission
from gateway.ingress.http.dialect import Problem
from gateway.model.config import Customer
from gateway.model.numbers import BadNumber, normalise
from gateway.model.records import ANY_OUTCOME, MAX_VALIDITY_MS, Message, Part, TrafficClass
from gateway.text import alphabets

MAX_BATCH = 1000

_INTERNATIONAL, _ALPHANUMERIC, _ISDN = 1, 5, 1
# The characters that ASCII and the GSM basic table share, less those that handsets show differently.
_SENDER_NAME = re.compile(r"[A-Za-z0-9 !\"#%&'()*+,./:;<=>?_@$-]{1,11}")


class Submit(Struct, forbid_unknown_fields=True, gc=False):
    """One message to send."""

    source: Annotated[str, Meta(description="A number, or a name of up to 11 characters")] = field(name="from")
    to: Annotated[str, Meta(description="An international number, in any usual notation")]
    text: str
    validity: Annotated[int, Meta(ge=1, le=MAX_VALIDITY_MS // 1000, description="Seconds")] | None = None
    traffic_class: TrafficClass | None = field(name="class", default=None)
    callback: Annotated[str, Meta(description="Where this message's receipt is posted")] | None = None
    flash: bool = False


class SubmitBatch(Struct, forbid_unknown_fields=True):
    """Several messages, which are accepted or refused together."""

    messages: Annotated[list[Submit], Meta(min_length=1, max_length=MAX_BATCH)]


class Accepted(Struct, gc=False):
    """A message that has been stored, and will be sent."""

    id: str
    segments: int
    status: Literal["accepted"] = "accepted"


class AcceptedBatch(Struct):
    """The stored messages, in the order of the request."""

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


def read_submit(submit: Submit, customer: Customer, id_: str, now_ms: int) -> Submission:
    """Reads the addresses and encodes the text. Raises Problem."""
    try:
        destination = normalise(submit.to, customer.country)
    except BadNumber as error:
        raise Problem(422, "invalid_destination", f"`to` is not usable: {error}") from None
    source, ton, npi = _sender(submit.source, customer.country)
    if not submit.text:
        raise Problem(422, "invalid_request", "`text` is empty")
    data, coding = alphabets.encode(submit.text)
    message = Message(
        id=id_,
        customer=customer.name,
        source=source,
        destination=destination,
        parts=(Part(ids=(id_,), data=data),),
        accepted_at=now_ms,
        expires_at=now_ms,
        coding=coding,
        source_ton=ton,
        source_npi=npi,
        destination_ton=_INTERNATIONAL,
        destination_npi=_ISDN,
        receipt=ANY_OUTCOME,
        over_http=True,
    )
    if submit.validity is not None:
        message.expires_at, message.explicit_validity = now_ms + 1000 * submit.validity, True
    if submit.flash:
        message.message_class = 0
    return Submission(message=message, traffic_class=submit.traffic_class, callback=submit.callback)
