"""Receipts and replies from HTTP providers: how they read, who may bring them, and when they are acknowledged."""

import asyncio
import json
from urllib.parse import urlencode

import pytest
from prometheus_client import REGISTRY
from twilio.request_validator import RequestValidator

from gateway.audit.checks.callbacks import check_signatures
from gateway.ingress.http.dialect import Client, Problem, Request
from gateway.ingress.http.provider_callbacks import ProviderCallbacks
from gateway.kafka.topics import Topics
from gateway.model.conversion import text_of
from gateway.model.records import DeadLetter, decode_events, decode_message
from gateway.operations.http_providers import read_letter_again
from gateway.providers import arrivals as gate
from gateway.providers.http.incoming import Callback
from gateway.providers.inbound import Inbound
from gateway.providers.transport import Unreadable
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table
from gateway.runtime.settings import Settings
from tests.unit.builders import HANDSET, NOW_MS, config, customer, provider
from tests.unit.ingress.servers import ControlledWriter
from tests.unit.providers.http.entries import PASSWORD, TOKEN, VAULT, api, arrivals, entry, stored
from tests.unit.queues.nodes import until

RECEIPT = b"id=a1&message_status=DELIVRD"


@pytest.mark.parametrize(
    ("kind", "query", "status", "error"),
    [
        ("kannel", {"type": "1"}, "delivered", ""),
        ("kannel", {"type": "2", "answer": "id:9 stat:EXPIRED err:000"}, "expired", "validity_expired"),
        ("kannel", {"type": "2", "answer": "id:9 text:stat:DELIVRD"}, "undelivered", "other"),
        ("kannel", {"type": "2", "answer": "id:9 stat:DELIVERED"}, "delivered", ""),
        ("kannel", {"type": "16", "answer": "NACK/0x0000000b/Invalid"}, "rejected", "invalid_destination"),
        ("kannel", {"type": "34"}, "expired", "validity_expired"),
        ("kannel", {"type": "4"}, None, ""),
        ("jasmin", {"message_status": "UNDELIV", "err": "027"}, "undelivered", "absent_subscriber"),
        ("jasmin", {"message_status": "ESME_ROK"}, None, ""),
        ("jasmin", {"message_status": "ESME_RTHROTTLED"}, None, ""),
        ("jasmin", {"message_status": "ESME_RINVDSTADR"}, "rejected", "invalid_destination"),
        ("twilio", {"MessageStatus": "sent"}, None, ""),
        ("twilio", {"MessageStatus": "undelivered", "ErrorCode": "30005"}, "undelivered", "unknown_subscriber"),
        ("twilio", {"MessageStatus": "failed"}, "rejected", "provider_refused"),
        ("http", {"status": "Delivered"}, "delivered", ""),
        ("http", {"status": "nocred"}, "rejected", "provider_refused"),
        ("http", {"status": "1"}, None, ""),
    ],
)
def test_what_a_receipt_means(kind, query, status, error):
    made = api(kind, errors={"27": "absent_subscriber"}, receipt_states={"NOCRED": "rejected"})
    [reported] = arrivals(made, "receipts", query | {"reference": "a1", "id": "a1", "MessageSid": "a1"})
    assert (reported.account, reported.key, reported.status, reported.error) == ("acme", "a1", status, error)


@pytest.mark.parametrize(
    ("kind", "query", "text"),
    [
        ("kannel", {"data": "€ & +", "coding": "0"}, "€ & +"),
        ("kannel", {"data": b"\4O", "coding": "2"}, "я"),
        ("kannel", {"data": b"\xff", "coding": "1"}, None),
        ("jasmin", {"content": "?", "binary": "001b65", "coding": "\0"}, "@€"),
        ("jasmin", {"binary": "044f", "coding": "\x08"}, "я"),
        ("jasmin", {"content": b"\4O", "coding": "8"}, "я"),
        ("twilio", {"Body": "Да 😀", "From": f" {HANDSET}", "To": "8080"}, "Да 😀"),
        ("http", {"text": ""}, ""),
    ],
)
def test_what_a_reply_says(kind, query, text):
    [(message, place)] = arrivals(api(kind), "replies", query | {"from": f"+{HANDSET}", "to": "8080"})
    assert (message.source, message.destination, text_of(message), place) == (f"+{HANDSET}", "8080", text, None)


def test_one_bad_item_of_a_list_is_set_aside_and_can_be_read_again_once_the_entry_is_mended():
    items = [{"id": 1, "status": "delivered", "to": HANDSET}, {"id": 2, "state": "failed"}]
    fields = {"each": "results", "id": "id", "state": "status", "to": "to"}
    good, bad = arrivals(api("http", receipt=fields), "receipts", body=json.dumps({"results": items}).encode())
    assert (good.key, good.recipient, type(bad)) == ("1", HANDSET, Unreadable)
    letter = DeadLetter(topic="provider:acme", partition=0, offset=1, value=bad.value, reason=bad.reason, at=NOW_MS)
    [again] = read_letter_again(letter, stored(entry("http", receipt=fields | {"state": "status || state"})), VAULT)
    assert (again.key, again.status) == ("2", "undelivered")


