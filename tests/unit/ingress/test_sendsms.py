"""Kannel's sendsms on a real server. tests/integration/flow/test_kannel.py compares its usual answers with Kannel's."""

from urllib.parse import unquote_to_bytes, urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.delivery.callback_guard import remembering_check
from gateway.delivery.kannel_reports import Echo
from gateway.ingress.admission import Reason, Refusal
from gateway.ingress.http import sendsms
from gateway.ingress.http.dialect import Client, Problem
from gateway.ingress.http.framing import MAX_HEAD_BYTES, RequestReader
from gateway.ingress.http.gatherer import Gatherer
from gateway.ingress.http.sendsms_fields import MAX_PARAMETERS, fields_of_post, fields_of_query
from gateway.ingress.http.sendsms_order import DENIED, MAX_RECIPIENTS, read_order
from gateway.ingress.http.server import HttpServer
from gateway.ingress.logins import Logins
from gateway.model.conversion import text_of
from gateway.model.records import ANY_OUTCOME, DELIVERED, FAILED, NOT_TAKEN, decode_message
from gateway.runtime.http_masking import Masker
from tests.unit.builders import HANDSET, NOW_MS, customer
from tests.unit.ingress.servers import request

GOOD = {"username": "clinic", "password": "secret", "from": "Clinic", "to": HANDSET, "text": "hello"}


@pytest.fixture
async def kannel(servers):
    """One connection to the dialect, which also stands on /sms. Only the providers in `up` are bound."""

    async def get(path="/cgi-bin/sendsms", **fields):
        return await get.connection.ask(request("GET", f"{path}?{urlencode(GOOD | fields)}", login=None))

    get.up = {"acme"}
    get.stored = lambda: [decode_message(value) for records in servers.writer.writes for _, _, value, _ in records]
    dialect = sendsms.Sendsms(
        servers.intake, Gatherer(servers.intake), Logins(servers.live), get.up.__contains__, ["/sms"]
    )
    await servers.listen("kannel", HttpServer([dialect]))
    get.connection = await servers.connect("kannel")
    return get


def submissions(fields, **keys):
    order = read_order(fields_of_query(urlencode(GOOD | fields).encode()), customer(**keys))
    return order.submissions(order.recipients[0], NOW_MS)


def message_of(fields, **keys):
    [submission] = submissions(fields, **keys)
    return submission.message


async def test_the_answer_says_whether_a_provider_is_bound_and_that_kafka_has_the_message(kannel):
    answer = await kannel("/sms")
    assert (answer.status, answer.body) == (202, b"0: Accepted for delivery")
    assert answer.headers["x-heliograph-id"] == kannel.stored()[0].id
    kannel.up.clear()
    assert (await kannel()).body == b"3: Queued for later delivery"
    answer = await kannel(text="unconfirmed")
    assert (answer.status, answer.body) == (503, b"Temporal failure, try again later.")
    assert (await kannel("/sms/other"))[::2] == (404, b"Unknown request.")


async def test_a_text_that_a_script_did_not_escape_is_taken(kannel):
    query = urlencode(GOOD).replace("hello", "Café+#1")
    assert (await kannel.connection.ask(request("GET", f"/sms?{query}", login=None, user_agent="é"))).status == 202
    assert text_of(kannel.stored()[0]) == "Café #1"


async def test_a_connection_that_has_logged_in_is_checked_again_for_another_password(kannel, servers):
    assert [(await kannel(password=word)).status for word in ("secret", "wrong", "")] == [202, 403, 403]
    servers.configure(enabled=False)
    assert (await kannel())[::2] == (403, b"Authorization failed for sendsms")


async def test_refused_recipients_are_named_and_hold_back_no_other(kannel, servers):
    servers.configure(sendsms={"immediate_reply": True})
    answer = await kannel(to=f"{HANDSET} 15550100 4x\xe9 +447700900456 {HANDSET}")
    assert [message.destination for message in kannel.stored()] == [HANDSET, "447700900456"]
    assert answer.body == "Sent. Denied receivers are: 4x\xe9 15550100".encode()
    assert answer.headers["x-heliograph-denied"] == "4x%C3%A9 15550100"
    assert (await kannel(to="15550100 15550101"))[::2] == (403, b"Not routable. Do not try again.")


