"""Heliograph's own HTTP API, under /v1/messages: its routes, Basic authentication and answers."""

import math

import msgspec

from gateway.database.engine import DatabaseDown
from gateway.ingress.admission import Reason, Refusal, Submission, admit, check, take
from gateway.ingress.cancelling import Cancellations, Result
from gateway.ingress.http import openapi, retries
from gateway.ingress.http.authentication import WRONG_LOGIN, confirm_login, is_logged_in, log_in_by_basic
from gateway.ingress.http.bodies import (
    NO_SHORT_CODE,
    AcceptedBatch,
    Cancelled,
    Used,
    accepted,
    is_to_short_code,
    parse_submits,
    read_submit,
)
from gateway.ingress.http.dialect import (
    MAX_BODY_BYTES,
    SMALL_BODY_BYTES,
    Answer,
    Pending,
    Problem,
    Reply,
    Request,
    Screening,
)
from gateway.ingress.http.gatherer import Gatherer
from gateway.ingress.http.problems import SEE_ROUTES, problem_answer, wrong_method
from gateway.ingress.http.queries import read_query
from gateway.ingress.intake import Intake
from gateway.ingress.logins import Logins
from gateway.ingress.lookups import Lookups, TooManyLookups
from gateway.ingress.sharing import Slices, Steps
from gateway.ingress.usage_reports import NotSent, report_use
from gateway.model.errors import OperatorError
from gateway.model.ids import batch_id, keyed_id, new_id
from gateway.model.records import Message
from gateway.runtime.activity import note_refusal
from gateway.runtime.clock import monotonic, wall_ms
from gateway.tracking.search import Behind, MessageView, Page, SearchTooSlow

MAX_KEY = 255

_MESSAGES, _BATCH, _OPENAPI = b"/v1/messages", b"/v1/messages/batch", b"/openapi.json"
_METHODS = {_MESSAGES: b"GET, POST", _BATCH: b"POST", _OPENAPI: b"GET"}
# reason -> the status, the code, and a template for the detail
REFUSALS = {
    Reason.DISABLED: (401, "unauthorized", WRONG_LOGIN),
    Reason.TOO_LONG: (422, "too_long", "`text` is too long: {}"),
    Reason.TOO_MANY_SEGMENTS: (422, "too_long", "`text` needs {}"),
    Reason.OPTED_OUT: (422, "opted_out", "{}"),
    Reason.BAD_CALLBACK: (422, "invalid_callback", "`callback` is not usable: {}"),
    Reason.SENDER_NOT_ALLOWED: (422, "sender_not_allowed", "This account may not use {}"),
    Reason.COUNTRY_NOT_ALLOWED: (422, "country_not_allowed", "This account may not send to {}"),
    Reason.NO_ROUTE: (422, "no_route", "No route matches +{}"),
    Reason.NUMBER_BARRED: (422, "number_barred", "This account may not send to {}"),
    Reason.PROVIDER_NOT_ALLOWED: (422, "provider_not_allowed", "This account may not ask for the provider {}"),
    Reason.NO_PRICE: (422, "no_price", "You have no price for +{}"),
    Reason.NO_CREDIT: (402, "no_credit", "Nothing was stored: {}."),
    Reason.DAILY_CAP: (429, "daily_cap", "Nothing was stored: {}."),
    Reason.BAD_SCHEDULE: (422, "invalid_send_at", "`send_at` is not usable: {}"),
    Reason.UNAVAILABLE: (503, "unavailable", "Nothing was stored: {}."),
    Reason.RATE_EXCEEDED: (429, "rate_exceeded", "The limit is {}."),
    Reason.NO_SENDER: (422, "invalid_sender", "`from` is missing, and {} has no default_sender"),
    Reason.OVERLOADED: (429, "overloaded", "Nothing was stored: {}."),
    Reason.QUOTA_EXCEEDED: (429, "quota_exceeded", "Nothing was stored: {}."),
    Reason.DISK_FULL: (503, "disk_full", "Nothing was stored: {}."),
}
_UNCONFIRMED = problem_answer(
    Problem(
        503,
        "unavailable",
        "Kafka did not confirm the write. It may still be sent; retry with an Idempotency-Key.",
        retry_after_s=1,
    )
)
_NO_SUCH_MESSAGE = "You have no message with this id, or it is past retention."
_json = msgspec.json.Encoder().encode


