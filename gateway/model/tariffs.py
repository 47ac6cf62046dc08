"""A configuration's prices, compiled: what each customer pays for a segment, and what each provider asks."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction

from gateway.model.config import NETWORKS, Config, PriceListRef, Provider, list_name
from gateway.model.money import UNITS
from gateway.model.price_keys import NO_COVERAGE
from gateway.model.prices import PriceIndex

_REMEMBERED = 30_000  # look-ups, of all customers together. Forgetting that many takes about 2 ms.

_Memory = dict[tuple["Tariff", str, int, int], int | None]


def lists_for_selling(config: Config, customers: Iterable[str] | None = None) -> dict[str, PriceListRef]:
    """The published lists that these customers' tariffs need, or all customers'."""
    names = set()
    for customer in config.customers if customers is None else customers:
        names.add(list_name("customers", customer))
        if plan := config.customers[customer].plan:
            names.add(list_name("plans", plan))
    return {name: ref for name, ref in config.price_lists.items() if name in names or name == NETWORKS}


class Tariff:
    """What one customer pays for a segment: its own price, or else its plan's. It never changes."""

    __slots__ = ("_changes", "_depth", "_lists", "_memory", "_networks", "currency")

    def __init__(
        self, currency: str, lists: list[tuple[PriceIndex, Fraction]], networks: PriceIndex | None, memory: _Memory
    ) -> None:
        """Each list comes with the factor that turns its prices into the currency. The first with an answer wins."""
        self.currency, self._lists, self._networks, self._memory = currency, lists, networks, memory
        self._depth = max(index.depth(networks) for index, _ in lists)
        self._changes = sorted({since for index, _ in lists for since in index.changes})

    def price(self, digits: str, at_ms: int) -> int | None:
        """In the units of `gateway.model.money`. None if the customer has no price for this number."""
        period = bisect_right(self._changes, at_ms) if self._changes else 0
        key = (self, digits[: self._depth], len(digits), period)
        try:
            return self._memory[key]
        except KeyError:
            if len(self._memory) >= _REMEMBERED:
                self._memory.clear()
            price = self._memory[key] = self._find(digits, at_ms)
            return price

    def _find(self, digits: str, at_ms: int) -> int | None:
        for index, factor in self._lists:
            if (price := index.find(digits, at_ms, self._networks)) is not None:
                if not price.is_finite():
                    return None
                numerator, denominator = price.as_integer_ratio()
                # Exact within one currency. A converted price is rounded up to the next unit.
                return -(-numerator * factor.numerator * UNITS // (denominator * factor.denominator))
        return None


class _NotLoaded(PriceIndex):
    """Stands in for a published list that a table was not given. It fails rather than answer without it."""

    def __init__(self, name: str) -> None:
        super().__init__(())
        self._name = name

    def find(self, digits: str, at_ms: int = 0, networks: PriceIndex | None = None) -> Decimal | None:
        raise KeyError(self._name)


class PriceBook:
    """All price lists of one configuration, whether published or held in an entry. It never changes."""

    def __init__(self, config: Config, published: Mapping[str, PriceIndex], former: "PriceBook | None" = None) -> None:
        """A look-up that needs a list which `published` lacks raises KeyError."""
        self._config, self._published, self._rates = config, published, config.rates()
        self._networks = self._published_list(NETWORKS)
        self._inline: dict[str, tuple[dict[str, Decimal], PriceIndex]] = {}
        self._memory: _Memory = {}
        known = former._inline if former else {}
        for section in ("plans", "customers"):
            for name, entry in getattr(config, section).items():
                if entry.prices:
                    before = known.get(key := list_name(section, name))
                    is_same = before is not None and before[0] is entry.prices
                    self._inline[key] = before if before and is_same else (entry.prices, PriceIndex.of(entry.prices))

    def tariffs(self) -> dict[str, Tariff]:
        """By customer, for those that have prices or a plan."""
        tariffs: dict[str, Tariff] = {}
        shared: dict[tuple[str, str], Tariff] = {}
        for name, customer in self._config.customers.items():
            own, currency = self._selling_list("customers", name), self._config.currency_of(name)
            if own is None and customer.plan:
                if (customer.plan, currency) not in shared:
                    shared[customer.plan, currency] = self._tariff(currency, None, customer.plan)
                tariffs[name] = shared[customer.plan, currency]
            elif own is not None:
                tariffs[name] = self._tariff(currency, own, customer.plan)
        return tariffs

    def cost(self, provider: str, digits: str, at_ms: int) -> Decimal | None:
        """Of one segment, in the provider's currency."""
        if provider in self._config.price_lists:
            return self._published[provider].price(digits, at_ms, self._networks)
        # In configuration format 1 the entry holds the list, which has only prefixes.
        prices = self._config.providers[provider].prices
        prefixes = (digits[:length] for length in range(len(digits), 0, -1))
        return next((prices[prefix] for prefix in prefixes if prefix in prices), None)

    def cheapest_first(self, providers: list[Provider], digits: str, at_ms: int) -> list[Provider]:
        """Those without a price come last. The registry has seen to it that a rate links any two currencies."""
        costs = {p.name: cost for p in providers if (cost := self.cost(p.name, digits, at_ms)) is not None}
        if (rates := self._rates).stated and len({p.currency for p in providers if p.name in costs} - {None}) > 1:
            worth = {p.name: rates.stated.get(f"{p.currency}/{rates.base}", 1) for p in providers}
            costs = {name: cost * worth[name] for name, cost in costs.items()}
        return sorted(providers, key=lambda provider: costs.get(provider.name, NO_COVERAGE))

    def _tariff(self, currency: str, own: PriceIndex | None, plan: str | None) -> Tariff:
        lists = [] if own is None else [(own, Fraction(1))]
        if plan:
            factor = self._rates.factor(self._config.plans[plan].currency or "", currency)
            lists.append((self._selling_list("plans", plan) or PriceIndex(()), factor))
        return Tariff(currency, lists, self._networks, self._memory)

    def _selling_list(self, section: str, name: str) -> PriceIndex | None:
        key = list_name(section, name)
        return self._inline[key][1] if key in self._inline else self._published_list(key)

    def _published_list(self, name: str) -> PriceIndex | None:
        return (self._published.get(name) or _NotLoaded(name)) if name in self._config.price_lists else None
