"""A stream of HTTP requests reads the same however it is cut into reads, and nothing but a Problem refuses it."""

from gateway.ingress.http.dialect import Client, Problem
from gateway.ingress.http.framing import RequestReader

BODY_LIMIT = 200
SEEDS = [
    b"\x04" + b"POST /?a HTTP/1.1\r\ncontent-length: 1\r\n\r\nx" * 3,
    b"\x05GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n\r\nGET http://u@a:1?b HTTP/1.0\r\nconnection: keep-alive\r\n\r\n",
    b"\x01POST /v1/messages HTTP/1.1\r\ncontent-length: 002\r\nexpect: 100-continue\r\n\r\n{}",
    b"\x03POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n2;a=b\r\n{}\r\n0\r\nx-a: b\r\n\r\n",
    b"\x07POST / HTTP/1.1\r\nconnection: upgrade\r\nupgrade: h2c\r\ncontent-length: 1\r\n\r\nxGET / HTTP/1.1\r\n\r\n",
    b"\x02CONNECT a:443 HTTP/1.1\r\n\r\nPRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    b"\x02GET / HTTP/1.1\n\nGET /\r\n\r\n",
    b"\x02CONNECT a\n\r\nPRI b\r\n\r\n",
]


def read(stream, size):
    reader, seen, has_head = RequestReader(Client("192.0.2.1"), frozenset((b"host",))), [], False
    try:
        for start in range(0, len(stream), size):
            reader.buffer += stream[start : start + size]
            while has_head := has_head or reader.read_head():
                reader.check_length(BODY_LIMIT)
                if not reader.read_body(BODY_LIMIT):
                    break
                request, has_head = reader.request, False
                assert len(request.body) <= BODY_LIMIT
                seen.append((request.method, request.url, request.headers, request.body, reader.keep_alive))
                reader.next_request()
    except Problem as problem:
        seen.append(problem.status)
    return seen


def run(data):
    if len(data) > 1:
        assert read(data[1:], data[0] + 1) == read(data[1:], len(data))
