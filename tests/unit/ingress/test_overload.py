"""What ingress does when more comes than it can hold, and that it recovers."""

import asyncio

from gateway.ingress import smpp_server
from gateway.ingress.admission import MAX_UNSTORED
from gateway.ingress.http.bodies import MAX_BATCH
from gateway.smpp.codec import ShortMessage
from gateway.smpp.constants import Status
from tests.integration.platform import until
from tests.unit.builders import HANDSET
from tests.unit.ingress.servers import post, post_batch

MESSAGE = ShortMessage("Clinic", HANDSET, b"hello")


async def test_with_too_much_unstored_both_protocols_ask_for_a_retry_until_kafka_catches_up(servers):
    bind, batch, servers.writer.holding = await servers.bind(), post_batch(*[{}] * MAX_BATCH), True
    taken = [asyncio.create_task(servers.ask(batch)) for _ in range(MAX_UNSTORED // MAX_BATCH)]
    await until(lambda: servers.writer.count == MAX_UNSTORED)
    last = asyncio.create_task(bind.submit(MESSAGE))
    await until(lambda: servers.writer.count > MAX_UNSTORED)

    refused = await servers.ask(post())
    assert (refused.status, refused.headers["retry-after"]) == (503, "1")
    assert refused.json["detail"] == "Nothing was stored: this node is overloaded."
    assert await bind.submit(MESSAGE) == (Status.QUEUE_FULL, "")
    assert servers.writer.count == MAX_UNSTORED + 1

    servers.writer.release()
    assert ({answer.status for answer in await asyncio.gather(*taken)}, (await last)[0]) == ({202}, Status.OK)
    assert ((await servers.ask(post())).status, (await bind.submit(MESSAGE))[0]) == (202, Status.OK)
    assert servers.intake.unstored == 0


async def test_a_bind_with_too_many_unanswered_submits_is_not_read_while_others_are(servers):
    greedy, other, limit = await servers.bind(), await servers.bind(), smpp_server.MAX_UNANSWERED
    servers.writer.holding = True
    submits = [asyncio.create_task(greedy.submit(MESSAGE)) for _ in range(limit)]
    await until(lambda: servers.writer.count == limit)
    submits += [asyncio.create_task(bind.submit(MESSAGE)) for bind in (greedy, greedy, other)]
    await until(lambda: servers.writer.count > limit)
    await servers.catch_up()
    assert servers.writer.count == limit + 1

    servers.writer.release()
    answers = await asyncio.gather(*submits)
    assert ({status for status, _ in answers}, len({id_ for _, id_ in answers})) == ({Status.OK}, limit + 3)


async def test_the_oldest_smpp_connection_that_has_not_bound_makes_room(servers, monkeypatch):
    monkeypatch.setattr(smpp_server, "MAX_UNBOUND", 3)
    bound = await servers.bind()
    oldest, *others = [await servers.connect("smpp") for _ in range(3)]
    newcomer = await servers.bind()
    assert await oldest.reader.read() == b""
    assert [(await bind.submit(MESSAGE))[0] for bind in (bound, newcomer)] == [Status.OK] * 2
    assert not any(connection.reader.at_eof() for connection in others)
