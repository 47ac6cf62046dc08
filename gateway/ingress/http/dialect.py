"""What the HTTP server and an API dialect know of each other.

A new dialect is one module with a class that fits `Dialect`, added to the list that the node gives `HttpServer`.
It logs its client in through `authentication.py`, reads requests into `Submission`s, calls `admit`, and stores through
the shared `Gatherer`. `native.py` is the model.

A request comes to its dialect twice: to `screen` with its head alone, and to `handle` with its body.
"""

from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, Protocol

from gateway.ingress.logins import Login
from gateway.model.config import Customer

MAX_BODY_BYTES = 1_000_000  # from a client that has logged in
SMALL_BODY_BYTES = 32_768  # the most that a dialect may take from a stranger, as when the login is in a form


class Client:
    """The peer of one connection.

    `account` names whoever last proved who they are on it, and is None for a stranger. The server shares out its
    time, memory and connections by account. A customer's is its name; any other must hold a space, as "provider acme".
    `login` keeps the last good credentials, with the login that they gave, so that they are checked only once.
    """

    __slots__ = ("account", "address", "login")

    def __init__(self, address: str) -> None:
        self.address = address
        self.account: str | None = None
        self.login: tuple[object, Login] | None = None


class Problem(Exception):
    """A request's failure, which its dialect spells as an answer. `code` is stable; `detail` is for people."""

    def __init__(self, status: int, code: str, detail: str, retry_after_s: int | None = None) -> None:
        super().__init__(detail)
        self.status, self.code, self.detail, self.retry_after_s = status, code, detail, retry_after_s


class Request:
    """One HTTP request. `url` is the path and query as sent; `headers` has those that a dialect named.

    Requests with the same head may share their `headers`, so a dialect must not change them.
    """

    __slots__ = (
        "address", "body", "client", "cost_s", "customer", "generation", "headers", "login", "method", "name", "path",
        "public", "url",
    )  # fmt: skip

    # Set by a login:
    login: Login
    customer: Customer
    generation: int  # tells the customer from a removed one of the same name

    def __init__(self, client: Client) -> None:
        self.client = client
        self.address = client.address  # of the request's sender, which a trusted balancer may have forwarded
        self.method = self.url = self.path = b""
        self.headers: dict[bytes, bytes] = {}
        self.name = ""  # that its login gave, whether or not it passed
        self.body = b""  # empty until `screen` has passed the request
        self.public = False  # set by `screen` for a route that needs no login
        self.cost_s = 0.0  # of the event loop's time

    def charge(self, seconds: float) -> None:
        """A dialect need only tell of the work that it does in a task."""
        self.cost_s += seconds

    @property
    def query(self) -> bytes:
        return self.url.partition(b"?")[2]


class Answer(NamedTuple):
    """One HTTP response. The server adds the headers `date`, `connection` and `content-length`."""

    status: int
    body: bytes
    headers: bytes = b"content-type: application/json\r\n"


Reply = Callable[[Answer], None]
Pending = Coroutine[Any, Any, None]
Screening = Coroutine[Any, Any, int]


class Dialect(Protocol):
    """One HTTP API: its routes, its authentication, and how it spells answers.

    `screen` and `handle` may each be a coroutine function. One that is not needs no task, and can still return a
    coroutine for the requests that must wait. Neither may hold the event loop for more than a few milliseconds.
    """

    @property
    def prefixes(self) -> tuple[bytes, ...]:
        """It is given every request whose URL begins with one of these."""

    @property
    def headers(self) -> tuple[bytes, ...]:
        """The request headers that it reads, in lower case."""

    def screen(self, request: Request) -> int | Screening:
        """Judges a request by its head. Gives the most bytes of body that it will take, or raises Problem.

        It checks the login if the head carries one. If not, it gives at most `SMALL_BODY_BYTES`.
        """

    def handle(self, request: Request, reply: Reply) -> Pending | None:
        """Sees to it that `reply` is called once, or raises Problem."""

    def spell(self, problem: Problem) -> Answer:
        """The answer for a problem of its own or of the server's."""
