"""HTTP/1.1 requests as bytes, and responses from bytes. No I/O, no clock."""

from collections.abc import Iterable
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

import httptools

MAX_ANSWER_BYTES = 65_536  # of a whole response as it is sent. The rest is not read
MAX_RETRY_AFTER_S = 3600
FORM = "application/x-www-form-urlencoded"

Pairs = Iterable[tuple[str, str | bytes | int]]


class Request(NamedTuple):
    """One request to a provider. The names of `headers` are in lower case."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes = b""

    def encode(self) -> bytes:
        parts = urlsplit(self.url)
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        headers = {"host": parts.netloc, "user-agent": "heliograph", "accept-encoding": "identity"} | self.headers
        if self.method in ("POST", "PUT"):
            headers["content-length"] = str(len(self.body))
        # Names are case-insensitive, but small servers often know only this spelling.
        lines = [f"{self.method} {target} HTTP/1.1", *(f"{name.title()}: {value}" for name, value in headers.items())]
        return "\r\n".join([*lines, "", ""]).encode("ascii") + self.body


class Response(NamedTuple):
    """A provider's answer. `body` may be only its beginning. The names of `headers` are in lower case."""

    status: int
    headers: dict[str, str]
    body: bytes = b""

    def retry_after_s(self, now_ms: int) -> float:
        """What Retry-After asks for, in either of its forms, or 0."""
        value = self.headers.get("retry-after", "").strip()
        if not value:
            return 0
        try:
            seconds = float(value) if value.replace(".", "", 1).isdecimal() else self._seconds_until(value, now_ms)
        except (ValueError, OverflowError):
            return 0
        return max(0, min(seconds, MAX_RETRY_AFTER_S))

    def _seconds_until(self, date: str, now_ms: int) -> float:
        # By the provider's own clock if it gives that, as ours may differ.
        sent = self.headers.get("date")
        now_s = parsedate_to_datetime(sent).timestamp() if sent else now_ms / 1000
        return parsedate_to_datetime(date).timestamp() - now_s


def form(pairs: Pairs) -> str:
    return urlencode(list(pairs), quote_via=quote)


def with_query(url: str, pairs: Pairs) -> str:
    query = form(pairs)
    return url + ("&" if "?" in url else "?") + query if query else url


class NotHttp(ValueError):
    """What came back is no HTTP response."""


class ResponseReader:
    """Reads the response to one request. Once `is_done`, `response` has all that will be read of it."""

    def __init__(self, method: str) -> None:
        self.is_done = False
        self.is_reusable = False  # the connection can take another request
        self._is_head = method == "HEAD"
        self._parser = httptools.HttpResponseParser(self)
        self._room = MAX_ANSWER_BYTES
        self._status = 0
        self._headers: dict[str, str] = {}
        self._chunks: list[bytes] = []

    @property
    def response(self) -> Response | None:
        """None until the head is whole."""
        return Response(self._status, self._headers, b"".join(self._chunks)) if self._status else None

    def feed(self, data: bytes) -> None:
        """Raises NotHttp, but only before a head has been read: a status stands, whatever follows it."""
        allowed, self._room = data[: self._room], max(0, self._room - len(data))
        try:
            self._parser.feed_data(allowed)
            broken = not self._room
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            broken = True
        if broken:
            self.is_done, self.is_reusable = True, False
            if not self._status:
                raise NotHttp("its answer is not HTTP" if self._room else "its answer's headers are too long")

    def on_message_begin(self) -> None:
        self.is_reusable = False  # if this is a second response, it must not be taken for the next request's

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._status:
            self._headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        if self._status:
            return
        if (status := self._parser.get_status_code()) < 200:  # an interim response, such as 100 Continue
            self._headers = {}
        else:
            self._status, self.is_done = status, self._is_head

    def on_body(self, body: bytes) -> None:
        if not self.is_done:
            self._chunks.append(body)

    def on_message_complete(self) -> None:
        if self._status and not self.is_done:
            self.is_done, self.is_reusable = True, self._parser.should_keep_alive()
