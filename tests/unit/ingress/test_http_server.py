"""The HTTP server's own work: pipelining, and handing each request to its dialect."""

import asyncio

from gateway.ingress.http.dialect import MAX_BODY_BYTES, SMALL_BODY_BYTES, Answer
from gateway.ingress.http.server import HttpServer
from tests.integration.platform import until
from tests.unit.ingress.servers import GOOD, post, post_batch, request


async def test_pipelined_requests_of_every_kind_are_answered_in_order(servers):
    chunked = post().partition(b"\r\n\r\n")[0].replace(b"content-length", b"transfer-encoding: chunked\r\nx")
    pieces = b'{"from": "Clinic", "to": "447700900123", ', b'"text": "chunked"}', b""
    chunked += b"\r\n\r\n" + b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)
    round_ = [
        (post(text="first"), 202),
        (request("GET", "/healthz"), 200),
        (post(to="+33612345678"), 422),
        (request("POST", "/v1/messages", b"{"), 400),
        (post_batch({"text": "second"}, {"text": "third"}), 202),
        (request("HEAD", "/openapi.json"), 200),
        (request("POST", "/v1/messages", GOOD, login=None), 401),
        (request("PUT", "/v1/messages", GOOD), 405),
        (post(text="unconfirmed"), 503),
        (request("GET", "/v1/messages"), 200),
        (chunked, 202),
        (request("GET", "/nowhere"), 404),
    ]
    # More than the server reads ahead, and a body that is too large in the middle.
    sent = [*round_ * 2, (request("POST", "/v1/messages", bytes(MAX_BODY_BYTES + 1)), 413), *round_ * 2]
    connection = await servers.connect()
    connection.writer.write(b"".join(data for data, _ in sent))
    answers = [await connection.response(to_head=data.startswith(b"HEAD")) for data, _ in sent]

    assert [answer.status for answer in answers] == [status for _, status in sent]
    assert servers.writer.texts == ["first", "second", "third", "unconfirmed", "chunked"] * 4
    bodies = [answer.json for answer in answers if answer.status == 202]
    ids = [message["id"].encode() for body in bodies for message in body.get("messages", [body])]
    stored = [value for records in servers.writer.writes for _, _, value, _ in records if b"unconfirmed" not in value]
    assert all(id_ in value for id_, value in zip(ids, stored, strict=True))


async def test_a_quick_answer_does_not_overtake_a_submit_that_waits_for_kafka(servers):
    connection, servers.writer.holding = await servers.connect(), True
    connection.writer.write(post() + post(text="") + request("GET", "/healthz") + b"\0garbage" + post(text="lost"))
    await until(lambda: servers.writer.held)
    await servers.catch_up()
    servers.writer.release()
    assert [(await connection.response()).status for _ in range(4)] == [202, 422, 200, 400]
    assert (await connection.reader.read(), servers.writer.texts) == (b"", ["hello"])


async def test_a_client_that_has_finished_writing_still_gets_every_answer(servers):
    connection, servers.writer.holding = await servers.connect(), True
    connection.writer.write(post() * 3)
    connection.writer.write_eof()
    await until(lambda: servers.writer.held)
    servers.writer.release()
    assert [(await connection.response()).status for _ in range(3)] == [202] * 3
    assert await connection.reader.read() == b""


async def test_a_submit_on_a_connection_that_has_logged_in_needs_no_task(servers):
    def counting(loop, coroutine, **options):
        tasks.append(coroutine)
        return asyncio.Task(coroutine, loop=loop, **options)

    connection, tasks = await servers.connect(), []
    await connection.ask(post())
    asyncio.get_running_loop().set_task_factory(counting)
    assert [(await connection.ask(data)).status for data in (post(), post(), post_batch({}))] == [202] * 3
    assert tasks == []


class PlainText:
    """A dialect with a path, a header and an error format of its own."""

    prefixes, headers = (b"/plain",), (b"x-name",)

    def screen(self, request):
        return SMALL_BODY_BYTES

    def handle(self, request, reply):
        reply(Answer(status=200, body=request.headers[b"x-name"], headers=b""))

    def spell(self, problem):
        return Answer(status=problem.status, body=problem.code.encode(), headers=b"")


async def test_another_dialect_gets_its_own_requests_and_spells_the_servers_refusals(servers):
    await servers.listen("both", HttpServer([*servers.http.dialects, PlainText()]))
    connection = await servers.connect("both")
    assert (await connection.ask(request("GET", "/plain?a=1", x_name="Ada"))).body == b"Ada"
    assert (await connection.ask(request("POST", "/plain", bytes(MAX_BODY_BYTES + 1)))).body == b"too_large"
    assert (await connection.ask(post())).status == 202
