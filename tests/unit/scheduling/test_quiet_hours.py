import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gateway.ingress.timing import settle_time
from gateway.model.addresses import INTERNATIONAL, NATIONAL
from gateway.model.quiet_hours import end_of_quiet
from tests.unit.builders import HOUR_MS, NOW_MS, config, customer, message

NIGHT, NEW_YORK, PARIS = "21:00-08:00", "12125550143", "33612345678"
DAY_MS = 24 * HOUR_MS


def ms(text):
    return int(datetime.fromisoformat(text).timestamp()) * 1000


@pytest.mark.parametrize(
    "typed", ["21:00-08:00", "21-8", "9pm - 8am", "21.00 to 8.00", "2100\N{EN DASH}0800", "21h00-8h00"]
)
def test_the_usual_spellings_mean_the_same(typed):
    assert customer(quiet_hours=typed).quiet_hours == NIGHT


@pytest.mark.parametrize("typed", ["night", "21:00", "25:00-08:00", "9-8am", "13pm-8am", "08:00-08:00", "0-24"])
def test_hours_that_are_unclear_are_refused(typed):
    with pytest.raises(ValueError, match="they begin"):
        customer(quiet_hours=typed)


@pytest.mark.parametrize(
    ("number", "at", "morning"),
    [
        (PARIS, "2026-01-05T20:59:59+01:00", None),
        (PARIS, "2026-01-05T21:00:00+01:00", "2026-01-06T08:00+01:00"),
        (PARIS, "2026-01-06T07:59:59+01:00", "2026-01-06T08:00+01:00"),
        (PARIS, "2026-01-06T08:00:00+01:00", None),
        (PARIS, "2026-03-28T23:00:00+01:00", "2026-03-29T08:00+02:00"),  # summer time begins that night
        (NEW_YORK, "2026-01-05T12:00:00Z", "2026-01-05T08:00-05:00"),
        ("13105550143", "2026-01-05T12:00:00Z", "2026-01-05T08:00-08:00"),
        ("61412345678", "2026-01-05T22:00:00+11:00", "2026-01-06T08:00+06:30"),  # a mobile, as far west as Cocos
        ("61212345678", "2026-01-05T22:00:00+11:00", "2026-01-06T08:00+11:00"),
        ("18762101234", "2026-01-05T12:00:00Z", "2026-01-05T08:00-05:00"),  # Jamaica, and not all of +1
        ("999123456789", "2026-01-05T03:00:00Z", None),
    ],
)
def test_bulk_waits_until_it_is_morning_wherever_the_number_may_be(number, at, morning):
    assert end_of_quiet(NIGHT, number, None, ms(at)) == ms(morning or at)


@pytest.mark.parametrize(
    ("typed", "ton", "home", "like"),
    [
        ("+" + PARIS, 0, "US", PARIS),
        ("00" + PARIS, 0, "US", PARIS),
        ("0612345678", 0, "FR", PARIS),
        ("612345678", NATIONAL, "FR", PARIS),
        ("36180", 0, "FR", PARIS),
        ("2125550143", 0, "US", NEW_YORK),  # and not Morocco
        (PARIS, INTERNATIONAL, "US", PARIS),
    ],
)
def test_every_spelling_of_a_number_has_its_hours(typed, ton, home, like):
    night = ms("2026-01-05T03:00:00Z")
    assert end_of_quiet(NIGHT, typed, home, night, ton) == end_of_quiet(NIGHT, like, None, night) > night


def test_the_time_is_the_first_that_the_clock_there_allows():
    rng, zone = random.Random(1), ZoneInfo("America/New_York")
    for _ in range(60):
        start, end = rng.sample([0, *range(3, 24)], 2)
        at = first = datetime(2026, rng.choice([3, 10]), 6, tzinfo=UTC) + timedelta(hours=rng.randrange(30 * 24))
        while (first.astimezone(zone).hour - start) % 24 < (end - start) % 24:
            first += timedelta(hours=1)
        assert end_of_quiet(f"{start:02}:00-{end:02}:00", NEW_YORK, None, ms(at.isoformat())) == ms(first.isoformat())


@pytest.mark.parametrize(
    ("fields", "due"),
    [
        ({}, 0),
        ({"traffic_class": "bulk"}, NOW_MS + HOUR_MS),
        ({"traffic_class": "bulk", "scheduled_at": NOW_MS + 2 * HOUR_MS}, NOW_MS + 2 * HOUR_MS),
        ({"traffic_class": "bulk", "scheduled_at": NOW_MS + DAY_MS}, NOW_MS + DAY_MS + HOUR_MS),
        ({"traffic_class": "bulk", "explicit_validity": True, "expires_at": NOW_MS + 5}, NOW_MS + 5),
        ({"scheduled_at": NOW_MS - 1}, 0),
        ({"scheduled_at": NOW_MS + 35 * DAY_MS}, NOW_MS + 35 * DAY_MS),
    ],
)
def test_admission_settles_when_a_message_is_due(fields, due):
    at_seven = message(destination=NEW_YORK, **fields)
    assert settle_time(customer(quiet_hours=NIGHT), at_seven, config(format=2)) == ""
    assert at_seven.scheduled_at == due


def test_a_time_beyond_35_days_is_refused():
    assert "35 days" in settle_time(customer(), message(scheduled_at=NOW_MS + 35 * DAY_MS + 1), config(format=2))
