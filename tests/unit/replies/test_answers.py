"""A service's call, and the answer to the handset. What Kannel does was seen on version 1.4.5."""

import pytest

from gateway.audit.checks.replies import check_answers
from gateway.delivery.calls import Result
from gateway.ingress.answers.conversations import Conversations
from gateway.model.answer_counts import PAUSE_MS, AnswerCount, decode_answer_count
from gateway.queues.effects import Effects
from gateway.text import alphabets
from tests.unit.builders import HANDSET, provider, route
from tests.unit.replies.cast import SHORT_CODE, Gateway, clinic, reply, response, routed, table

GET = {"get_url": "http://app/mo"}


async def test_a_get_has_the_escape_codes_and_its_response_goes_back_the_way_that_the_reply_came():
    url = "http://app/?k=%k&r=%r&p=%p&P=%P&n=%n&c=%c&i=%i&B=%B"
    gateway = Gateway(clinic({"keyword": "get", "get_url": url, "username": "u", "password": "pw"}))
    assert await gateway.receive(reply("get  a&b é", service_type="XY", destination_ton=3)) == []
    ((call,), (answer,)) = gateway.calls, gateway.sent
    assert call.url == f"http://app/?k=get&r=a%26b+%C3%A9&p=%2B{HANDSET}&P={SHORT_CODE}&n=get&c=0&i=acme&B=XY"
    assert call.headers["Authorization"] == "Basic dTpQVw=="
    way = answer.source, answer.source_ton, answer.destination, answer.destination_ton
    assert (way, answer.body, answer.customer, answer.ids) == (
        (SHORT_CODE, 3, HANDSET, 1),
        b"ok",
        "clinic",
        (answer.id,),
    )
    assert gateway.steps == [("service", "get"), ("answered", f"as {answer.id}")]


@pytest.mark.parametrize(
    ("keys", "one", "kind", "coding", "body"),
    [
        ({"strip_keyword": True}, reply("post  a  b é"), 'text/plain; charset="UTF-8"', "0", "a  b é".encode()),
        ({}, reply("pp Ж"), 'text/plain; charset="UTF-8"', "0", "pp Ж".encode()),
        ({"recode": False}, reply("Ж"), 'text/plain; charset="UTF-16BE"', "2", b"\x04\x16"),
        ({}, reply("", data=b"\xff", coding=alphabets.BINARY), "application/octet-stream", "1", b"\xff"),
    ],
)
async def test_a_post_has_the_reply_as_its_body(keys, one, kind, coding, body):
    gateway = Gateway(clinic({"post_url": "http://app/"} | keys))
    await gateway.receive(one)
    (call,) = gateway.calls
    assert (call.headers["Content-Type"], call.headers["X-Kannel-Coding"], call.body) == (kind, coding, body)
    assert (call.headers["X-Kannel-To"], call.headers["X-Kannel-Time"]) == (SHORT_CODE, "2026-01-01 12:00:00")


async def test_a_senders_name_adds_no_header_and_gets_no_answer():
    gateway = Gateway(clinic({"post_url": "http://app/"}))
    await gateway.receive(reply("x", source="a\r\nX-Admin: 1", source_ton=5))
    assert gateway.calls[0].headers["X-Kannel-From"] == "a%0D%0AX-Admin: 1"
    assert (gateway.sent, gateway.steps[-1]) == ([], ("not answered", "its sender is no number"))


PAGE = b"<html><style>p{}</style>\n<p>a &amp;\n b</p><!-- <x> --> 1 < 2 &eacute;</html>"


