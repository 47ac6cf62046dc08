"""The native API's bodies, and how one becomes a submission. No I/O, no clock."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, field

from gateway.ingress.admission import Submission
from gateway.ingress.http.dialect import Problem
from gateway.model.config import Customer
from gateway.model.conversion import MAX_TLV_OCTETS
from gateway.model.habits import tlv_octets
from gateway.model.numbers import MAX_TYPED, BadNumber, normalise, recipient
from gateway.model.records import ANY_OUTCOME, MAX_VALIDITY_MS, Message, Part, TrafficClass
from gateway.model.routing_keys import MAX_LABEL, MAX_TAGS, requested_routing
from gateway.runtime.clock import iso_time
from gateway.smpp import constants as c
from gateway.smpp.codec import Tlvs
from gateway.text import alphabets

MAX_BATCH = 1000
MAX_TEXT = 255 * 160  # characters; no alphabet fits more into the most segments that a message can have
MAX_CALLBACK = 2000
MAX_TLVS = 32
MAX_STRINGS = 40_000  # names and values in one body: a full batch with every field, and a dozen TLVs to a message
NO_SHORT_CODE = "`to` is not usable: no route takes the short code {}, and an international number has 7 to 15 digits"
_MAX_DETAIL = 300  # the decoder's errors quote the client's own names and values

_EPOCH = datetime.fromtimestamp(0, UTC)
_UNKNOWN, _INTERNATIONAL, _ALPHANUMERIC, _ISDN = 0, 1, 5, 1
# The characters that ASCII and the GSM basic table share, less those that handsets show differently.
_SENDER_NAME = re.compile(r"[A-Za-z0-9 !\"#%&'()*+,./:;<=>?_@$-]{1,11}")
_TAG = re.compile(r"0[xX][0-9a-fA-F]{1,4}|[1-9][0-9]{0,4}")
# These carry the text and its division into parts, which are ours to write.
_OUR_OWN_TAGS = (c.TLV_MESSAGE_PAYLOAD, c.TLV_SAR_REFERENCE, c.TLV_SAR_TOTAL, c.TLV_SAR_NUMBER)


def _field(description: str, **schema: object) -> Meta:
    """`schema` is only described: `read_submit` checks it, for `heliograph send` too, and with the field's own code."""
    return Meta(description=description, extra_json_schema=schema)


