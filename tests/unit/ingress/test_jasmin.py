"""Jasmin's dialect. The expected words are those of Jasmin 0.11.1, with which a long test also compares them."""

import re
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

from gateway.ingress.admission import Reason
from gateway.ingress.http.jasmin import batches, submissions
from gateway.model.ids import own_id
from gateway.model.records import CustomerReceipt, Message
from gateway.routing.table import Table
from gateway.runtime.http_masking import Masker
from tests.unit.builders import HANDSET
from tests.unit.ingress.dialects import Dialects
from tests.unit.ingress.servers import request

LOGIN = {"username": "clinic", "password": "secret"}
GOOD = LOGIN | {"to": HANDSET, "content": "hello"}
APP = "https://app.example/dlr"


@pytest.fixture
async def jasmin(servers):
    async with Dialects(servers) as dialects:
        yield dialects


def get(path="/send", usual=GOOD, **given):
    arguments = usual | {name.replace("_", "-").rstrip("-"): value for name, value in given.items()}
    return request("GET", f"{path}?{urlencode({k: v for k, v in arguments.items() if v is not None})}", login="")


def test_every_reason_has_its_words():
    assert submissions.REFUSALS.keys() == set(Reason)


async def test_every_way_of_posting_gives_the_same_message_and_its_id_as_a_uuid(jasmin):
    fields = GOOD | {"content": "a&b=é €"}
    parts = "".join(f'--x\r\nContent-Disposition: form-data; name="{k}"\r\n\r\n{v}\r\n' for k, v in fields.items())
    for asked in (
        get(usual=fields),
        request("POST", "/send", urlencode(fields).encode(), login=""),
        request("POST", "/send?" + urlencode(LOGIN), urlencode(fields | {"password": "later"}).encode(), login=""),
        request("POST", "/send", fields | {"to": int(HANDSET)}, login="", content_type="application/json"),
        request(
            "POST", "/send", f"{parts}--x--\r\n".encode(), login="", content_type="multipart/form-data; boundary=x"
        ),
    ):
        answer = await jasmin.ask(asked)
        uuid = re.fullmatch(r'Success "([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})"', answer.body.decode())[1]
        last = jasmin.stored[-1]
        assert (last.id, last.source, last.destination, last.receipt) == (own_id(uuid), "", HANDSET, 0)
        assert last.body == b"a&b=\x05 \x1be"


async def test_arguments_reach_the_message(jasmin):
    async def sent(**given):
        assert (await jasmin.ask(get(**given))).status == 200
        return jasmin.stored[-1]

    ucs2 = "Ж".encode("utf-16-be")
    for given in (
        {"content": ucs2, "coding": 8},
        {"content": None, "hex_content": "0416", "coding": 8},
        {"content": "Ж"},
    ):
        message = await sent(**given)
        assert (message.body, message.coding) == (ucs2, 8)
    message = await sent(sdt="000001000000000R", validity_period=5, priority=2, tags="a,7", from_="Shop")
    assert (message.scheduled_at - message.accepted_at, message.expires_at - message.scheduled_at) == (864e5, 300_000)
    assert (message.priority, message.traffic_class, message.routing.tags) == (2, "priority", ("a", "7"))
    assert (message.source, message.source_ton) == ("Shop", 5)
    message = await sent(usual=GOOD | {"custom_tlvs": '[[5120, null, "COctetString", "abc"], [5121, 2, "Int2", 7]]'})
    assert message.tlvs == ((5120, b"abc\0"), (5121, b"\0\7"))
    message = await sent(dlr_url=APP, dlr_method="get")
    assert (message.callback, message.callback_style, message.reporting.echo) == (APP, "jasmin", ("1", "GET"))
    assert (await sent(to="+" + HANDSET)).destination == "+" + HANDSET
    jasmin.servers.configure(country="GB")
    assert (await sent(to="07400123456")).destination == "447400123456"


