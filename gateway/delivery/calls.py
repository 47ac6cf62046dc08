"""What a callback style is given, what it makes, and how that call ended. No I/O, no clock."""

from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from gateway.model.config import Customer


class Context(NamedTuple):
    """What a style knows beside the delivery."""

    customer: Customer
    url: str
    secret: str  # the customer's signing secret
    now_s: int
    options: str  # what follows the colon in the delivery's `callback_style`
    decrypt: Callable[[str], str]  # with the cluster's key


class Call(NamedTuple):
    """One HTTP request to a customer."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes
    reads_answer: bool = False  # the body and headers of a 2xx are wanted
    acknowledged_by: bytes = b""  # if given, a 2xx is a failure unless this is its body, white space aside


class Result(NamedTuple):
    """How a call ended. `failure` is empty after a 2xx, and `status` is 0 if no answer came."""

    failure: str
    status: int = 0
    retry_after_s: float = 0
    body: bytes = b""  # like `headers`, only if the call `reads_answer`
    headers: Mapping[str, str] = {}  # by their names in lower case
    is_cut: bool = False  # the body that was wanted is too long, or broke off, and `body` is empty
    location: str = ""  # of a redirection


def form_call(method: str, url: str, fields: Mapping[str, str | bytes]) -> Call:
    """Sends the fields as a form, or with GET after the query that the address has."""
    form = urlencode(fields)
    if method == "POST":
        return Call(method, url, {"content-type": "application/x-www-form-urlencoded"}, form.encode())
    address = url.partition("#")[0].removesuffix("?")
    return Call(method, f"{address}{'&' if '?' in address else '?'}{form}", {}, b"")
