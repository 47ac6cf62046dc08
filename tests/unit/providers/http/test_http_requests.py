"""What each kind of HTTP provider is sent, and what it makes of the answers."""

import json
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

import pytest

from gateway.model.records import Part
from gateway.model.templates import Unfit
from gateway.providers.http.wire import MAX_ANSWER_BYTES, NotHttp, Response, ResponseReader
from gateway.providers.transport import CannotCarry
from gateway.text import alphabets
from tests.unit.builders import HANDSET, NOW_MS, message
from tests.unit.providers.http.entries import PASSWORD, TOKEN, api, entry, fields, rendered, requests

HOSTILE = 'a&to=1 +%41 "}, "to": "2\\ </t><to>3</to> \'{password}\' ?#/\r\n\té😀'
BINARY = {"data": b"\0\xff&", "coding": alphabets.BINARY}
WITH_PORTS = {"parts": (Part(("m1",), b"\xff", elements=bytes.fromhex("05040b8423f0")),), "coding": alphabets.BINARY}


def text(words, **keys):
    data, coding = alphabets.encode(words)
    return message(data=data, coding=coding, **keys)


def utf8(value):
    return value.encode("latin-1").decode()


@pytest.mark.parametrize(
    ("keys", "read"),
    [
        ({"body": '{"to": "{to}", "t": "{text}"}'}, lambda r: json.loads(r.body)["t"]),
        ({"body": '{"\\"": 1, "to": [{to}], "t": {text}}'}, lambda r: json.loads(r.body)["t"]),
        ({"body": '<m to="{to}"><t>{text}</t></m>', "body_type": "xml"}, lambda r: ElementTree.XML(r.body)[0].text),
        ({"body": "<m t='{text}'>{to}</m>", "body_type": "xml"}, lambda r: ElementTree.XML(r.body).get("t")),
        ({"body": "to={to}&t={text}", "body_type": "form"}, lambda r: utf8(fields(r)["t"])),
        ({"body": "", "parameters": {"to": "{to}", "t": "{text}"}}, lambda r: utf8(fields(r)["t"])),
        ({"body": "", "method": "GET", "url": "http://a/?to={to}&t={text}"}, lambda r: utf8(fields(r)["t"])),
        ({"body": "", "url": "http://a/{to}/{text}"}, lambda r: unquote(urlsplit(r.url).path.split("/")[2])),
    ],
)
def test_a_text_stays_text_wherever_the_description_puts_it(keys, read):
    [request] = requests("http", text(HOSTILE), **keys)
    assert read(request) == HOSTILE
    assert request.encode().partition(b"\r\n\r\n")[2] == request.body


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"headers": {"X-Text": "{text}"}}, "a\r\nX-Admin: 1"),
        ({"url": "http://a/{text}/send"}, ".."),
        ({"body": "<m>{to}{text}</m>", "body_type": "xml"}, "\f"),
    ],
)
def test_a_text_that_its_place_cannot_hold_is_not_sent(keys, words):
    with pytest.raises(Unfit):
        requests("http", text(words), **keys)


def test_outside_quotes_a_placeholder_is_a_whole_json_value():
    [request] = requests("http", text("я" * 71), body='{"v": [{to_plus}, {unicode}, {segments}], "t": {text}}')
    assert json.loads(request.body)["v"] == [f"+{HANDSET}", True, 2]


