"""What the HTTP server and an API dialect know of each other.

A new dialect is one module with a class that fits `Dialect`, added to the list that the node gives `HttpServer`.
It reads requests into `Submission`s, calls `admit`, and stores through the shared `Gatherer`. `native.py` is the model.
"""

from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, Protocol

from gateway.model.config import Customer


class Client:
    """The peer of one connection. `login` keeps its last good credentials, so that they are checked only once."""

    __slots__ = ("address", "login")

    def __init__(self, address: str) -> None:
        self.address = address
        self.login: tuple[bytes, Customer] | None = None


class Problem(Exception):
    """A request's failure, which its dialect spells as an answer. `code` is stable; `detail` is for people."""

    def __init__(self, status: int, code: str, detail: str, retry_after_s: int | None = None) -> None:
        super().__init__(detail)
        self.status, self.code, self.detail, self.retry_after_s = status, code, detail, retry_after_s


class Request:
    """One HTTP request. `url` is the path and query as sent; `headers` has those that a dialect named."""

    __slots__ = ("chunks", "client", "headers", "keep_alive", "method", "problem", "size", "url")

    def __init__(self, client: Client) -> None:
        self.client = client
        self.method = self.url = b""
        self.headers: dict[bytes, bytes] = {}
        self.chunks: list[bytes] = []  # of the body
        self.size = 0
        self.keep_alive = False
        self.problem: Problem | None = None  # if the server itself refuses it


class Answer(NamedTuple):
    """One HTTP response. The server adds the headers `connection` and `content-length`."""

    status: int
    body: bytes
    headers: bytes = b"content-type: application/json\r\n"


Reply = Callable[[Answer], None]
Pending = Coroutine[Any, Any, None]


class Dialect(Protocol):
    """One HTTP API: its routes, its authentication, and how it spells answers."""

    @property
    def prefixes(self) -> tuple[bytes, ...]:
        """It is given every request whose URL begins with one of these."""

    @property
    def headers(self) -> tuple[bytes, ...]:
        """The request headers that it reads, in lower case."""

    def handle(self, request: Request, reply: Reply) -> Pending | None:
        """Sees to it that `reply` is called once, or raises Problem.

        Work that must wait is returned as a coroutine, under the same contract, and the server runs it as a task.
        """

    def spell(self, problem: Problem) -> Answer:
        """The answer for a problem of its own or of the server's."""
