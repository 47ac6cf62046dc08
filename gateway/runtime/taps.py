"""The points at which a node copies its traffic for `heliograph trace`.

A caller first tests `taps.ACTIVE`, which is empty while nobody traces. Copies are masked here, so no password ever
reaches Kafka. The table is global as the log and the metrics are: any connection may report to it.
"""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

from gateway.model.traces import MAX_BODY_BYTES, MAX_FRAMES_A_SECOND, Address, Frame, TraceRequest
from gateway.model.traces import Peer as Peer
from gateway.runtime.clock import monotonic
from gateway.runtime.http_masking import Masker
from gateway.smpp import constants as c
from gateway.smpp.codec import HEADER, decode_string
from gateway.smpp.masking import masked
from gateway.smpp.session import MAX_PDU_BYTES

_FRAME_OVERHEAD = 100  # about what a frame's other fields take
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
# An HTTP call has no socket of its own to show, so each gets a port that tells it from the others.
_CALL_PORTS = itertools.cycle(range(49_152, 65_536))


class Tap:
    """One trace's copies on this node, until they are taken."""

    def __init__(self, request: TraceRequest) -> None:
        self.request = request
        self._frames: list[Frame] = []
        self._skipped = 0
        self._bytes_left = request.max_bytes
        self._second, self._in_second = 0, 0

    @property
    def is_full(self) -> bool:
        return self._bytes_left <= 0

    def has_room(self) -> bool:
        """Counts one frame, as taken or as skipped. Ask before the work of masking it."""
        if (second := int(monotonic())) != self._second:
            self._second, self._in_second = second, 0
        self._in_second += 1
        room = self._in_second <= MAX_FRAMES_A_SECOND and not self.is_full
        self._skipped += not room
        return room

    def add(self, frame: Frame) -> None:
        self._bytes_left -= len(frame.data) + _FRAME_OVERHEAD
        self._frames.append(frame)

    def take(self) -> tuple[list[Frame], int]:
        """The frames since the last call, and how many were skipped."""
        taken, self._frames, self._skipped = (self._frames, self._skipped), [], 0
        return taken


ACTIVE: dict[Peer, list[Tap]] = {}


class Socket(NamedTuple):
    """The two ends of an SMPP connection, and whether we are its server."""

    client: Address
    server: Address
    we_serve: bool


class HttpCall(NamedTuple):
    """One HTTP request and its result."""

    ours: bool  # we made the request
    method: str
    url: str  # whole if it is ours, else its path and query
    headers: Iterable[tuple[str, str]] = ()
    body: bytes = b""
    status: int = 0  # 0 if no answer came
    answer_headers: Iterable[tuple[str, str]] = ()
    answer_body: bytes = b""
    failure: str = ""  # why no answer came
    took_s: float = 0
    address: str = ""  # of the client, if the request is not ours


def bind_name(stream: bytes) -> Peer | None:
    """The customer that the first bind among these PDUs names, whether or not its login will be good."""
    for pdu in _split(stream):
        if HEADER.unpack_from(pdu)[1] in c.BINDS:
            return Peer("customer", decode_string(pdu[HEADER.size :]))
    return None


def smpp(peer: Peer, socket: Socket, stream: bytes, *, sent: bool) -> None:
    """Copies the whole PDUs of `stream`, which must begin with a PDU's first octet."""
    for tap in ACTIVE.get(peer, ()):
        for pdu in _split(stream):
            if tap.has_room():
                framed = len(pdu) == HEADER.unpack_from(pdu)[0]
                data = masked(pdu, keep_text=tap.request.keep_text) if framed else pdu[:4]
                tap.add(_smpp_frame(socket, sent, data, "" if framed else "an impossible command_length"))


def smpp_note(peer: Peer, socket: Socket, note: str) -> None:
    for tap in ACTIVE.get(peer, ()):
        if tap.has_room():
            tap.add(_smpp_frame(socket, True, b"", note))


def http(peer: Peer, call: HttpCall, secrets: Sequence[str] = ()) -> None:
    """Copies a call that has ended. `secrets` are the passwords and tokens that it may hold, in clear."""
    for tap in ACTIVE.get(peer, ()):
        if tap.has_room():
            for frame in _http_frames(call, Masker(secrets, keep_text=tap.request.keep_text)):
                tap.add(frame)


def _split(stream: bytes) -> Iterator[bytes]:
    """Each whole PDU. After an impossible length, its header alone, and nothing more."""
    at = 0
    while at + HEADER.size <= len(stream):
        length = HEADER.unpack_from(stream, at)[0]
        if not HEADER.size <= length <= MAX_PDU_BYTES:
            yield stream[at : at + HEADER.size]
            return
        if at + length > len(stream):
            return
        yield stream[at : at + length]
        at += length


def _smpp_frame(socket: Socket, sent: bool, data: bytes, note: str) -> Frame:
    return Frame(
        at_us=time.time_ns() // 1000,
        protocol="smpp",
        client=socket.client,
        server=socket.server,
        from_client=sent != socket.we_serve,
        sent=sent,
        data=data,
        note=note,
    )


def _http_frames(call: HttpCall, masker: Masker) -> list[Frame]:
    url = masker.url(call.url[:MAX_BODY_BYTES])
    headers = masker.headers(call.headers)
    host = ""
    if call.ours:
        parts = urlsplit(call.url)
        host, url = parts.hostname or "", "/" + url.partition("://")[2].partition("/")[2]
        headers.insert(0, ("host", parts.netloc.rpartition("@")[2]))
    request = _http_message(f"{call.method} {url} HTTP/1.1", headers, masker.body(call.body[:MAX_BODY_BYTES]))
    answer = b""
    if call.status:
        answer = _http_message(
            f"HTTP/1.1 {call.status} {_PHRASES.get(call.status, '')}",
            masker.headers(call.answer_headers),
            masker.body(call.answer_body[:MAX_BODY_BYTES], is_answer=True),
        )
    client, now_us = (call.address, next(_CALL_PORTS)), time.time_ns() // 1000
    return [
        Frame(
            at_us=now_us - round(call.took_s * 1e6) if is_request else now_us,
            protocol="http",
            client=client,
            server=(host, 80),
            from_client=is_request,
            sent=is_request == call.ours,
            data=data,
            note="" if data else f"no answer: {call.failure}",
        )
        for is_request, data in ((True, request), (False, answer))
    ]


def _http_message(first_line: str, headers: list[tuple[str, str]], body: bytes) -> bytes:
    # Masking changes the body's length, and the body is no longer in chunks or compressed.
    replaced = ("content-length", "transfer-encoding", "content-encoding")
    lines = [first_line, *(f"{name}: {value}" for name, value in headers if name.lower() not in replaced)]
    return "\r\n".join([*lines, f"content-length: {len(body)}", "", ""]).encode(errors="replace") + body
