"""Kannel's sendsms: its routes, its login and its answers. docs/kannel.md describes it."""

import math
from collections.abc import Callable, Sequence
from urllib.parse import quote

from gateway.ingress.admission import Reason, Refusal, admit, check, take
from gateway.ingress.http.authentication import confirm_login, is_logged_in, log_in
from gateway.ingress.http.dialect import SMALL_BODY_BYTES, Answer, Pending, Problem, Reply, Request
from gateway.ingress.http.gatherer import Gatherer
from gateway.ingress.http.sendsms_fields import HEADERS, Fields, Rejected, fields_of_post, fields_of_query, media_type
from gateway.ingress.http.sendsms_order import DENIED, Order, read_order
from gateway.ingress.intake import Intake
from gateway.ingress.logins import Logins
from gateway.ingress.sharing import Slices, Steps
from gateway.model.records import Message
from gateway.runtime.activity import note_refusal
from gateway.runtime.clock import monotonic, wall_ms

PATH = b"/cgi-bin/sendsms"

_ACCEPTED, _QUEUED = b"0: Accepted for delivery", b"3: Queued for later delivery"
_FORBIDDEN = "Authorization failed for sendsms"
_NOT_ROUTABLE = "Not routable. Do not try again."
_TEMPORARY = "Temporal failure, try again later."
_TOO_LONG = "Message is too long, rejected"  # our own: Kannel cuts it short
# reason -> the status, the code of the metric and the header, and the body
REFUSALS = {
    Reason.DISABLED: (403, "unauthorized", _FORBIDDEN),
    Reason.TOO_LONG: (400, "too_long", _TOO_LONG),
    Reason.TOO_MANY_SEGMENTS: (400, "too_long", _TOO_LONG),
    Reason.BAD_CALLBACK: (400, "invalid_callback", "DLR-URL field misformed, rejected"),
    Reason.NO_SENDER: (400, "invalid_sender", "Sender missing and no global set, rejected"),
    Reason.SENDER_NOT_ALLOWED: (403, "sender_not_allowed", _NOT_ROUTABLE),
    Reason.COUNTRY_NOT_ALLOWED: (400, "country_not_allowed", DENIED),
    Reason.NO_ROUTE: (403, "no_route", _NOT_ROUTABLE),
    Reason.NUMBER_BARRED: (400, "number_barred", DENIED),
    Reason.OPTED_OUT: (400, "opted_out", DENIED),
    # Kannel has no answer about money. Clients pause all their sending after its 503, so these are final.
    Reason.NO_CREDIT: (403, "no_credit", _NOT_ROUTABLE),
    Reason.NO_PRICE: (403, "no_price", _NOT_ROUTABLE),
    Reason.DAILY_CAP: (403, "daily_cap", _NOT_ROUTABLE),
    Reason.UNAVAILABLE: (503, "unavailable", _TEMPORARY),
    Reason.RATE_EXCEEDED: (503, "rate_exceeded", _TEMPORARY),
    Reason.OVERLOADED: (503, "overloaded", _TEMPORARY),
    Reason.QUOTA_EXCEEDED: (503, "quota_exceeded", _TEMPORARY),
    Reason.DISK_FULL: (503, "disk_full", _TEMPORARY),
}
# Kannel calls its answers HTML. One of them repeats what the client wrote, so ours are plain text.
_HEADERS = b"content-type: text/plain\r\npragma: no-cache\r\ncache-control: no-cache\r\n"
_WITH_ID = _HEADERS + b"x-heliograph-id: %b\r\n"
_MAX_LISTED = 50  # ids or numbers in one header, which clients limit to some kilobytes


def _spell(problem: Problem) -> Answer:
    if isinstance(problem, Rejected):
        status, body, cause = problem.status, problem.detail, problem.cause
    elif problem.status == 401:
        status, body, cause = 403, _FORBIDDEN, problem.detail
    elif problem.status in (429, 503):
        status, body, cause = 503, _TEMPORARY, problem.detail
    else:
        status, body, cause = problem.status, "Sending failed." if problem.status == 500 else problem.detail, ""
    reason = quote(f"{problem.code}: {cause[:300]}" if cause else problem.code, safe=" :;,'\"()/=+`")
    headers = _HEADERS + f"x-heliograph-reason: {reason}\r\n".encode()
    if problem.retry_after_s is not None:
        headers += b"retry-after: %d\r\n" % problem.retry_after_s
    return Answer(status=status, body=body.encode(), headers=headers)


_UNCONFIRMED = _spell(Problem(503, "unavailable", "Kafka did not confirm the write. It may still be sent.", 1))


