"""Providers' prices in one currency, for figures that add them up. No I/O, no Spark."""

from collections.abc import Sequence
from decimal import Decimal

from gateway.model.config import NETWORKS
from gateway.model.money import MixedCurrencies
from gateway.registry.prices import EXCHANGE_RATES, PriceList
from gateway.reports.pricing import PriceHistory


class Costs:
    """Prices by provider, number and time, converted at the rate that was stated at that time. It can be pickled.

    `problem` says why there is no common currency, if there is none. No segment has a price then.
    """

    def __init__(self, lists: Sequence[PriceList], currency: str = "") -> None:
        """Without a `currency` it is the only one that the lists use, or else the base of the stated rates."""
        self._history, self.problem = PriceHistory(lists), ""
        used = {one.currency for one in lists if one.prices and one.provider not in (NETWORKS, EXCHANGE_RATES)}
        rates = self._history.rates(max((one.since for one in lists), default=0))
        try:
            self.currency = currency or rates.common_currency(used)
            for one in used:
                rates.factor(one, self.currency)
        except MixedCurrencies as error:
            self.currency, self.problem = "", str(error)

    def price(self, provider: str, digits: str, at_ms: int) -> Decimal | None:
        price = None if self.problem else self._history.price(provider, digits, at_ms)
        if price is None or (own := self._history.currency(provider, at_ms)) in ("", self.currency):
            return price
        try:
            return self._history.rates(at_ms).convert(price, own, self.currency)
        except MixedCurrencies:  # the rates of that time had another base
            return None
