"""The routes under /2010-04-01/Accounts/{customer}/Messages."""

import base64
import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

import msgspec

from gateway.ingress.admission import Refusal, admit
from gateway.ingress.cancelling import Cancellations, Result
from gateway.ingress.http.authentication import confirm_login, is_logged_in, log_in_by_basic
from gateway.ingress.http.dialect import SMALL_BODY_BYTES, Answer, Pending, Problem, Reply, Request, Screening
from gateway.ingress.http.gatherer import Gatherer
from gateway.ingress.http.twilio import resources
from gateway.ingress.http.twilio.errors import INVALID_PARAMETER, TwilioError, error_answer, refusal_error
from gateway.ingress.http.twilio.parameters import page_number, read_create, read_list, read_parameters
from gateway.ingress.intake import Intake
from gateway.ingress.logins import Logins
from gateway.ingress.lookups import Lookups, TooManyLookups
from gateway.ingress.sharing import Slices, Steps
from gateway.model.config import Customer
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.twilio import API_VERSION, ask_for_statuses
from gateway.runtime.activity import note_refusal
from gateway.runtime.clock import monotonic, wall_ms
from gateway.tracking.search import MessageView, Page, SearchTooSlow

T = TypeVar("T")

_PATH = re.compile(rb"/[^/]+/Accounts/([^/]+)/Messages(?:/[SM]M([0-9a-z]{32}))?\.json")
_UNCONFIRMED = error_answer(Problem(503, "unavailable", "The message was not confirmed. It may still be sent.", 1))
_json = msgspec.json.Encoder().encode


class _Target(NamedTuple):
    """What a request's path names. `id` is empty for the list of messages."""

    account: str
    id: str


class TwilioApi:
    """The dialect that docs/twilio-api.md describes. A customer's name is its account, and its password the token."""

    prefixes = (f"/{API_VERSION}/".encode(),)
    headers = (b"authorization",)
    spell = staticmethod(error_answer)

    def __init__(
        self,
        intake: Intake,
        gatherer: Gatherer,
        logins: Logins,
        lookups: Lookups,
        cancellations: Cancellations,
        encrypt: Callable[[str], str],
    ) -> None:
        """`encrypt` uses the cluster's key."""
        self._intake, self._gatherer, self._logins, self._lookups = intake, gatherer, logins, lookups
        self._cancellations, self._encrypt, self._slices = cancellations, encrypt, Slices()

    def screen(self, request: Request) -> int | Screening:
        if is_logged_in(self._logins, request, request.headers.get(b"authorization")):
            return SMALL_BODY_BYTES
        return self._log_in(request)

    async def _log_in(self, request: Request) -> int:
        await log_in_by_basic(self._logins, request)
        return SMALL_BODY_BYTES

    def handle(self, request: Request, reply: Reply) -> Pending | None:
        customer = confirm_login(self._logins, request)
        target = _target(request, customer)
        if request.method in (b"GET", b"HEAD"):
            return self._fetch(request, target, reply) if target.id else self._list(request, target, reply)
        if request.method != b"POST":
            raise Problem(405, "wrong_method", "Method not allowed. The operator can erase a number's messages.")
        if target.id:
            return self._update(request, target, reply)
        try:
            self._create(request, customer, target, reply)
        except Problem as problem:
            note_refusal(customer.name, problem.code, problem.detail)
            raise
        return None

    def _create(self, request: Request, customer: Customer, target: _Target, reply: Reply) -> None:
        given, now_ms = read_parameters(request.body), wall_ms()
        submission, service = read_create(given, customer, new_id(now_ms), now_ms), given.get("MessagingServiceSid")
        if submission.callback:
            # Status callbacks are signed with the token, of which the configuration has only a hash.
            token = base64.b64decode(request.headers[b"authorization"].partition(b" ")[2]).partition(b":")[2]
            ask_for_statuses(submission.message, self._encrypt(token.decode()), service or "")
        admitted = admit(customer, (submission,), self._intake.known(), monotonic())
        if isinstance(admitted, Refusal):
            raise refusal_error(admitted)
        answer = Answer(201, _json(resources.created(admitted[0], target.account, service)))
        self._gatherer.store(admitted, False, reply, answer, _UNCONFIRMED)

    async def _fetch(self, request: Request, target: _Target, reply: Reply) -> None:
        reply(Answer(200, _json(resources.fetched(await self._view(request, target), target.account))))

    async def _view(self, request: Request, target: _Target) -> MessageView:
        if (view := await _tracked(self._lookups.look_up(request.customer.name, target.id))) is None:
            raise _not_found(request)
        return view

    async def _update(self, request: Request, target: _Target, reply: Reply) -> None:
        if read_parameters(request.body) != {"Status": "canceled"}:
            raise TwilioError(INVALID_PARAMETER, "The only update is Status=canceled. A body cannot be redacted.")
        result = await _tracked(self._cancellations.cancel(request.customer.name, target.id))
        if result is Result.NOT_FOUND:
            raise _not_found(request)
        if result is Result.TOO_LATE:
            raise TwilioError(30409, "The message cannot be canceled, as it has left or has ended.", 409)
        if result is Result.UNDECIDED:
            raise Problem(503, "unavailable", "It is not yet known whether the message had left. Ask again.", 1)
        resource = resources.fetched(await self._view(request, target), target.account)
        resource.status = "canceled"  # also if the tracker has yet to hear of it
        reply(Answer(200, _json(resource)))

    async def _list(self, request: Request, target: _Target, reply: Reply) -> None:
        given = read_parameters(request.query)
        query, number = read_list(given, request.customer), page_number(given)
        try:
            page = await _tracked(self._lookups.search(query))
        except ValueError:
            raise TwilioError(INVALID_PARAMETER, "The PageToken is not one that a page gave.") from None
        fields = resources.page_fields(
            given, target.account, number=number, size=query.limit, count=len(page.messages), cursor=page.next
        )
        if rest := self._slices.run(request.customer.name, _answer_page(page, fields, target, reply), request.charge):
            await rest


def _answer_page(page: Page, fields: dict[str, object], target: _Target, reply: Reply) -> Steps:
    messages = []
    for view in page.messages:
        messages.append(msgspec.Raw(_json(resources.fetched(view, target.account))))
        yield
    reply(Answer(200, _json({"messages": messages} | fields)))


def _target(request: Request, customer: Customer) -> _Target:
    """Another customer's account is as absent as one that does not exist."""
    found = _PATH.fullmatch(request.path)
    if found is None or (account := unquote(found[1])) not in (customer.name, customer.username):
        raise _not_found(request)
    return _Target(account=account, id=(found[2] or b"").decode())


def _not_found(request: Request) -> Problem:
    path = request.path[:200].decode("latin-1")
    return Problem(404, "no_such_route", f"The requested resource {path} was not found")


async def _tracked(work: Awaitable[T]) -> T:
    """Turns the failures of the message store into problems."""
    try:
        return await work
    except TooManyLookups as error:
        raise Problem(429, "too_many_lookups", str(error), retry_after_s=1) from None
    except SearchTooSlow:
        raise Problem(503, "search_too_slow", "The search took too long. Narrow it with DateSent.", 5) from None
    except OperatorError:
        raise Problem(503, "tracking_behind", "Tracking is behind or unavailable. Try again shortly.", 1) from None
