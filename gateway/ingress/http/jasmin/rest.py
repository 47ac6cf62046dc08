"""Jasmin's REST service under /secure/: JSON, with Basic authentication."""

import uuid

from gateway.ingress.http.authentication import confirm_login, is_logged_in, log_in_by_basic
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
from gateway.ingress.http.jasmin.answers import JSON, error_answer, spaced_json
from gateway.ingress.http.jasmin.arguments import RATE, SEND, check_arguments, from_json, read_arguments
from gateway.ingress.http.jasmin.batch_sender import BatchSender
from gateway.ingress.http.jasmin.batches import Batch, Unreadable, decode_body, with_hyphens
from gateway.ingress.http.jasmin.service import Service
from gateway.ingress.http.jasmin.submissions import UNCONFIRMED, WRONG_LOGIN
from gateway.ingress.logins import Logins

_SEND, _BATCH, _BALANCE, _RATE = b"/secure/send", b"/secure/sendbatch", b"/secure/balance", b"/secure/rate"
_METHODS = {_SEND: b"POST", _BATCH: b"POST", _BALANCE: b"GET", _RATE: b"GET"}


class RestApi:
    """The dialect of Jasmin's REST service. That passes requests on to the plain API, and wraps its words in JSON."""

    prefixes = (b"/secure/",)
    headers = (b"authorization",)

    def __init__(self, service: Service, logins: Logins) -> None:
        self._service, self._logins = service, logins

    def screen(self, request: Request) -> int | Screening:
        if request.path not in _METHODS:
            raise Unreadable("404 Not Found", "The routes are send, sendbatch, balance and rate.", 404)
        if request.method != _METHODS[request.path]:
            raise Unreadable("405 Method Not Allowed", f"Use {_METHODS[request.path].decode()}.", 405)
        limit = MAX_BODY_BYTES if request.path == _BATCH else SMALL_BODY_BYTES
        if is_logged_in(self._logins, request, request.headers.get(b"authorization")):
            return limit
        return self._log_in(request, limit)

    async def _log_in(self, request: Request, limit: int) -> int:
        try:
            await log_in_by_basic(self._logins, request)
        except Problem as problem:
            if not request.name:
                raise Unreadable("Authentication required", "Please provide a valid Basic auth token", 401) from None
            name = request.name[:64]
            if request.path == _BATCH:
                raise Unreadable("Authentication failed", f"Authentication failed for user: {name}") from None
            words = WRONG_LOGIN.format(customer=name)
            raise Problem(403, problem.code, _relayed(words) if request.path == _SEND else words) from None
        return limit

    def handle(self, request: Request, reply: Reply) -> Pending | None:
        customer, service = confirm_login(self._logins, request), self._service
        if request.path == _BATCH:
            return self._send_batch(request, decode_body(request.body, Batch), reply)
        if request.path == _BALANCE:
            reply(_data(service.balance(customer)))
        elif request.path == _RATE:
            arguments = with_hyphens(read_arguments(request.query, b"", b""))
            check_arguments(arguments, RATE, ("to",))
            reply(_data(service.rate(customer, arguments)))
        else:
            given = decode_body(request.body, dict)
            try:
                arguments = with_hyphens(from_json(given))
                check_arguments(arguments, SEND, ("to",))
                service.send(customer, arguments, reply, _success, _LOST)
            except Problem as problem:
                problem.detail = _relayed(problem.detail)
                raise
        return None

    async def _send_batch(self, request: Request, batch: Batch, reply: Reply) -> None:
        sender = BatchSender(self._service, request, batch, str(uuid.uuid4()))
        reply(_data(await sender.send(lambda: confirm_login(self._logins, request))))

    @staticmethod
    def spell(problem: Problem) -> Answer:
        if isinstance(problem, Unreadable):
            body = {"title": problem.title, "description": problem.detail}
        else:
            body = {"message": problem.detail}
        challenge = b'www-authenticate: Basic realm="heliograph"\r\n' if problem.status == 401 else b""
        return error_answer(problem, spaced_json(body), JSON + challenge)


def _relayed(words: str) -> str:
    """Jasmin strips quotes from the ends of /send's answer, which leaves the opening one."""
    return f'Error "{words}'


def _data(value: object) -> Answer:
    return Answer(status=200, body=spaced_json({"data": value}), headers=JSON)


def _success(id_: str) -> Answer:
    return _data(f'Success "{id_}')


_LOST = RestApi.spell(Problem(UNCONFIRMED.status, UNCONFIRMED.code, _relayed(UNCONFIRMED.detail)))
