"""Replaces a provider's prices, and finds the price that was in force at a moment."""

from bisect import bisect_right
from collections.abc import Iterable
from decimal import Decimal

from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.registry.changes import with_prices
from gateway.registry.document import suggest
from gateway.registry.prices import PriceList, stored_prices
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
    """Providers' successive price lists, for look-up by number and time."""

    def __init__(self, lists: Iterable[PriceList]) -> None:
        """`lists` are oldest first."""
        self._times: dict[str, list[int]] = {}
        self._lists: dict[str, list[tuple[list[int], dict[str, Decimal]]]] = {}
        for provider, since, prices in lists:
            self._times.setdefault(provider, []).append(since)
            self._lists.setdefault(provider, []).append((sorted(set(map(len, prices)), reverse=True), prices))

    def price(self, provider: str, digits: str, at_ms: int) -> Decimal | None:
        """Of one segment. The longest prefix wins, as in least-cost routing."""
        if begun := bisect_right(self._times.get(provider, ()), at_ms):
            lengths, prices = self._lists[provider][begun - 1]
            for length in lengths:
                if (price := prices.get(digits[:length])) is not None:
                    return price
        return None
