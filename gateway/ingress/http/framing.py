"""Cuts a connection's bytes into requests, and counts every byte against a limit. No I/O, no clock.

httptools (llhttp) parses the heads. It cannot stop within the bytes that it is fed, so it is given one head at a time,
and the bodies are framed here, once a dialect has said how much it will take.
"""

import re
from typing import NamedTuple
from urllib.parse import quote_from_bytes

import httptools

from gateway.ingress.http.dialect import Client, Problem, Request

MAX_HEAD_BYTES = 16_384  # also for the trailers of a chunked body
MAX_FRAMING_BYTES = 262_144  # of one body's chunk sizes and extensions, or its dialect's limit if that is less

_MAX_KEPT_HEAD_BYTES = 1024
_BLANK_LINES = re.compile(rb"[\r\n]*")
_ABSOLUTE_FORM = re.compile(rb"https?://(?:[^/?#]*@)?([^/?#]*)/?", re.IGNORECASE)
_ASCII = bytes(range(128))
_QUERY = re.compile(rb"[!-~]*")
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,16})[ \t]*(?:;[^\x00-\x08\x0a-\x1f]*)?")
_TRAILER = re.compile(rb"[!-9;-~]+:[^\x00-\x08\x0a-\x1f]*")
_FRAMING_HEADERS = frozenset((b"content-length", b"transfer-encoding", b"expect"))
_LIST_HEADERS = frozenset((b"transfer-encoding", b"x-forwarded-for"))  # several lines make one list (RFC 9110, 5.3)


def _invalid(detail: str = "This is not a valid HTTP/1.1 request.") -> Problem:
    return Problem(400, "invalid_http", detail)


def _too_large(what: str, limit: int, status: int = 413) -> Problem:
    return Problem(status, "too_large", f"{what} {limit} bytes.")


class _Head(NamedTuple):
    """A head and what was read from it. A client that keeps its connection mostly sends the same one again."""

    text: bytearray
    method: bytes
    url: bytes
    path: bytes
    headers: dict[bytes, bytes]
    keep_alive: bool
    length: int | None
    around_query: tuple[bytes, bytearray] | None  # of a GET: the text before its query, and after


