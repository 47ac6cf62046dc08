"""Twilio's error bodies, and its code for each of our refusals. No I/O, no clock."""

import math

import msgspec

from gateway.ingress.admission import Reason, Refusal
from gateway.ingress.http.dialect import Answer, Problem

JSON = b"content-type: application/json\r\n"
INVALID_PARAMETER = 20001
_AUTHENTICATE = 20003

# reason -> the status, Twilio's code, and a template for the message
REFUSALS = {
    Reason.DISABLED: (401, _AUTHENTICATE, "Authenticate"),
    Reason.TOO_LONG: (400, 21617, "The message body is too long: {}."),
    Reason.TOO_MANY_SEGMENTS: (400, 21617, "The message body needs {}."),
    Reason.BAD_CALLBACK: (400, 21609, "The StatusCallback URL is not usable: {}."),
    Reason.BAD_SCHEDULE: (400, 35114, "SendAt is not usable: {}."),
    Reason.NO_SENDER: (400, 21603, "A 'From' phone number is required, as {} has no default sender."),
    Reason.SENDER_NOT_ALLOWED: (400, 21606, "This account may not use {}."),
    Reason.COUNTRY_NOT_ALLOWED: (400, 21408, "Permission to send an SMS has not been enabled for {}."),
    Reason.NO_ROUTE: (400, 21612, "The 'To' phone number {} is not currently reachable."),
    Reason.NUMBER_BARRED: (400, 21408, "Permission to send an SMS has not been enabled for {}."),
    Reason.PROVIDER_NOT_ALLOWED: (400, 21612, "The 'To' phone number is not reachable through {}."),
    Reason.OPTED_OUT: (400, 21610, "Attempt to send to unsubscribed recipient: {}."),
    Reason.NO_PRICE: (400, 21408, "Permission to send an SMS has not been enabled for {}, which has no price."),
    Reason.NO_CREDIT: (400, 30002, "Account suspended for lack of funds: {}."),
    Reason.DAILY_CAP: (429, 63038, "The account exceeded its daily limit: {}."),
    Reason.RATE_EXCEEDED: (429, 20429, "Too many requests: the limit is {}."),
    Reason.OVERLOADED: (429, 20429, "Too many requests: {}."),
    Reason.QUOTA_EXCEEDED: (429, 21611, "The maximum number of queued messages is exceeded: {}."),
    Reason.UNAVAILABLE: (503, 20503, "Nothing was stored: {}."),
    Reason.DISK_FULL: (503, 20503, "Nothing was stored: {}."),
}
# The problems of the server and of the readers that all dialects share, by their codes.
_SHARED = {
    "unauthorized": (401, _AUTHENTICATE),
    "invalid_destination": (400, 21211),
    "invalid_sender": (400, 21212),
    "invalid_callback": (400, 21609),
    "wrong_method": (405, 20004),
}
_FIELDS = {"`to`": "The 'To' number", "`from`": "The 'From' number", "`callback`": "The StatusCallback URL"}


class TwilioError(Problem):
    """A problem with Twilio's own code for it."""

    def __init__(
        self,
        number: int,
        detail: str,
        status: int = 400,
        code: str = "invalid_request",
        retry_after_s: int | None = None,
    ) -> None:
        super().__init__(status, code, detail, retry_after_s)
        self.number = number


def refusal_error(refusal: Refusal) -> TwilioError:
    status, number, template = REFUSALS.get(refusal.reason, (400, INVALID_PARAMETER, "The message is refused: {}."))
    return TwilioError(
        number=number,
        detail=template.format(refusal.detail),
        status=status,
        code=refusal.reason.name.lower(),
        retry_after_s=None if refusal.retry_after_s is None else math.ceil(refusal.retry_after_s),
    )


def error_answer(problem: Problem) -> Answer:
    """An error that Twilio has no code of its own for gets 20000 and its status, as 20404 is."""
    message = problem.detail
    if isinstance(problem, TwilioError):
        status, number = problem.status, problem.number
    else:
        status, number = _SHARED.get(problem.code, (problem.status, 20000 + problem.status))
        field, space, rest = message.partition(" ")
        message = _FIELDS.get(field, field) + space + rest
    body = {"code": number, "message": message, "more_info": f"https://www.twilio.com/docs/errors/{number}"}
    headers = JSON + (b'www-authenticate: Basic realm="heliograph"\r\n' if status == 401 else b"")
    if problem.retry_after_s is not None:
        headers += b"retry-after: %d\r\n" % problem.retry_after_s
    return Answer(status=status, body=msgspec.json.encode(body | {"status": status}), headers=headers)
