"""Customers' logins over HTTP, wherever a dialect carries them. A login sets `request.customer`."""

import base64

from gateway.ingress.http.dialect import Problem, Request
from gateway.ingress.logins import Logins, TooManyLogins
from gateway.model.config import Customer

WRONG_LOGIN = "The name or password is wrong, the customer is disabled, or it may not log in from this address."


def is_logged_in(logins: Logins, request: Request, credentials: object) -> bool:
    """Whether these credentials passed before on this connection, and still would.

    `credentials` are the Authorization header, or the pair of name and password that `log_in` was given.
    """
    if request.client.login is None:
        return False
    passed, login = request.client.login
    if passed != credentials or login.address != request.address or (customer := logins.current(login)) is None:
        return False
    request.login, request.customer, request.generation, request.name = login, customer, login.generation, customer.name
    return True


def confirm_login(logins: Logins, request: Request) -> Customer:
    """The customer's entry as it is now. Ask after any wait, such as that for the body. Raises Problem."""
    if (customer := logins.current(request.login)) is None:
        raise Problem(401, "unauthorized", WRONG_LOGIN)
    return customer


async def log_in(logins: Logins, request: Request, name: bytes, password: bytes, credentials: object = None) -> None:
    """Raises Problem."""
    credentials = credentials or (name, password)
    if is_logged_in(logins, request, credentials):
        return
    request.name = name.decode(errors="replace")
    try:
        login = await logins.authenticate(request.name, password, request.address)
    except TooManyLogins:
        raise Problem(429, "too_many_logins", "Too many logins have failed.", retry_after_s=5) from None
    if login is None:
        raise Problem(401, "unauthorized", WRONG_LOGIN)
    request.login, request.customer, request.generation = login, login.customer, login.generation
    request.client.login, request.client.account = (credentials, login), login.customer.name


async def log_in_by_basic(logins: Logins, request: Request) -> None:
    """For a dialect that names the header `authorization`. Raises Problem."""
    authorization = request.headers.get(b"authorization", b"")
    scheme, _, token = authorization.partition(b" ")
    try:
        name, colon, password = base64.b64decode(token).partition(b":")
    except ValueError:
        colon = b""
    if scheme.lower() != b"basic" or not colon:
        raise Problem(401, "unauthorized", "Send the customer's name and password by Basic authentication.")
    await log_in(logins, request, name, password, authorization)
