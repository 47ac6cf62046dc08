"""Connectors against providers that are slow, strict, broken or gone."""

import asyncio
import math

from gateway.operations import configure
from gateway.simulator.habits import Habits, Reaction
from gateway.smpp.constants import Status
from gateway.text.udh import read_header
from tests.integration.certificates import make_certificate, server_context
from tests.integration.platform import until
from tests.integration.scene import accepted, texts


def numbered(count):
    return [f"message {number}" for number in range(count)]


async def test_a_throttled_part_alone_is_sent_again_and_the_customer_sees_no_failure(scene):
    smsc = await scene.start()
    smsc.script = lambda submit: Reaction(Status.THROTTLED) if submit.number == 2 else None
    found = await scene.status(await scene.send("a" * 400))

    places = [read_header(submit.message.data)[0] for submit in smsc.submits]
    assert [place.number for place in places] == [1, 2, 3, 2]
    assert len({place.reference for place in places}) == 1
    assert (found["status"], texts(smsc)) == ("delivered", ["a" * 400])


async def test_a_provider_that_throttles_gets_everything_once_without_a_storm(scene):
    smsc = await scene.start(Habits(rate=100))
    await scene.send_many(numbered(300))
    await until(lambda: len(accepted(smsc)) == 300)
    assert sorted(texts(smsc)) == sorted(numbered(300))
    assert 300 < len(smsc.submits) < 450


async def test_an_unanswered_submit_is_resent_only_up_to_the_cap(scene):
    smsc = await scene.start(max_resends=2)
    smsc.script = lambda _: Reaction(hang_up=True, receipts=())
    found = await scene.status(await scene.send())
    assert (found["status"], found["error"], len(smsc.submits)) == ("unknown", "no_answer", 3)


async def test_an_unanswered_submit_is_reported_instead_if_the_provider_is_set_so(scene):
    smsc = await scene.start(unanswered="unknown")
    smsc.script = lambda _: Reaction(hang_up=True, receipts=())
    assert ((await scene.status(await scene.send()))["status"], len(smsc.submits)) == ("unknown", 1)


async def test_a_late_answer_is_accepted_and_causes_no_resend(scene):
    smsc = await scene.start(Habits(delay_s=2.6), response_seconds=2)
    assert ((await scene.status(await scene.send()))["status"], len(smsc.submits)) == ("delivered", 1)


async def test_a_dead_network_is_noticed_and_the_old_bind_is_waited_out(scene):
    smsc = await scene.start(Habits(binds=1), enquire_link_seconds=0.5)
    silent = smsc.links[0]
    silent.hold_input("a dead network", True)
    id_ = await scene.send()
    await until(lambda: smsc.refused_binds >= 2)
    silent.transport.abort()
    assert (await scene.status(id_))["status"] == "delivered"
    assert (len(smsc.binds), texts(smsc)) == (2, ["hello"])
    assert smsc.refused_binds < 15


async def test_the_providers_enquire_link_is_answered_while_the_window_is_full(scene):
    smsc = await scene.start(Habits(silence_s=4), window=2)
    smsc.script = lambda _: Reaction(answer_s=math.inf, receipts=())
    await scene.send_many(numbered(5))
    await until(lambda: len(smsc.submits) == 2)
    link, probes = smsc.links[0], smsc.links[0].session.sequence
    await until(lambda: link.session.sequence >= probes + 2 or not link.usable)
    assert (link.usable, len(smsc.submits)) == (True, 2)
    smsc.stop()


async def test_queued_messages_move_on_when_their_provider_stays_down(scene):
    first, second = await scene.smsc(), await scene.smsc()
    providers = scene.provider(first, rate=20, failover_seconds=1), scene.provider(second)
    await scene.apply(scene.customer(), *providers, scene.route(first, second))
    await scene.bound(first, second)
    first.script = lambda submit: Reaction(Status.THROTTLED) if submit.number > 3 else None
    ids = await scene.send_many(numbered(200))
    await until(lambda: len(first.submits) > 3)
    first.stop()

    await until(lambda: len(texts(first) + texts(second)) >= 200)
    assert sorted(texts(first) + texts(second)) == sorted(numbered(200))
    assert (await scene.status(ids[-1]))["provider"] == second.name
    assert (await scene.steps(ids[-1], "rerouted"))[1]["event"] == "rerouted"


async def test_a_refusal_moves_on_unless_any_provider_would_share_it(scene):
    first, second = await scene.smsc(), await scene.smsc()
    await scene.apply(scene.customer(), scene.provider(first), scene.provider(second), scene.route(first, second))
    statuses = {b"no credit": Status.SUBMIT_FAILED, b"bad number": Status.INVALID_DESTINATION}
    first.script = lambda submit: Reaction(statuses[submit.message.data])
    moved, refused = [await scene.status(await scene.send(text)) for text in ("no credit", "bad number")]

    assert (moved["status"], moved["provider"]) == ("delivered", second.name)
    assert (refused["status"], refused["error"], texts(second)) == ("rejected", "invalid_destination", ["no credit"])


async def test_disabling_and_removing_a_provider_strands_no_message(scene):
    first, second = await scene.smsc(), await scene.smsc()
    await scene.apply(scene.customer(), scene.provider(first, rate=20), scene.provider(second), scene.route(first))
    await scene.send_many(numbered(300))
    await until(lambda: first.submits)
    await scene.apply(scene.provider(first, rate=20, enabled=False))
    await until(lambda: not first.links)
    assert not second.submits

    await scene.apply(scene.route(second))
    await asyncio.to_thread(configure.remove, scene.platform.settings, providers=[first.name])
    await until(lambda: len(texts(first) + texts(second)) >= 300)
    assert sorted(texts(first) + texts(second)) == sorted(numbered(300))


async def test_a_message_past_its_validity_is_never_sent(scene):
    smsc = await scene.smsc(Habits(binds=0))
    await scene.apply(scene.customer(), scene.provider(smsc, failover_seconds=0.5), scene.route(smsc))
    stale, fresh = await scene.send("stale", validity=1), await scene.send("fresh")
    assert (await scene.status(stale))["status"] == "expired"
    smsc.habits = Habits()
    assert ((await scene.status(fresh))["status"], texts(smsc)) == ("delivered", ["fresh"])


async def test_a_one_time_password_overtakes_bulk_and_bulk_goes_on(scene):
    smsc = await scene.start(Habits(receipts=False), rate=200)
    await scene.send_many(numbered(5000), **{"class": "bulk"}, validity=15)
    await until(lambda: smsc.submits)
    await scene.send_many(["code"] * 200, **{"class": "priority"})
    await until(lambda: texts(smsc).count("code") == 200)

    order = texts(smsc)
    first, last = order.index("code"), len(order) - order[::-1].index("code")
    assert first < 2500
    assert 205 <= last - first <= 240


async def test_tls_to_a_provider_is_verified(scene, tmp_path):
    certificate, key = make_certificate(tmp_path)
    smsc = await scene.smsc(tls=server_context(certificate, key))
    await scene.apply(scene.customer(), scene.provider(smsc, tls=True), scene.route(smsc))
    await until(lambda: f'"provider": "{smsc.name}", "slot": 0, "state": "down: TLS failed' in scene.platform.logs())
    await scene.apply(scene.provider(smsc, tls=True, tls_ca_file=str(certificate)))
    assert (await scene.status(await scene.send()))["status"] == "delivered"
