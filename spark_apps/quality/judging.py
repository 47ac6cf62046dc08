"""Decides which providers are below a quality floor, and when they have recovered. No I/O, no clock."""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from msgspec import structs

from gateway.model.config import CANARY, Config
from gateway.model.quality import DEFAULT_FLOOR, SLOT_MS, Demotion, Figures
from spark_apps.quality.deliveries import KEPT_MS, Deliveries, Sample, Source, doubts, wilson
from spark_apps.quality.sums import SlotSum

SAMPLE, MIN_SAMPLE = 200, 30
# The test is repeated every slot, for every country, so chance must be far less likely than is usual for one test.
_Z_TO_DEMOTE, _Z_TO_RESTORE = 3, 2
# A rate must stay poor for this long after the slot in which it became so.
_CONFIRM_MS = 2 * SLOT_MS
# So many delivered messages of other customers show that the fault is in one customer's numbers.
_MIN_WITNESSES = 10
# A provider is demoted in every country at once only if it is this bad even without its worst country.
DEAD_BELOW = 0.25
MIN_STAY_MS = 120_000  # it doubles with each relapse within _RELAPSE_MS, up to KEPT_MS
_RELAPSE_MS = 3_600_000
_MIN_TRIALS = 20
_RATE_STEP = 0.2  # by which a demotion's rate must change before nodes are told
MAX_DEMOTIONS = 1000
MAX_FIGURES = 5000

_country, _customer = attrgetter("country"), attrgetter("customer")


class Case(NamedTuple):
    """A provider in one country, or in all, against one floor."""

    provider: str
    country: str
    floor: float


class Restoration(NamedTuple):
    """The last time that a demotion of a case ended."""

    at: int
    evidence_from: int  # the slots before this are of the outage, and must not demote it again
    stay_ms: int  # the least time for which that demotion stood


def floors_of(config: Config) -> dict[str, set[float]]:
    """By provider. One that no route holds to a floor is judged by the default, for the operator's sake."""
    floors: dict[str, set[float]] = {name: set() for name in config.providers if name != CANARY}
    for route in config.routes.values():
        for name in route.providers if route.floor else ():
            floors[name].add(route.floor or DEFAULT_FLOOR)
    return {name: found or {DEFAULT_FLOOR} for name, found in floors.items()}


def _is_poor(sample: Sample, floor: float) -> bool:
    return sample.size >= MIN_SAMPLE and wilson(sample.delivered, sample.size, _Z_TO_DEMOTE) < floor


