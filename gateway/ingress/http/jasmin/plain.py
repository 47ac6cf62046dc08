"""Jasmin's /send, /ping, /balance and /rate, whose login is among the arguments."""

from collections.abc import Callable
from functools import partial

import msgspec

from gateway.ingress.http.authentication import confirm_login, is_logged_in, log_in
from gateway.ingress.http.dialect import SMALL_BODY_BYTES, Answer, Pending, Problem, Reply, Request
from gateway.ingress.http.jasmin.answers import JSON, TEXT, error_answer, spaced_json
from gateway.ingress.http.jasmin.arguments import BALANCE, RATE, SEND, Arguments, check_arguments, read_arguments
from gateway.ingress.http.jasmin.service import Service
from gateway.ingress.http.jasmin.submissions import UNCONFIRMED, WRONG_LOGIN
from gateway.ingress.logins import Logins
from gateway.model.config import Customer

_PING = b"/ping"
_SYNTAX = {b"/send": SEND, b"/balance": BALANCE, b"/rate": RATE}


class _PlainApi:
    """Reads a request's arguments, and logs in with two of them."""

    headers = (b"content-type",)
    prefixes: tuple[bytes, ...]

    def __init__(self, service: Service, logins: Logins) -> None:
        self._service, self._logins = service, logins

    def screen(self, request: Request) -> int:
        if request.path not in self.prefixes:
            raise Problem(404, "no_such_route", "No such resource.")
        if request.method not in (b"GET", b"POST") and (request.method, request.path) != (b"HEAD", _PING):
            raise Problem(405, "wrong_method", "Use GET or POST.")
        request.public = request.path == _PING
        return SMALL_BODY_BYTES

    def _with_login(self, request: Request, work: Callable[[Customer, Arguments], None]) -> Pending | None:
        """A request on a connection that has logged in needs no task."""
        arguments = read_arguments(request.query, request.headers.get(b"content-type", b""), request.body)
        check_arguments(arguments, _SYNTAX[request.path])
        if is_logged_in(self._logins, request, (arguments["username"], arguments["password"])):
            work(request.customer, arguments)
            return None
        return self._log_in_first(request, arguments, work)

    async def _log_in_first(
        self, request: Request, arguments: Arguments, work: Callable[[Customer, Arguments], None]
    ) -> None:
        try:
            await log_in(self._logins, request, arguments["username"], arguments["password"])
            customer = confirm_login(self._logins, request)
        except Problem as problem:
            raise Problem(403, problem.code, WRONG_LOGIN.format(customer=request.name[:64])) from None
        work(customer, arguments)


class SendApi(_PlainApi):
    """The dialect of /send and /ping, which answer in plain text."""

    prefixes = (b"/send", _PING)

    def handle(self, request: Request, reply: Reply) -> Pending | None:
        if request.path == _PING:
            reply(Answer(status=200, body=b"Jasmin/PONG", headers=TEXT))
            return None
        return self._with_login(request, partial(self._service.send, reply=reply, spell=_success, lost=_LOST))

    @staticmethod
    def spell(problem: Problem) -> Answer:
        return error_answer(problem, f'Error "{problem.detail}"'.encode(), TEXT)


class QuestionsApi(_PlainApi):
    """The dialect of /balance and /rate, which answer in JSON."""

    prefixes = (b"/balance", b"/rate")

    def handle(self, request: Request, reply: Reply) -> Pending | None:
        def answer(customer: Customer, arguments: Arguments) -> None:
            service = self._service
            found = service.rate(customer, arguments) if request.path == b"/rate" else service.balance(customer)
            reply(Answer(status=200, body=spaced_json(found), headers=JSON))

        return self._with_login(request, answer)

    @staticmethod
    def spell(problem: Problem) -> Answer:
        return error_answer(problem, msgspec.json.encode(problem.detail), JSON)


def _success(id_: str) -> Answer:
    return Answer(status=200, body=b'Success "%b"' % id_.encode(), headers=TEXT)


_LOST = SendApi.spell(UNCONFIRMED)
