"""What a client can make the HTTP server read, keep and wait for, and what it gets beyond that."""

import asyncio
import contextlib
from email.utils import parsedate_to_datetime
from ipaddress import ip_network

import pytest

from gateway.ingress import logins
from gateway.ingress.http import connection, operators, server
from gateway.ingress.http.dialect import MAX_BODY_BYTES, SMALL_BODY_BYTES, Client, Problem
from gateway.ingress.http.framing import MAX_FRAMING_BYTES, MAX_HEAD_BYTES, RequestReader
from gateway.runtime.clock import monotonic, wall_ms
from tests.integration.platform import until
from tests.unit.ingress.servers import GOOD, post, request

CHUNKED = b"POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n"


def head(length, **options):
    """Of a submit whose body is yet to be sent. With no length, it is chunked."""
    framing = b"transfer-encoding: chunked" if length is None else b"content-length: %d" % length
    return request("POST", "/v1/messages", **options).replace(b"content-length: 0", framing)


def refusal(stream, read_bytes):
    """The status that ends the stream, and how much had been received by then."""
    reader, has_head = RequestReader(Client("192.0.2.1"), frozenset()), False
    for start in range(0, len(stream), read_bytes):
        reader.buffer += stream[start : start + read_bytes]
        try:
            if has_head := has_head or reader.read_head():
                reader.check_length(MAX_BODY_BYTES)
                assert not reader.read_body(MAX_BODY_BYTES)
        except Problem as problem:
            return problem.status, start
    raise AssertionError("it was not refused")


