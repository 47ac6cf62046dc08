"""The native API's routes by which a customer asks for its balance, and for the price of a message."""

from urllib.parse import parse_qsl

import msgspec

from gateway.ingress.http.account_bodies import Balance, Price
from gateway.ingress.http.authentication import confirm_login, is_logged_in, log_in_by_basic
from gateway.ingress.http.bodies import Submit, read_submit
from gateway.ingress.http.dialect import SMALL_BODY_BYTES, Answer, Problem, Reply, Request, Screening
from gateway.ingress.http.problems import SEE_ROUTES, problem_answer, wrong_method
from gateway.ingress.intake import Intake
from gateway.ingress.logins import Logins
from gateway.model.config import Customer
from gateway.model.money import format_amount
from gateway.model.transliterating import transliterate_message
from gateway.runtime.clock import wall_ms
from gateway.text import splitting

_BALANCE, _PRICE = b"/v1/balance", b"/v1/price"
_MAX_PARAMETERS = 10


class AccountApi:
    """The dialect of /v1/balance and /v1/price. It answers from the node's memory, and needs no database."""

    prefixes = (_BALANCE, _PRICE)
    headers = (b"authorization",)
    spell = staticmethod(problem_answer)

    def __init__(self, intake: Intake, logins: Logins) -> None:
        self._intake, self._logins = intake, logins

    def screen(self, request: Request) -> int | Screening:
        if request.path not in self.prefixes:
            raise Problem(404, "no_such_route", SEE_ROUTES)
        if request.method not in (b"GET", b"HEAD"):
            request.public = True
        elif not is_logged_in(self._logins, request, request.headers.get(b"authorization")):
            return self._log_in(request)
        return SMALL_BODY_BYTES

    async def _log_in(self, request: Request) -> int:
        await log_in_by_basic(self._logins, request)
        return SMALL_BODY_BYTES

    def handle(self, request: Request, reply: Reply) -> None:
        if request.method not in (b"GET", b"HEAD"):
            reply(wrong_method(b"GET"))
            return
        customer = confirm_login(self._logins, request)
        find = self._balance if request.path == _BALANCE else self._price
        reply(Answer(status=200, body=msgspec.json.encode(find(customer, request.query))))

    def _balance(self, customer: Customer, query: bytes) -> Balance:
        if query:
            raise Problem(422, "invalid_request", "This route takes no parameters.")
        if (view := self._intake.balance_of(customer.name)) is None:
            raise Problem(503, "unavailable", "This node is still reading the balances.", retry_after_s=1)
        return Balance.of(view)

    def _price(self, customer: Customer, query: bytes) -> Price:
        now_ms = wall_ms()
        message = read_submit(_read_question(query), customer, "", now_ms).message
        if customer.transliterate:
            transliterate_message(message)
        try:
            segments = len(splitting.split(message.body, message.coding))
        except splitting.TooLong as error:
            raise Problem(422, "too_long", f"`text` is too long: {error}") from None
        tariff = self._intake.live.table.tariffs.get(customer.name)
        if tariff is None or (price := tariff.price(message.destination, now_ms)) is None:
            raise Problem(422, "no_price", f"You have no price for +{message.destination}")
        return Price(
            to=message.destination,
            price=format_amount(price),
            segments=segments,
            total=format_amount(price * segments),
            currency=tariff.currency or None,
        )


def _read_question(query: bytes) -> Submit:
    try:
        given = dict(parse_qsl(query.decode(), max_num_fields=_MAX_PARAMETERS, errors="strict"))
    except ValueError:
        raise Problem(422, "invalid_request", "The query must be in UTF-8, and have only `to` and `text`.") from None
    if "to" not in given or given.keys() - {"to", "text"}:
        raise Problem(422, "invalid_request", "Give the number as `to`, and nothing else but an optional `text`.")
    # An unescaped plus in a query string arrives as a space.
    to = "+" + given["to"][1:] if given["to"].startswith(" ") else given["to"]
    return Submit(to=to, text=given.get("text", "."))
