"""A customer's HTTP server on loopback, with addresses that work and addresses that do not."""

import asyncio
import json
import re
from collections import Counter

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"
ANSWERS = {
    "ok": OK,
    "hang": b"",
    "fail": OK.replace(b"200", b"500"),
    "gone": OK.replace(b"200", b"410"),
    "busy": OK.replace(b"200 OK", b"429 No\r\nRetry-After: 120"),
    "continue": b"HTTP/1.1 100 Continue\r\n\r\n" * 4000,
    "stream": b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n" + b"1\r\na\r\n" * 20_000,
}


class Hooks(asyncio.Protocol):
    """It answers by the word in the address: `hang`, `fail`, `continue`, `stream`, `gone` or `busy`; else 200."""

    def __init__(self, server):
        self.server, self.data = server, b""

    def connection_made(self, transport):
        self.transport = transport
        self.server.open.add(transport)
        self.server.most_open = max(self.server.most_open, len(self.server.open))

    def connection_lost(self, exc):
        self.server.open.discard(self.transport)

    def data_received(self, data):
        self.data += data
        head, _, body = self.data.partition(b"\r\n\r\n")
        if not body.endswith(b"}"):
            return
        self.data, line = b"", head.decode().partition("\r\n")[0]
        word = (re.search("hang|fail|continue|stream|gone|busy", line) or ["ok"])[0]
        self.server.calls[word] += 1
        word = self.server.instead.get(word, word)
        if word == "ok":
            self.server.taken.append(json.loads(body)["id"])
        self.transport.write(ANSWERS[word])


class HookServer:
    def __init__(self, host="127.0.0.1"):
        self._host = host
        self.open, self.most_open, self.calls, self.taken, self.instead = set(), 0, Counter(), [], {}

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(lambda: Hooks(self), self._host, 0, backlog=1000)
        self.url = f"http://{self._host}:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for transport in list(self.open):
            transport.abort()