async def test_refusals_are_in_jasmins_words_and_store_nothing(jasmin):
    long_content = "Authorization failed for user [clinic] (Long content not authorized)."
    for given, status, words in [
        ({"to": None}, 400, "Mandatory argument [to] is not found."),
        ({"to": None, "x": 1}, 400, "Argument [x] is unknown."),
        ({"to": "44 77"}, 400, "Argument [to] has an invalid value: [44 77]."),
        ({"to": HANDSET + "\n"}, 400, f"Argument [to] has an invalid value: [{HANDSET}\n]."),
        ({"coding": 11}, 400, "Argument [coding] has an invalid value: [11]."),
        ({"content": None}, 400, "content or hex-content not present."),
        ({"hex_content": "00"}, 400, "content and hex-content cannot be used both in same request."),
        ({"content": None, "hex_content": "zz"}, 400, "Invalid hex-content data: 'b'zz''"),
        ({"content": b"\xe9"}, 400, "Argument [content] has an invalid value: [with coding 0 it must be UTF-8]."),
        ({"coding": 8}, 400, "Argument [coding] has an invalid value: [the content is not ucs2]."),
        ({"sdt": "261301000000000+"}, 400, "Argument [sdt] has an invalid value: [261301000000000+]."),
        ({"tags": "a," * 17}, 400, "Argument [tags] has an invalid value: [a message has at most 16 tags]."),
        ({"content": "a" * 1000}, 400, long_content),
        ({"to": "33612345678"}, 412, "No route found"),
        ({"password": "wrong"}, 403, "Authentication failure for username:clinic"),
        ({f"a{n}": 1 for n in range(50)}, 400, "The request has more than 50 arguments."),
    ]:
        answer = await jasmin.ask(get(**given))
        assert (answer.status, answer.body.decode()) == (status, f'Error "{words}"')
    for tlvs in ("5", '[[1, null, "Int1", 256]]', '[[1060, null, "OctetString", "a"]]', '[[1, 1, "Int2", 1]]'):
        answer = await jasmin.ask(get(usual=GOOD | {"custom_tlvs": tlvs}))
        assert answer.body.startswith(b'Error "Argument [custom_tlvs] has an invalid value')
    assert b"may not reach a private" in (await jasmin.ask(get(dlr_url="http://10.0.0.1/"))).body
    assert (await jasmin.ask(b"PUT" + get()[3:])).status == 405
    assert jasmin.stored == []


async def test_limits_credit_and_a_failed_write(jasmin):
    async def answer(**given):
        found = await jasmin.ask(get(**given))
        return found.status, found.body.decode()

    assert (await answer(content="unconfirmed"))[0] == 500
    jasmin.servers.configure(rate=1)
    assert [(await answer())[0], await answer()] == [200, (403, 'Error "User throughput exceeded"')]
    jasmin.servers.configure(senders=["Shop"])
    assert await answer(from_="Bank") == (
        400,
        'Error "Value filter failed for user [clinic] (source_address filter mismatch)."',
    )
    jasmin.servers.configure(prepaid=True, prices={"44": "0.07"})
    assert await answer() == (403, 'Error "Cannot charge submit_sm, check RouterPB log file for details"')


async def test_callbacks_wait_for_the_upgrade_as_an_older_node_would_make_them_in_our_own_style(jasmin):
    live = jasmin.servers.live
    live.adopt(Table(live.config.model_copy(update={"format": 1})))
    assert [(await jasmin.ask(asked)).status for asked in (get(dlr_url=APP), get())] == [500, 200]


async def test_ping_balance_and_rate(jasmin):
    async def body(*path, **given):
        return (await jasmin.ask(get(*path, **given))).body

    assert await body("/ping", {}) == b"Jasmin/PONG"
    assert await body("/balance", LOGIN) == b'{"balance": "ND", "sms_count": "ND"}'
    assert await body("/balance", LOGIN, password="x") == b'"Authentication failure for username:clinic"'
    assert await body("/rate", content=None) == b'{"unit_rate": 0.00, "submit_sm_count": 1}'
    jasmin.servers.configure(credit_limit="12.5", prices={"44": "0.0725"}, daily_cap={"messages": 9})
    assert await body("/rate", content="a" * 200) == b'{"unit_rate": 0.0725, "submit_sm_count": 2}'
    assert await body("/rate", to="33612345678") == b'"No route found"'
    assert await body("/balance", LOGIN) == b'{"balance": 12.50, "sms_count": 9}'
    assert (await jasmin.ask(request("GET", "/secure/rate?to=" + HANDSET))).json["data"]["unit_rate"] == 0.0725
    assert (await jasmin.ask(request("GET", "/secure/balance"))).json == {"data": {"balance": 12.5, "sms_count": 9}}
    assert jasmin.stored == []