class NativeApi:
    """The dialect that docs/http.md and /openapi.json describe."""

    prefixes = (_MESSAGES, _OPENAPI)
    headers = (b"authorization", b"idempotency-key")
    spell = staticmethod(problem_answer)

    def __init__(
        self, intake: Intake, gatherer: Gatherer, logins: Logins, lookups: Lookups, cancellations: Cancellations
    ) -> None:
        self._intake, self._gatherer, self._logins, self._lookups = intake, gatherer, logins, lookups
        self._cancellations, self._slices = cancellations, Slices()
        self._openapi = Answer(status=200, body=_json(openapi.document()))

    def screen(self, request: Request) -> int | Screening:
        """A request on a connection that has logged in needs no task."""
        path, reads = request.path, request.method in (b"GET", b"HEAD")
        if request.method == b"POST" and path in (_MESSAGES, _BATCH):
            limit = MAX_BODY_BYTES
        elif (reads and _MESSAGES in (path, path.rpartition(b"/")[0])) or _is_cancel(request) or _is_use(request):
            limit = SMALL_BODY_BYTES
        elif path == _OPENAPI or _is_use_path(path) or (not reads and path.startswith(_MESSAGES)):
            request.public = True
            return SMALL_BODY_BYTES
        else:
            raise Problem(404, "no_such_route", SEE_ROUTES)
        if is_logged_in(self._logins, request, request.headers.get(b"authorization")):
            return limit
        return self._log_in(request, limit)

    async def _log_in(self, request: Request, limit: int) -> int:
        await log_in_by_basic(self._logins, request)
        return limit

    def handle(self, request: Request, reply: Reply) -> Pending | None:
        path = request.path
        if request.method == b"POST" and path in (_MESSAGES, _BATCH):
            try:
                if path == _MESSAGES:
                    self._submit(request, reply)
                elif rest := self._slices.run(
                    request.customer.name, self._submit_batch(request, reply), request.charge
                ):
                    return retries.settle_after(rest, self._lookups, reply)
            except retries.PossibleRetry as retry:
                return retries.settle(self._lookups, retry, reply)
        elif _is_cancel(request):
            return self._cancel(request, reply)
        elif _is_use(request):
            return self._report_use(request, reply)
        elif request.method not in (b"GET", b"HEAD") or _is_use_path(path):
            reply(wrong_method(b"POST" if _is_use_path(path) else _METHODS.get(path, b"GET, DELETE")))
        elif path == _OPENAPI:
            reply(self._openapi)
        else:
            return self._read(request, reply)
        return None

    def _submit(self, request: Request, reply: Reply) -> None:
        """Calls `reply` once Kafka has answered. Raises Problem, having stored nothing."""
        customer, known, now_ms = confirm_login(self._logins, request), self._intake.known(), wall_ms()
        try:
            key = _idempotency_key(request)
            submit = parse_submits(request.body, batch=False)[0]
            id_ = new_id(now_ms) if key is None else keyed_id(customer.name, key, None, request.generation)
            submission = read_submit(submit, customer, id_, now_ms)
            admitted = admit(customer, (submission,), known, monotonic())
            if isinstance(admitted, Refusal):
                if key is not None and retries.is_about_spending(admitted):
                    again = Answer(202, _json(accepted(submission.message)))
                    raise retries.PossibleRetry(_problem(admitted), [submission.message], again)
                raise _problem(admitted, submission)
        except Problem as problem:
            note_refusal(customer.name, problem.code, problem.detail)
            raise
        answer = Answer(202, _json(accepted(admitted[0])))
        self._gatherer.store(admitted, key is not None, reply, answer, _UNCONFIRMED)

    def _submit_batch(self, request: Request, reply: Reply) -> Steps:
        """Like `_submit`, a message to a step. The first bad message is named."""
        customer, known, now_ms = confirm_login(self._logins, request), self._intake.known(), wall_ms()
        messages = []
        try:
            key = _idempotency_key(request)
            # Asked first, so that refusing a flood costs little.
            if len(request.body) > SMALL_BODY_BYTES and (refusal := take(customer, [], known, monotonic())):
                raise _problem(refusal)
            for index, submit in enumerate(parse_submits(request.body, batch=True)):
                yield
                id_ = new_id(now_ms) if key is None else keyed_id(customer.name, key, index, request.generation)
                try:
                    submission = read_submit(submit, customer, id_, now_ms)
                    if refusal := check(customer, submission, known):
                        raise _problem(refusal, submission)
                except Problem as problem:
                    problem.detail = f"messages[{index}]: {problem.detail}"
                    raise
                messages.append(submission.message)
                submission.message.batch = messages[0].batch or batch_id(id_)
            if refusal := take(confirm_login(self._logins, request), messages, self._intake.known(), monotonic()):
                if key is not None and retries.is_about_spending(refusal):
                    raise retries.PossibleRetry(_problem(refusal), messages, _batch_answer(messages))
                raise _problem(refusal)
        except Problem as problem:
            note_refusal(customer.name, problem.code, problem.detail)
            raise
        self._gatherer.store(messages, key is not None, reply, _batch_answer(messages), _UNCONFIRMED)

    async def _read(self, request: Request, reply: Reply) -> None:
        customer, path = confirm_login(self._logins, request), request.path
        found: Page | MessageView | None
        try:
            if path == _MESSAGES:
                found = await self._lookups.search(read_query(customer, request.query.decode("latin-1")))
            else:
                found = await self._lookups.locate(customer.name, path.rpartition(b"/")[2].decode("latin-1"))
        except ValueError as error:
            raise Problem(422, "invalid_request", str(error)) from None
        except TooManyLookups as error:
            raise Problem(429, "too_many_lookups", str(error), retry_after_s=1) from None
        except SearchTooSlow as error:
            raise Problem(503, "search_too_slow", str(error), retry_after_s=5) from None
        except OperatorError:
            detail = "Tracking is behind or unavailable. Try again shortly."
            raise Problem(503, "tracking_behind", detail, retry_after_s=1) from None
        if found is None:
            raise Problem(404, "no_such_message", _NO_SUCH_MESSAGE)
        if isinstance(found, MessageView):
            reply(Answer(status=200, body=_json(found)))
        elif rest := self._slices.run(customer.name, _answer_page(found, reply), request.charge):
            await rest

    async def _cancel(self, request: Request, reply: Reply) -> None:
        customer, id_ = confirm_login(self._logins, request), request.path.rpartition(b"/")[2].decode("latin-1")
        try:
            result = await self._cancellations.cancel(customer.name, id_)
        except TooManyLookups as error:
            raise Problem(429, "too_many_lookups", str(error), retry_after_s=1) from None
        except DatabaseDown:
            raise Problem(503, "tracking_behind", "Tracking is unavailable. Try again shortly.", 1) from None
        except OperatorError as error:
            code = "tracking_behind" if isinstance(error, Behind) else "unavailable"
            raise Problem(503, code, str(error), retry_after_s=1) from None
        if result is Result.NOT_FOUND:
            raise Problem(404, "no_such_message", _NO_SUCH_MESSAGE)
        if result is Result.TOO_LATE:
            raise Problem(409, "too_late", "The message has left for a provider, or has ended. GET tells its status.")
        answer = Cancelled(id=id_, status="cancelled" if result is Result.DONE else "undecided")
        reply(Answer(status=200 if result is Result.DONE else 202, body=_json(answer)))

    async def _report_use(self, request: Request, reply: Reply) -> None:
        customer, id_ = confirm_login(self._logins, request), request.path.split(b"/")[3].decode("latin-1")
        try:
            is_known = await report_use(self._lookups, self._intake.writer, self._intake.topics, customer.name, id_)
        except NotSent:
            raise Problem(409, "not_sent", "No provider has accepted the message. GET tells its status.") from None
        except TooManyLookups as error:
            raise Problem(429, "too_many_lookups", str(error), retry_after_s=1) from None
        except OperatorError:
            raise Problem(503, "unavailable", "The report was not stored. Try again shortly.", 1) from None
        if not is_known:
            raise Problem(404, "no_such_message", _NO_SUCH_MESSAGE)
        reply(Answer(status=200, body=_json(Used(id=id_, used=True))))