@pytest.mark.parametrize(
    ("keys", "result", "texts"),
    [
        ({}, response(" é Ж\n".encode()), [" é Ж\n"]),
        ({}, response(b"\xe9", "text/plain; charset=ISO-8859-1"), ["é"]),
        ({"charset": "iso-8859-1"}, response(b"\xe9"), ["é"]),
        ({}, response(PAGE, "Text/HTML"), ["a & b 1 < 2 é"]),
        ({}, response(b"none", None, status=202), ["none"]),
        ({"accept_kannel_headers": True}, response(b"none", None), [None]),
        ({"accept_kannel_headers": True, "assume_plain_text": True}, response(b"none", None), ["none"]),
        ({}, response(b"\n"), []),
        ({}, response(b"", "application/json"), []),
        ({}, response(b"made", status=201), []),
        ({"omit_empty": False}, response(b""), ["<Empty reply from service provider>"]),
        ({"max_messages": 0}, response(), []),
        ({"max_messages": 1}, response(b"a" * 400), ["a" * 160]),
        ({"max_messages": 2}, response(b"a" * 400), ["a" * 306]),
        ({"max_messages": 2}, response(b"a" * 60_000), ["a" * 306]),
        ({"max_messages": 2}, response("Ж".encode() * 30_000), ["Ж" * 134]),
        ({"max_messages": 2, "concatenation": False}, response(b"a" * 400), ["a" * 160] * 2),
        ({"max_messages": 1}, response(b"a" * 159 + "€".encode()), ["a" * 159]),
    ],
)
async def test_a_response_becomes_an_answer(keys, result, texts):
    gateway = Gateway(clinic(GET | keys))
    assert await gateway.receive("x", result) == []
    assert gateway.texts == texts
    assert ("cut off" in gateway.steps[-1][1]) == (len(result.body) > 160)


@pytest.mark.parametrize(
    ("result", "why"),
    [
        (response(b"{}", "application/json"), "is application/json"),
        (response(b"\xff"), "not valid utf-8"),
        (response(b"x", "text/plain; charset=punycode"), "not valid punycode"),
        (response(b"")._replace(is_cut=True), "too long"),
        (response(mclass="9"), "MClass field misformed"),
        (response(to=" ".join(str(447700900000 + n) for n in range(21))), "more than 20 recipients"),
    ],
)
async def test_a_response_that_cannot_be_an_sms_is_explained_and_the_reply_is_delivered(result, why):
    gateway = Gateway(clinic(GET | {"accept_kannel_headers": True}))
    assert (await gateway.receive("x", result), gateway.sent, gateway.steps[-1][0]) == ([], [], "not answered")
    assert why in gateway.steps[-1][1]


@pytest.mark.parametrize("accepted", [True, False])
async def test_kannels_headers_count_only_where_they_are_accepted(accepted):
    gateway = Gateway(clinic(GET | {"accept_kannel_headers": accepted, "sender": "Shop"}))
    headers = {"from": "Me", "to": "447700900999", "mclass": "0", "coding": "2", "dlr_mask": "1"}
    await gateway.receive("x", response(**headers, dlr_url="http://app/dlr?s=%d"))
    (m,) = gateway.sent
    asked = ("Me", "447700900999", 0, alphabets.UCS2, "http://app/dlr?s=%d")
    usual = ("Shop", HANDSET, alphabets.NO_CLASS, alphabets.GSM, "")
    assert (m.source, m.destination, m.message_class, m.coding, m.callback) == (asked if accepted else usual)


async def test_a_text_has_the_replys_words_as_they_are():
    gateway = Gateway(clinic({"text": "Hello %s, 100% %r"}))
    await gateway.receive("join Zoë a&b %p")
    assert (gateway.calls, gateway.texts) == ([], ["Hello Zoë, 100% a&b %p"])


@pytest.mark.parametrize(
    ("location", "calls"), [("/mo/", 2), ("https://app/mo", 2), ("http://other/mo", 1), ("http://app:81/", 1)]
)
async def test_a_redirection_is_followed_on_the_services_own_host_only(location, calls):
    gateway = Gateway(clinic(GET))
    failures = await gateway.receive("x", Result(failure="HTTP 301", status=301, location=location), response())
    assert (len(gateway.calls), failures) == (calls, [] if calls == 2 else ["HTTP 301"])


async def test_an_answer_that_has_to_wait_is_tried_again_without_another_call_and_keeps_its_id():
    gateway = Gateway(clinic(GET))
    gateway.conditions = {"reaches_kafka": False}
    assert "cannot reach Kafka" in (await gateway.receive("x"))[0]
    gateway.conditions, gateway.store_error = {}, "timed out"
    assert "timed out" in (await gateway.receive("x"))[0]
    gateway.store_error = ""
    assert (await gateway.receive("x"), len(gateway.calls)) == ([], 1)
    after_a_crash = Gateway(clinic(GET))
    await after_a_crash.receive("x", response(b"another text"))
    await after_a_crash.receive(reply("x", "r2"))
    assert gateway.sent[0].id == after_a_crash.sent[0].id != after_a_crash.sent[1].id


