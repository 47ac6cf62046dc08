"""Every problem with which the HTTP API refuses, over a real socket."""

import asyncio
from unittest.mock import Mock

from prometheus_client import REGISTRY

from gateway.ingress import logins
from gateway.ingress.http import native
from gateway.ingress.http.dialect import MAX_BODY_BYTES
from gateway.ingress.http.framing import MAX_HEAD_BYTES
from tests.integration.platform import until
from tests.unit.ingress.servers import GOOD, post, post_batch, request


def problem(answer):
    assert answer.headers["content-type"] == "application/problem+json"
    assert answer.json["status"] == answer.status
    return answer.status, answer.json["code"], answer.json["detail"]


def refusals_counted(code):
    return REGISTRY.get_sample_value("heliograph_refused_total", {"customer": "clinic", "reason": code}) or 0


async def test_a_bad_submit_names_its_cause_is_counted_and_stores_nothing(servers):
    cases = [
        (request("POST", "/v1/messages", b"{not json"), 400, "invalid_json", "The body must be JSON in UTF-8: "),
        (post(colour="red"), 422, "invalid_request", "Object contains unknown field `colour`"),
        (post(text=""), 422, "invalid_request", "`text` is empty"),
        (request("POST", "/v1/messages", GOOD, idempotency_key="k" * 256), 422, "invalid_request", "Idempotency-Key"),
        (post(to="07700 900123"), 422, "invalid_destination", "`to` is not usable: it looks national"),
        (post(**{"from": "The Riverside Clinic"}), 422, "invalid_sender", "`from` must be a number, or a name"),
        (post(text="a" * 1000), 422, "too_long", "`text` needs 7 segments; the limit is 5"),
        (post(text="a" * 40_000), 422, "too_long", "`text` is too long: the message needs more than 255 segments"),
        (post(callback="http://localhost/"), 422, "invalid_callback", "`callback` is not usable: a callback may not"),
        (post(to="+33612345678"), 422, "no_route", "No route matches +33612345678"),
        (post_batch(), 422, "invalid_request", "Expected `array` of length >= 1"),
        (post_batch({}, {"to": "+33612345678"}, {"to": "x"}), 422, "no_route", "messages[1]: No route"),
        (post_batch({}, {"to": "x"}, {"to": "+33612345678"}), 422, "invalid_destination", "messages[1]: `to`"),
    ]
    connection = await servers.connect()
    for sent, status, code, beginning in cases:
        before, (*got, detail) = refusals_counted(code), problem(await connection.ask(sent))
        assert (*got, detail[: len(beginning)], refusals_counted(code)) == (status, code, beginning, before + 1)
    assert ((await connection.ask(post())).status, servers.writer.texts) == (202, ["hello"])


async def test_other_mistakes_leave_the_connection_usable(servers):
    cases = [
        (request("POST", "/v1/messages", GOOD, login=None), 401, "unauthorized"),
        (request("POST", "/v1/messages", GOOD, login=None, authorization="Bearer x"), 401, "unauthorized"),
        (request("POST", "/v1/messages", GOOD, login="clinic:wrong"), 401, "unauthorized"),
        (request("GET", "/v1/messages", login="nobody:secret"), 401, "unauthorized"),
        (request("GET", "/v2/messages"), 404, "no_such_route"),
        (request("GET", "/v1/messages/a/b"), 404, "no_such_route"),
        (request("GET", "/healthzz"), 404, "no_such_route"),
        (request("POST", "/metrics"), 405, "wrong_method"),
        (request("GET", "/v1/messages/" + "0" * 32), 404, "no_such_message"),
        (request("DELETE", "/v1/messages"), 405, "wrong_method"),
        (request("POST", "/v1/messages", bytes(MAX_BODY_BYTES + 1)), 413, "too_large"),
        *(
            (request("GET", f"/v1/messages?{query}"), 422, "invalid_request")
            for query in ("colour=red", "status=lost", "limit=501", "since=soon", "cursor=x")
        ),
    ]
    connection = await servers.connect()
    assert (await connection.ask(post())).status == 202  # a login on the connection must not cover later requests
    for sent, status, code in cases:
        answer = await connection.ask(sent)
        assert problem(answer)[:2] == (status, code), sent[:100]
        assert ("www-authenticate" in answer.headers, "allow" in answer.headers) == (status == 401, status == 405)
    assert ((await connection.ask(post())).status, servers.writer.count) == (202, 2)


