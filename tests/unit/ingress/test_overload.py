"""What ingress does when more comes than it can hold, and that it recovers."""

import asyncio

from gateway.ingress import smpp_server
from gateway.ingress.admission import MAX_UNSTORED
from gateway.ingress.http.bodies import MAX_BATCH
from gateway.ingress.overload.delays import Delay
from gateway.ingress.overload.throttle import REFUSE_AFTER_S
from gateway.runtime.clock import monotonic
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


async def test_a_slowed_customer_is_answered_later_on_both_protocols_and_then_refused(servers):
    bind, throttle = await servers.bind(), servers.intake.governor.throttle
    throttle.set_rates({"clinic": 1e-6}, monotonic())
    assert (await bind.submit(MESSAGE))[0] == Status.OK
    late = asyncio.gather(bind.submit(MESSAGE), servers.ask(post()))
    await until(lambda: throttle.held == 2)
    assert (servers.writer.count, servers.intake.unstored) == (1, 0)

    throttle.due(monotonic() + REFUSE_AFTER_S + 1)
    refused = await servers.ask(post())
    assert (refused.status, refused.json["code"], refused.headers["retry-after"]) == (429, "overloaded", "1")
    assert (await bind.submit(MESSAGE))[0] == Status.THROTTLED

    for write in throttle.set_rates({}, monotonic()):
        write()
    by_smpp, by_http = await late
    assert (by_smpp[0], by_http.status, servers.writer.count) == (Status.OK, 202, 3)


async def test_a_customers_rate_is_counted_over_both_protocols(servers):
    await (await servers.bind()).submit(MESSAGE)
    await servers.ask(post_batch(*[{}] * 99))
    servers.intake.governor.step(Delay(), [], 0)
    assert servers.intake.governor.report().sending == {"clinic": 200}  # over half a second