async def test_rest_wraps_the_plain_answers(jasmin):
    async def post(body, path="send", **options):
        answer = await jasmin.ask(request("POST", f"/secure/{path}", body, **options))
        return answer.status, answer.json

    status, found = await post({"to": int(HANDSET), "content": "hi", "dlr_url": APP, "dlr_level": 3})
    assert (status, own_id(found["data"].removeprefix('Success "'))) == (200, jasmin.stored[0].id)
    assert jasmin.stored[0].reporting.echo == ("3", "POST")
    assert await post({"content": "hi"}) == (400, {"message": 'Error "Mandatory argument [to] is not found.'})
    assert await post({}, login="clinic:x") == (403, {"message": 'Error "Authentication failure for username:clinic'})
    for (status, found), expected in [
        (await post(b"{"), (412, "Cannot parse JSON data")),
        (await post([]), (412, "Cannot parse JSON data")),
        (await post({}, login=""), (401, "Authentication required")),
        (await post({}, "sendbatch", login="clinic:x"), (412, "Authentication failed")),
        (await post({"batch_config": {"schedule_at": "x"}}, "sendbatch"), (412, "Cannot parse scheduled_at value")),
        (await post({"batch_config": {"errback_url": "http://[::1]"}}, "sendbatch"), (412, "Cannot use errback_url")),
    ]:
        assert (status, found["title"]) == expected
    assert len(jasmin.stored) == 1


async def test_each_message_of_a_batch_passes_or_fails_alone_and_is_told_after_it_is_stored(jasmin):
    batch = {
        "batch_config": {"callback_url": APP + "?ok", "errback_url": APP + "?bad", "schedule_at": "600s"},
        "globals": {"from": "Shop", "content": "for all"},
        "messages": [{"to": [HANDSET, "x&status=1"]}, {"to": 447700900124, "content": "own"}, {"from": "A"}],
    }
    data = (await jasmin.ask(request("POST", "/secure/sendbatch", batch))).json["data"]
    assert (data["messageCount"], data["scheduled"], data["refusedCount"]) == (3, "600s", 2)
    assert [type(item) for item in jasmin.stored] == [Message] * 2 + [CustomerReceipt] * 4
    messages, told = jasmin.stored[:2], [parse_qs(urlsplit(item.callback).query) for item in jasmin.stored[2:]]
    assert [(m.source, m.body) for m in messages] == [("Shop", b"for all"), ("Shop", b"own")]
    assert {m.batch for m in messages} == {data["batchId"]}
    assert 599_900 <= messages[0].scheduled_at - messages[0].accepted_at <= 600_000
    assert told[0] == {
        "batchId": [data["batchId"]],
        "to": ["x&status=1"],
        "status": ["0"],
        "statusText": ['HTTPAPI error: Error "Argument [to] has an invalid value: [x&status=1].'],
    }
    assert [own_id(fields["statusText"][0][9:-1]) for fields in told[2:]] == [m.id for m in messages]
    assert ["?ok&" in item.callback for item in jasmin.stored[2:]] == [False, False, True, True]


async def test_a_message_that_kafka_did_not_confirm_gets_the_errback(jasmin):
    batch = {"batch_config": {"errback_url": APP}, "messages": [{"to": HANDSET, "content": "unconfirmed"}]}
    assert (await jasmin.ask(request("POST", "/secure/sendbatch", batch))).json["data"]["refusedCount"] == 1
    assert "status=0" in jasmin.stored[-1].callback


@pytest.mark.parametrize(("count", "content"), [(4, "a"), (2, "a" * 60)])
async def test_a_batch_beyond_a_limit_is_refused_whole(jasmin, monkeypatch, count, content):
    monkeypatch.setattr(batches, "MAX_MESSAGES", 3)
    monkeypatch.setattr(batches, "MAX_CONTENT_BYTES", 100)
    batch = {"messages": [{"to": [HANDSET] * count, "content": content}]}
    assert ((await jasmin.ask(request("POST", "/secure/sendbatch", batch))).status, jasmin.stored) == (413, [])


def test_a_trace_shows_no_password():
    masker = Masker((), keep_text=True)
    multipart = b'--x\r\nContent-Disposition: form-data; name="password"\r\n\r\nsecret\r\n--x--\r\n'
    assert "secret" not in masker.url("/send?" + urlencode(GOOD))
    assert [b"secret" in masker.body(body) for body in (urlencode(GOOD).encode(), multipart)] == [False, False]
