"""Reads the parameters of Twilio's requests. No I/O, no clock. Every function raises Problem."""

import re
from urllib.parse import parse_qsl

from gateway.ingress.admission import Submission
from gateway.ingress.http.bodies import Submit, read_submit
from gateway.ingress.http.queries import parse_instant
from gateway.ingress.http.twilio.errors import INVALID_PARAMETER, TwilioError
from gateway.model.config import Customer
from gateway.model.numbers import MAX_TYPED, searchable
from gateway.model.records import MAX_VALIDITY_MS, NO_RECEIPT
from gateway.tracking.search import MAX_PAGE, Query

Parameters = dict[str, str]

MAX_PARAMETERS = 50
MAX_BODY = 1600  # characters
MAX_PAGE_SIZE = 1000
FILTERS = ("To", "From", "DateSent", "DateSent<", "DateSent>")

_DAY_MS = 86_400_000
# Ignoring one of these would send another message than was meant, or keep what was to be forgotten.
# By name: the value that asks for nothing, and why any other is refused.
_UNSUPPORTED = {
    "MediaUrl": ("", "only SMS is sent"),
    "SendAsMms": ("false", "only SMS is sent"),
    "ContentSid": ("", "there are no templates; give a Body"),
    "ApplicationSid": ("", "give a StatusCallback"),
    "ContentRetention": ("retain", "the operator decides whether texts are stored"),
    "AddressRetention": ("retain", "addresses are always stored"),
}


def read_parameters(encoded: bytes) -> Parameters:
    """Empty values are left out, as Twilio treats them as absent."""
    try:
        return dict(parse_qsl(encoded.decode(), max_num_fields=MAX_PARAMETERS, errors="strict"))
    except ValueError:
        raise TwilioError(INVALID_PARAMETER, f"Send a form in UTF-8, of at most {MAX_PARAMETERS} fields.") from None


def read_create(given: Parameters, customer: Customer, id_: str, now_ms: int) -> Submission:
    """Without `From`, admission gives the customer's default sender, which stands for a messaging service."""
    for name, (harmless, reason) in _UNSUPPORTED.items():
        if given.get(name, harmless).lower() != harmless:
            raise TwilioError(INVALID_PARAMETER, f"{name} is not supported: {reason}.")
    if "To" not in given:
        raise TwilioError(21604, "A 'To' phone number is required.")
    if "Body" not in given:
        raise TwilioError(21602, "Message body is required.")
    if len(given["Body"]) > MAX_BODY:
        raise TwilioError(21617, f"The concatenated message body exceeds the {MAX_BODY} character limit.")
    if not re.fullmatch(r"[\w-]{0,64}", given.get("MessagingServiceSid", ""), re.ASCII):
        raise TwilioError(21705, "The MessagingServiceSid is invalid.")
    submit = Submit(source=given.get("From"), to=given["To"], text=given["Body"], callback=given.get("StatusCallback"))
    if "SmartEncoded" in given:
        submit.transliterate = given["SmartEncoded"].lower() == "true"
    submission = read_submit(submit, customer, id_, now_ms)
    message = submission.message
    message.receipt, message.scheduled_at = NO_RECEIPT, _send_at(given, now_ms)
    if "ValidityPeriod" in given:
        validity_s = _number(given, "ValidityPeriod", 1, MAX_VALIDITY_MS // 1000)
        message.expires_at, message.explicit_validity = (message.scheduled_at or now_ms) + 1000 * validity_s, True
    return submission


def _send_at(given: Parameters, now_ms: int) -> int:
    """Zero for a message that goes now."""
    if given.get("ScheduleType", "fixed").lower() != "fixed":
        raise TwilioError(INVALID_PARAMETER, "ScheduleType must be fixed.")
    if "SendAt" not in given:
        if "ScheduleType" in given:
            raise TwilioError(35111, "SendAt timestamp is missing.")
        return 0
    at_ms = _instant(given, "SendAt")
    return at_ms if at_ms > now_ms else 0


def read_list(given: Parameters, customer: Customer) -> Query:
    """A page holds `MAX_PAGE` messages at most, and the client gets the rest by following the pages."""
    since, until = [], []
    for name in given.keys() & FILTERS[2:]:
        at_ms = _instant(given, name)
        # A date stands for its whole day, and so does any time in DateSent. Both bounds are inclusive.
        whole_day = name == "DateSent" or len(given[name]) <= len("2026-01-31")
        first, length = (at_ms - at_ms % _DAY_MS, _DAY_MS) if whole_day else (at_ms, 1000)
        since += [first] if name != "DateSent<" else []
        until += [first + length] if name != "DateSent>" else []
    source, destination = (
        searchable(given[name], customer.country) if name in given else None for name in ("From", "To")
    )
    return Query(
        customer=customer.name,
        source=source,
        destination=destination,
        since_ms=max(since, default=None),
        until_ms=min(until, default=None),
        cursor=given["PageToken"].removeprefix("PA") if "PageToken" in given else None,
        limit=min(MAX_PAGE, _number(given, "PageSize", 1, MAX_PAGE_SIZE) if "PageSize" in given else 50),
    )


def page_number(given: Parameters) -> int:
    """It is only counted for the client. The token says where a page begins."""
    number = _number(given, "Page", 0, 10**9) if "Page" in given else 0
    if number and "PageToken" not in given:
        raise TwilioError(INVALID_PARAMETER, "Page needs its PageToken; follow next_page_uri.")
    return number


def _number(given: Parameters, name: str, least: int, most: int) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", given[name]) or not least <= int(given[name]) <= most:
        raise TwilioError(INVALID_PARAMETER, f"{name} must be a whole number from {least} to {most}.")
    return int(given[name])


def _instant(given: Parameters, name: str) -> int:
    try:
        return parse_instant(given[name][: MAX_TYPED + 1])
    except (ValueError, OverflowError):
        raise TwilioError(INVALID_PARAMETER, f"{name} must be in ISO 8601, such as 2026-01-31T12:00:00Z.") from None
