"""Reads an application's response to a reply as Twilio does: TwiML, or plain text. No I/O, no clock."""

from email.message import Message as MimeHeaders
from urllib.parse import urljoin
from xml.etree import ElementTree

from gateway.delivery.calls import Result
from gateway.ingress.admission import Submission
from gateway.ingress.answers.messages import text_answer
from gateway.ingress.http.bodies import Submit, read_submit
from gateway.ingress.http.dialect import Problem
from gateway.ingress.http.sendsms_fields import WithoutDoctype
from gateway.ingress.http.twilio.parameters import MAX_BODY
from gateway.model.config import Customer
from gateway.model.records import NO_RECEIPT, Message
from gateway.model.twilio import ask_for_statuses

MAX_MESSAGES = 10  # in one response

_TWIML_TYPES = ("text/xml", "application/xml", "text/html")
_ANY_RECIPIENT = "+15555550100"  # stands in for the reply's sender, which keeps its own TON and NPI
_VERBS = ("Message", "Sms")  # the second is the first's former name


def read_twiml(reply: Message, result: Result, customer: Customer, now_ms: int) -> list[Submission]:
    """The messages that the response asks for. Raises ValueError if any of it cannot be done, and none is then sent."""
    if not result.body.strip():
        return []
    headers = MimeHeaders()
    headers["content-type"] = result.headers.get("content-type", "text/xml")[:200]
    kind = headers.get_content_type()
    if kind == "text/plain":
        verbs = [_as_verb(result.body, headers.get_content_charset("utf-8"))]
    elif kind in _TWIML_TYPES:
        verbs = _verbs(result.body)
    else:
        raise ValueError(f"its application's response is {kind[:60]}; an answer is TwiML or text/plain")
    return [_submission(verb, text, reply, customer, now_ms) for verb in verbs if (text := _text(verb))]


def _as_verb(body: bytes, charset: str) -> ElementTree.Element:
    verb = ElementTree.Element("Message")
    try:
        verb.text = body.decode(charset)
    except (LookupError, ValueError):
        raise ValueError(f"its application's response is not valid {charset[:40]}") from None
    return verb


def _verbs(body: bytes) -> list[ElementTree.Element]:
    try:
        # Templates often leave a line before the XML declaration.
        root = ElementTree.fromstring(body.lstrip(), ElementTree.XMLParser(target=WithoutDoctype()))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise ValueError(f"its application's response is not TwiML: {str(error)[:100]}") from None
    if root.tag != "Response":
        raise ValueError("its application's response is not TwiML: it does not begin with <Response>")
    if len(root) > MAX_MESSAGES:
        raise ValueError(f"its application's TwiML has more than {MAX_MESSAGES} messages")
    for verb in root:
        others = [noun.tag for noun in verb if noun.tag != "Body"] if verb.tag in _VERBS else [verb.tag]
        if others:
            raise ValueError(f"its application's TwiML has <{others[0][:40]}>; only text in <Message> is sent")
    return list(root)


def _text(verb: ElementTree.Element) -> str:
    if len(text := "".join(verb.itertext()).strip()) > MAX_BODY:
        raise ValueError(f"its application's answer is longer than {MAX_BODY} characters")
    return text


def _submission(verb: ElementTree.Element, text: str, reply: Message, customer: Customer, now_ms: int) -> Submission:
    """The reply's addresses, swapped, stand for those that the verb leaves out."""
    to, source, callback = verb.get("to"), verb.get("from"), verb.get("statusCallback") or verb.get("action")
    submit = Submit(
        source=source,
        to=to or _ANY_RECIPIENT,
        text=text,
        callback=urljoin(customer.webhook or "", callback) if callback else None,
    )
    try:
        submission = read_submit(submit, customer, "", now_ms)
    except Problem as problem:
        raise ValueError(f"its application's TwiML is not usable: {problem.detail}") from None
    message, back = submission.message, text_answer(reply, "", now_ms).message
    if not source:
        message.source, message.source_ton, message.source_npi = back.source, back.source_ton, back.source_npi
    if not to:
        message.destination = back.destination
        message.destination_ton, message.destination_npi = back.destination_ton, back.destination_npi
    message.receipt = NO_RECEIPT
    if callback:
        ask_for_statuses(message)
    return submission