async def test_admission_can_refuse_an_answer_for_good():
    gateway = Gateway(clinic(GET, countries=["FR"]))
    assert (await gateway.receive("x"), gateway.sent) == ([], [])
    assert gateway.steps[-1][1].startswith("country_not_allowed")


async def test_a_waiting_reply_goes_to_the_corrected_address_or_else_to_the_webhook():
    gateway = Gateway(clinic(GET))
    (item,) = routed(reply("x"), gateway.live.table).deliveries
    failures = []
    for entry in (clinic({"get_url": "http://new/"}), clinic(webhook="http://hook/"), clinic()):
        gateway.live.adopt(table(entry))
        failures.append(await gateway.deliver(item, Effects()))
    assert ([call.url for call in gateway.calls], gateway.texts) == (["http://new/", "http://hook/"], ["ok"])
    assert [bool(failure) for failure in failures] == [False, False, True]


@pytest.mark.parametrize(("may_request", "asked"), [(["*"], "link"), ([], None)])
async def test_an_answer_asks_for_the_provider_that_brought_the_reply_if_its_customer_may(may_request, asked):
    two = provider("second", smsc_id="link"), route(providers=["acme", "second"])
    gateway = Gateway(clinic(GET, may_request=may_request), *two)
    await gateway.receive(reply("x", provider="second"))
    assert (gateway.sent[0].routing and gateway.sent[0].routing.provider) == asked


async def test_an_exchange_with_another_automatic_answerer_ends_though_each_answer_brings_several_replies():
    gateway = Gateway(clinic({"text": "a" * 400, "concatenation": False}, max_answers=10))
    waiting = ["first"]
    while waiting:
        before = len(gateway.sent)
        await gateway.receive(reply("I am away", waiting.pop()))
        waiting += [answer.id for answer in gateway.sent[before:]]
    assert (len(gateway.sent), gateway.steps[-1][0]) == (12, "not answered")
    await gateway.receive(reply("hello", source="447700900999"))
    assert gateway.steps[-1][0] == "answered"


async def test_an_exchange_ends_though_its_node_crashes_after_every_answer_and_the_audit_names_it():
    gateway = Gateway(clinic({"text": "Unknown keyword"}, max_answers=3))
    for number in range(6):
        await gateway.receive(reply("I am away", f"r{number}"))
        await gateway.restart()
    assert len(gateway.sent) == 3
    counts = [decode_answer_count(value) for value in gateway.counts]
    moments = (counts[:2], counts[2].at), (counts, counts[2].at), (counts, counts[2].at + PAUSE_MS)
    found = [[one.action[:16] for one in check_answers(gateway.live.config, *moment)] for moment in moments]
    assert found == [[], ["See the reply r2"], []]


def test_a_slow_exchange_is_counted_too_and_a_pause_starts_the_count_again():
    conversations = Conversations()
    for step in range(30):
        conversations.add(7, 1, step * (PAUSE_MS - 1), step * (PAUSE_MS - 1))
    last = 29 * (PAUSE_MS - 1)
    assert [conversations.answered(7, last + wait) for wait in (1, PAUSE_MS)] == [30, 0]


def test_hours_of_retries_before_each_answer_are_no_pause():
    conversations, turn_ms = Conversations(), 3 * PAUSE_MS
    assert [conversations.add(7, 1, step * turn_ms, (step + 1) * turn_ms) for step in range(3)] == [1, 2, 3]


def test_a_count_that_comes_back_late_lowers_nothing_and_one_after_a_pause_does():
    conversations, counts = Conversations(), []
    conversations.add(7, 5, PAUSE_MS, PAUSE_MS)
    for count, at in ((2, PAUSE_MS - 1), (9, 0), (1, 2 * PAUSE_MS)):
        conversations.hear(AnswerCount(customer="clinic", pair=7, count=count, at=at, reply_id="r"))
        counts.append(conversations.answered(7, max(at, PAUSE_MS)))
    assert counts == [5, 5, 1]
