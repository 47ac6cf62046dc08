"""The HTTP API's routes, as functions from a request to an answer. `http_server` speaks the protocol."""

import asyncio
import base64
import math
import re
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl

import msgspec
import prometheus_client

from gateway.ingress.http import openapi
from gateway.ingress.http.bodies import (
    Accepted,
    AcceptedBatch,
    Problem,
    ProblemBody,
    build_message,
    parse_submits,
)
from gateway.ingress.intake import Intake
from gateway.ingress.logins import TooManyLogins
from gateway.kafka.writer import Batch
from gateway.model.config import Customer
from gateway.model.errors import OperatorError
from gateway.model.ids import keyed_id, new_id
from gateway.model.numbers import searchable
from gateway.model.outcomes import STATUSES
from gateway.model.records import Message, Outgoing, encode
from gateway.runtime import metrics
from gateway.runtime.clock import wall_ms
from gateway.tracking.search import MAX_PAGE, Query

SUBMIT_PATHS = {b"/v1/messages": False, b"/v1/messages/batch": True}  # -> is a batch
_GATHER_S = 0.02
_json = msgspec.json.Encoder().encode


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: bytes = b"content-type: application/json\r\n"


def problem_answer(problem: Problem) -> Answer:
    body = ProblemBody("about:blank", HTTPStatus(problem.status).phrase, problem.status, problem.code, problem.detail)
    headers = b"content-type: application/problem+json\r\n"
    if problem.retry_after_s is not None:
        headers += b"retry-after: %d\r\n" % problem.retry_after_s
    if problem.status == HTTPStatus.UNAUTHORIZED:
        headers += b'www-authenticate: Basic realm="heliograph", charset="UTF-8"\r\n'
    return Answer(problem.status, _json(body), headers)