class ProviderJudge:
    """Every provider's recent deliveries, and the demotions that follow from them."""

    def __init__(self, demotions: Iterable[Demotion] = ()) -> None:
        """`demotions` are those that an earlier run left in force."""
        self._providers: dict[str, Deliveries] = {}
        self._demotions = {(Case(d.provider, d.country, d.floor), d.customer): d for d in demotions}
        self._poor_since: dict[Case, int] = {}  # slot
        self._restored: dict[Case, Restoration] = {}
        self._floors: dict[str, set[float]] = {}

    def configure(self, config: Config) -> None:
        self._floors = floors_of(config)
        self._providers = {
            name: self._providers.get(name) or Deliveries(config.providers[name]) for name in self._floors
        }
        for name, deliveries in self._providers.items():
            deliveries.provider = config.providers[name]
        self._demotions = {key: d for key, d in self._demotions.items() if d.floor in self._floors.get(d.provider, ())}

    def add(self, rows: Iterable[SlotSum]) -> None:
        for row in rows:
            if deliveries := self._providers.get(row.provider):
                deliveries.add(row)

    def judge(self, now_ms: int) -> tuple[Demotion, ...]:
        """The demotions that are in force from now on."""
        for deliveries in self._providers.values():
            deliveries.forget_old(now_ms)
        for (case, _), demotion in list(self._demotions.items()):
            self._review(case, demotion, now_ms)
        for name, deliveries in self._providers.items():
            for floor in self._floors[name]:
                for country in sorted(deliveries.countries):  # all countries together come first
                    self._examine(Case(name, country, floor), deliveries)
        self._restored = {case: last for case, last in self._restored.items() if last.at > now_ms - _RELAPSE_MS}
        self._poor_since = {case: slot for case, slot in self._poor_since.items() if slot > now_ms - KEPT_MS}
        widest_first = sorted(self._demotions.items(), key=lambda item: (item[0][1], item[0][0].country, item[0][0]))
        return tuple(demotion for _, demotion in widest_first[:MAX_DEMOTIONS])

    def figures(self, now_ms: int) -> Figures:
        found = doubts(self._providers.values())
        rows = [row for _, deliveries in sorted(self._providers.items()) for row in deliveries.figures(now_ms)]
        busiest = sorted(rows, key=lambda row: -row.messages)[:MAX_FIGURES] if len(rows) > MAX_FIGURES else rows
        return Figures(at=now_ms, rows=busiest, doubts=found[:MAX_DEMOTIONS])

    def _examine(self, case: Case, deliveries: Deliveries) -> None:
        if self._is_demoted(case, ""):
            return
        last, limit = self._restored.get(case), case.floor if case.country else min(case.floor, DEAD_BELOW)
        sample = deliveries.sample(case.country, SAMPLE, last.evidence_from if last else 0)
        if not _is_poor(sample, limit):
            self._poor_since.pop(case, None)
            return
        poor_since = self._poor_since.setdefault(case, sample.newest)
        if sample.newest < poor_since + _CONFIRM_MS:
            return
        since, left_out = poor_since + SLOT_MS, "" if case.country else sample.worst(_country)
        if left_out:
            sample = deliveries.sample("", SAMPLE, since, lambda source: source.country != left_out)
            if not _is_poor(sample, limit):
                return
        elif deliveries.sample(case.country, SAMPLE, since).rate >= limit:
            return
        # One customer's messages never move another's: its numbers may be bad, and not the provider.
        suspect = sample.worst(_customer)

        def is_witness(source: Source) -> bool:
            return source.customer != suspect and source.country != left_out

        others = deliveries.sample(case.country, SAMPLE, since, is_witness)
        if _is_poor(others, limit):
            self._demote(case, "", sample, deliveries.clock)
        elif not (others.delivered >= _MIN_WITNESSES and others.rate >= limit) and not self._is_demoted(case, suspect):
            self._demote(case, suspect, sample, deliveries.clock)

    def _is_demoted(self, case: Case, customer: str) -> bool:
        return (case, customer) in self._demotions or (case._replace(country=""), customer) in self._demotions

    def _demote(self, case: Case, customer: str, sample: Sample, at: int) -> None:
        if not customer:
            self._demotions = {key: demotion for key, demotion in self._demotions.items() if key[0] != case}
        self._demotions[case, customer] = Demotion(
            provider=case.provider,
            country=case.country,
            customer=customer,
            floor=case.floor,
            since=at,
            rate=round(sample.rate, 3),
            overdue=round(sample.overdue / sample.size, 3),
            sample=sample.size,
        )

    def _review(self, case: Case, demotion: Demotion, now_ms: int) -> None:
        """Restores the provider if its trickle is surely above the floor, or if nothing speaks against it for long."""
        deliveries, floor = self._providers[case.provider], case.floor
        size = 18 / (1 - floor)  # a high floor takes more trials to prove

        def is_recovered(trials: Sample) -> bool:
            return trials.size >= _MIN_TRIALS and wilson(trials.delivered, trials.size, -_Z_TO_RESTORE) >= floor

        whose = demotion.customer
        trials = deliveries.sample(case.country, size, demotion.since, lambda source: whose in ("", source.customer))
        if not whose and not is_recovered(trials):  # nor does one customer's bad numbers keep it down
            suspect = trials.worst(_customer)
            others = deliveries.sample(case.country, size, demotion.since, lambda source: source.customer != suspect)
            trials = others if is_recovered(others) else trials
        last, age_ms = self._restored.get(case), now_ms - demotion.since
        stay_ms = min(KEPT_MS, 2 * last.stay_ms) if last else MIN_STAY_MS
        has_lapsed = age_ms >= KEPT_MS and (trials.size < 5 or trials.rate >= floor)
        if has_lapsed or (age_ms >= stay_ms and is_recovered(trials)):
            del self._demotions[case, whose]
            self._poor_since.pop(case, None)
            self._restored[case] = Restoration(at=now_ms, evidence_from=trials.oldest or now_ms, stay_ms=stay_ms)
        elif trials.size >= 2 * MIN_SAMPLE and trials.rate < floor and abs(trials.rate - demotion.rate) >= _RATE_STEP:
            self._demotions[case, whose] = structs.replace(
                demotion, rate=round(trials.rate, 3), overdue=round(trials.overdue / trials.size, 3), sample=trials.size
            )
