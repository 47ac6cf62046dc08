"""How Jasmin's arguments become a submission, and how a refusal is worded. No I/O, no clock."""

import math
from typing import Annotated, Literal

import msgspec

from gateway.ingress.admission import Reason, Refusal, Submission
from gateway.ingress.http.bodies import MAX_TEXT, MAX_TLVS, read_tlvs
from gateway.ingress.http.dialect import Problem
from gateway.ingress.http.jasmin.arguments import Arguments, invalid, invalid_value
from gateway.model.config import Customer
from gateway.model.conversion import MAX_TLV_OCTETS
from gateway.model.jasmin import STAGES_OF_LEVEL, STYLE
from gateway.model.numbers import BadNumber, recipient
from gateway.model.records import Message, Part, Reporting, Routing
from gateway.model.routing_keys import requested_routing
from gateway.smpp.codec import Tlvs
from gateway.smpp.times import parse_time
from gateway.text import alphabets

_CANNOT_CHARGE = "Cannot charge submit_sm, check RouterPB log file for details"
_CANNOT_SEND = "Cannot send submit_sm, check SMPPClientManagerPB log file for details"
_MISMATCH = "Value filter failed for user [{customer}] (%s filter mismatch)."
_THROUGHPUT = "User throughput exceeded"
WRONG_LOGIN = "Authentication failure for username:{customer}"
# reason -> the status, and a template. Applications match on these words, so Jasmin's are kept wherever it has any.
REFUSALS = {
    Reason.DISABLED: (403, WRONG_LOGIN),
    Reason.TOO_LONG: (400, "Authorization failed for user [{customer}] (Long content not authorized: {detail})."),
    Reason.TOO_MANY_SEGMENTS: (400, "Authorization failed for user [{customer}] (Long content not authorized)."),
    Reason.BAD_CALLBACK: (400, "Argument [dlr-url] has an invalid value: [{detail}]."),
    Reason.SENDER_NOT_ALLOWED: (400, _MISMATCH % "source_address"),
    Reason.COUNTRY_NOT_ALLOWED: (400, _MISMATCH % "destination_address"),
    Reason.NUMBER_BARRED: (400, _MISMATCH % "destination_address"),
    Reason.PROVIDER_NOT_ALLOWED: (412, "No route found"),
    Reason.BAD_SCHEDULE: (400, "Argument [sdt] has an invalid value: [{detail}]."),
    Reason.NO_ROUTE: (412, "No route found"),
    Reason.UNAVAILABLE: (500, _CANNOT_SEND),
    Reason.DISK_FULL: (500, _CANNOT_SEND),
    Reason.RATE_EXCEEDED: (403, _THROUGHPUT),
    Reason.OVERLOADED: (403, _THROUGHPUT),
    Reason.QUOTA_EXCEEDED: (403, _THROUGHPUT),
    Reason.NO_PRICE: (403, _CANNOT_CHARGE),
    Reason.NO_CREDIT: (403, _CANNOT_CHARGE),
    Reason.DAILY_CAP: (403, _CANNOT_CHARGE),
    Reason.OPTED_OUT: (400, "Value filter failed for user [{customer}] ({detail})."),
    Reason.NO_SENDER: (400, "Mandatory argument [from] is not found."),
}
UNCONFIRMED = Problem(500, "unavailable", _CANNOT_SEND, retry_after_s=1)

# Pairs of TON and NPI. A provider's entry can put its own in their place, as a connector does in Jasmin.
_UNKNOWN, _LOCAL, _INTERNATIONAL, _ALPHANUMERIC = (0, 0), (0, 1), (1, 1), (5, 0)
_INTEGER_OCTETS = {"Int1": 1, "Int2": 2, "Int4": 4}
_Tlv = tuple[
    int,
    Annotated[int, msgspec.Meta(ge=0, le=MAX_TLV_OCTETS)] | None,
    Literal["Int1", "Int2", "Int4", "OctetString", "COctetString"],
    int | str,
]
_decode_tlvs = msgspec.json.Decoder(Annotated[list[_Tlv], msgspec.Meta(max_length=MAX_TLVS)]).decode


def refusal_problem(refusal: Refusal, customer: Customer) -> Problem:
    status, template = REFUSALS.get(refusal.reason, (400, "Authorization failed for user [{customer}] ({detail})."))
    return Problem(
        status=status,
        code=refusal.reason.name.lower(),
        detail=template.format(customer=customer.name, detail=refusal.detail),
        retry_after_s=None if refusal.retry_after_s is None else math.ceil(refusal.retry_after_s),
    )


