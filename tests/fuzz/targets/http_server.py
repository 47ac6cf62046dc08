"""The whole HTTP server with the native API: no bytes give a 500, or leave a request without an answer.

The first byte says whether the rest is a stream of requests, a body or a query, so that those are reached more often.
"""

import asyncio
import atexit
import functools
import json
import re
import tempfile
from pathlib import Path

from gateway.ingress import logins
from gateway.ingress.sharing import Allowance
from tests.unit.ingress.servers import GOOD, Servers, post, request

_FULL = GOOD | {"validity": 60, "class": "bulk", "callback": "https://a.example:1/r", "flash": True}
_FULL |= {"to": "07700 900123", "text": "It’s €5 😀", "transliterate": True, "tlvs": {"0x1400": "hex:0A", "5121": "a"}}
SEEDS = [
    b"\0" + post() + request("GET", "/v1/messages/" + "0" * 32) + request("HEAD", "http://a/readyz", login=None),
    b"\0"
    + post(to="44100").replace(b"content-length", b"idempotency-key: 1\r\nexpect: 100-continue\r\ncontent-length"),
    b"\0" + request("PUT", "/v1/messages", transfer_encoding="chunked").replace(b"content-length", b"x") + b"0\r\n\r\n",
    b"\1" + json.dumps(_FULL, ensure_ascii=False).encode(),
    b"\2" + json.dumps({"messages": [_FULL | {"from": "+44 (0)20 7946 0000", "callback": "http://[::1]"}]}).encode(),
    b"\3number=%2B44+7700+900123&status=sent&since=2026-01-31T12:00:00+01:00&until=9999-12-31&cursor=1-a&limit=5",
]
_SHAPES = (
    lambda data: data,
    lambda data: request("POST", "/v1/messages", data),
    lambda data: request("POST", "/v1/messages/batch", data),
    lambda data: request("GET", "/v1/messages?QUERY").replace(b"QUERY", data),
)


class Wire(asyncio.Transport):
    """A socket that keeps what is written to it."""

    def __init__(self):
        super().__init__({"peername": ("192.0.2.1", 1)})
        self.written, self.closed = b"", asyncio.Event()

    def write(self, data):
        self.written += data

    def close(self):
        self.closed.set()

    def is_closing(self):
        return self.closed.is_set()

    def can_write_eof(self):
        return False

    def pause_reading(self):
        pass

    def resume_reading(self):
        pass


@functools.cache
def _node():
    folder, loop = tempfile.TemporaryDirectory(), asyncio.new_event_loop()
    atexit.register(folder.cleanup)
    atexit.register(loop.close)
    servers = Servers(Path(folder.name))
    servers.configure(country="GB")
    loop.run_until_complete(servers.smpp.logins.authenticate("clinic", b"secret", "192.0.2.1"))
    servers.smpp.logins._hash_s = 0
    return loop, servers


async def _answers(servers, stream):
    # Each input starts with a clean record, or wrong logins and other refusals would be slowed.
    servers.smpp.logins._penalties = servers.smpp.logins._penalties_of_unknown = logins.Penalties()
    servers.http._shared.unproductive = servers.lookups._allowance = Allowance(percent=100, burst_s=100)
    servers.writer.writes.clear()
    connection, wire = servers.http.accept(), Wire()
    connection.connection_made(wire)
    while stream:
        buffer = connection.get_buffer(-1)
        piece, stream = stream[: len(buffer)], stream[len(buffer) :]
        buffer[: len(piece)] = piece
        connection.buffer_updated(len(piece))
    connection.eof_received()
    await wire.closed.wait()
    connection.connection_lost(None)
    return wire.written


def run(data):
    if data:
        (loop, servers), shape = _node(), data[0] % len(_SHAPES)
        answers = loop.run_until_complete(_answers(servers, _SHAPES[shape](data[1:])))
        assert not re.search(rb"HTTP/1\.1 500 [\w ]+\r\n", answers)
        assert answers or shape == 0