@pytest.mark.parametrize(
    ("fields", "body", "cause"),
    [
        ({"text": "a" * 800}, "Message is too long, rejected", "6 segments; the limit is 5"),
        ({"dlr-mask": 1, "dlr-url": "http://10.0.0.1/"}, "DLR-URL field misformed, rejected", "private"),
        ({"dlr-mask": 1, "dlr-url": "http://%A.example/"}, "DLR-URL field misformed, rejected", "in the host"),
        ({"dlr-mask": 1, "dlr-url": "http://u@[/"}, "DLR-URL field misformed, rejected", "IPv6"),
        ({"charset": "punycode"}, "Charset or body misformed, rejected", "not known"),
        ({"coding": 2, "text": "odd"}, "Charset or body misformed, rejected", "even length"),
        ({"udh": b"\5\0\3\1\2\1", "text": "a" * 135}, "Charset or body misformed, rejected", "fit one SMS"),
        ({"udh": b"\2\5\11"}, "UDH field misformed, rejected", "past the end"),
        ({"meta-data": "?smpp?data_coding=256"}, "Meta-Data field misformed, rejected", "data_coding"),
        ({"to": "4 " * (MAX_RECIPIENTS + 1)}, DENIED, "more than 1000"),
        ({"to": "44\xb2"}, DENIED, "no recipient is a number"),
        (dict.fromkeys(map(str, range(MAX_PARAMETERS)), ""), "The query has more than 100 parameters.", "invalid"),
    ],
)
async def test_a_refusal_stores_nothing_and_a_header_names_its_cause(kannel, fields, body, cause):
    answer = await kannel(**fields)
    assert (answer.status, answer.body.decode(), kannel.stored()) == (400, body, [])
    assert cause in answer.headers["x-heliograph-reason"]


def test_a_refusal_tells_the_client_whether_to_try_again_and_cannot_add_a_header():
    for reason in Reason:
        answer = sendsms.Sendsms.spell(sendsms._rejected(Refusal(reason=reason, detail="a\r\nb: c")))
        assert (answer.status == 503) == answer.body.startswith(b"Temporal")
        assert b"\nb: c" not in answer.headers
    assert sendsms._rejected(Refusal(reason=Reason.RATE_EXCEEDED, detail="", retry_after_s=0.2)).retry_after_s == 1


async def test_a_text_beyond_the_gsm_alphabet_is_sent_as_it_is_or_else_with_look_alikes(kannel, servers):
    servers.configure(max_segments=1)
    long = "It’s " + "a" * 100
    assert [(await kannel(text=text)).status for text in ("It’s", long, "Ж" * 100)] == [202, 202, 400]
    servers.configure(max_segments=1, sendsms={"question_marks": True})
    await kannel(text="Жé")
    assert list(map(text_of, kannel.stored())) == ["It’s", long.replace("’", "'"), "?é"]


def test_deferred_and_validity_count_from_now_unless_that_would_leave_no_time():
    def minutes(**fields):
        message = message_of(fields)
        return (message.scheduled_at - NOW_MS) / 60_000, (message.expires_at - NOW_MS) / 60_000

    assert [minutes(deferred=10, validity=30), minutes(deferred=60, validity=30)] == [(10, 30), (60, 90)]
    assert not message_of({"validity": 0}).explicit_validity


@pytest.mark.parametrize(
    ("keys", "typed", "sent"),
    [
        ({}, "07700-900123", ("07700900123", 0)),
        ({"country": "GB"}, "07400123456", ("447400123456", 1)),
        ({"sendsms": {"unified_prefix": "+44,0044,0; +,00"}}, "07700900123", (HANDSET, 1)),
        ({"sendsms": {"unified_prefix": "-,+"}}, f"+{HANDSET}", (HANDSET, 0)),
    ],
)
def test_a_recipient_is_rewritten_only_as_the_customers_entry_says(keys, typed, sent):
    message = message_of({"to": typed}, **keys)
    assert (message.destination, message.destination_ton) == sent


