"""Who is slowed when the stages fall behind: the rules one by one, and then together in a seeded simulation."""

import math

import pytest

from gateway.cluster.load import Limit, Load
from gateway.ingress.overload import throttle as rules
from gateway.ingress.overload.delays import Delay, Delays, LogReading, WindowReading
from gateway.ingress.overload.governor import Governor
from gateway.ingress.overload.throttle import Throttle
from gateway.model.records import encode
from tests.unit.ingress.overload_simulation import UNLOADED_RATE, Sender, Simulation


def neighbour(rate=20):
    return Sender("light", nodes=(0,), rate=rate)


@pytest.mark.parametrize(
    ("seed", "speed", "shape", "seconds"),
    [(1, 1, {}, 180), (2, 0.4, {}, 30), (3, 3, {}, 30), (4, 1, {"nodes": (1,)}, 30), (5, 1, {"window": 2000}, 30)],
)
def test_a_flood_is_slowed_to_what_can_be_finished_and_its_neighbour_is_not(seed, speed, shape, seconds):
    flood, light = Sender("flood", start_s=2, **shape), neighbour()
    Simulation(seed, flood, light, speed=speed).run(seconds)
    assert flood.rate_of("receipts", 2, seconds) > 0.7 * UNLOADED_RATE * speed
    assert light.longest_wait_s() < 2
    assert (light.delayed, light.refused, flood.refused) == (0, 0, 0)


def test_two_floods_get_equal_shares_however_they_connect_and_a_moderate_sender_gets_all_that_it_sends():
    wide, narrow, moderate = Sender("wide", window=500), Sender("narrow", nodes=(1,), window=100), neighbour(300)
    Simulation(6, wide, narrow, moderate).run(30)
    assert narrow.rate_of("accepted", 10, 30) == pytest.approx(wide.rate_of("accepted", 10, 30), rel=0.2)
    assert moderate.delayed == 0


def test_a_sender_that_ignores_late_answers_is_refused_only_after_they_have_come_late():
    flood, light = Sender("flood", nodes=(1,), rate=20_000), neighbour()
    simulation = Simulation(7, flood, light).run(1.2)
    assert (flood.delayed > 0, flood.refused) == (True, 0)
    simulation.run(30)
    assert flood.refused > 0
    assert flood.rate_of("receipts", 5, 30) > 0.7 * UNLOADED_RATE
    assert light.longest_wait_s() < 2


def test_a_short_burst_with_no_neighbour_is_not_slowed_but_a_long_one_is():
    short, long = Sender("bench", count=50_000), Sender("bench")
    Simulation(8, short).run(10)
    Simulation(8, long).run(40)
    assert (short.sent, short.delayed) == (50_000, 0)
    assert long.longest_wait_s(since=30) < 2


def test_the_limit_ends_some_time_after_the_flood():
    simulation = Simulation(9, Sender("flood", count=50_000), neighbour()).run(4)
    assert all(governor.limit for governor in simulation.governors)
    assert [(g.limit, g.throttle.lanes) for g in simulation.run(20).governors] == [(None, {})] * 2


@pytest.mark.parametrize("rate", [300, 2000])
def test_a_database_that_hangs_is_no_overload(rate):
    sender = Sender("shop", nodes=(0,), rate=rate)
    simulation = Simulation(10, sender, neighbour()).run(10)
    simulation.database_is_up = False
    simulation.run(30)
    assert sender.rate_of("accepted", 20, 40) == pytest.approx(rate, rel=0.02)
    assert not list(simulation.governors[0].throttle.slowed(simulation.now))
    simulation.database_is_up = True
    simulation.run(30)
    assert (sender.refused, sender.unanswered[0]) == (0, 0)
    assert sender.longest_wait_s(since=65) < 2


@pytest.mark.parametrize(
    ("sent", "window", "rate", "lateness_s", "growth", "is_overload"),
    [
        pytest.param(5000, 100, math.inf, 0.01, 14_000, True, id="short of CPU"),
        pytest.param(9000, 10, math.inf, 0, 5000, True, id="short of CPU, with a round trip of a millisecond"),
        pytest.param(200, 10, math.inf, 0.005, 14_000, False, id="a provider 50 ms away"),
        pytest.param(2000, 100, math.inf, 0.005, 14_000, False, id="the same with a wide window"),
        pytest.param(975, 10, 1000, 0.01, 14_000, False, id="a provider at its rate"),
        pytest.param(0, 10, math.inf, 0.05, 14_000, False, id="a peer that is down or absent"),
        pytest.param(20_000, 100, math.inf, 0.01, -10_000, False, id="an old backlog that shrinks"),
    ],
)
def test_a_queue_is_overload_only_if_it_grows_for_want_of_cpu(sent, window, rate, lateness_s, growth, is_overload):
    delays = Delays()
    for second in range(3):
        reading = WindowReading("provider/acme", "acme", 100_000 + growth * second, sent * second, window, rate)
        delay = delays.of_windows([reading], lateness_s, second)
    assert (delay.seconds > 1, delay.stage) == ((True, "provider/acme") if is_overload else (False, ""))


def test_a_partition_is_as_far_behind_as_its_oldest_record_unless_it_stands_still():
    delays = Delays()
    for second in range(9):
        slow, stuck = LogReading("router", "a/0", 50 * second, 100 * (second + 1)), LogReading("router", "a/1", 0, 5)
        delay = delays.of_logs([slow, stuck], second)
    assert delay == Delay(seconds=4, stage="router")


def test_held_writes_keep_their_order_and_their_rate():
    throttle = Throttle()
    throttle.set_rates({"shop": 100}, 0)
    assert [throttle.offer("shop", 20, name, 0) for name in "abcd"] == [True, False, False, False]
    assert [throttle.due(now) for now in (0.1, 0.21, 0.3, 0.41)] == [[], ["b"], [], ["c"]]
    assert (throttle.set_rates({}, 0.5), throttle.held) == (["d"], 0)


def test_no_write_is_held_for_ever_and_refusals_end_with_the_backlog():
    throttle = Throttle()
    throttle.set_rates({"shop": 1, "other": 1}, 0)
    for name in "ab":
        throttle.offer("shop", 1000, name, 0)
    assert (throttle.due(rules.REFUSE_AFTER_S), throttle.overloading) == ([], set())
    assert (throttle.due(rules.REFUSE_AFTER_S + 1), throttle.overloading) == ([], {"shop"})
    assert (throttle.due(rules.MAX_HOLD_S), throttle.overloading) == (["b"], set())


def test_thousands_of_slowed_customers_make_a_small_heartbeat():
    governor, names = Governor(), [f"customer-{number}" for number in range(2000)]
    other = Load(limit=Limit(per_second=50, stage="tracker", delay_s=1, for_s=1))
    for name in names:
        governor.count(name, 100)
    governor.step(Delay(), [other], 0)
    for name in names * 2:
        governor.throttle.offer(name, 10, list, 0)
    governor.step(Delay(), [other], 0.1)
    assert len(governor.throttle.lanes) == 2000
    assert governor.report().slowed
    assert len(encode(governor.report())) < 1500