class RequestReader:
    """One connection's requests, in turn: `read_head` until it is true, then `read_body` likewise, then `next_request`.

    The owner adds what it receives to `buffer`. A read that returns false leaves at most `MAX_HEAD_BYTES` there. After
    a Problem the stream cannot be followed further, unless `unread` says how much of a body is to be skipped.
    """

    def __init__(self, client: Client, headers: frozenset[bytes]) -> None:
        """`headers` are the names of those to keep."""
        self.buffer = bytearray()
        self._client, self._wanted = client, headers | _FRAMING_HEADERS
        self._last: _Head | None = None
        self.next_request()

    def next_request(self) -> None:
        self.request = Request(self._client)
        self.keep_alive = self.expects_continue = False
        self.unread: int | None = None  # the bytes of the body that are still to come, if that is known
        self.body_bytes = 0  # so far
        self._parser: httptools.HttpRequestParser | None = None
        self._parsed = self._heads = 0
        self._pieces: list[bytearray] = []
        self._chunks: _Chunks | None = None

    def read_head(self) -> bool:
        """Whether `request` now has its whole head. Raises Problem."""
        buffer, start, request = self.buffer, self._parsed, self.request
        if self._parser is None:
            if (last := self._last) and buffer.startswith(last.text):
                del buffer[: len(last.text)]
                _, request.method, request.url, request.path, request.headers, self.keep_alive, self.unread, _ = last
                return True
            if last and last.around_query and self._repeats_with_other_query(last, *last.around_query):
                return True
            self._parser = httptools.HttpRequestParser(self)
        # Blank lines may come before a request (RFC 9112, 2.2). They count as part of its head.
        blank = _BLANK_LINES.match(buffer) if buffer[:1] in b"\r\n" else None
        first = blank.end() if blank else 0
        found = buffer.find(b"\r\n\r\n", max(start - 3, first), MAX_HEAD_BYTES)
        self._parsed = end = found + 4 if found >= 0 else min(len(buffer), MAX_HEAD_BYTES)
        try:
            piece = buffer[start:end]
            self._parser.feed_data(piece if piece.isascii() else self._with_escaped_target(start, first, end))
        except httptools.HttpParserUpgrade:
            pass  # an offer, which a server may ignore (RFC 9110, 7.8)
        except httptools.HttpParserError:
            raise _invalid() from None
        if self._heads != (found >= 0) or (self._heads and self._has_bare_line_feed(first, end)):
            raise _invalid("The lines of a request's head must end in CRLF.")
        if found < 0:
            if len(buffer) > MAX_HEAD_BYTES:
                raise _too_large("The request's head exceeds", MAX_HEAD_BYTES, 431)
            return False
        self._parser = None  # it refers back to us
        self._interpret_head()
        if end <= _MAX_KEPT_HEAD_BYTES and not self.expects_continue:
            text, before = buffer[:end], b"GET %b?" % request.path
            around = (before, text[text.index(b" ", len(before)) :]) if text.startswith(before) else None
            head = request.method, request.url, request.path, request.headers, self.keep_alive, self.unread
            self._last = _Head(text, *head, around)
        del buffer[:end]
        return True

    def _with_escaped_target(self, start: int, first: int, end: int) -> bytes:
        """Scripts put a text into a query without escaping it. Other gateways take that, and llhttp would not."""
        line_end = self.buffer.find(b"\n", first, end)
        cut = end if line_end < 0 else max(start, line_end)
        return quote_from_bytes(self.buffer[start:cut], safe=_ASCII).encode() + self.buffer[cut:end]

    def _repeats_with_other_query(self, last: _Head, before: bytes, after: bytearray) -> bool:
        """Takes a head that differs from the last only in its query, as those do that carry a message there."""
        buffer, request = self.buffer, self.request
        query = buffer.startswith(before) and _QUERY.match(buffer, len(before), MAX_HEAD_BYTES - len(after))
        if not (query and buffer.startswith(after, end := query.end())):
            return False
        _, request.method, _, request.path, request.headers, self.keep_alive, self.unread, _ = last
        request.url = bytes(buffer[len(b"GET ") : end])
        del buffer[: end + len(after)]
        return True

    def check_length(self, limit: int) -> None:
        """Raises Problem if the head announces a body of more than `limit` bytes."""
        if self.unread is not None and self.unread > limit:
            raise _too_large("The body exceeds", limit)

    def read_body(self, limit: int) -> bool:
        """Whether `request` now has its whole body, of at most `limit` bytes. Raises Problem."""
        if self.unread is None:
            self._chunks = chunks = self._chunks or _Chunks(limit)
            whole = chunks.read(self.buffer)
            self.body_bytes = len(chunks.body)
            if whole:
                self.request.body, self.unread, self._chunks = bytes(chunks.body), 0, None
            return whole
        piece = self.buffer[: self.unread]
        del self.buffer[: self.unread]
        if len(piece) == self.unread and not self._pieces:
            self.request.body, self.unread = bytes(piece), 0
            return True
        self.unread -= len(piece)
        self.body_bytes += len(piece)
        if self._pieces and len(piece) < 1024:
            self._pieces[-1] += piece  # or a body that comes byte by byte would take 60 times its size
        else:
            self._pieces.append(piece)
        if self.unread:
            return False
        self.request.body, self._pieces = b"".join(self._pieces), []
        return True

    def skip_body(self) -> bool:
        """Drops what has come of a body of known length. Returns whether that was all of it."""
        assert self.unread is not None
        count = min(self.unread, len(self.buffer))
        del self.buffer[:count]
        self.unread -= count
        return not self.unread

    def _has_bare_line_feed(self, start: int, end: int) -> bool:
        """llhttp allows one after a request line with no version, and would then end the head before we do."""
        return self.buffer.count(b"\n", start, end) != self.buffer.count(b"\r\n", start, end)

    def _interpret_head(self) -> None:
        request, headers = self.request, self.request.headers
        if request.url[:1] != b"/" and (absolute := _ABSOLUTE_FORM.match(request.url)):
            # RFC 9112, 3.2.2: the target's authority replaces the Host header.
            request.url, headers[b"host"] = b"/" + request.url[absolute.end() :], absolute[1]
        request.path = request.url.partition(b"?")[0]
        if (coding := headers.get(b"transfer-encoding")) is None:
            # llhttp has checked that it is one number, below 2**64.
            self.unread = int(headers.get(b"content-length", b"").strip().lstrip(b"0") or 0)
        elif coding.strip().lower() != b"chunked" or b"content-length" in headers:
            raise _invalid("Send the body with a Content-Length, or with Transfer-Encoding: chunked and no other.")

    # The parser's callbacks.

    def on_url(self, url: bytes) -> None:
        self.request.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name := name.lower()) in self._wanted:
            headers = self.request.headers
            headers[name] = headers[name] + b"," + value if name in headers and name in _LIST_HEADERS else value

    def on_headers_complete(self) -> None:
        parser = self._parser
        assert parser is not None
        self._heads += 1
        self.request.method, self.keep_alive = parser.get_method(), parser.should_keep_alive()
        if wish := self.request.headers.get(b"expect"):
            self.expects_continue = wish.strip().lower() == b"100-continue" and parser.get_http_version() == "1.1"


