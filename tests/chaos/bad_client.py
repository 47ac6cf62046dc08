"""A client that sends a test's own nodes every kind of request that their limits exist for.

It runs as a process of its own, so that its work cannot be mistaken for the gateway's delays:

    python -m tests.chaos.bad_client SECONDS NAME:PASSWORD SMPP_PORT:HTTP_PORT...

The ports are on 127.0.0.1. No message of its is acceptable. It prints, as JSON, what each kind of request was answered.
"""

import asyncio
import base64
import contextlib
import json
import re
import secrets
import struct
import sys
from collections import Counter, defaultdict

import uvloop

MAX_STREAM_BYTES = 200_000_000
IDLE_CONNECTIONS = 300
_PATIENCE_S = 15
_CHUNKED = "transfer-encoding: chunked\r\n"
_MARKS = "\u0301" * 40_000 + "\u0316" * 40_000
_MESSAGE = {"from": "Neighbour", "to": "+44 (0)7700 900-123", "text": "hello"}
_NO_ROUTE = _MESSAGE | {"to": "+33612345678"}


def _head(headers, login=None, line="POST /v1/messages"):
    authorization = f"authorization: Basic {base64.b64encode(login.encode()).decode()}\r\n" if login else ""
    return f"{line} HTTP/1.1\r\nhost: gateway\r\n{authorization}{headers}\r\n".encode()


def _post(login, body, path="/v1/messages"):
    body = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
    return _head(f"connection: close\r\ncontent-length: {len(body)}\r\n", login, f"POST {path}") + body


def http_requests(login):
    """name -> the first bytes, what follows them without end, and the statuses that are right."""
    batch = "/v1/messages/batch"
    marked, long = _MESSAGE | {"text": _MARKS[20_000:60_000], "transliterate": True}, _MESSAGE | {"text": "€" * 15_000}
    lookups = _head("", login, "GET /v1/messages?limit=500") + _head("", login, f"GET /v1/messages/{'0' * 32}")
    found = {
        "endless header": (b"GET / HTTP/1.1\r\nx-a: ", b"a", {431}),
        "endless blank lines": (b"", b"\r\n", {431}),
        "huge body": (_head("content-length: 200000000\r\n", login), b" ", {413}),
        "combining marks in to": (_post(login, _MESSAGE | {"to": _MARKS}), b"", {422}),
        "combining marks in from": (_post(login, _MESSAGE | {"from": _MARKS}), b"", {422}),
        "combining marks in callback": (_post(login, _MESSAGE | {"callback": f"http://{_MARKS}"}), b"", {422}),
        "combining marks in text": (_post(login, marked), b"", {422}),
        "deep JSON": (_post(login, b'{"tlvs":' + b"[" * 900_000), b"", {400, 422}),
        "many TLVs": (_post(login, _MESSAGE | {"tlvs": dict.fromkeys(map(str, range(70_000)), "")}), b"", {422}),
        "overfull batch": (_post(login, {"messages": [{"to": "", "text": ""}] * 40_000}, batch), b"", {422}),
        "batch of slow numbers": (_post(login, {"messages": [_MESSAGE] * 999 + [_NO_ROUTE]}, batch), b"", {422}),
        "batch of long texts": (_post(login, {"messages": [long] * 20 + [_NO_ROUTE]}, batch), b"", {422}),
        "pipelined requests": (b"", _head("", line="GET /nowhere"), {404}),
        "pipelined documents": (b"", _head("", line="GET /openapi.json"), {200}),
        "pipelined metrics": (b"", _head("", line="GET /metrics"), {200}),
        "pipelined look-ups": (b"", lookups, {200, 404, 503}),
    }  # fmt: skip
    for who, credentials in (("stranger", None), ("customer", login)):
        head = _head(_CHUNKED, credentials)
        found[f"endless trailer of a {who}"] = head + b"0\r\nX-A: ", b"a", {431} if credentials else {401}
        found[f"short trailers of a {who}"] = head + b"0\r\n", b"a: b\r\n", {431} if credentials else {401}
        found[f"tiny chunks of a {who}"] = head, b"2\r\n  \r\n", {413} if credentials else {401}
    return found


async def _exchange(port, first, endless=b"", *, reads=True):
    """What the node answers until it closes, or for a second of an endless stream. Also says if all was taken."""

    async def write():
        piece = endless * (65_536 // len(endless)) if endless else b""
        writer.write(first)
        for _ in range(MAX_STREAM_BYTES // len(piece) if piece else 0):
            writer.write(piece)
            await writer.drain()
            await asyncio.sleep(0)

    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writing, answer = asyncio.create_task(write()), b""
    with contextlib.suppress(TimeoutError, ConnectionError):
        async with asyncio.timeout(_PATIENCE_S) as timeout:
            while reads and (more := await reader.read(65_536)):
                if not answer:
                    timeout.reschedule(asyncio.get_running_loop().time() + 1)
                answer += more[: 100_000 - len(answer)]
            if not reads:
                await asyncio.sleep(3)
    writing.cancel()
    await asyncio.gather(writing, return_exceptions=True)
    writer.transport.abort()
    return answer


def _statuses(answer):
    return {int(status) for status in re.findall(rb"HTTP/1\.1 (\d{3}) ", answer)}


async def pester(seconds, login, smpp, http, right, wrong):
    """Runs each kind again and again against one node, and counts the answers in `right` and `wrong`."""

    def note(name, answer, statuses):
        # A connection that is cut off while it writes may be reset before its answer is read.
        for status in _statuses(answer):
            (right if status in statuses else wrong)[name][status] += 1

    async def request(name, first, endless, statuses):
        note(name, await _exchange(http, first, endless), statuses)

    async def guess(name):
        guesses = (_exchange(http, _post(f"{name or secrets.token_hex(4)}:{n}", _MESSAGE)) for n in range(40))
        for answer in await asyncio.gather(*guesses):
            note("wrong logins", answer, {401, 429})

    async def stay_idle():
        never_whole = (_exchange(http, b"GET / HT", reads=False) for _ in range(IDLE_CONNECTIONS))
        await asyncio.gather(*never_whole, *(_exchange(smpp, b"\0", reads=False) for _ in range(IDLE_CONNECTIONS)))

    async def again_and_again(work, *arguments, **options):
        while asyncio.get_running_loop().time() < deadline:
            with contextlib.suppress(ConnectionError):
                await work(*arguments, **options)
            await asyncio.sleep(0.5)

    deadline, enquire_link = asyncio.get_running_loop().time() + seconds, struct.pack("!4I", 16, 0x15, 0, 1)
    await asyncio.gather(
        *(again_and_again(request, name, *what) for name, what in http_requests(login).items()),
        again_and_again(guess, None),
        again_and_again(stay_idle),
        again_and_again(_exchange, http, b"", _head("", line="GET /openapi.json"), reads=False),
        again_and_again(_exchange, smpp, b"", enquire_link),
        again_and_again(_exchange, smpp, b"", enquire_link, reads=False),
    )


async def main(seconds, login, *nodes):
    right, wrong = defaultdict(Counter), defaultdict(Counter)
    await asyncio.gather(*(pester(float(seconds), login, *map(int, n.split(":")), right, wrong) for n in nodes))
    print(json.dumps({"right": right, "wrong": wrong, "unanswered": sorted(http_requests(login).keys() - right)}))


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