def test_reports_go_to_the_dlr_url_without_its_login_or_else_to_the_webhook():
    [submission] = submissions({"dlr-mask": 3, "dlr-url": "https://u:p%40@app.example/?a=%o@", "account": "sales"})
    reporting = submission.message.reporting
    assert (submission.callback, reporting.stages) == ("https://app.example/?a=%o@", DELIVERED | FAILED | NOT_TAKEN)
    assert reporting.echo == Echo(mask="3", account="sales", userinfo="u:p%40")
    assert [message_of(fields).receipt for fields in ({"dlr-mask": 1}, {})] == [ANY_OUTCOME, 0]
    defaults = {"dlr_mask": 1, "dlr_url": "https://app.example/"}
    assert [submissions(f, sendsms=defaults)[0].callback for f in ({}, {"dlr-mask": 0})] == [defaults["dlr_url"], None]


def test_xml_that_declares_entities_has_no_fields():
    document = b"<message><submit><ud>&a;</ud></submit></message>"
    assert fields_of_post({b"content-type": b"text/xml"}, b'<!DOCTYPE m [<!ENTITY a "b">]>' + document) == {}
    assert fields_of_post({b"content-type": b"text/xml"}, document.replace(b"&a;", b"a+b"))[b"text"] == b"a b"


def test_a_trace_shows_no_credentials_even_with_the_text():
    query = urlencode(GOOD | {"pass": "secret", "dlr-url": "https://u:secret@app.example/"}) + "&p%61ssword=secret"
    shown = Masker([], keep_text=True).url(f"/cgi-bin/sendsms?{query}")
    assert ("secret" in shown, "text=hello" in shown) == (False, True)


@given(st.lists(st.sampled_from([b"%", b"\\", b"x", b"4", b"1", b"N", b"\xff", b"\n", b"=", b"%25"]), max_size=8))
@settings(derandomize=True, max_examples=300)
def test_a_value_is_unescaped_as_the_standard_library_does_it(pieces):
    value = b"".join(pieces)
    assert fields_of_query(b"a=" + value) == {b"a": unquote_to_bytes(value)}


@pytest.mark.parametrize(
    "second",
    [
        b"GET /sms?b=2#c HTTP/1.1\r\nX-A: 1\r\n\r\n",
        b"GET /sms? HTTP/1.1\r\nX-A: 1\r\n\r\n",
        b"GET /sms?b=\xc3\xa9 HTTP/1.1\r\nX-A: 1\r\n\r\n",
        b"GET /sms?b=2 3 HTTP/1.1\r\nX-A: 1\r\n\r\n",
        b"GET /sms?b=2 HTTP/1.1\r\nX-A: 2\r\n\r\n",
        b"GET /sms?b=2 HTTP/1.0\r\nX-A: 1\r\n\r\n",
        b"GET /sms?b=2 HTTP/1.1\r\nX-A: 1\r\n",
        b"GET /sms?" + b"b" * MAX_HEAD_BYTES + b" HTTP/1.1\r\nX-A: 1\r\n\r\n",
    ],
    ids=range(8),
)
def test_a_head_is_read_alike_on_a_new_connection_and_after_a_similar_one(second):
    def last_of(*heads):
        reader = RequestReader(Client(""), frozenset([b"x-a"]))
        for head in heads:
            reader.next_request()
            reader.buffer += head
            try:
                if not reader.read_head():
                    return "incomplete"
            except Problem as problem:
                return problem.status
        return reader.request.url, reader.request.path, reader.request.headers, reader.keep_alive, reader.buffer

    assert last_of(b"GET /sms?a=1 HTTP/1.1\r\nX-A: 1\r\n\r\n", second) == last_of(second)


@pytest.mark.parametrize("rest", ["@10.0.0.1/", ":0/", "\t@10.0.0.1", "\\@10.0.0.1", "/" + "a" * 2000])
def test_a_host_that_passed_the_guard_lets_no_other_address_pass(rest):
    check = remembering_check([])
    check("https://app.example/?id=1")
    with pytest.raises(ValueError, match="address"):
        check("https://app.example" + rest)
