"""Jasmin's and Twilio's calls to an application."""

import asyncio
from ipaddress import ip_network
from urllib.parse import parse_qsl

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from twilio.request_validator import RequestValidator

from gateway.delivery.http_client import HttpClient
from gateway.delivery.jasmin import jasmin_call
from gateway.delivery.styles import style_of
from gateway.delivery.twilio import twilio_call
from gateway.model import records as r
from tests.unit.builders import HANDSET, NOW_MS, customer, message
from tests.unit.delivery.contexts import context

ID = "0123456789abcdef0123456789abcdef"
UUID = "01234567-89ab-cdef-0123-456789abcdef"
REPLY = message(ID, "Ж&a=/:".encode("utf-16-be"), coding=8, source=HANDSET, destination="61234", provider="acme")


def receipt(stage, echo, status="unknown", error="", detail="", text=""):
    report = r.StageReport(stage=stage, echo=echo, provider="acme", provider_id="7E49", text=text)
    return r.CustomerReceipt(ID, "Clinic", HANDSET, status, error, detail, NOW_MS, NOW_MS + 60_000, report=report)


def fields(call):
    return dict(parse_qsl(call.body.decode() or call.url.partition("?")[2], True, encoding="latin-1"))


@pytest.mark.parametrize(
    ("stage", "level", "outcome", "told"),
    [
        (r.TAKEN, "3", (), ("1", "ESME_ROK")),
        (r.NOT_TAKEN, "1", ("rejected", "invalid_sender", "0x48"), ("1", "ESME_RINVSRCTON")),
        (r.NOT_TAKEN, "3", ("rejected", "provider_refused", "0x401"), ("1", "ESME_RUNKNOWNERR")),
        (r.NOT_TAKEN, "3", ("rejected", "no_credit"), ("1", "ESME_RSUBMITFAIL")),
        (r.NOT_TAKEN, "2", ("rejected", "no_credit"), ("2", "REJECTD")),
        (r.PENDING, "2", ("unknown", "", "stat:UNDELIV err:001 (intermediate)"), ("2", "ACCEPTD")),
        (r.FAILED, "3", ("undelivered", "other", "stat:DELETED err:001"), ("2", "DELETED")),
        (r.UNREPORTED, "2", ("unknown", "no_receipt"), ("2", "UNKNOWN")),
    ],
)
def test_jasmins_levels(stage, level, outcome, told):
    found = fields(jasmin_call(receipt(stage, (level, "POST"), *outcome), context()))
    assert (found["level"], found["message_status"], "id_smsc" in found) == (*told, told[0] == "2")


def test_level_2_passes_on_what_the_provider_said():
    text = "id:7E49 sub:001 dlvrd:001 submit date:2601010800 done date:2601010801 stat:DELIVRD err:000 text:a&b"
    delivered = receipt(r.DELIVERED, ("2", "GET"), "delivered", text=text)
    call = jasmin_call(delivered, context(url="https://app.example/dlr?own=1#part"))
    assert (call.method, call.body) == ("GET", b"")
    assert fields(call) == {
        "own": "1", "id": UUID, "connector": "acme", "level": "2", "message_status": "DELIVRD", "id_smsc": "7E49",
        "sub": "001", "dlvrd": "001", "subdate": "2601010800", "donedate": "2601010801", "err": "000", "text": "a&b",
    }  # fmt: skip


def test_reply_style_is_for_replies_alone():
    shop = customer(reply_style="twilio")
    assert (style_of(REPLY, shop)[0], style_of(receipt(r.TAKEN, ()), shop)[0]) == ("twilio", r.NATIVE_STYLE)
    assert shop.webhook_secret == shop.password


async def called(make_call, answer="ACK/Jasmin"):
    """What an application sees of a call, and how the call ends."""
    seen = []

    async def application(request):
        seen.append((f"http://{request.host}{request.raw_path}", dict(await request.post()), request.headers))
        return web.Response(text=answer)

    client = HttpClient([ip_network("127.0.0.0/8")])
    async with RawTestServer(application) as server:
        call = make_call(f"http://127.0.0.1:{server.port}/in%7e?to=a%2Fb c")
        result = await asyncio.create_task(client.call(call, "clinic", trusted=False))
    await client.close()
    return *seen[0], result


@pytest.mark.parametrize(("answer", "failure"), [(" ACK/Jasmin\r\n", ""), ("OK", "its answer was not ACK/Jasmin")])
async def test_a_jasmin_reply_keeps_its_octets_and_must_be_acknowledged(answer, failure):
    shop, reply = customer(reply_style="jasmin", reply_method="GET"), message(ID, b"\xff\0&+", coding=4)
    url, _, _, result = await called(lambda url: jasmin_call(reply, context(url=url, customer=shop)), answer)
    found = dict(parse_qsl(url.partition("?")[2], encoding="latin-1"))
    assert (found["content"], found["binary"], found["coding"], result.failure) == (
        "\xff\0&+",
        "ff00262b",
        "\4",
        failure,
    )


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_twilios_validator_takes_a_reply(method):
    shop = customer(reply_style="twilio", reply_method=method)
    url, form, headers, _ = await called(lambda url: twilio_call(REPLY, context(url=url, customer=shop)))
    assert RequestValidator("secret").validate(url, form, headers["X-Twilio-Signature"])
    assert not RequestValidator("another").validate(url, form, headers["X-Twilio-Signature"])
    found = form or dict(parse_qsl(url.partition("?")[2]))
    assert [found[name] for name in ("Body", "From", "To", "MessageSid")] == [
        "Ж&a=/:",
        "+" + HANDSET,
        "61234",
        "SM" + ID,
    ]


async def test_a_status_is_signed_with_the_token_that_sent_its_message():
    failed = receipt(r.FAILED, ("nekot", "MG1"), "undelivered", "filtered")
    url, form, headers, _ = await called(lambda url: twilio_call(failed, context(url=url, decrypt=lambda s: s[::-1])))
    assert RequestValidator("token").validate(url, form, headers["X-Twilio-Signature"])
    assert (form["MessageStatus"], form["ErrorCode"], form["MessagingServiceSid"]) == ("undelivered", "30007", "MG1")