class Submit(Struct, forbid_unknown_fields=True, gc=False, kw_only=True):
    """One message to send."""

    source: (
        Annotated[str, _field("A number, or a name of up to 11 characters; else the default", maxLength=MAX_TYPED)]
        | None
    ) = field(name="from", default=None)
    to: Annotated[str, _field("An international number, in any usual notation, or a short code", maxLength=MAX_TYPED)]
    text: Annotated[str, _field("It is split as needed", minLength=1, maxLength=MAX_TEXT)]
    validity: (
        Annotated[int, Meta(ge=1, le=MAX_VALIDITY_MS // 1000, description="Seconds, from `send_at` on")] | None
    ) = None
    traffic_class: TrafficClass | None = field(name="class", default=None)
    callback: Annotated[str, _field("Where this message's receipt is posted", maxLength=MAX_CALLBACK)] | None = None
    flash: bool = False
    tlvs: (
        Annotated[
            dict[str, str],
            _field(
                "SMPP optional parameters by tag, such as 0x1400. A value is text, or hexadecimal after hex:",
                maxProperties=MAX_TLVS,
                propertyNames={"pattern": f"^({_TAG.pattern})$"},
            ),
        ]
        | None
    ) = None
    transliterate: Annotated[bool, _field("Replace look-alike characters if that saves segments")] | None = None
    send_at: (
        Annotated[str, _field("It is not sent before this time, at most 35 days ahead", format="date-time")] | None
    ) = None
    provider: Annotated[str, _field("The provider to use, if the account may ask", maxLength=MAX_LABEL)] | None = None
    tags: Annotated[list[str], _field("Words that routes can match", maxItems=MAX_TAGS)] | None = None


class SubmitBatch(Struct, forbid_unknown_fields=True):
    """Several messages, which are accepted or refused together."""

    messages: Annotated[list[Submit], Meta(min_length=1, max_length=MAX_BATCH)]


class Accepted(Struct, gc=False):
    """A message that has been stored, and will be sent."""

    id: str
    segments: int
    status: Literal["accepted", "scheduled"] = "accepted"
    send_at: Annotated[str, _field("When a scheduled message is due, after any quiet hours")] | UnsetType = UNSET
    replaced: Annotated[dict[str, str], _field("What transliteration changed, and to what")] | UnsetType = UNSET


class AcceptedBatch(Struct):
    """The stored messages, in the order of the request."""

    messages: list[Accepted]
    id: Annotated[str, _field("The batch's id, by which the operator can hold or cancel it")]


class Used(Struct):
    """The answer to a report that a message's one-time password was used."""

    id: str
    used: bool


class Cancelled(Struct):
    """A message that will not be sent. If `undecided`, a provider may have got it first: ask again."""

    id: str
    status: Literal["cancelled", "undecided"]


_decode = msgspec.json.Decoder(Submit).decode
_decode_batch = msgspec.json.Decoder(SubmitBatch).decode


def parse_submits(body: bytes, *, batch: bool) -> list[Submit]:
    # The decoder builds a whole mapping before it can be counted.
    if len(body) > 2 * MAX_STRINGS and body.count(b'"') - body.count(b'\\"') > 2 * MAX_STRINGS:
        detail = f"The body has more than {MAX_STRINGS} names and values; a batch has at most {MAX_BATCH} messages."
        raise Problem(422, "invalid_request", detail)
    try:
        return _decode_batch(body).messages if batch else [_decode(body)]
    except msgspec.ValidationError as error:
        raise Problem(422, "invalid_request", _shortened(str(error))) from None
    except (ValueError, RecursionError) as error:
        raise Problem(400, "invalid_json", f"The body must be JSON in UTF-8: {error}") from None


def _shortened(detail: str) -> str:
    return detail if len(detail) <= _MAX_DETAIL else f"{detail[: _MAX_DETAIL // 2]}...{detail[-_MAX_DETAIL // 2 :]}"


def accepted(message: Message) -> Accepted:
    answer = Accepted(
        id=message.id, segments=message.segments, replaced=dict(message.replaced) if message.replaced else UNSET
    )
    if message.scheduled_at:
        answer.status, answer.send_at = "scheduled", iso_time(message.scheduled_at)
    return answer


def is_to_short_code(message: Message) -> bool:
    return message.destination_ton == _UNKNOWN


def _check_lengths(submit: Submit) -> None:
    if len(submit.to) > MAX_TYPED:
        raise Problem(422, "invalid_destination", f"`to` is not usable: it is longer than {MAX_TYPED} characters")
    if submit.source and len(submit.source) > MAX_TYPED:
        raise Problem(422, "invalid_sender", f"`from` is not usable: it is longer than {MAX_TYPED} characters")
    if len(submit.text) > MAX_TEXT:
        raise Problem(422, "too_long", "`text` is too long: the message needs more than 255 segments")
    if submit.callback and len(submit.callback) > MAX_CALLBACK:
        raise Problem(422, "invalid_callback", f"`callback` is not usable: it is longer than {MAX_CALLBACK} characters")
    if submit.tlvs and len(submit.tlvs) > MAX_TLVS:
        raise Problem(422, "invalid_request", f"`tlvs` has more than {MAX_TLVS} tags")


def read_tlvs(given: dict[str, str]) -> Tlvs:
    """Raises ValueError."""
    tlvs: dict[int, bytes] = {}
    room = MAX_TLV_OCTETS
    for typed, value in given.items():
        if not _TAG.fullmatch(typed) or not 0 < (tag := int(typed, 0)) <= 0xFFFF:
            raise ValueError(f"{typed[:20]!r} is no tag; write one from 0x0001 to 0xFFFF, or in decimal")
        if tag in tlvs:
            raise ValueError(f"0x{tag:04X} is given twice")
        if tag in _OUR_OWN_TAGS:
            raise ValueError(f"0x{tag:04X} carries the message or its parts, so it cannot be set")
        # An octet takes at most three characters, as in "hex:0A 01".
        if len(value) > 3 * MAX_TLV_OCTETS or (room := room - 4 - len(octets := tlv_octets(value))) < 0:
            raise ValueError(f"together they exceed {MAX_TLV_OCTETS} octets")
        tlvs[tag] = octets
    return tuple(tlvs.items())


def _read_send_at(text: str) -> int:
    """Rounded up to a millisecond, so that it is never early."""
    try:
        at = datetime.fromisoformat(text.strip().upper() if len(text) <= MAX_TYPED else "")
    except ValueError:
        raise Problem(
            422, "invalid_send_at", "`send_at` must be an RFC 3339 time, such as 2026-01-31T09:00:00Z"
        ) from None
    if at.tzinfo is None:
        raise Problem(
            422, "invalid_send_at", "`send_at` needs a time and its zone, as in T09:00:00Z or T09:00:00+01:00"
        )
    return -((_EPOCH - at) // timedelta(milliseconds=1))


@lru_cache(maxsize=4096)
def _sender(typed: str | None, country: str | None) -> tuple[str, int, int]:
    if not typed:
        return "", _UNKNOWN, 0  # admission gives the customer's default
    if typed.isascii() and typed.isdecimal() and len(typed) <= 8:
        return typed, _UNKNOWN, _ISDN  # a short code
    if any(char.isalpha() or char in "&!*#@" for char in typed):
        if not _SENDER_NAME.fullmatch(typed):
            raise Problem(422, "invalid_sender", "`from` must be a number, or a name of up to 11 plain characters")
        return typed, _ALPHANUMERIC, 0
    try:
        return normalise(typed, country), _INTERNATIONAL, _ISDN
    except BadNumber as error:
        raise Problem(422, "invalid_sender", f"`from` is not usable: {error}") from None


def read_submit(submit: Submit, customer: Customer, id_: str, now_ms: int) -> Submission:
    """Reads the addresses and encodes the text, each only once its length has passed. Raises Problem."""
    _check_lengths(submit)
    try:
        destination, is_short_code = recipient(submit.to, customer.country)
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
        destination_ton=_UNKNOWN if is_short_code else _INTERNATIONAL,
        destination_npi=_ISDN,
        receipt=ANY_OUTCOME,
        over_http=True,
    )
    if submit.send_at is not None:
        now_ms = message.scheduled_at = max(now_ms, _read_send_at(submit.send_at))
    if submit.validity is not None:
        message.expires_at, message.explicit_validity = now_ms + 1000 * submit.validity, True
    if submit.provider or submit.tags:
        try:
            message.routing = requested_routing(submit.provider or "", submit.tags or ())
        except ValueError as error:
            raise Problem(422, "invalid_request", f"`provider` or `tags` is not usable: {error}") from None
    if submit.flash:
        message.message_class = 0
    if submit.tlvs:
        try:
            message.tlvs = read_tlvs(submit.tlvs)
        except ValueError as error:
            raise Problem(422, "invalid_request", f"`tlvs` is not usable: {error}") from None
    return Submission(
        message=message,
        traffic_class=submit.traffic_class,
        callback=submit.callback,
        transliterate=submit.transliterate,
    )
