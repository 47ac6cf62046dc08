"""Finds the provider's price that was in force at a moment."""

from bisect import bisect_right
from collections.abc import Iterable
from decimal import Decimal

from gateway.database.engine import Database
from gateway.model.config import NETWORKS
from gateway.model.money import Rates
from gateway.model.prices import PriceIndex
from gateway.registry.prices import EXCHANGE_RATES, PriceList, lists_in_force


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