@pytest.mark.parametrize("read_bytes", [1000, 2_000_000])
@pytest.mark.parametrize(
    ("first", "repeated", "status", "most"),
    [
        (b"GET /", b"a", 431, MAX_HEAD_BYTES),
        (b"GET / HTTP/1.1\r\nx: ", b"a", 431, MAX_HEAD_BYTES),
        (b"GET / HTTP/1.1\r\n", b"a: b\r\n", 431, MAX_HEAD_BYTES),
        (b"", b"\r\n", 431, MAX_HEAD_BYTES),
        (CHUNKED + b"0\r\nX-A: ", b"a", 431, MAX_HEAD_BYTES),
        (CHUNKED + b"0\r\n", b"a: b\r\n", 431, MAX_HEAD_BYTES),
        (CHUNKED + b"1;", b"a", 431, MAX_HEAD_BYTES),
        (CHUNKED, b"0", 431, MAX_HEAD_BYTES),
        (CHUNKED, b"2;padding=aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\r\n  \r\n", 413, 1.1 * MAX_FRAMING_BYTES),
        (CHUNKED, b"1000\r\n" + bytes(4096) + b"\r\n", 413, 1.1 * MAX_BODY_BYTES),
        (CHUNKED + b"ffffffffffffffff\r\n", b"a", 413, 0),
        (CHUNKED + b"1\r\nab\r\n", b"a", 400, 0),
        (CHUNKED + b"-1\r\n", b"a", 400, 0),
        (b"POST / HTTP/1.1\r\ncontent-length: " + b"0" * 5000 + b"1000001\r\n\r\n", b"a", 413, 5000),
        (b"POST / HTTP/1.1\r\ncontent-length: 1\r\ntransfer-encoding: chunked\r\n\r\n", b"a", 400, 0),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_every_byte_counts_against_a_limit_however_it_is_cut_into_reads(first, repeated, status, most, read_bytes):
    found, received = refusal(first + repeated * (1_200_000 // len(repeated)) + b"\r\n\r\n", read_bytes)
    assert (found, received <= most + len(first)) == (status, True)


@pytest.mark.parametrize("length", [10, None])
async def test_a_login_is_checked_before_any_of_the_body_has_come(servers, length):
    for login in (None, "nobody:secret"):
        assert (await servers.ask(head(length, login=login))).status == 401


@pytest.mark.parametrize(("login", "status"), [(None, 401), ("clinic:secret", 431)])
async def test_an_endless_trailer_is_answered_and_cut_off(servers, monkeypatch, login, status):
    monkeypatch.setattr(connection, "MAX_DROPPED_BYTES", 100_000)
    client = await servers.connect()
    answer = await client.ask(head(None, login=login) + b"0\r\nX-A: " + b"a" * 2 * MAX_HEAD_BYTES)
    assert (answer.status, answer.headers["connection"]) == (status, "close")
    with contextlib.suppress(ConnectionError):
        for _ in range(500):
            client.writer.write(bytes(100_000))
            await client.writer.drain()
    assert not servers.http.connections


async def test_only_a_request_that_passes_is_asked_for_its_body(servers):
    body = post().partition(b"\r\n\r\n")[2]
    assert (await servers.ask(head(len(body), login=None, expect="100-continue"))).status == 401
    assert (await servers.ask(head(MAX_BODY_BYTES + 1, expect="100-continue"))).status == 413
    client = await servers.connect()
    client.writer.write(head(len(body), expect="100-Continue"))
    assert await client.reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
    assert (await client.ask(body)).status == 202


async def test_an_offer_to_upgrade_is_ignored_and_a_target_may_be_absolute(servers):
    client, offer = await servers.connect(), {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c"}
    for target in ("/v1/messages", "http://gateway:2776/v1/messages", "HTTPS://[::1]/v1/messages?a=/b"):
        answer = await client.ask(request("POST", target, GOOD, **offer))
        assert answer.status == 202
        assert abs(parsedate_to_datetime(answer.headers["date"]).timestamp() - wall_ms() / 1000) < 60
    assert (await client.ask(request("GET", "http://gateway?/healthz"))).status == 404
    assert servers.writer.texts == ["hello"] * 3


async def test_a_request_that_never_ends_gets_408_but_one_that_waits_for_kafka_does_not(servers):
    (in_head, in_body, silent, waiting), servers.writer.holding = [await servers.connect() for _ in range(4)], True
    waiting.writer.write(post())
    await until(lambda: servers.writer.held)
    in_head.writer.write(request("GET", "/healthz")[:-2])
    in_body.writer.write(post()[:-2])
    await servers.catch_up()
    await servers.http.close_overdue(monotonic() + connection.REQUEST_S + 1)
    assert [(await slow.response()).json["code"] for slow in (in_head, in_body)] == ["too_slow"] * 2
    assert [await closed.reader.read() for closed in (in_head, in_body, silent)] == [b""] * 3
    servers.writer.release()
    assert (await waiting.response()).status == 202


async def test_a_client_that_reads_no_answers_is_not_read_and_is_dropped_in_time(servers):
    client = await servers.connect()
    client.writer.transport.pause_reading()
    client.writer.write(request("GET", "/openapi.json", login=None) * 50_000)
    (served,) = await until(lambda: list(servers.http.connections))
    await until(lambda: not served._writable)
    assert (await servers.ask(post())).status == 202
    assert served._transport.get_write_buffer_size() + len(served._reader.buffer) < 200_000
    for _ in ("closes", "aborts"):
        await servers.http.close_overdue(monotonic() + connection.IDLE_S + 1)
    await until(lambda: served not in servers.http.connections)
    client.writer.transport.abort()


async def test_at_the_limit_whoever_has_most_connections_loses_its_oldest(servers, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 4)
    customer = await servers.connect()
    await customer.ask(post())
    strangers = [await servers.connect() for _ in range(4)]
    assert (await strangers[0].response()).json["detail"] == "This node has too many connections."
    assert (await customer.ask(post())).status == 202

    for own in strangers[1:]:
        assert (await own.ask(post())).status == 202
    assert (await servers.ask(request("GET", "/healthz"))).status == 200
    assert (await customer.response()).status == 503


async def test_a_customers_large_bodies_wait_for_each_other_and_small_ones_do_not(servers, monkeypatch):
    monkeypatch.setattr(servers.http._shared.large_bodies, "_value", 1)
    body = post().partition(b"\r\n\r\n")[2].ljust(4 * SMALL_BODY_BYTES)
    large, (slow, second) = request("POST", "/v1/messages", body), [await servers.connect() for _ in range(2)]
    slow.writer.write(large[:-1])
    await until(lambda: servers.http._shared.large_bodies.users("clinic") == 1)
    second.writer.write(large)
    await until(lambda: servers.http._shared.large_bodies.users("clinic") == 2)
    assert ((await servers.ask(post())).status, servers.writer.count) == (202, 1)
    slow.writer.close()
    assert (await second.response()).status == 202
    await until(lambda: not servers.http._shared.large_bodies.users("clinic"))


async def test_scrapes_that_wait_share_one_writing_of_the_metrics(servers, monkeypatch):
    writings = []
    (routes,) = (dialect for dialect in servers.http.dialects if isinstance(dialect, operators.OperatorRoutes))
    monkeypatch.setattr(operators.prometheus_client, "generate_latest", lambda: writings.append(1) or b"figures")
    monkeypatch.setattr(operators, "MAX_SCRAPES", 5)
    async with routes._writing:
        scrapes = [asyncio.create_task(servers.ask(request("GET", "/metrics"))) for _ in range(5)]
        await until(lambda: routes._scrapes == 5)
        assert (await servers.ask(request("GET", "/metrics"))).status == 503
    assert ({answer.body for answer in await asyncio.gather(*scrapes)}, len(writings)) == ({b"figures"}, 1)


async def test_with_a_port_for_operators_the_customers_port_names_nobody(servers):
    public = operators.OperatorRoutes(lambda: ([], ["customer/clinic/0/1 failed"]), public=True)
    await servers.listen("public", server.HttpServer([servers.http.dialects[0], public]))
    client = await servers.connect("public")
    answers = [await client.ask(request("GET", path, login=None)) for path in ("/healthz", "/readyz", "/metrics")]
    assert [answer.status for answer in answers] == [200, 503, 404]
    assert not any(b"clinic" in answer.body for answer in answers)


async def test_on_a_balancers_shared_connection_a_guesser_is_held_back_and_the_customer_is_not(servers, monkeypatch):
    async def status(address, password):
        sent = request("POST", "/v1/messages", GOOD, login=f"clinic:{password}", x_forwarded_for=address)
        return (await client.ask(sent)).status

    monkeypatch.setattr(logins, "_MAX_WAIT_S", -1)
    monkeypatch.setattr(logins, "_MAX_DELAY_S", 0)
    await servers.listen("balanced", server.HttpServer(servers.http.dialects, [ip_network("127.0.0.1")]))
    client = await servers.connect("balanced")
    assert await status("192.0.2.7", "secret") == 202
    assert [await status("198.51.100.1", guess) for guess in (*"abcd", "secret")] == [401] * 4 + [429]
    assert await status("192.0.2.7", "secret") == 202