class _Chunks:
    """A body in the chunked coding (RFC 9112, 7.1), as far as it has come. Trailers are checked and dropped."""

    def __init__(self, limit: int) -> None:
        self.body = bytearray()
        self._limit, self._max_framing = limit, min(max(limit, MAX_HEAD_BYTES), MAX_FRAMING_BYTES)
        self._framing_bytes = self._trailer_bytes = 0
        self._data_left = 0
        self._after_data = self._in_trailers = False

    def read(self, buffer: bytearray) -> bool:
        """Takes what it can from `buffer`, and returns whether the body has ended. Raises Problem."""
        while buffer:
            if self._data_left:
                data = buffer[: self._data_left]
                del buffer[: self._data_left]
                self.body += data
                self._data_left -= len(data)
                continue
            end = buffer.find(b"\r\n", 0, MAX_HEAD_BYTES)
            if end < 0:
                if len(buffer) > MAX_HEAD_BYTES:
                    raise _too_large("A chunk's first line, or a trailer, exceeds", MAX_HEAD_BYTES, 431)
                break
            line = bytes(buffer[:end])
            del buffer[: end + 2]
            if not self._in_trailers:
                self._read_framing(line)
            elif line:
                self._read_trailer(line)
            else:
                return True
        return False

    def _read_framing(self, line: bytes) -> None:
        self._framing_bytes += len(line) + 2
        if self._framing_bytes > self._max_framing:
            raise _too_large("Send larger chunks: their sizes and extensions exceed", self._max_framing)
        if self._after_data:
            self._after_data = False
            if line:
                raise _invalid("A chunk is longer than its size says.")
            return
        if not (size := _CHUNK_SIZE.fullmatch(line)):
            raise _invalid("A chunk does not begin with its size.")
        self._data_left = int(size[1], 16)
        if len(self.body) + self._data_left > self._limit:
            raise _too_large("The body exceeds", self._limit)
        self._after_data, self._in_trailers = self._data_left > 0, self._data_left == 0

    def _read_trailer(self, line: bytes) -> None:
        self._trailer_bytes += len(line) + 2
        if self._trailer_bytes > MAX_HEAD_BYTES:
            raise _too_large("The trailers exceed", MAX_HEAD_BYTES, 431)
        if not _TRAILER.fullmatch(line):
            raise _invalid("A trailer is not a header field.")