@pytest.mark.parametrize("base", ["https://sms.example", "https://sms.example:443/in", "http://127.0.0.1:2776"])
@pytest.mark.parametrize("signed_port", ["", ":443", ":2776", ":9"])
@pytest.mark.parametrize("query", ["", "?a=%20b"])
def test_a_signature_is_good_exactly_if_twilios_own_validator_says_so(base, signed_port, query):
    fields, validator = {"b": "é &=+", "B": "", "Body": "😀", "Bo": "dy"}, RequestValidator(PASSWORD)
    url = f"{base}/providers/acme/{TOKEN}/replies{query}"
    scheme, _, host, path = url.split("/", 3)
    signature = validator.compute_signature(f"{scheme}//{host.partition(':')[0]}{signed_port}/{path}", fields)
    made, callback = (
        api("twilio", callback_url=base),
        Callback("replies", query[1:].encode(), urlencode(fields).encode()),
    )
    assert made.is_signed(callback, signature.encode()) == validator.validate(url, fields, signature)
    assert made.is_signed(callback, validator.compute_signature(url, fields).encode())
    assert not made.is_signed(callback._replace(body=callback.body + b"x"), signature.encode())


class Door:
    """The dialect, in front of a writer that the test controls."""

    def __init__(self, kind):
        entries = stored(entry(kind)), stored(entry(kind, name="other")), provider("smpp"), customer(numbers=["8080"])
        live, self.writer = LiveConfig(Table(config(*entries, hashed_partitions=1))), ControlledWriter()
        self.token = VAULT.callback_token(entries[0])
        self.dialect = ProviderCallbacks(live, VAULT, Inbound(Settings(), Topics(), live), Topics(), self.writer)

    async def call(self, path, body, **headers):
        request, answers = Request(Client("192.0.2.1")), []
        request.method, request.url = b"POST", f"/providers/{path.format(token=self.token)}".encode()
        request.path = request.url
        request.headers = {name.replace("_", "-").encode(): value.encode() for name, value in headers.items()}
        try:
            self.dialect.screen(request)
        except Problem as problem:
            return self.dialect.spell(problem)
        request.body = body
        await self.dialect.handle(request, answers.append)
        return answers[0]


async def test_a_call_is_acknowledged_only_once_kafka_has_it():
    door = Door("jasmin")
    door.writer.holding = True
    calling = asyncio.create_task(door.call("acme/{token}/receipts", RECEIPT))
    [[(_, _, value, _)]] = await until(lambda: door.writer.writes)
    assert not calling.done()
    door.writer.release()
    assert (await calling)[:2] == (200, b"ACK/Jasmin")
    assert [(event.key, event.status) for event in decode_events(value).events] == [("a1", "delivered")]


async def test_the_provider_is_told_to_call_again_when_kafka_is_slow(monkeypatch):
    monkeypatch.setattr(gate, "STORE_S", 0.01)
    monkeypatch.setattr("gateway.ingress.http.provider_callbacks._GRACE_S", 0.01)
    door = Door("jasmin")
    door.writer.holding = True
    answer = await door.call("acme/{token}/receipts", RECEIPT)
    assert answer.status == 503
    assert b"ACK" not in answer.body


@pytest.mark.parametrize(
    "path",
    ["acme/x/receipts", "acme//receipts", "acme/é/receipts", "other/{token}/receipts", "smpp/{token}/receipts",
     "nobody/{token}/receipts", "acme/{token}/receipts/x", "acme/{token}", ""],
)  # fmt: skip
async def test_a_call_without_the_providers_own_token_stores_nothing(path):
    door = Door("jasmin")
    assert (await door.call(path, RECEIPT)).status == 403
    assert door.writer.writes == []


async def test_twilio_needs_its_signature_as_well_as_the_token():
    def audited():
        refused = REGISTRY.get_sample_value("heliograph_bad_signatures", {"provider": "acme"})
        return list(check_signatures(config(entry("twilio")), {"acme": int(refused)}))

    door, fields = Door("twilio"), {"From": f"+{HANDSET}", "To": "8080", "Body": "Yes"}
    url, body = f"https://sms.example/providers/acme/{door.token}/replies", urlencode(fields).encode()
    wrong, right = (RequestValidator(key).compute_signature(url, fields) for key in ("another", PASSWORD))
    assert (await door.call("acme/{token}/replies", body)).status == 403
    assert (await door.call("acme/{token}/replies", body, x_twilio_signature=wrong)).status == 403
    assert ["2 calls with a wrong signature" in finding.summary for finding in audited()] == [True]
    assert (await door.call("acme/{token}/replies", body, x_twilio_signature=right)).body.endswith(b"<Response/>")
    assert audited() == []
    [[(_, _, value, _)]] = door.writer.writes
    assert (decode_message(value).customer, decode_message(value).body) == ("clinic", b"Yes")


async def test_a_call_that_cannot_be_read_becomes_a_dead_letter_without_the_token():
    door = Door("jasmin")
    assert (await door.call("acme/{token}/receipts", b"what=ever")).status == 200
    [[(topic, _, value, _)]] = door.writer.writes
    assert (topic, b"what=ever" in value, door.token.encode() in value) == (Topics().dead_letters, True, False)