def _is_use(request: Request) -> bool:
    return request.method == b"POST" and _is_use_path(request.path)


def _is_use_path(path: bytes) -> bool:
    """Whether it is /v1/messages/{id}/used."""
    return path.endswith(b"/used") and path.rsplit(b"/", 2)[0] == _MESSAGES


def _batch_answer(messages: list[Message]) -> Answer:
    return Answer(202, _json(AcceptedBatch(messages=[accepted(message) for message in messages], id=messages[0].batch)))


def _is_cancel(request: Request) -> bool:
    return request.method == b"DELETE" and request.path != _BATCH and request.path.rpartition(b"/")[0] == _MESSAGES


def _answer_page(page: Page, reply: Reply) -> Steps:
    """A message to a step, since each may have a long timeline."""
    encoded = []
    for message in page.messages:
        encoded.append(msgspec.Raw(_json(message)))
        yield
    reply(Answer(status=200, body=_json(msgspec.structs.replace(page, messages=encoded))))


def _idempotency_key(request: Request) -> bytes | None:
    key = request.headers.get(b"idempotency-key")
    if key is not None and not 1 <= len(key) <= MAX_KEY:
        raise Problem(422, "invalid_request", f"Idempotency-Key must have 1 to {MAX_KEY} characters.")
    return key


def _problem(refusal: Refusal, submission: Submission | None = None) -> Problem:
    if refusal.reason is Reason.NO_ROUTE and submission and is_to_short_code(submission.message):
        return Problem(422, "invalid_destination", NO_SHORT_CODE.format(refusal.detail))
    status, code, template = REFUSALS[refusal.reason]
    retry_after_s = None if refusal.retry_after_s is None else math.ceil(refusal.retry_after_s)
    return Problem(status, code, template.format(refusal.detail), retry_after_s)