def read_submission(arguments: Arguments, customer: Customer, id_: str, now_ms: int) -> Submission:
    """For arguments that passed `check_arguments`. Raises Problem."""
    data, coding = _content(arguments, customer)
    source = arguments.get("from", b"").decode()
    destination, (ton, npi) = _destination(arguments["to"].decode(), customer.country)
    message = Message(
        id=id_,
        customer=customer.name,
        source=source,
        destination=destination,
        parts=(Part(ids=(id_,), data=data),),
        accepted_at=now_ms,
        expires_at=now_ms,
        coding=coding,
        destination_ton=ton,
        destination_npi=npi,
        over_http=True,
        priority=int(arguments.get("priority", 0)),
    )
    message.source_ton, message.source_npi = _source_type(source)
    _read_times(arguments, message)
    if "tags" in arguments:
        message.routing = _routing(arguments["tags"])
    if "custom_tlvs" in arguments:
        message.tlvs = _tlvs(arguments["custom_tlvs"])
    submission = Submission(message=message, traffic_class="priority" if message.priority else None, needs_sender=False)
    if "dlr-url" in arguments:
        level, method = arguments.get("dlr-level", b"1").decode(), arguments.get("dlr-method", b"POST").decode()
        submission.callback, message.callback_style = arguments["dlr-url"].decode(), STYLE
        message.reporting = Reporting(stages=STAGES_OF_LEVEL[level], echo=(level, method.upper()))
    return submission


def _content(arguments: Arguments, customer: Customer) -> tuple[bytes, int]:
    """`content` with coding 0 is UTF-8 text. Everything else is the octets to send."""
    number, content = int(arguments.get("coding", 0)), arguments.get("content")
    given = arguments.get("hex-content", b"") if content is None else content
    if len(given) > 2 * MAX_TEXT:
        raise invalid(f"Authorization failed for user [{customer.name}] (Long content not authorized).")
    try:
        if content is not None and number == 0:
            return alphabets.encode(content.decode())
        data = bytes.fromhex(given.decode()) if content is None else content
    except ValueError:
        if content is None:
            raise invalid(f"Invalid hex-content data: '{given[:200]!r}'") from None
        raise invalid("Argument [content] has an invalid value: [with coding 0 it must be UTF-8].") from None
    coding = number or alphabets.BY_NAME[customer.alphabet]
    if not alphabets.is_valid(data, coding):
        raise invalid(f"Argument [coding] has an invalid value: [the content is not {alphabets.NAMES[coding]}].")
    return data, coding


def _destination(typed: str, country: str | None) -> tuple[str, tuple[int, int]]:
    """Jasmin passes any digits on as they are. So does this, but for a national number of the customer's country."""
    try:
        digits, is_short_code = recipient(typed, country)
    except BadNumber:
        return typed, _LOCAL
    return digits if country else typed, _LOCAL if is_short_code else _INTERNATIONAL


def _source_type(source: str) -> tuple[int, int]:
    if not source.removeprefix("+").isdecimal():
        return _ALPHANUMERIC if source else _UNKNOWN
    return _LOCAL if source[0] == "0" or (source[0] != "+" and len(source) <= 8) else _INTERNATIONAL


def _read_times(arguments: Arguments, message: Message) -> None:
    now_ms = message.accepted_at
    if sdt := arguments.get("sdt"):
        try:
            scheduled_at = parse_time(sdt.decode(), now_ms)
        except ValueError:
            raise invalid_value("sdt", sdt) from None
        message.scheduled_at = scheduled_at if scheduled_at > now_ms else 0
    if minutes := int(arguments.get("validity-period", 0)):
        message.expires_at, message.explicit_validity = (message.scheduled_at or now_ms) + 60_000 * minutes, True


def _routing(tags: bytes) -> Routing:
    try:
        return requested_routing(tags=[tag for tag in tags.decode().split(",") if tag])
    except ValueError as error:
        raise invalid(f"Argument [tags] has an invalid value: [{error}].") from None


def _tlvs(given: bytes) -> Tlvs:
    try:
        if len(given) > 8 * MAX_TLV_OCTETS:
            raise ValueError(f"together they exceed {MAX_TLV_OCTETS} octets")
        return read_tlvs({str(tlv[0]): "hex:" + _tlv_value(tlv).hex() for tlv in _decode_tlvs(given)})
    except (ValueError, OverflowError) as error:
        raise invalid(f"Argument [custom_tlvs] has an invalid value: [{str(error)[:200]}].") from None


def _tlv_value(tlv: _Tlv) -> bytes:
    _, length, kind, value = tlv
    if kind in _INTEGER_OCTETS:
        octets = int(value).to_bytes(_INTEGER_OCTETS[kind])
    else:
        octets = str(value).encode() + (b"\0" if kind == "COctetString" else b"")
    if length is not None and len(octets) > length:
        raise ValueError("a value is longer than its length")
    return octets.ljust(length or 0, b"\0")
