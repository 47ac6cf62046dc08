"""Notices a customer's sudden traffic to a country that it never used, or to adjacent numbers. No I/O, no clock."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby, takewhile
from operator import attrgetter

from gateway.model.config import Config
from gateway.model.quality import ALARM_QUIET_MS, Alarm, AlarmKind, CountryUse, Habits
from spark_apps.quality.sums import SlotSum

_DAY_MS = 86_400_000
WINDOW_MS = 120_000
# Within the window: the messages to one new country that raise an alarm, or to several together.
NEW_COUNTRY, NEW_COUNTRIES = 50, 100
_MIN_IN_SEVERAL = 5
# Within the window: the recipients in runs, and their least share. A dense list that is sorted has some by chance.
IN_RUNS, RUN_SHARE = 30, 0.1
_RANGE_DIGITS = 4  # an alarm about adjacent numbers covers at least 10,000, so that it has where the run goes next
# The countries of a customer's first so many messages are usual. A later one is after as many, and a day.
LEARNING = 20
FORGOTTEN_MS = 90 * _DAY_MS
MAX_ALARMS = 500


class PumpingWatch:
    """Where each customer usually sends, and the alarms about traffic that departs from that.

    `changed` names the customers whose habits are to be stored again, or deleted if `habits` lacks them.
    """

    def __init__(self, habits: Mapping[str, Habits] | None = None, alarms: Iterable[Alarm] = ()) -> None:
        self.habits = dict(habits or {})
        self.changed: set[str] = set()
        self.alarms = {(alarm.customer, alarm.country): alarm for alarm in alarms}
        self._recent: defaultdict[str, defaultdict[str, list[SlotSum]]] = defaultdict(lambda: defaultdict(list))
        self._config = Config()

    def configure(self, config: Config) -> None:
        self._config = config
        for name, habits in list(self.habits.items()):
            if name not in config.customers or habits.generation != config.generation(name):
                del self.habits[name]
                self._recent.pop(name, None)
                self.changed.add(name)
        self.alarms = {key: alarm for key, alarm in self.alarms.items() if self._is_watched(*key)}

    def add(self, rows: Iterable[SlotSum]) -> None:
        order = attrgetter("slot", "customer")
        accepted = sorted((row for row in rows if row.accepted and row.customer in self._config.customers), key=order)
        for (slot, customer), group in groupby(accepted, order):
            latest, recent = list(group), self._recent[customer]
            self._learn(customer, latest)
            for row in latest:
                recent[row.country].append(row)
            _trim(recent, slot)
            self._examine(customer, latest)

    def judge(self, now_ms: int) -> tuple[Alarm, ...]:
        """The alarms that are in force from now on."""
        self.alarms = {key: alarm for key, alarm in self.alarms.items() if alarm.last_at > now_ms - ALARM_QUIET_MS}
        for customer, recent in list(self._recent.items()):
            _trim(recent, now_ms - ALARM_QUIET_MS)  # not by the window: the trackers may be behind
            if not recent:
                del self._recent[customer]
        return tuple(sorted(self.alarms.values(), key=lambda alarm: (-alarm.messages, alarm.country))[:MAX_ALARMS])

    def _is_watched(self, name: str, country: str) -> bool:
        customer = self._config.customers.get(name)
        if customer is None or name not in self.habits:
            return False
        return customer.on_pumping != "ignore" and country not in customer.usual_countries

    def _learn(self, customer: str, rows: list[SlotSum]) -> None:
        habits = self.habits.setdefault(customer, Habits(generation=self._config.generation(customer)))
        if all(use.last_at < rows[0].slot - FORGOTTEN_MS for use in habits.countries.values()):
            habits.messages = 0
        is_learning = habits.messages < LEARNING
        for row in rows:
            use = habits.countries.get(row.country)
            if use is None or use.last_at < row.slot - FORGOTTEN_MS:
                use = habits.countries[row.country] = CountryUse(row.slot, last_at=0, messages=0, is_usual=False)
            if is_learning or not use.is_usual or row.slot >= use.last_at + _DAY_MS:
                use.is_usual |= is_learning or self._has_become_usual(use, row)
                use.last_at, use.messages = row.slot, use.messages + row.accepted
                habits.messages += row.accepted * is_learning
                self.changed.add(customer)

    def _has_become_usual(self, use: CountryUse, row: SlotSum) -> bool:
        """By the messages before the window, or one message yesterday would excuse any number today."""
        rows = self._recent[row.customer].get(row.country, ())
        earlier = use.messages - sum(recent.accepted for recent in rows if recent.slot > row.slot - WINDOW_MS)
        return earlier >= LEARNING and row.slot >= use.first_at + _DAY_MS

    def _examine(self, customer: str, latest: list[SlotSum]) -> None:
        uses, recent = self.habits[customer].countries, self._recent[customer]
        new = {
            country: sum(row.accepted for row in rows)
            for country, rows in recent.items()
            if not uses[country].is_usual and self._is_watched(customer, country)
        }
        # A worldwide sender has many countries with too few messages to be usual. They add up only on their first day.
        newest = {country for country in new if uses[country].first_at > latest[0].slot - _DAY_MS}
        are_several = sum(new[country] for country in newest) >= NEW_COUNTRIES
        for row in latest:
            rows, former = recent[row.country], self.alarms.get((customer, row.country))
            least = _MIN_IN_SEVERAL if are_several and row.country in newest else NEW_COUNTRY
            if row.country in new and (new[row.country] >= least or (former and former.kind == "new-country")):
                self._raise(row, "new-country", "", rows)
            elif row.in_runs and self._is_watched(customer, row.country):
                in_runs = sum(r.in_runs for r in rows)
                if in_runs >= max(IN_RUNS, RUN_SHARE * sum(r.accepted for r in rows)):
                    runs = [r for r in rows if r.in_runs]
                    ends = [str(number)[:-_RANGE_DIGITS] for r in runs for number in (r.lowest, r.highest)]
                    self._raise(row, "adjacent-numbers", _shared_prefix(ends), runs)

    def _raise(self, row: SlotSum, kind: AlarmKind, prefix: str, evidence: list[SlotSum]) -> None:
        """Raises an alarm or continues it. One that has grown beyond its hold needs another."""
        count = attrgetter("accepted" if kind == "new-country" else "in_runs")
        since, messages, hold = evidence[0].slot, sum(map(count, evidence)), ""
        if former := self.alarms.get((row.customer, row.country)):
            prefix = _shared_prefix([former.prefix, prefix])
            since, messages = former.since, former.messages + count(row)
            hold = former.hold if prefix == former.prefix else ""
        self.alarms[row.customer, row.country] = Alarm(
            customer=row.customer,
            country=row.country,
            kind=kind,
            prefix=prefix,
            since=since,
            last_at=row.slot,
            messages=messages,
            hold=hold,
        )
        if not (use := self.habits[row.customer].countries[row.country]).is_usual:
            use.first_at, use.messages = row.slot, 0  # suspect traffic teaches no habit


def _shared_prefix(numbers: list[str]) -> str:
    return "".join(
        a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(min(numbers), max(numbers), strict=False))
    )


def _trim(recent: dict[str, list[SlotSum]], now_ms: int) -> None:
    for country, rows in list(recent.items()):
        rows[:] = [row for row in rows if row.slot > now_ms - WINDOW_MS]
        if not rows:
            del recent[country]
