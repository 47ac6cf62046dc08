"""What a customer is sent: webhook bodies with their signatures, and SMPP receipts."""

import base64
import hmac
import json

from gateway.delivery.binds import receipt_body
from gateway.delivery.styles import body_of, signed_headers
from gateway.model.records import CustomerReceipt
from gateway.smpp.codec import decode_short_message
from gateway.text.alphabets import BINARY
from tests.unit.builders import HANDSET, NOW_MS, message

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