class Sendsms:
    """The dialect of Kannel's smsbox. It answers at `paths`, beside Kannel's usual path.

    `is_up` says whether a provider has a connection anywhere in the cluster.
    """

    headers = HEADERS
    spell = staticmethod(_spell)

    def __init__(
        self,
        intake: Intake,
        gatherer: Gatherer,
        logins: Logins,
        is_up: Callable[[str], object],
        paths: Sequence[str] = (),
    ) -> None:
        self._intake, self._gatherer, self._logins, self._is_up = intake, gatherer, logins, is_up
        self._paths = (PATH, *(path.encode() for path in paths))
        self.prefixes = (b"/cgi-bin/send", *self._paths[1:])
        self._slices = Slices()

    def screen(self, request: Request) -> int:
        if request.path not in self._paths:
            raise Rejected(404, "no_such_route", "Unknown request.")
        if request.method not in (b"GET", b"POST"):
            raise Problem(400, "method_not_allowed", "Only GET and POST send a message.")
        return SMALL_BODY_BYTES

    def handle(self, request: Request, reply: Reply) -> Pending | None:
        """A request on a connection that has logged in needs no task."""
        if request.method == b"GET":
            fields = fields_of_query(request.query)
        else:
            fields = fields_of_post(request.headers, request.body)
            if media_type(request.headers) == b"text/xml":
                request.body = b""  # it holds the password, which a trace could not tell from the text
        name = fields.get(b"username") or fields.get(b"user")
        password = fields.get(b"password") or fields.get(b"pass")
        if not (name and password):
            raise Problem(401, "unauthorized", "Give a username and a password.")
        if is_logged_in(self._logins, request, (name, password)):
            return self._submit(request, fields, reply)
        return self._log_in_and_submit(request, name, password, fields, reply)

    async def _log_in_and_submit(
        self, request: Request, name: bytes, password: bytes, fields: Fields, reply: Reply
    ) -> None:
        await log_in(self._logins, request, name, password)
        started = monotonic()
        try:
            rest = self._submit(request, fields, reply)
        finally:
            request.charge(monotonic() - started)
        if rest is not None:
            await rest

    def _submit(self, request: Request, fields: Fields, reply: Reply) -> Pending | None:
        """Sees to it that `reply` is called once Kafka has answered. Raises Problem, having stored nothing."""
        customer = request.customer
        try:
            if not fields.get(b"to"):
                raise _no_recipient(request, fields)
            order = read_order(fields, customer)
            if len(order.recipients) > 1:
                return self._slices.run(customer.name, self._submit_many(request, order, reply), request.charge)
            submissions = order.submissions(order.recipients[0], wall_ms())
            admitted = admit(customer, submissions, self._intake.known(), monotonic())
            if isinstance(admitted, Refusal):
                raise _rejected(admitted)
        except Problem as problem:
            note_refusal(customer.name, problem.code, problem.detail)
            raise
        self._store(order, admitted, reply)
        return None

    def _submit_many(self, request: Request, order: Order, reply: Reply) -> Steps:
        """A recipient to a step. As with Kannel, one that is refused does not hold back the others."""
        customer, known, now_ms = order.customer, self._intake.known(), wall_ms()
        messages: list[Message] = []
        first_refusal: Refusal | None = None
        try:
            for to in order.recipients:
                yield
                submissions = order.submissions(to, now_ms)
                if refusal := next(filter(None, (check(customer, one, known) for one in submissions)), None):
                    first_refusal = first_refusal or refusal
                    order.denied.append(to[0][0])
                else:
                    messages += [submission.message for submission in submissions]
            if first_refusal and not messages:
                raise _rejected(first_refusal)
            if refusal := take(confirm_login(self._logins, request), messages, self._intake.known(), monotonic()):
                raise _rejected(refusal)
        except Problem as problem:
            note_refusal(customer.name, problem.code, problem.detail)
            raise
        self._store(order, messages, reply)

    def _store(self, order: Order, messages: list[Message], reply: Reply) -> None:
        first = messages[0]
        ids = first.id if len(messages) == 1 else " ".join([message.id for message in messages[:_MAX_LISTED]])
        headers = _WITH_ID % ids.encode()
        if order.denied:
            note_refusal(first.customer, "invalid_destination", "some of its recipients", len(order.denied))
            listed = quote(" ".join(order.denied[:_MAX_LISTED]), safe=" +", encoding="latin-1")
            headers += f"x-heliograph-denied: {listed}\r\n".encode()
        if order.customer.sendsms.immediate_reply:
            body = _immediate_reply(order, messages)
        else:
            body = _ACCEPTED if self._can_leave(first) else _QUEUED
        self._gatherer.store(messages, False, reply, Answer(202, body, headers), _UNCONFIRMED)

    def _can_leave(self, message: Message) -> bool:
        choice = self._intake.live.table.choose(message)
        return choice is not None and any(map(self._is_up, choice[1]))


def _immediate_reply(order: Order, messages: list[Message]) -> bytes:
    body = "Sent."
    if order.denied:
        body += " Denied receivers are: " + " ".join(order.denied)
    last = messages[-1].destination
    if not order.customer.sendsms.concatenation and (splits := sum(m.destination == last for m in messages)) > 1:
        body += f" Message splits: {splits}"
    return body.encode("latin-1")


def _no_recipient(request: Request, fields: Fields) -> Rejected:
    if b"to" in fields:
        return Rejected(400, "invalid_destination", "Empty receiver number not allowed, rejected")
    missing = "receiver number" if request.method == b"GET" else "receiver(s) number(s)"
    return Rejected(400, "invalid_destination", f"Missing {missing}, rejected")


def _rejected(refusal: Refusal) -> Rejected:
    retry_after_s = None if refusal.retry_after_s is None else math.ceil(refusal.retry_after_s)
    status, body = (403, _NOT_ROUTABLE) if retry_after_s is None else (503, _TEMPORARY)
    status, code, body = REFUSALS.get(refusal.reason) or (status, refusal.reason.name.lower(), body)
    return Rejected(status, code, body, refusal.detail, retry_after_s)