def parse_instant(text: str) -> int:
    """ISO 8601, in UTC unless it says otherwise. Raises ValueError."""
    # An unescaped plus in a query string arrives as a space.
    at = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text))
    return round((at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp() * 1000)


class Api:
    def __init__(self, intake: Intake, health: Callable[[], tuple[list[str], list[str]]]) -> None:
        """`health` gives the reasons why the node is not alive, and why it is not ready."""
        self.intake = intake
        self._health = health
        self._records: list[Outgoing] = []
        self._writes = 0
        self._due: asyncio.Handle | None = None
        self._waiting: list[tuple[Callable[[Answer], None], Answer, str, int]] = []

    async def authenticate(self, authorization: bytes, address: str) -> Customer:
        scheme, _, token = authorization.partition(b" ")
        try:
            name, colon, password = base64.b64decode(token).partition(b":")
        except ValueError:
            colon = b""
        if scheme.lower() != b"basic" or not colon:
            raise Problem(401, "unauthorized", "Send the customer's name and password by Basic authentication.")
        user = name.decode(errors="replace")
        customer = self.intake.context.config.customers.get(user)
        try:
            right = await self.intake.logins.check(user, customer, password, address)
        except TooManyLogins:
            raise Problem(429, "too_many_logins", "Too many logins have failed.", 5) from None
        if not right or customer is None:
            raise Problem(401, "unauthorized", "The name or password is wrong, or the customer is disabled.")
        return customer

    def submit(
        self, customer: Customer, body: bytes, batch: bool, key: bytes | None, reply: Callable[[Answer], None]
    ) -> None:
        """Calls `reply` once Kafka has answered. Raises Problem, having stored nothing."""
        intake, now_ms = self.intake, wall_ms()
        try:
            messages = self._messages(customer, body, batch, key, now_ms)
            if reason := intake.unavailable:
                raise Problem(503, "unavailable", f"Nothing was stored: {reason}.", 1)
            if customer.rate and (wait_s := intake.throttle(customer, sum(m.segments for m in messages))):
                raise Problem(
                    429,
                    "rate_exceeded",
                    f"The limit is {customer.rate} segments a second.",
                    math.ceil(wait_s),
                )
        except Problem as problem:
            metrics.REFUSED.labels(customer.name, problem.code).inc()
            raise
        # Requests share one write: those of one turn of the loop, and those that come while Kafka is busy.
        if not self._records:
            self._due = asyncio.get_running_loop().call_later(_GATHER_S if self._writes else 0, self._store)
        if key is None:
            topic, partition = intake.context.topics.messages, intake.partition(now_ms)
            self._records += [(topic, partition, encode(message), None) for message in messages]
        else:
            self._records += [intake.keyed_record(message) for message in messages]
        accepted = [Accepted(message.id, message.segments) for message in messages]
        answer = Answer(202, _json(AcceptedBatch(accepted) if batch else accepted[0]))
        self._waiting.append((reply, answer, customer.name, len(messages)))

    async def get(self, path: str, query: str, authenticate: Callable[[], Awaitable[Customer]]) -> Answer:
        """Raises Problem."""
        if path in ("/healthz", "/readyz"):
            if reasons := self._health()[path == "/readyz"]:
                raise Problem(503, "unavailable", "; ".join(reasons), 1)
            return Answer(200, b'{"status":"ok"}')
        if path == "/metrics":
            media = f"content-type: {prometheus_client.CONTENT_TYPE_PLAIN_0_0_4}\r\n"
            return Answer(200, prometheus_client.generate_latest(), media.encode())
        if path == "/openapi.json":
            return Answer(200, _json(openapi.document()))
        if path != "/v1/messages" and path.rpartition("/")[0] != "/v1/messages":
            raise Problem(404, "no_such_route", "The routes are listed at /openapi.json.")
        customer = await authenticate()
        try:
            if path == "/v1/messages":
                return Answer(200, _json(await self.intake.search(_query(customer, query))))
            found = await self.intake.look_up(customer.name, path.rpartition("/")[2])
        except ValueError as error:
            raise Problem(422, "invalid_request", str(error)) from None
        except OperatorError:
            raise Problem(503, "tracking_behind", "Tracking is behind or unavailable. Try again shortly.", 1) from None
        if found is None:
            raise Problem(404, "no_such_message", "You have no message with this id, or it is past retention.")
        return Answer(200, _json(found))

    def _messages(self, customer: Customer, body: bytes, batch: bool, key: bytes | None, now_ms: int) -> list[Message]:
        if key is not None and not 1 <= len(key) <= 255:
            raise Problem(422, "invalid_request", "Idempotency-Key must have 1 to 255 characters.")
        intake, messages = self.intake, []
        allowed = intake.context.settings.callback_networks
        for index, submit in enumerate(parse_submits(body, batch=batch)):
            id_ = new_id(now_ms) if key is None else keyed_id(customer.name, key, index if batch else None)
            try:
                message = build_message(submit, customer, id_, now_ms, intake.validity_ms, allowed)
                if not intake.has_route(message):
                    raise Problem(422, "no_route", f"No route matches +{message.destination}")
            except Problem as problem:
                problem.detail = f"messages[{index}]: {problem.detail}" if batch else problem.detail
                raise
            messages.append(message)
        return messages

    def _store(self) -> None:
        records, waiting = self._records, self._waiting
        self._records, self._waiting = [], []
        self._writes += 1
        if self._due:
            self._due.cancel()

        def stored(batch: Batch) -> None:
            self._writes -= 1
            if self._records and not self._writes:
                self._store()
            at, counts = 0, dict[str, int]()
            for reply, answer, customer, count in waiting:
                at += count
                if batch.failed and any(record[2] in batch.failed for record in records[at - count : at]):
                    detail = "Kafka did not confirm the write. It may still be sent; retry with an Idempotency-Key."
                    metrics.REFUSED.labels(customer, "unavailable").inc()
                    reply(problem_answer(Problem(503, "unavailable", detail, 1)))
                else:
                    counts[customer] = counts.get(customer, 0) + count
                    reply(answer)
            for customer, count in counts.items():
                metrics.ACCEPTED.labels(customer, "http").inc(count)

        self.intake.store(records, stored)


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
    return Query(customer.name, number, given.get("status"), since, until, given.get("cursor"), int(limit))
