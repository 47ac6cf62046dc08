"""What a customer is sent: webhook bodies with their signatures, and SMPP receipts."""

import base64
import hmac
import json

import pytest
from msgspec.structs import replace
from standardwebhooks import Webhook, WebhookVerificationError

from gateway.delivery.pdus import for_version_33, receipt_body, reply_bodies
from gateway.delivery.styles import body_of, native_call, signed_headers
from gateway.model.conversion import read_message
from gateway.model.records import CustomerReceipt
from gateway.runtime.clock import wall_ms
from gateway.smpp import constants as c
from gateway.smpp.codec import ShortMessage, decode_short_message
from gateway.text.alphabets import BINARY
from gateway.text.rendering import Style
from tests.unit.builders import HANDSET, NOW_MS, message, provider
from tests.unit.delivery.contexts import context

FAILED = CustomerReceipt(
    "m1", "Clinic", HANDSET, "undelivered", "absent_subscriber", "err:027", NOW_MS, NOW_MS + 61_500
)


def test_the_signature_matches_the_example_of_standard_webhooks():
    secret, id_ = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek"
    headers = signed_headers(secret, id_, 1614265330, b'{"test": 2432232314}')
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
    assert (headers["webhook-id"], headers["webhook-timestamp"]) == (id_, "1614265330")


def test_a_secret_without_the_prefix_is_the_key_itself():
    expected = base64.b64encode(hmac.digest(b"plain", b"m1.5.{}", "sha256")).decode()
    assert signed_headers("plain", "m1", 5, b"{}")["webhook-signature"] == f"v1,{expected}"


def test_a_receipt_is_posted_with_the_stable_error_and_the_original():
    assert json.loads(body_of(FAILED)) == {
        "type": "receipt",
        "id": "m1",
        "from": "Clinic",
        "to": HANDSET,
        "status": "undelivered",
        "error": "absent_subscriber",
        "detail": "err:027",
        "at": "2026-01-01T12:01:01.500Z",
    }


def test_a_reply_is_posted_as_text_or_else_as_base64():
    text, binary = (json.loads(body_of(m)) for m in (message(data=b"\x015"), message(data=b"\xff", coding=BINARY)))
    assert (text["type"], text["text"], "data" in text) == ("reply", "£5", False)
    assert (binary["text"], binary["data"]) == (None, "/w==")


def test_an_smpp_receipt_reverses_the_addresses_and_numbers_the_stable_error():
    m = decode_short_message(receipt_body(FAILED))
    assert (m.source, m.destination, m.destination_ton, m.esm_class) == (HANDSET, "Clinic", 5, 4)
    assert m.data.endswith(b"stat:UNDELIV err:002 text:")


@pytest.mark.parametrize(
    "secret", ["whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "MfKQ9r8GKYqrTwjUPD8ILPZIo2La", "c2VjcmV0cw", "c2VjcmV0cw=="]
)
def test_the_standards_own_library_takes_our_calls_with_or_without_the_prefix(secret):
    call = native_call(FAILED, context(secret=secret, now_s=wall_ms() // 1000))
    assert Webhook(secret).verify(call.body, call.headers)["id"] == "m1"
    if not secret.startswith("whsec_"):  # and so does a customer that uses the secret as it is
        assert Webhook(secret.encode()).verify(call.body, call.headers)["id"] == "m1"
    with pytest.raises(WebhookVerificationError):
        Webhook("b3RoZXI=").verify(call.body, call.headers)


@pytest.mark.parametrize(
    ("data_coding", "data", "expected"),
    [
        (6, b"\xb4\xd0", {"text": "Да"}),
        (0xD0, b"\x015", {"text": "£5"}),
        (4, b"\xff", {"text": None, "data": "/w==", "coding": "binary", "data_coding": 4}),
    ],
)
def test_a_reply_has_text_if_its_coding_has_one_and_else_names_the_coding(data_coding, data, expected):
    reply, _ = read_message(ShortMessage(HANDSET, "8080", data, data_coding=data_coding), provider(), "r1", NOW_MS, 1)
    body = json.loads(body_of(reply))
    assert {key: body[key] for key in body.keys() - {"type", "id", "from", "to", "at"}} == expected


def test_a_partial_reply_says_which_parts_it_lacks_in_every_way():
    partial, forged = message(missing_parts=(2, 4)), message(tlvs=((c.TLV_MISSING_PARTS, b"\1"),))
    posted = json.loads(body_of(partial))
    assert (posted["partial"], posted["missing_parts"]) == (True, [2, 4])
    (marked,), (whole,) = (reply_bodies(m, Style(), (c.TLV_MISSING_PARTS,), 0) for m in (partial, forged))
    assert reply_bodies(partial, Style(), (), 0) == [marked]
    assert [decode_short_message(body).tlvs for body in (marked, whole)] == [((c.TLV_MISSING_PARTS, b"\2\4"),), ()]
    old = [decode_short_message(for_version_33(body)) for body in (marked, whole)]
    assert [(m.service_type, m.tlvs) for m in old] == [("PART", ()), ("", ())]


def test_a_receipt_has_the_ton_and_npi_of_its_message():
    m = decode_short_message(receipt_body(replace(FAILED, source="12345", address_types=(3, 0, 2, 8))))
    assert (m.destination, m.destination_ton, m.destination_npi, m.source_ton, m.source_npi) == ("12345", 3, 0, 2, 8)


def test_an_intermediate_receipt_cannot_be_taken_for_the_final_one():
    on_its_way = replace(FAILED, status="unknown", error="", is_final=False)
    m, call = decode_short_message(receipt_body(on_its_way)), native_call(on_its_way, context())
    assert (m.esm_class, dict(m.tlvs)[c.TLV_MESSAGE_STATE], b"stat:ENROUTE" in m.data) == (0x20, b"\1", True)
    assert (json.loads(call.body)["status"], call.headers["webhook-id"] != FAILED.id) == ("sent", True)
