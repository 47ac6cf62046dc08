"""Heliograph's own HTTP API, under /v1/messages: its routes, Basic authentication and answers."""

import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import msgspec

from gateway.ingress.admission import Reason, Refusal, Submission, admit
from gateway.ingress.http import openapi
from gateway.ingress.http.authentication import WRONG_LOGIN, is_logged_in, log_in_by_basic
from gateway.ingress.http.bodies import Accepted, AcceptedBatch, Submit, parse_submits, read_submit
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
from gateway.ingress.http.problems import SEE_ROUTES, problem_answer
from gateway.ingress.intake import Intake
from gateway.ingress.logins import Logins
from gateway.ingress.lookups import Lookups
from gateway.model.config import Customer
from gateway.model.errors import OperatorError
from gateway.model.ids import keyed_id, new_id
from gateway.model.numbers import searchable
from gateway.model.outcomes import STATUSES
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.tracking.search import MAX_PAGE, MessageView, Page, Query

_MESSAGES, _BATCH, _OPENAPI = b"/v1/messages", b"/v1/messages/batch", b"/openapi.json"
# reason -> the status, the code, and a template for the detail
REFUSALS = {
    Reason.DISABLED: (401, "unauthorized", WRONG_LOGIN),
    Reason.TOO_LONG: (422, "too_long", "`text` is too long: {}"),
    Reason.TOO_MANY_SEGMENTS: (422, "too_long", "`text` needs {}"),
    Reason.BAD_CALLBACK: (422, "invalid_callback", "`callback` is not usable: {}"),
    Reason.NO_ROUTE: (422, "no_route", "No route matches +{}"),
    Reason.UNAVAILABLE: (503, "unavailable", "Nothing was stored: {}."),
    Reason.RATE_EXCEEDED: (429, "rate_exceeded", "The limit is {}."),
}
_UNCONFIRMED = problem_answer(
    Problem(
        503,
        "unavailable",
        "Kafka did not confirm the write. It may still be sent; retry with an Idempotency-Key.",
        retry_after_s=1,
    )
)
_json = msgspec.json.Encoder().encode


