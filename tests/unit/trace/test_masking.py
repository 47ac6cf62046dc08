import json
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.runtime.http_masking import Masker
from gateway.smpp import constants as c
from gateway.smpp.codec import (
    Bind,
    ShortMessage,
    decode_bind,
    decode_short_message,
    encode_bind,
    encode_data_sm,
    encode_pdu,
    encode_short_message,
)
from gateway.smpp.masking import masked

TEXT = b"your code is 4711"
HEADER = bytes.fromhex("0500032a0201")


def body_of(command, body, *, keep_text=False):
    pdu = masked(encode_pdu(command, 0, 1, body), keep_text=keep_text)
    assert int.from_bytes(pdu[:4]) == len(pdu)
    return pdu[16:]


def message(data=TEXT, **fields):
    return ShortMessage(source="Clinic", destination="447700900123", data=data, **fields)


@pytest.mark.parametrize("keep_text", [False, True])
@pytest.mark.parametrize("password", ["p", "a much longer password"])
def test_a_password_and_its_length_are_always_masked(keep_text, password):
    body = encode_bind(Bind("clinic", password, "VMA"))
    assert decode_bind(body_of(c.BIND_TRANSCEIVER, body, keep_text=keep_text)) == Bind("clinic", "********", "VMA")
    assert set(body_of(c.BIND_RECEIVER, b"clinic\0" + password.encode(), keep_text=keep_text)) == {ord("*")}


@pytest.mark.parametrize(
    ("sent", "shown"),
    [
        (message(tlvs=((0x1400, b"id"),)), b"*" * len(TEXT)),
        (message(HEADER + TEXT, esm_class=0x40), HEADER + b"*" * len(TEXT)),
        (message("тайна".encode("utf-16-be"), data_coding=8), "*****".encode("utf-16-be")),
        (message(TEXT * 20), b"*" * 20 * len(TEXT)),
        (
            message(b"id:A1 done date:2601011200 stat:DELIVRD Text:id:7", esm_class=4),
            b"id:A1 done date:2601011200 stat:DELIVRD Text:****",
        ),
        (message(b"id:A1 stat:DELIVRD err:000 4711", esm_class=4), b"id:A1 stat:DELIVRD err:000*****"),
        (message(b"id:4711"), b"*******"),
    ],
)
def test_only_the_text_is_masked(sent, shown):
    for command, encode in ((c.DELIVER_SM, encode_short_message), (c.DATA_SM, encode_data_sm)):
        seen = decode_short_message(body_of(command, encode(sent)), data_sm=command == c.DATA_SM)
        assert seen.data == shown
        seen.data = sent.data
        assert seen == sent
        assert body_of(command, encode(sent), keep_text=True) == encode(sent)


def test_the_text_of_submit_multi_is_masked():
    start = b"\0\5\0Clinic\0\2" + b"\1\1\1" + b"447700900123\0" + b"\2list\0" + bytes(9) + bytes([len(TEXT)])
    assert body_of(c.SUBMIT_MULTI, start + TEXT) == start + b"*" * len(TEXT)


@given(st.integers(0, 255), st.integers(0, 60), st.sampled_from([c.SUBMIT_SM, c.REPLACE_SM, 0x111]))
def test_a_wrong_length_shows_no_text(sm_length, cut, command):
    body = encode_short_message(message())
    body = (body[: -len(TEXT) - 1] + bytes([sm_length]) + TEXT)[: len(body) - cut]
    shown = body_of(command, body)
    assert len(shown) == len(body)
    assert not any(word in shown for word in (b"your", b"code", b"4711"))


SECRET = 'p&ss "wörd"/1'


@pytest.mark.parametrize("keep_text", [False, True])
def test_http_secrets_are_masked_by_value_and_by_name(keep_text):
    masker = Masker([SECRET], keep_text=keep_text)
    assert (
        masker.url(f"/in/{quote_plus(SECRET)}?Password=x&to=44&id={quote_plus(SECRET)}")
        == "/in/***?Password=***&to=44&id=***"
    )
    assert masker.url("/send?dlr-url=http%3A%2F%2Fa%2F%3Ft%3Dx") == "/send?dlr-url=***"
    assert masker.headers([("Authorization", "Basic eA=="), ("X-Acme", "x"), ("Host", "a")]) == [
        ("Authorization", "***"), ("X-Acme", "***"), ("Host", "a"),
    ]  # fmt: skip
    for ascii_only in (True, False):
        body = json.dumps({"auth": {"id": "x"}, "id": SECRET}, ensure_ascii=ascii_only).encode()
        assert json.loads(masker.body(body)) == {"auth": "***", "id": "***"}
    assert masker.body(b'{"password": "x", "text": "cut sho') == b"***"


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        (b"To=44&Body=4711&MessageSid=SM1", b"To=44&Body=***&MessageSid=SM1"),
        (
            b'{"messages": [{"to": "44", "inhalt": "4711", "pin": 4711}]}',
            b'{"messages": [{"to": "44", "inhalt": "***", "pin": "***"}]}',
        ),
        (b"<sms>4711</sms>", b"***"),
    ],
)
def test_http_text_is_masked_whatever_its_field_is_called(body, shown):
    assert Masker([], keep_text=False).body(body) == shown
    assert Masker([], keep_text=True).body(body) == body
