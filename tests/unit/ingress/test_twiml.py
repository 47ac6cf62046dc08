"""What a Twilio application's response to a reply sends."""

import pytest

from gateway.delivery.calls import Result
from gateway.ingress.answers.twiml import read_twiml
from tests.unit.builders import HANDSET, NOW_MS, customer, message

REPLY = message(source=HANDSET, destination="61234")
SHOP = customer(webhook="https://app.example/sms/in", reply_style="twilio")


def read(body, content_type="text/xml"):
    body = body if isinstance(body, bytes) else body.encode()
    return read_twiml(REPLY, Result("", 200, body=body, headers={"content-type": content_type}), SHOP, NOW_MS)


@pytest.mark.parametrize(
    ("body", "content_type", "texts"),
    [
        ("", "application/json", []),
        ("<Response/>", "text/xml", []),
        ("<Response><Message> </Message></Response>", "text/xml", []),
        ('\n<?xml version="1.0"?><Response><Message>a &amp; b</Message></Response>', "application/xml", [b"a & b"]),
        ("<Response><Message>\n <Body>a</Body>\n</Message><Sms>b</Sms></Response>", "text/html", [b"a", b"b"]),
        (b"caf\xe9", "text/plain; charset=iso-8859-1", [b"caf\x05"]),
    ],
)
def test_each_message_goes_back_to_the_handset(body, content_type, texts):
    sent = [(one.message.source, one.message.destination, one.message.body) for one in read(body, content_type)]
    assert sent == [("61234", HANDSET, text) for text in texts]


def test_a_message_may_name_its_addresses_and_a_callback_beside_the_webhook():
    [one] = read('<Response><Message to="+447400123456" from="Shop" action="../status">hi</Message></Response>')
    assert (one.message.source, one.message.destination) == ("Shop", "447400123456")
    assert (one.callback, one.message.callback_style) == ("https://app.example/status", "twilio")


@pytest.mark.parametrize(
    ("body", "content_type", "why"),
    [
        ('{"ok": true}', "application/json", "is application/json"),
        ("OK", "text/html", "not TwiML: syntax error"),
        ("<html/>", "text/html", "does not begin with <Response>"),
        ('<!DOCTYPE r [<!ENTITY a "b">]><Response/>', "text/xml", "DOCTYPE"),
        ("<Response><Message>a</Message><Redirect>/next</Redirect></Response>", "text/xml", "has <Redirect>"),
        ("<Response><Message><Media>a.png</Media></Message></Response>", "text/xml", "has <Media>"),
        ('<Response><Message to="nobody">a</Message></Response>', "text/xml", "`to` is not usable"),
        (f"<Response>{'<Message>a</Message>' * 11}</Response>", "text/xml", "more than 10 messages"),
        ("a" * 1601, "text/plain", "longer than 1600"),
        (b"\xff", "text/plain", "not valid utf-8"),
    ],
)
def test_a_response_that_cannot_be_done_whole_sends_nothing_and_says_why(body, content_type, why):
    with pytest.raises(ValueError, match=why):
        read(body, content_type)