def test_kannel_gets_each_segment_with_its_header_and_an_address_for_its_receipt():
    first, second = map(fields, requests("kannel", text("€" * 81, message_class=0), parameters={"smsc": "modem"}))
    assert utf8(first.pop("password")) == PASSWORD
    assert (utf8(first.pop("text")), utf8(second["text"]), second["udh"]) == ("€" * 76, "€" * 5, "\5\0\3\7\2\2")
    assert first == {
        "username": "us", "from": "Clinic", "to": f"+{HANDSET}", "coding": "0", "charset": "UTF-8", "mclass": "0",
        "udh": "\5\0\3\7\2\1", "smsc": "modem", "dlr-mask": "23",
        "dlr-url": f"https://sms.example/providers/acme/{TOKEN}/receipts?reference=ref1&type=%d&answer=%A",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("kind", "sent", "expected"),
    [
        ("kannel", text("я"), {"text": "\4O", "coding": "2"}),
        ("kannel", message(**WITH_PORTS), {"text": "\xff", "coding": "1", "udh": "\6\5\4\x0b\x84#\xf0"}),
        (
            "kannel",
            text("a", explicit_validity=True, scheduled_at=NOW_MS + 61_000),
            {"validity": "60", "deferred": "2"},
        ),
        ("jasmin", text("a&b"), {"content": "a&b", "coding": "0", "to": HANDSET, "dlr-level": "3"}),
        ("jasmin", text("я"), {"hex-content": "044f", "coding": "8"}),
        ("jasmin", message(**BINARY), {"hex-content": "00ff26", "coding": "4"}),
        ("jasmin", message(data=b"\xef", coding=alphabets.CYRILLIC), {"hex-content": "044f", "coding": "8"}),
        ("twilio", text("a&b", source="15550100123"), {"Body": "a&b", "From": "+15550100123", "To": f"+{HANDSET}"}),
        ("twilio", text("a", explicit_validity=True, expires_at=NOW_MS + 10**8), {"ValidityPeriod": "36000"}),
    ],
)
def test_each_kind_spells_a_message_in_its_own_way(kind, sent, expected):
    [request] = requests(kind, sent)
    assert expected.items() <= fields(request).items()


@pytest.mark.parametrize(
    ("kind", "sent", "segments"),
    [
        ("twilio", text("a" * 160), [1]),
        ("twilio", text("a" * 307), [3]),
        ("twilio", text("я" * 71), [2]),
        ("twilio", message(data=("a" * 100).encode("utf-16-be"), coding=alphabets.UCS2), [1]),
        ("http", text("€" * 153), [3]),
        ("jasmin", text("€" * 153), [2]),
        ("kannel", text("a" * 307), [1, 1, 1]),
    ],
)
def test_a_call_counts_as_the_segments_that_the_provider_will_make(kind, sent, segments):
    assert [sms.segments for sms in rendered(entry(kind), sent)] == segments


@pytest.mark.parametrize(
    ("provider", "sent", "why"),
    [
        (entry("twilio"), message(**BINARY), "binary data"),
        (entry("twilio"), text("a", message_class=0), "a flash message"),
        (entry("twilio"), text("a" * 1601), "1,600 characters"),
        (entry("twilio"), text("a", scheduled_at=NOW_MS + 1), "a scheduled time"),
        (entry("jasmin"), text("a" * 766), "at most 5 segments"),
        (entry("jasmin"), message(**WITH_PORTS), "a user data header"),
        (entry("kannel"), text("a", tlvs=((0x020B, b"\0\1"),)), "ports in TLVs"),
        (entry("kannel"), message(coding=0xC8), "this data coding"),
        (entry("http", carries=["long"]), text("я"), "outside the GSM alphabet"),
        (entry("http", carries=["unicode"]), text("a" * 161), "more than one segment"),
    ],
)
def test_what_a_kind_cannot_carry_is_never_sent_as_something_else(provider, sent, why):
    with pytest.raises(CannotCarry, match=why):
        rendered(provider, sent)


