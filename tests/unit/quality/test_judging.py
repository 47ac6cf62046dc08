"""Stories of providers, slot by slot over virtual time."""

import random

import pytest

from gateway.model.quality import SLOT_MS, TRICKLE
from gateway.routing.demotions import Demotions
from spark_apps.quality.judging import ProviderJudge
from spark_apps.quality.sums import SlotSum
from tests.unit.builders import NOW_MS, config, provider, route

SILENT = None


class Story:
    """Traffic through acme, of which only a trickle stays while it is demoted."""

    def __init__(self, floor=None, **settings):
        self.judge, self.now, self.demotions, self.changes = ProviderJudge(), NOW_MS, (), 0
        self.config = config(provider(**settings), route(strategy="quality", quality_floor=floor))
        self.judge.configure(self.config)
        self._chance = random.Random(1)

    def run(self, seconds, *flows, until=lambda demotions: False):
        """A flow is a customer, a country, messages a slot, and the share delivered. Returns the seconds it ran."""
        for slot in range(1, seconds // 10 + 1):
            rows = [SlotSum("acme", "", "", self.now, read_to=self.now + SLOT_MS), *(self._sum(*f) for f in flows)]
            self.now += SLOT_MS
            self.judge.add(rows)
            former, self.demotions = self.scopes, self.judge.judge(self.now)
            self.changes += former != self.scopes
            if until(self.demotions):
                return 10 * slot
        return seconds

    @property
    def scopes(self):
        return {(demotion.country, demotion.customer) for demotion in self.demotions}

    def _sum(self, customer, country, count, share):
        if Demotions(self.demotions).find("acme", self.config.routes["all"].floor, country, customer):
            count = int(count / TRICKLE + self._chance.random())
        delivered = round(self._chance.gauss(count * share, (count * share * (1 - share)) ** 0.5)) if share else 0
        delivered = max(0, min(count, delivered))
        failed = 0 if share is SILENT else count - delivered
        return SlotSum("acme", country, customer, self.now, count, delivered, failed, 2000 * delivered)


def both(share, count=100):
    return ("bank", "GB", count, share), ("shop", "GB", count, share)


def is_restored(demotions):
    return not demotions


@pytest.mark.parametrize("share", [SILENT, 0, 0.4])
def test_a_provider_that_stops_delivering_is_demoted_within_two_minutes_and_returns_by_itself(share):
    story = Story()
    story.run(200, *both(0.95))
    assert story.run(300, *both(share), until=bool) <= 120
    story.run(300, *both(share))
    assert story.scopes == {("GB", "")}
    assert story.demotions[0].overdue == (1 if share is SILENT else 0)
    assert story.run(600, *both(0.95), until=is_restored) <= 150
    story.run(300, *both(0.95))
    assert story.changes == 2


def test_small_samples_and_a_short_gap_move_nothing():
    story = Story()
    story.run(280, ("bank", "FR", 1, SILENT), *both(0.95))
    story.run(10, *both(SILENT))
    story.run(200, *both(0.95))
    assert story.changes == 0


@pytest.mark.parametrize("share", [0.66, 0.7])
def test_a_rate_near_the_floor_does_not_flap(share):
    story = Story()
    story.run(3600, *both(share))
    assert story.changes <= 2


def test_each_relapse_doubles_the_stay():
    story, stays = Story(), []
    for _ in range(3):
        story.run(300, *both(0), until=bool)
        stays.append(story.run(900, *both(1), until=is_restored))
    assert stays == [120, 240, 480]


def test_one_customers_bad_numbers_move_nobody_while_another_is_delivered():
    story = Story()
    story.run(600, ("spammer", "GB", 2000, 0.05), ("bank", "GB", 10, 0.97))
    assert story.changes == 0


def test_a_lone_customers_failures_move_only_its_own_traffic_until_others_confirm_them():
    story = Story()
    story.run(200, ("shop", "GB", 200, SILENT))
    assert story.scopes == {("GB", "shop")}
    story.run(200, ("shop", "GB", 200, SILENT), ("bank", "GB", 10, SILENT))
    assert story.scopes == {("GB", "")}
    assert story.run(600, ("shop", "GB", 200, 0), ("bank", "GB", 100, 1), until=is_restored) < 600


def test_one_country_fails_alone_and_a_dead_provider_fails_everywhere_however_thin_its_traffic():
    thin = [(customer, f"C{number}", 1) for number in range(100) for customer in ("bank", "shop")]
    story = Story()
    story.run(130, *both(0, 1000), *((*flow, 1) for flow in thin[:20]))
    assert story.scopes == {("GB", "")}
    story = Story()
    assert story.run(300, *((*flow, SILENT) for flow in thin), until=bool) <= 120
    assert story.scopes == {("", "")}


def test_a_high_floor_is_held_and_can_be_met_again():
    story = Story(floor="95%")
    assert story.run(300, *both(0.85), until=bool) <= 120
    assert story.run(900, *both(1), until=is_restored) < 900


def test_a_demotion_lapses_when_no_traffic_can_lift_it():
    story = Story()
    story.run(300, *both(0), until=bool)
    assert story.run(3600, until=is_restored) == 1800


def test_receipts_are_not_overdue_while_the_tracker_is_behind_or_if_none_are_expected():
    story = Story()
    story.judge.add([SlotSum("acme", "GB", "bank", NOW_MS + n * SLOT_MS, sent=500) for n in range(4)])
    assert [story.judge.judge(NOW_MS + seconds * 1000) for seconds in range(0, 600, 100)] == [()] * 6
    story = Story(receipts="none")
    story.run(200, *both(SILENT))
    assert (story.changes, story.judge.figures(story.now).rows[0].delivery_rate) == (0, None)


def test_a_new_run_keeps_the_demotions_of_the_last_and_drops_those_of_a_floor_that_is_gone():
    story = Story()
    story.run(300, *both(0), until=bool)
    story.judge = ProviderJudge(story.demotions)
    story.judge.configure(story.config)
    story.run(200, *both(0))
    assert story.changes == 1
    story.judge.configure(config(provider(), route(strategy="quality", quality_floor=0.5)))
    assert story.judge.judge(story.now) == ()


def test_figures_count_a_missing_receipt_and_compare_use_between_providers():
    judge = ProviderJudge()
    judge.configure(config(provider(), provider("liar")))
    judge.add(
        [
            SlotSum("acme", "GB", "bank", NOW_MS, sent=200, delivered=100, failed=20, delay_ms=300_000, used=80),
            SlotSum("liar", "GB", "bank", NOW_MS, sent=100, delivered=100, delay_ms=1000),
            *(SlotSum(name, "GB", "bank", NOW_MS + 70_000, sent=999) for name in ("acme", "liar")),  # not yet due
        ]
    )
    figures = judge.figures(NOW_MS + 70_000)
    shown = [(r.messages, r.delivery_rate, r.overdue_share, r.delay_s, r.used_share) for r in figures.rows]
    assert shown == [(200, 0.5, 0.4, 3, 0.8), (100, 1, 0, 0.01, 0)]
    assert [(doubt.provider, doubt.elsewhere) for doubt in figures.doubts] == [("liar", 0.8)]
