"""Twilio's dialect, as far as it needs no tracker. The integration tests use Twilio's own SDK."""

from urllib.parse import urlencode

import pytest

from gateway.ingress.admission import Reason
from gateway.ingress.http.twilio import errors, resources
from gateway.ingress.http.twilio.parameters import read_list
from gateway.runtime.clock import iso_time, wall_ms
from gateway.tracking.search import MessageView, Step
from tests.unit.builders import HANDSET, HOUR_MS, NOW_MS, customer
from tests.unit.ingress.dialects import Dialects
from tests.unit.ingress.servers import request

MESSAGES = "/2010-04-01/Accounts/clinic/Messages"
MIDNIGHT = NOW_MS - 12 * HOUR_MS


@pytest.fixture
async def twilio(servers):
    async with Dialects(servers) as dialects:
        yield dialects


def create(login="clinic:secret", **given):
    form = urlencode({"To": "+" + HANDSET, "From": "Clinic", "Body": "hello"} | given)
    return request("POST", MESSAGES + ".json", form.encode(), login=login)


def test_every_reason_has_its_code():
    assert errors.REFUSALS.keys() == set(Reason)


async def test_create_stores_the_message_and_shows_it(twilio):
    answer = await twilio.ask(create(Body="é" * 161, ValidityPeriod=60, StatusCallback="https://app.example/s"))
    (message,), shown = twilio.stored, answer.json
    assert (answer.status, shown["sid"], shown["uri"]) == (201, "SM" + message.id, f"{MESSAGES}/SM{message.id}.json")
    assert [shown[name] for name in ("status", "to", "from", "num_segments")] == [
        "queued",
        "+" + HANDSET,
        "Clinic",
        "2",
    ]
    assert (message.expires_at - message.accepted_at, message.reporting.echo) == (60_000, ("sealed secret", ""))


async def test_a_messaging_service_has_the_default_sender_and_can_schedule(twilio):
    twilio.servers.configure(default_sender="61234", username="AC123", webhook="https://app.example/in")
    at = wall_ms() + HOUR_MS
    asked = create("AC123:secret", From="", MessagingServiceSid="MG1", ScheduleType="fixed", SendAt=iso_time(at))
    shown = (await twilio.ask(asked.replace(b"/clinic/", b"/AC123/"))).json
    assert [shown[name] for name in ("status", "from", "account_sid")] == ["scheduled", "61234", "AC123"]
    # Its webhook expects replies, and would not understand a receipt.
    assert (twilio.stored[0].scheduled_at, twilio.stored[0].receipt) == (at, 0)


async def test_errors_have_twilios_codes_and_store_nothing(twilio):
    async def code(asked):
        answer = await twilio.ask(asked)
        assert answer.json["status"] == answer.status
        assert answer.json["more_info"].endswith(str(answer.json["code"]))
        return answer.status, answer.json["code"]

    for given, number in [
        ({"To": ""}, 21604),
        ({"To": "whatsapp:+" + HANDSET}, 21211),
        ({"To": "+33612345678"}, 21612),
        ({"From": ""}, 21603),
        ({"From": "far too long a name"}, 21212),
        ({"Body": ""}, 21602),
        ({"Body": "a" * 1601}, 21617),
        ({"Body": "a" * 1000}, 21617),
        ({"Body": b"\xff"}, 20001),
        ({"StatusCallback": "http://10.0.0.1/"}, 21609),
        ({"MediaUrl": "https://app.example/a.png"}, 20001),
        ({"ContentRetention": "discard"}, 20001),
        ({"ValidityPeriod": "0"}, 20001),
        ({"ScheduleType": "fixed"}, 35111),
        ({"SendAt": "tomorrow"}, 20001),
    ]:
        assert await code(create(**given)) == (400, number), given
    assert await code(create("clinic:wrong")) == (401, 20003)
    assert await code(create().replace(b"/clinic/", b"/others/")) == (404, 20404)
    assert await code(request("GET", f"{MESSAGES}/SM{'0' * 32}.json")) == (404, 20404)
    assert await code(request("DELETE", f"{MESSAGES}/SM{'0' * 32}.json")) == (405, 20004)
    for query in ("PageToken=PAx", "PageSize=0", "Page=1", "DateSent=soon"):
        assert await code(request("GET", f"{MESSAGES}.json?{query}")) == (400, 20001)
    for keys, expected in [
        ({"countries": ["IE"]}, (400, 21408)),
        ({"senders": ["Shop"]}, (400, 21606)),
        ({"prepaid": True, "prices": {"44": "1"}}, (400, 30002)),
        ({"daily_cap": {"messages": 0}}, (429, 63038)),
    ]:
        twilio.servers.configure(**keys)
        assert await code(create()) == expected
    assert twilio.stored == []


@pytest.mark.parametrize(
    ("given", "since", "until"),
    [
        ({"DateSent": "2026-01-01T12:00:00Z"}, MIDNIGHT, MIDNIGHT + 24 * HOUR_MS),
        ({"DateSent<": "2026-01-01"}, None, MIDNIGHT + 24 * HOUR_MS),
        ({"DateSent>": "2026-01-01", "DateSent<": "2026-01-01T12:00:00Z"}, MIDNIGHT, NOW_MS + 1000),
    ],
)
def test_both_bounds_of_a_list_are_inclusive(given, since, until):
    query = read_list(given, customer())
    assert (query.since_ms, query.until_ms) == (since, until)


@pytest.mark.parametrize(
    ("status", "error", "events", "shown"),
    [
        ("accepted", None, [], ("queued", None)),
        ("unknown", "no_receipt", ["submitted"], ("sent", None)),
        ("undelivered", "absent_subscriber", ["submitted"], ("undelivered", 30003)),
        ("expired", "validity_expired", ["submitted"], ("undelivered", 30036)),
        ("expired", "validity_expired", [], ("failed", 30036)),
        ("rejected", "opted_out", [], ("failed", 21610)),
        ("cancelled", "cancelled", [], ("canceled", None)),
    ],
)
def test_statuses_in_twilios_terms(status, error, events, shown):
    at = iso_time(NOW_MS)
    usual = {"id": "1", "direction": "out", "customer": "clinic", "source": "61234", "destination": HANDSET}
    unset = dict.fromkeys(("text", "provider", "detail", "done_at"))
    timeline = [Step(at, event, "") for event in ("accepted", *events)]
    view = MessageView(
        **usual, **unset, status=status, error=error, segments=1, accepted_at=at, timeline=timeline, price="0.07"
    )
    found = resources.fetched(view, "clinic")
    assert (found.status, found.error_code, found.price, found.source) == (*shown, "-0.07", "61234")
    assert found.date_sent == ("Thu, 01 Jan 2026 12:00:00 +0000" if events else None)
