"""Twilio's own SDK, with only its base address changed, and its validator on each of our calls."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from twilio.base.exceptions import TwilioRestException
from twilio.request_validator import RequestValidator
from twilio.rest import Client
from twilio.twiml.messaging_response import MessagingResponse

from gateway.operations.onboarding import onboard_customer
from gateway.runtime.clock import monotonic
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Reaction
from gateway.smpp.constants import Status
from tests.integration.application import Application
from tests.integration.platform import until
from tests.integration.scene import HANDSET, accepted, texts

TO, ABSENT, INVALID = "+" + HANDSET, "+447700900456", "+447700900789"
REACTIONS = {ABSENT[1:]: Reaction(receipts=("UNDELIV",)), INVALID[1:]: Reaction(status=Status.INVALID_DESTINATION)}


def sdk(scene, node=1, account=None, token=None):
    client = Client(account or scene.name, token or scene.password)
    client.api.base_url = scene.platform.url("", node)
    return client.messages


async def refusal(call, **arguments):
    with pytest.raises(TwilioRestException) as raised:
        await asyncio.to_thread(call, **arguments)
    return raised.value.status, raised.value.code


def are_signed(calls, token):
    validate = RequestValidator(token).validate
    return {validate(call.url, call.fields, call.headers["X-Twilio-Signature"]) for call in calls} == {True}


async def test_create_status_callbacks_fetch_and_pages(scene):
    account = "AC" + scene.name[1:] * 4
    smsc = await scene.start(customer={"username": account, "prices": {"44": "0.07"}, "currency": "EUR"})
    smsc.script = lambda submit: REACTIONS.get(submit.message.destination)
    first, second, sender = sdk(scene, 1, account), sdk(scene, 2, account), "+" + scene.number
    async with Application(lambda call: "") as app:
        usual = {"from_": sender, "body": "Привет " * 12, "status_callback": app.url + "/status?order=a%2F1"}
        sent = [await asyncio.to_thread(first.create, to=to, **usual) for to in (TO, ABSENT, INVALID)]
        calls = await app.called("/status", 5)

    assert (sent[0].status, sent[0].num_segments, sent[0].account_sid) == ("queued", "2", account)
    told = [[c.fields["MessageStatus"] for c in calls if c.fields["MessageSid"] == one.sid] for one in sent]
    assert told == [["sent", "delivered"], ["sent", "undelivered"], ["failed"]]
    assert are_signed(calls, scene.password)
    assert not are_signed(calls, "another")

    fetched = [await asyncio.to_thread(second(one.sid).fetch) for one in sent]
    assert [(one.status, one.error_code) for one in fetched] == [
        ("delivered", None),
        ("undelivered", 30008),
        ("failed", 30006),
    ]
    one = fetched[0]
    assert (one.to, one.from_, one.body, one.price, one.price_unit) == (TO, sender, usual["body"], "-0.14", "EUR")
    assert sent[0].date_created <= one.date_sent <= datetime.now(UTC)

    async def listed(**filters):
        return [one.sid for one in await asyncio.to_thread(second.list, **filters)]

    hour = timedelta(hours=1)
    assert await listed(page_size=1) == [one.sid for one in reversed(sent)]
    assert await listed(to=ABSENT, from_=sender, date_sent_after=one.date_sent - hour) == [sent[1].sid]
    assert await listed(date_sent_before=one.date_sent - hour) == []
    assert await refusal(second("SM" + "0" * 32).fetch) == (404, 20404)
    assert await refusal(sdk(scene, token="not-the-token").create, to=TO, body="no") == (401, 20003)
    assert await refusal(first.create, to="+44", from_=sender, body="no") == (400, 21211)
    assert [secret in scene.platform.logs() for secret in (scene.password, "not-the-token")] == [False, False]


async def test_a_message_is_scheduled_and_canceled_until_it_has_left(scene):
    smsc, messages = await scene.start(customer={"default_sender": "Shop"}), sdk(scene)
    usual = {"to": TO, "messaging_service_sid": "MG" + "1" * 32, "schedule_type": "fixed"}

    async def create(body, **ahead):
        at = datetime.now(UTC) + timedelta(**ahead)
        return await asyncio.to_thread(messages.create, body=body, send_at=at, **usual)

    began = monotonic()
    soon, far = await create("soon", seconds=2), await create("far", days=34)
    assert (far.status, far.from_) == ("scheduled", "Shop")
    assert (await asyncio.to_thread(far.update, status="canceled")).status == "canceled"
    assert (await asyncio.to_thread(sdk(scene, 2)(far.sid).fetch)).status == "canceled"
    await until(lambda: texts(smsc) == ["soon"])
    assert smsc.submits[0].at >= began + 1  # the SDK drops the fraction of a second
    assert await refusal(soon.update, status="canceled") == (409, 30409)
    too_far = datetime.now(UTC) + timedelta(days=36)
    assert await refusal(messages.create, body="no", send_at=too_far, **usual) == (400, 35114)


async def test_a_reply_is_signed_and_its_twiml_is_sent_back_until_the_handset_opts_out(scene):
    def answer(call):
        twiml = MessagingResponse()
        if call.fields.get("Body") == "Hé & <là>":
            twiml.message(f"You said {call.fields['Body']}", action="/answered")
        return str(twiml)

    async with Application(answer, "text/xml") as app:
        smsc = await scene.start(customer={"webhook": app.url + "/sms", "reply_style": "twilio", "opt_out": True})
        smsc.deliver(*text_messages(HANDSET, scene.number, "Hé & <là>"))
        statuses = await app.called("/answered", 2)
        assert are_signed(app.calls, scene.password)
        scene.password = "the-next-token"
        change = scene.platform.settings, {"name": scene.name}, {"password": scene.password}, print
        await asyncio.to_thread(onboard_customer, *change)
        smsc.deliver(*text_messages(HANDSET, scene.number, "Stop"))
        reply, stop = await app.called("/sms", 2)

    assert are_signed([stop], scene.password)
    assert [reply.fields[name] for name in ("From", "To", "AccountSid")] == [TO, "+" + scene.number, scene.name]
    assert [call.fields["MessageStatus"] for call in statuses] == ["sent", "delivered"]
    assert texts(smsc) == ["You said Hé & <là>"]
    assert [(m.source, m.destination) for m in accepted(smsc)] == [(scene.number, HANDSET)]
    received = await asyncio.to_thread(sdk(scene)(stop.fields["MessageSid"]).fetch)
    assert (received.direction, received.status, received.body) == ("inbound", "received", "Stop")
    assert await refusal(sdk(scene).create, to=TO, from_="+" + scene.number, body="offer") == (400, 21610)
