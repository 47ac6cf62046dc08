import pytest
from msgspec import structs

from gateway.model.quality import ALARM_QUIET_MS, SLOT_MS, decode_habits
from gateway.model.records import encode
from spark_apps.quality.pumping import PumpingWatch
from spark_apps.quality.sums import SlotSum
from tests.unit.builders import HOUR_MS, NOW_MS, config, customer

DAY_MS = 24 * HOUR_MS


def watching(**settings):
    watch = PumpingWatch()
    watch.configure(config(customer(**settings)))
    assert sent(watch, NOW_MS - SLOT_MS, "GB", 500) == []
    return watch


def sent(watch, at, country, count, in_runs=0, lowest=0, highest=0):
    watch.add([SlotSum("", country, "clinic", at, accepted=count, in_runs=in_runs, lowest=lowest, highest=highest)])
    return [(alarm.country, alarm.kind, alarm.prefix) for alarm in watch.judge(at + SLOT_MS)]


def test_sudden_traffic_to_a_new_country_raises_an_alarm_that_ends_and_teaches_no_habit():
    watch = watching()
    assert sent(watch, NOW_MS, "TJ", 30) == []
    assert sent(watch, NOW_MS + SLOT_MS, "TJ", 30) == [("TJ", "new-country", "")]
    assert watch.judge(NOW_MS + SLOT_MS + ALARM_QUIET_MS) == ()
    assert sent(watch, NOW_MS + 2 * DAY_MS, "TJ", 60) == [("TJ", "new-country", "")]


@pytest.mark.parametrize(("count", "days", "is_alarm"), [(25, 1, False), (1, 1, True), (25, 0.5, True), (25, 91, True)])
def test_a_country_becomes_usual_by_some_messages_and_a_day(count, days, is_alarm):
    watch, later = watching(), NOW_MS + int(days * DAY_MS)
    sent(watch, NOW_MS, "FR", count)
    sent(watch, NOW_MS + int(days / 2 * DAY_MS), "GB", 1)
    sent(watch, later, "FR", 30)
    assert bool(sent(watch, later + SLOT_MS, "FR", 30)) == is_alarm


def test_a_few_messages_to_each_of_many_new_countries_add_up():
    watch = watching()
    watch.add([SlotSum("", f"C{number}", "clinic", NOW_MS, accepted=10) for number in range(10)])
    assert len(watch.judge(NOW_MS)) == 10


@pytest.mark.parametrize("settings", [{"usual_countries": ["fr"]}, {"on_pumping": "ignore"}])
def test_an_operator_can_exempt_a_country_or_a_customer(settings):
    assert sent(watching(**settings), NOW_MS, "FR", 500, 500, 33600000000, 33600000500) == []


def test_runs_count_unless_they_are_a_small_part_and_an_alarm_that_widens_needs_a_new_hold():
    assert sent(watching(), NOW_MS, "GB", 10_000, 90, 447400000000, 447409000000) == []
    watch = watching()
    assert sent(watch, NOW_MS, "GB", 100, 96, 447400120000, 447400120095) == [("GB", "adjacent-numbers", "44740012")]
    watch.alarms = {key: structs.replace(alarm, hold="h1") for key, alarm in watch.alarms.items()}
    sent(watch, NOW_MS + SLOT_MS, "GB", 100, 96, 447400120100, 447400120195)
    assert watch.alarms["clinic", "GB"].hold == "h1"
    assert sent(watch, NOW_MS + 2 * SLOT_MS, "GB", 100, 96, 447400130000, 447400130095)[0][2] == "4474001"
    assert watch.alarms["clinic", "GB"].hold == ""


def test_habits_outlast_a_restart_but_not_their_customer():
    stored = {"clinic": decode_habits(encode(watching().habits["clinic"]))}
    watch = PumpingWatch(stored)
    watch.configure(config(customer()))
    assert sent(watch, NOW_MS, "TJ", 100)
    watch.configure(config(customer(), generations={"clinic": 1}))
    assert (watch.habits, watch.alarms, watch.changed) == ({}, {}, {"clinic"})
