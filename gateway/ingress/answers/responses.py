"""Reads a service's text, or its application's response, as Kannel's smsbox does. No I/O, no clock."""

import html
import re
from email.message import Message as MimeHeaders

from gateway.delivery.calls import Result
from gateway.ingress.admission import Submission
from gateway.ingress.answers.messages import text_answer
from gateway.ingress.http.dialect import Problem
from gateway.ingress.http.sendsms_fields import Fields, Rejected, codec_of, fields_of_headers
from gateway.ingress.http.sendsms_order import read_order
from gateway.model.config import Customer
from gateway.model.records import Message
from gateway.model.senders import source_address
from gateway.model.sendsms import SendsmsOptions
from gateway.model.services import Service

MAX_RECIPIENTS = 20  # in X-Kannel-To

_ANSWERING_STATUSES = (200, 202)
_MARKUP = ("text/html", "text/vnd.wap.wml")
_OCTETS = "application/octet-stream"
# No part of this can fail once it has begun, so a page of opening brackets is read only once.
_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1\s*>|\Z)|<[a-z/!?][^>]*(?:>|\Z)", re.I | re.S)


def text_of_markup(page: str) -> str:
    return " ".join(html.unescape(_TAG.sub("", page)).split())


def fields_of_text(text: str, service: Service) -> Fields | None:
    """An answer as the parameters of a sendsms. None if there is nothing to send."""
    if not text.strip() and service.omit_empty:
        return None
    return {b"text": (text or service.empty_text).encode()}


def fields_of_response(result: Result, service: Service) -> Fields | None:
    """Like `fields_of_text`. Raises ValueError, which says why the response cannot be an SMS."""
    if result.status not in _ANSWERING_STATUSES:
        return None
    given: Fields = {}
    if service.accept_kannel_headers:
        headers = result.headers.items()
        given = fields_of_headers({n.encode(errors="replace"): v.encode(errors="surrogateescape") for n, v in headers})
    kind, charset = _content_type(result, service)
    if kind == _OCTETS and service.accept_kannel_headers:
        given.setdefault(b"coding", b"1")
    given.setdefault(b"coding", b"0")
    as_it_is = given[b"coding"] == b"1" or (given[b"coding"] == b"2" and kind == _OCTETS and not charset)
    if as_it_is and (result.body or b"udh" in given):
        return given | {b"text": result.body}
    if result.body and kind not in ("text/plain", _OCTETS, *_MARKUP):
        raise ValueError(f"its application's response is {kind[:60]}; an answer is text/plain")
    try:
        text = result.body.decode(codec_of(charset.encode()) if charset else service.charset)
    except (Problem, UnicodeError):
        raise ValueError(f"its application's response is not valid {(charset or service.charset)[:40]}") from None
    text = text.removeprefix("\ufeff")
    fields = fields_of_text(text_of_markup(text) if kind in _MARKUP else text, service)
    return fields and given | fields | {b"charset": b"utf-8"}


def _content_type(result: Result, service: Service) -> tuple[str, str]:
    if not (value := result.headers.get("content-type")):
        return "text/plain" if service.assume_plain_text else _OCTETS, ""
    parsed = MimeHeaders()
    parsed["content-type"] = value[:200]
    return parsed.get_content_type(), parsed.get_content_charset("")


def submissions_of(
    fields: Fields, reply: Message, service: Service, customer: Customer, now_ms: int
) -> list[Submission]:
    """One for each recipient. Raises ValueError."""
    back = text_answer(reply, "", now_ms).message
    if service.sender:
        back.source, back.source_ton, back.source_npi = source_address(service.sender)
    # The customer's defaults for requests do not hold for answers; its names for TLVs and its alphabet do.
    keys = SendsmsOptions(tlvs=customer.sendsms.tlvs, question_marks=customer.sendsms.question_marks)
    fields = {name: value for name, value in fields.items() if value or name == b"text"}
    try:
        # These two stand in for the reply's addresses, which are put back below with their own TON and NPI.
        order = read_order({b"from": b"1", b"to": b"+1"} | fields, customer.model_copy(update={"sendsms": keys}))
    except Problem as problem:
        cause = f" ({problem.cause})" if isinstance(problem, Rejected) and problem.cause else ""
        raise ValueError(f"its application's response is not usable: {problem.detail}{cause}") from None
    if len(order.recipients) > MAX_RECIPIENTS:
        raise ValueError(f"its application's response names more than {MAX_RECIPIENTS} recipients")
    if b"from" not in fields:
        order.source = back.source, back.source_ton, back.source_npi
    if b"to" not in fields:
        order.recipients = [((back.destination, back.destination_ton, back.destination_npi), back.destination_ton == 1)]
    return [submission for to in order.recipients for submission in order.submissions(to, now_ms)]
