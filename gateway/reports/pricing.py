"""Replaces a provider's prices, and finds the price that was in force at a moment."""

from bisect import bisect_right
from collections.abc import Iterable
from decimal import Decimal

from gateway.database.engine import Database
from gateway.model.config import NETWORKS, Config
from gateway.model.errors import OperatorError
from gateway.model.money import Rates
from gateway.model.prices import PriceIndex
from gateway.registry.document import suggest
from gateway.registry.price_rules import with_prices
from gateway.registry.prices import EXCHANGE_RATES, PriceList, lists_in_force, stored_prices
from gateway.registry.store import Registry


def replace_prices(
    registry: Registry, provider: str, prices: dict[str, Decimal], *, dry_run: bool = False
) -> dict[str, Decimal]:
    """Returns the prices from before. Routing and the price history change together, or neither does."""
    before: dict[str, Decimal] = {}

    def edit(config: Config) -> Config:
        nonlocal before
        if provider not in config.providers:
            raise OperatorError(f"There is no provider {provider}; {suggest(provider, config.providers)}")
        ref = config.price_lists.get(provider)
        before = stored_prices(registry.database, provider, ref) if ref else config.providers[provider].prices
        return with_prices(config, provider, prices)

    registry.change(edit, dry_run=dry_run)
    return before


class PriceHistory:
    """Providers' successive price lists and the exchange rates, for look-up by time. It can be pickled."""

    def __init__(self, lists: Iterable[PriceList]) -> None:
        """`lists` are oldest first."""
        self._times: dict[str, list[int]] = {}
        self._lists: dict[str, list[tuple[PriceIndex, str]]] = {}
        self._rates: list[Rates] = []
        for name, since, prices, currency in lists:
            self._times.setdefault(name, []).append(since)
            if name == EXCHANGE_RATES:
                self._rates.append(Rates(prices))
            else:
                self._lists.setdefault(name, []).append((PriceIndex.of(prices), currency))
        # A rate that was first stated later also serves the time before, or that could never be reported on.
        for number in reversed(range(len(self._rates) - 1)):
            earlier, later = self._rates[number : number + 2]
            if earlier.base in ("", later.base):
                self._rates[number] = Rates(later.stated | earlier.stated)

    def price(self, provider: str, digits: str, at_ms: int) -> Decimal | None:
        """Of one segment, in the provider's `currency`, found as least-cost routing finds it."""
        index = self._in_force(provider, at_ms)[0]
        return index.price(digits, at_ms, self._in_force(NETWORKS, at_ms)[0]) if index else None

    def currency(self, provider: str, at_ms: int) -> str:
        """Empty if the list named none."""
        return self._in_force(provider, at_ms)[1]

    def rates(self, at_ms: int) -> Rates:
        begun = bisect_right(self._times.get(EXCHANGE_RATES, ()), at_ms)
        return self._rates[max(begun - 1, 0)] if self._rates else Rates()

    def _in_force(self, name: str, at_ms: int) -> tuple[PriceIndex | None, str]:
        begun = bisect_right(self._times.get(name, ()), at_ms)
        return self._lists[name][begun - 1] if begun else (None, "")


def price_history(database: Database, start_ms: int, end_ms: int) -> PriceHistory:
    return PriceHistory(lists_in_force(database, start_ms, end_ms))