async def test_what_is_not_http_or_has_no_end_of_head_closes_the_connection(servers):
    garbage, endless = [await servers.connect() for _ in range(2)]
    endless.writer.write(b"GET / HTTP/1.1\r\nlong: " + b"a" * MAX_HEAD_BYTES)
    await servers.catch_up()
    for connection, sent, status, code in (
        (garbage, b"\0garbage", 400, "invalid_http"),
        (endless, b"a", 431, "too_large"),
    ):
        assert problem(await connection.ask(sent))[:2] == (status, code)
        assert await connection.reader.read() == b""


async def test_a_login_on_an_open_connection_ends_with_its_password_or_its_customer(servers):
    connection, statuses = await servers.connect(), []
    for settings in ({}, {"password": "another"}, {}, {"enabled": False}):
        servers.configure(**settings)
        statuses.append((await connection.ask(post())).status)
    assert statuses == [202, 401, 202, 401]


async def test_after_many_guesses_a_login_that_would_wait_too_long_gets_429(servers, monkeypatch):
    monkeypatch.setattr(logins, "_MAX_WAIT_S", -1)
    for guess in "abcd":
        assert (await servers.ask(request("GET", "/v1/messages", login=f"clinic:{guess}"))).status == 401
    answer = await servers.ask(post())
    assert (*problem(answer)[:2], answer.headers["retry-after"]) == (429, "too_many_logins", "5")


async def test_a_batch_beyond_the_rate_is_refused_whole_and_told_when_to_come_back(servers, monkeypatch):
    monkeypatch.setattr(native, "monotonic", lambda: 0)
    servers.configure(rate=2)
    assert (await servers.ask(post(text="a" * 700))).json["segments"] == 5
    answer = await servers.ask(post_batch({}, {}))
    assert problem(answer) == (429, "rate_exceeded", "The limit is 2 segments a second.")
    assert (answer.headers["retry-after"], servers.writer.count) == ("3", 1)


async def test_a_node_without_kafka_or_shutting_down_says_that_nothing_was_stored(servers):
    servers.agent.connected = False
    assert problem(await servers.ask(post())) == (
        503,
        "unavailable",
        "Nothing was stored: this node cannot reach Kafka.",
    )
    servers.agent.connected = servers.intake.closing = True
    answer = await servers.ask(post())
    assert problem(answer) == (503, "unavailable", "Nothing was stored: this node is shutting down.")
    assert (answer.headers["retry-after"], servers.writer.count) == ("1", 0)


async def test_requests_share_a_write_and_only_the_unconfirmed_one_fails(servers):
    connections = [await servers.connect() for _ in range(3)]
    for connection in connections:
        await connection.ask(post())
    sent = post(), post_batch({}, {"text": "unconfirmed"}), post()
    first, failed, last = await asyncio.gather(*(c.ask(data) for c, data in zip(connections, sent, strict=True)))
    assert [len(records) for records in servers.writer.writes] == [1, 1, 1, 4]
    assert (first.status, problem(failed)[:2], last.status) == (202, (503, "unavailable"), 202)
    assert "It may still be sent" in failed.json["detail"]


async def test_nothing_is_accepted_before_kafka_has_it(servers):
    servers.writer.holding = True
    answer = asyncio.create_task(servers.ask(post()))
    await until(lambda: servers.writer.held)
    await servers.catch_up()
    assert not answer.done()
    servers.writer.release()
    assert (await answer).status == 202


async def test_without_the_store_a_look_up_is_for_later_and_never_a_404(servers):
    servers.lose_database()
    for url in ("/v1/messages", "/v1/messages/" + "0" * 32):
        assert problem(await servers.ask(request("GET", url)))[:2] == (503, "tracking_behind")


async def test_a_probe_gives_its_own_reasons(servers):
    servers.unready = ["this node is draining", "and joining"]
    assert (await servers.ask(request("GET", "/healthz"))).status == 200
    assert problem(await servers.ask(request("GET", "/readyz")))[2] == "this node is draining; and joining"
    servers.broken = ["a reader died"]
    assert problem(await servers.ask(request("GET", "/healthz"))) == (503, "unavailable", "a reader died")


async def test_a_bug_in_a_route_is_a_500_with_or_without_a_task(servers, monkeypatch):
    connection = await servers.connect()
    with monkeypatch.context() as patch:
        patch.setattr("gateway.ingress.http.connection.log", Mock())  # drawing a traceback takes a second
        patch.setattr(native, "admit", lambda *_: 1 / 0)
        for _ in ("logs in first", "is logged in"):
            assert problem(await connection.ask(post()))[:2] == (500, "internal_error")
    assert (await connection.ask(post())).status == 202