@pytest.mark.parametrize(
    ("kind", "status", "body", "expected"),
    [
        ("kannel", 202, "3: Queued for later delivery", {"meaning": "accepted", "id": ""}),
        ("kannel", 200, "<html>It works!", {"meaning": "unanswered"}),
        ("kannel", 403, "Authorization failed for sendsms", {"meaning": "bad_login"}),
        ("kannel", 403, "Not routable. Do not try again.", {"meaning": "refused"}),
        ("kannel", 503, "Temporal failure, try again later.", {"meaning": "unavailable"}),
        ("jasmin", 200, 'Success "a-1"', {"meaning": "accepted", "id": "a-1"}),
        ("jasmin", 403, 'Error "User throughput exceeded"', {"meaning": "throttled"}),
        ("jasmin", 403, 'Error "Authentication failure for username:us"', {"meaning": "bad_login"}),
        ("jasmin", 403, 'Error "Cannot charge submit_sm"', {"meaning": "unavailable"}),
        ("jasmin", 412, 'Error "No route found"', {"meaning": "refused", "error": "provider_refused"}),
        ("twilio", 201, '{"sid": "SM1", "num_segments": "2"}', {"meaning": "accepted", "id": "SM1", "segments": 2}),
        ("twilio", 201, '{"sid": "SM1", "num_segments": "9999"}', {"segments": 0}),
        ("twilio", 201, "[]", {"meaning": "unanswered"}),
        ("twilio", 400, '{"code": 21211}', {"meaning": "refused", "error": "invalid_destination"}),
        ("twilio", 429, "", {"meaning": "throttled"}),
        ("http", 200, '{"messages": [{"id": 12345678901234567890123}]}', {"id": "12345678901234567890123"}),
        ("http", 200, '{"messages": []}', {"meaning": "unanswered"}),
        ("http", 302, "", {"meaning": "unavailable"}),
        ("http", 500, "", {"meaning": "retry"}),
        ("http", 504, "", {"meaning": "unanswered"}),
    ],
)
def test_what_an_answer_means(kind, status, body, expected):
    assert expected.items() <= api(kind).read_answer(Response(status, {}, body.encode()))._asdict().items()


def test_the_first_rule_that_fits_decides():
    rules = [
        {"status": "2xx", "when": "error.code == '6'", "means": "refused"},
        {"pattern": "^ERR 7", "means": "refused", "error": "barred"},
        {"status": "400, 409", "means": "retry"},
    ]
    made = api(
        "http", answers=rules, errors={"6": "filtered"}, answer={"id": {"pattern": r"OK (\w+)"}, "code": "error.code"}
    )
    answers = [(200, b'{"error": {"code": "6"}}'), (400, b"ERR 7"), (409, b""), (200, b"OK x1")]
    readings = [made.read_answer(Response(status, {}, body)) for status, body in answers]
    assert [reading.meaning for reading in readings] == ["refused", "refused", "retry", "accepted"]
    assert (readings[0].error, readings[1].error, readings[3].id) == ("filtered", "barred", "x1")


@pytest.mark.parametrize("echo", [PASSWORD, "no route for /send?password=s3cret%20", TOKEN])
def test_an_answer_that_echoes_the_request_is_not_quoted(echo):
    made, response = api("kannel"), Response(400, {}, echo.encode())
    assert made.explain(response, made.read_answer(response)) == "HTTP 400 Bad Request"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "Thu, 01 Jan 2026 12:00:30 GMT"}, 30),
        ({"retry-after": "Thu, 01 Jan 2026 09:00:30 GMT", "date": "Thu, 01 Jan 2026 09:00:10 GMT"}, 20),
        ({"retry-after": "9" * 400}, 3600),
        *[({"retry-after": value}, 0) for value in ("-1", "nan", "soon", "Thu, 01 Jan 1970 00:00:00 GMT")],
    ],
)
def test_retry_after_is_read_in_both_forms_and_bounded(headers, seconds):
    assert Response(429, headers).retry_after_s(NOW_MS) == seconds


def test_an_endless_answer_is_cut_off_and_its_status_stands():
    reader = ResponseReader("POST")
    reader.feed(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 202 OK\r\ntransfer-encoding: chunked\r\n\r\n")
    reader.feed(b"2\r\nab\r\n" * MAX_ANSWER_BYTES)
    assert (reader.is_done, reader.is_reusable, reader.response.status) == (True, False, 202)
    assert len(reader.response.body) < MAX_ANSWER_BYTES
    with pytest.raises(NotHttp, match="headers are too long"):
        ResponseReader("POST").feed(b"HTTP/1.1 200 OK\r\nx: " + b"a" * MAX_ANSWER_BYTES)


def test_a_second_response_is_never_taken_for_the_next_requests():
    reader = ResponseReader("POST")
    reader.feed(b"HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\naHTTP/1.1 500 No\r\ncontent-length: 1\r\n\r\nb")
    assert (reader.response.status, reader.response.body, reader.is_reusable) == (200, b"a", False)
