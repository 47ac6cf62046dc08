"""The recent counts of each provider's messages, and the samples and figures taken from them. No I/O, no clock."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.model.config import Provider
from gateway.model.quality import SLOT_MS, Doubt, Figure
from spark_apps.quality.sums import SlotSum

KEPT_MS = 30 * 60_000
SHOWN_MS = 5 * 60_000
_MIN_TO_DOUBT = 50  # delivered messages, through the provider and through the others


class Source(NamedTuple):
    """Whose messages some counts are, and where they went."""

    country: str
    customer: str


@dataclass(slots=True)
class Counts:
    """What became of the messages of one slot and source."""

    sent: int = 0
    delivered: int = 0
    failed: int = 0
    delay_ms: int = 0
    used: int = 0


def wilson(part: int, whole: int, z: float) -> float:
    """A bound of the Wilson score interval of a share: the upper one, or with a negative `z` the lower."""
    share = min(1, part / whole)
    spread = z * math.sqrt(share * (1 - share) / whole + z * z / (4 * whole * whole))
    return (share + z * z / (2 * whole) + spread) / (1 + z * z / whole)


@dataclass
class Sample:
    """Some of a provider's messages whose receipts are due."""

    size: int = 0
    delivered: int = 0
    overdue: int = 0
    delay_ms: int = 0
    newest: int = 0  # slot
    oldest: int = 0
    misses: Counter[Source] = field(default_factory=Counter)

    @property
    def rate(self) -> float:
        return self.delivered / self.size if self.size else 0

    def worst(self, part: Callable[[Source], str]) -> str:
        """The country or the customer with the most messages that were not delivered."""
        misses = Counter[str]()
        for source, count in self.misses.items():
            misses[part(source)] += count
        return min(misses, key=lambda name: (-misses[name], name), default="")


Slots = dict[int, dict[Source, Counts]]


class Deliveries:
    """One provider's counts, by country. The empty country has all of them.

    `clock` is how far its events have been read. A message counts only once its receipt is due by that clock: counting
    the quick receipts sooner would make a silent provider look perfect.
    """

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.clock = 0
        self.countries: dict[str, Slots] = {}
        self.reporting: set[Source] = set()  # those that report use

    def add(self, row: SlotSum) -> None:
        self.clock = max(self.clock, row.read_to, row.slot)
        if not row.country or row.slot < self.clock - KEPT_MS:
            return
        source = Source(row.country, row.customer)
        counts = self.countries.setdefault(row.country, {}).setdefault(row.slot, {}).setdefault(source, Counts())
        self.countries.setdefault("", {}).setdefault(row.slot, {})[source] = counts
        counts.sent += row.sent
        counts.delivered += row.delivered
        counts.failed += row.failed
        counts.delay_ms += row.delay_ms
        counts.used += row.used
        if row.used:
            self.reporting.add(source)

    def forget_old(self, now_ms: int) -> None:
        for country, slots in list(self.countries.items()):
            for slot in [slot for slot in slots if slot < now_ms - KEPT_MS]:
                del slots[slot]
            if not slots:
                del self.countries[country]
        if not self.countries:
            self.reporting.clear()

    def sample(self, country: str, size: float, since: int = 0, keep: Callable[[Source], bool] | None = None) -> Sample:
        """The latest whole slots from `since` on, until they hold `size` messages of the sources to keep."""
        sample, has_receipts = Sample(), self.provider.receipts != "none"
        for slot, sources in self._due(country, since):
            for source, counts in sources.items():
                # After a restart there may be receipts of messages that were counted before it.
                if counts.sent and (keep is None or keep(source)):
                    unfailed = max(0, counts.sent - counts.failed)
                    delivered = min(counts.delivered, counts.sent) if has_receipts else unfailed
                    sample.size += counts.sent
                    sample.delivered += delivered
                    sample.overdue += max(0, unfailed - delivered)
                    sample.delay_ms += counts.delay_ms
                    sample.misses[source] += counts.sent - delivered
                    sample.newest, sample.oldest = sample.newest or slot, slot
            if sample.size >= size:
                break
        return sample

    def figures(self, now_ms: int) -> Iterator[Figure]:
        """Over the last SHOWN_MS of messages that are due. The share used is over all that is kept."""
        since = now_ms - SHOWN_MS - 1000 * self.provider.receipt_overdue_seconds
        has_receipts, uses = self.provider.receipts != "none", self.uses()
        for country in sorted(filter(None, self.countries)):
            if (sample := self.sample(country, math.inf, since)).size:
                own = [counts for source, counts in uses.items() if source.country == country]
                delivered, used = sum(counts.delivered for counts in own), sum(counts.used for counts in own)
                yield Figure(
                    provider=self.provider.name,
                    country=country,
                    messages=sample.size,
                    delivery_rate=round(sample.rate, 4) if has_receipts else None,
                    overdue_share=round(sample.overdue / sample.size, 4) if has_receipts else None,
                    delay_s=round(sample.delay_ms / sample.delivered / 1000, 2) if sample.delay_ms else None,
                    used_share=round(min(1, used / delivered), 4) if delivered else None,
                )

    def uses(self) -> dict[Source, Counts]:
        """The totals of the sources that report use."""
        totals: defaultdict[Source, Counts] = defaultdict(Counts)
        for country in {source.country for source in self.reporting}:
            for _, sources in self._due(country, 0):
                for source in self.reporting.intersection(sources):
                    totals[source].delivered += sources[source].delivered
                    totals[source].used += sources[source].used
        return totals

    def _due(self, country: str, since: int) -> Iterator[tuple[int, dict[Source, Counts]]]:
        """The newest first."""
        slots, last = (
            self.countries.get(country, {}),
            self.clock - SLOT_MS - 1000 * self.provider.receipt_overdue_seconds,
        )
        return ((slot, slots[slot]) for slot in sorted(slots, reverse=True) if since <= slot <= last)


def doubts(providers: Iterable[Deliveries]) -> list[Doubt]:
    """Where one customer's passwords in one country are surely used less than half as often as through the others.

    It compares a customer only with itself, as the share that is ever used differs widely between applications.
    """
    providers = list(providers)
    reporting = {source for deliveries in providers for source in deliveries.reporting}
    for deliveries in providers:  # a provider whose receipts are all false has no reports of its own
        deliveries.reporting.update(reporting)
    uses, found = {deliveries.provider.name: deliveries.uses() for deliveries in providers}, []
    for name, totals in sorted(uses.items()):
        for source, here in sorted(totals.items()):
            others = [theirs[source] for other, theirs in uses.items() if other != name and source in theirs]
            delivered, used = sum(counts.delivered for counts in others), sum(counts.used for counts in others)
            if min(delivered, here.delivered) < _MIN_TO_DOUBT:
                continue
            if wilson(here.used, here.delivered, 2) < wilson(used, delivered, -2) / 2:
                found.append(
                    Doubt(
                        provider=name,
                        country=source.country,
                        customer=source.customer,
                        delivered=here.delivered,
                        used_share=round(here.used / here.delivered, 4),
                        elsewhere=round(min(1, used / delivered), 4),
                    )
                )
    return found