def parse_instant(text: str) -> int:
    """ISO 8601, in UTC unless it says otherwise. Raises ValueError."""
    # An unescaped plus in a query string arrives as a space.
    at = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text))
    return round((at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp() * 1000)


class NativeApi:
    """The dialect that docs/http.md and /openapi.json describe."""

    prefixes = (_MESSAGES, _OPENAPI)
    headers = (b"authorization", b"idempotency-key")
    spell = staticmethod(problem_answer)

    def __init__(self, intake: Intake, gatherer: Gatherer, logins: Logins, lookups: Lookups) -> None:
        self._intake, self._gatherer, self._logins, self._lookups = intake, gatherer, logins, lookups
        self._openapi = Answer(status=200, body=_json(openapi.document()))

    def screen(self, request: Request) -> int | Screening:
        """A request on a connection that has logged in needs no task."""
        path, reads = request.path, request.method in (b"GET", b"HEAD")
        if request.method == b"POST" and path in (_MESSAGES, _BATCH):
            limit = MAX_BODY_BYTES
        elif reads and _MESSAGES in (path, path.rpartition(b"/")[0]):
            limit = SMALL_BODY_BYTES
        elif (reads and path == _OPENAPI) or (not reads and path.startswith(_MESSAGES)):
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
            self._submit(request.customer, request, path == _BATCH, reply)
        elif request.method not in (b"GET", b"HEAD"):
            answer = problem_answer(Problem(405, "wrong_method", SEE_ROUTES))
            allowed = b"allow: GET, POST\r\n" if path in (_MESSAGES, _BATCH) else b"allow: GET\r\n"
            reply(answer._replace(headers=answer.headers + allowed))
        elif path == _OPENAPI:
            reply(self._openapi)
        else:
            return self._read(request, reply)
        return None

    def _submit(self, customer: Customer, request: Request, batch: bool, reply: Reply) -> None:
        """Calls `reply` once Kafka has answered. Raises Problem, having stored nothing."""
        key, now_ms = request.headers.get(b"idempotency-key"), wall_ms()
        try:
            if key is not None and not 1 <= len(key) <= 255:
                raise Problem(422, "invalid_request", "Idempotency-Key must have 1 to 255 characters.")
            submits = parse_submits(request.body, batch=batch)
            submissions: Iterable[Submission]
            if batch:
                submissions = _read_batch(submits, customer, key, now_ms)
            else:
                id_ = new_id(now_ms) if key is None else keyed_id(customer.name, key, None)
                submissions = (read_submit(submits[0], customer, id_, now_ms),)
            admitted = admit(customer, submissions, self._intake.known(), monotonic())
            if isinstance(admitted, Refusal):
                raise _problem(admitted, batch)
        except Problem as problem:
            metrics.REFUSED.labels(customer.name, problem.code).inc()
            raise
        accepted = [Accepted(id=message.id, segments=message.segments) for message in admitted]
        answer = Answer(202, _json(AcceptedBatch(messages=accepted) if batch else accepted[0]))
        self._gatherer.store(admitted, key is not None, reply, answer, _UNCONFIRMED)

    async def _read(self, request: Request, reply: Reply) -> None:
        customer, path = request.customer, request.path
        found: Page | MessageView | None
        try:
            if path == _MESSAGES:
                found = await self._lookups.search(_query(customer, request.query.decode("latin-1")))
            else:
                found = await self._lookups.look_up(customer.name, path.rpartition(b"/")[2].decode("latin-1"))
        except ValueError as error:
            raise Problem(422, "invalid_request", str(error)) from None
        except OperatorError:
            detail = "Tracking is behind or unavailable. Try again shortly."
            raise Problem(503, "tracking_behind", detail, retry_after_s=1) from None
        if found is None:
            raise Problem(404, "no_such_message", "You have no message with this id, or it is past retention.")
        reply(Answer(status=200, body=_json(found)))


def _read_batch(submits: list[Submit], customer: Customer, key: bytes | None, now_ms: int) -> Iterator[Submission]:
    """Reads each only when admission asks for it, so that the first bad message is named, whoever finds the fault."""
    for index, submit in enumerate(submits):
        id_ = new_id(now_ms) if key is None else keyed_id(customer.name, key, index)
        try:
            yield read_submit(submit, customer, id_, now_ms)
        except Problem as problem:
            problem.detail = f"messages[{index}]: {problem.detail}"
            raise


def _problem(refusal: Refusal, batch: bool) -> Problem:
    status, code, template = REFUSALS[refusal.reason]
    where = f"messages[{refusal.index}]: " if batch and refusal.index is not None else ""
    retry_after_s = None if refusal.retry_after_s is None else math.ceil(refusal.retry_after_s)
    return Problem(status, code, where + template.format(refusal.detail), retry_after_s)


def _query(customer: Customer, text: str) -> Query:
    """Raises ValueError."""
    given = dict(parse_qsl(text))
    names = ("number", "status", "since", "until", "cursor", "limit")
    if unknown := given.keys() - names:
        raise ValueError(f"there is no parameter `{min(unknown)}`; choose from {', '.join(names)}")
    if given.get("status", STATUSES[0]) not in STATUSES:
        raise ValueError(f"`status` must be one of {', '.join(STATUSES)}")
    limit = given.get("limit", "50")
    if not limit.isdecimal() or not 1 <= int(limit) <= MAX_PAGE:
        raise ValueError(f"`limit` must be from 1 to {MAX_PAGE}")
    try:
        since, until = (parse_instant(given[name]) if name in given else None for name in ("since", "until"))
    except ValueError:
        raise ValueError("`since` and `until` must be ISO 8601 times, such as 2026-01-31T12:00:00Z") from None
    number = searchable(given["number"], customer.country) if "number" in given else None
    return Query(
        customer=customer.name,
        number=number,
        status=given.get("status"),
        since_ms=since,
        until_ms=until,
        cursor=given.get("cursor"),
        limit=int(limit),
    )
