"""Whatever an HTTP provider answers or calls with, reading it raises nothing, and gives records that can be stored."""

from gateway.model.config import Provider
from gateway.model.conversion import text_of
from gateway.model.records import Reported, encode
from gateway.providers.http.incoming import Callback
from gateway.providers.http.kinds import KINDS
from gateway.providers.http.wire import NotHttp, ResponseReader
from gateway.providers.transport import Reply

NOW_MS = 1_767_268_800_000
PASSWORD = "unguessable-password"
_LOGIN = {"name": "p", "url": "http://127.0.0.1:1", "username": "u", "password": PASSWORD, "callback_url": "http://b"}
_DESCRIBED = {
    "receipt_ids": "hex-to-decimal",
    "body": '{"to": {to}, "text": {text}}',
    "answer": {"id": "m[0].id || id", "code": {"pattern": r"ERR (\d+)?"}, "segments": "sum(m[].n)"},
    "answers": [{"when": "m[?n > `1` || contains(id, 'x')] | max_by(@, &n)", "means": "refused"}],
    "reply": {"from": "from", "to": "to", "text": {"path": "text", "pattern": "(?s).*"}},
}
APIS = [
    KINDS[kind](Provider(kind=kind, **_LOGIN, **keys), "token")
    for kind, keys in [
        ("kannel", {}),
        ("jasmin", {}),
        ("twilio", {"country": "GB"}),
        ("http", _DESCRIBED | {"receipt": {"id": "id", "state": "s", "code": "c", "to": "to"}}),
        ("http", _DESCRIBED | {"receipt": {"each": "m", "id": "id", "state": "s"}}),
    ]
]
# The first octet chooses the API, and the second an answer, a receipt or a reply.
SEEDS = [
    b"\0\0HTTP/1.1 202 OK\r\ncontent-length: 24\r\n\r\n0: Accepted for delivery",
    b'\1\0HTTP/1.1 100 C\r\n\r\nHTTP/1.0 403 No\r\n\r\nError "User throughput exceeded"',
    b'\2\0HTTP/1.1 201 C\r\ntransfer-encoding: chunked\r\n\r\n1e\r\n{"sid":"S","num_segments":"2"}\r\n0\r\n\r\n',
    b"\2\0HTTP/1.1 429 S\r\ndate: 1 Jan 2026 12:00 +0100\r\nretry-after: Thu, 01 Jan 2026 12:00:30 GMT\r\n\r\n",
    b'\3\0HTTP/1.1 200 OK\r\nretry-after: 1.5\r\n\r\n{"m": [{"id": "a", "n": 2}, {"id": 1e400, "n": "x"}]}',
    b"\0\1reference=r&type=2&answer=id%3A1+stat%3AEXPIRED+err%3A001+NACK/0x0000000b\n",
    b"\0\2from=%2B447700900123&to=80&coding=2&udh=%05%00%03%01%02%01&data=%04O\n",
    b"\1\1\nid=12&message_status=ESME_ROK&err=ND",
    b"\1\2\nfrom=1&to=2&content=a&binary=044f&coding=%08",
    b"\2\1\nMessageSid=S&MessageStatus=failed&ErrorCode=30005&To=07700900123",
    b"\2\2\nFrom=+447700900123&To=80&Body=%F0%9F%98%80",
    b'\3\2to=80\n{"from": 447700900123, "text": "\\ud83d\\ude00"}',
    b'\4\1\n{"m": [{"id": 1, "s": true}, "id", {"s": "sent"}]}',
]


def read(stream, size):
    reader = ResponseReader("POST")
    try:
        for start in range(0, len(stream), size):
            if not reader.is_done:
                reader.feed(stream[start : start + size])
    except NotHttp:
        return None
    return reader.response


def check_answer(api, stream):
    response, in_pieces = read(stream, len(stream) or 1), read(stream, 7)
    assert (response and response.status) == (in_pieces and in_pieces.status)
    if response:
        reading = api.read_answer(response)
        said = api.explain(response, reading)
        assert 0 <= response.retry_after_s(NOW_MS) <= 3600
        assert 0 <= reading.segments <= 255
        assert said.isprintable()
        assert len(said) < 400
        assert PASSWORD not in said


def check_callback(api, callback):
    assert api.is_signed(callback, callback.query) == (api.provider.kind != "twilio")
    for arrival in api.read_callback(callback, NOW_MS):
        if isinstance(arrival, Reported):
            assert arrival.key
            assert f"{arrival.key}{arrival.original}{arrival.recipient}".isprintable()
        elif isinstance(arrival, Reply):
            (text_of(arrival.message) or "").encode()
        encode(arrival)


def run(data):
    if len(data) > 2:
        api, what, (query, _, body) = APIS[data[0] % len(APIS)], data[1] % 3, data[2:].partition(b"\n")
        if what == 0:
            check_answer(api, data[2:])
        else:
            check_callback(api, Callback(subject="receipts" if what == 1 else "replies", query=query, body=body))
