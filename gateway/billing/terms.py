"""Each customer's prices and limits, compiled, and the quote that admission puts on a message. No I/O, no clock."""

from collections.abc import Mapping
from decimal import Decimal

from msgspec.structs import replace

from gateway.model.charges import Cap, Charge, Limits
from gateway.model.config import Config, Customer
from gateway.model.credit_keys import OTHER, DailyCap
from gateway.model.destinations import settle_destination
from gateway.model.money import to_units
from gateway.model.numbers import country_of, digits_of
from gateway.model.records import Message
from gateway.model.tariffs import Tariff

_NO_COUNTRY = "numbers of no country"


class Terms:
    """What a customer that has prices, credit or caps is held to. It never changes."""

    __slots__ = ("_country_caps", "_home", "currency", "limits", "tariff")

    def __init__(self, customer: Customer, tariff: Tariff | None, currency: str) -> None:
        self.tariff, self.currency, self._home = tariff, currency, customer.country
        self.limits = limits_of(customer)
        self._country_caps = {country: _cap(cap) for country, cap in customer.daily_cap_by_country.items()}

    @property
    def needs_prices(self) -> bool:
        """Whether a limit is on money, so that a message without a price would pass it unseen."""
        caps = (self.limits.cap, *self._country_caps.values())
        return self.limits.floor is not None or any(cap and cap.money is not None for cap in caps)

    def quote(self, message: Message, segments: int) -> Charge | None:
        """None if the message has no price, and needs one."""
        limits = self._limits_for(message) if self._country_caps else self.limits
        if self.tariff is None:
            price, is_missing = None, self.needs_prices
        else:
            price = self.tariff.price(digits_of(message.destination), message.accepted_at)
            is_missing = price is None
        return None if is_missing else Charge(price=price, currency=self.currency, segments=segments, limits=limits)

    def _limits_for(self, message: Message) -> Limits:
        country = settle_destination(message, self._home) or country_of(digits_of(message.destination)) or _NO_COUNTRY
        cap = self._country_caps.get(country) or self._country_caps.get(OTHER)
        return self.limits if cap is None else replace(self.limits, country=country, country_cap=cap)


def limits_of(customer: Customer) -> Limits:
    """Those that hold for every destination."""
    limit = Decimal(0) if customer.prepaid else customer.credit_limit
    return Limits(
        floor=None if limit is None else -to_units(limit),
        low=None if customer.low_balance is None else to_units(customer.low_balance),
        cap=_cap(customer.daily_cap) if customer.daily_cap else None,
    )


def _cap(cap: DailyCap) -> Cap:
    return Cap(messages=cap.messages, money=None if cap.money is None else to_units(cap.money))


def terms_of(config: Config, tariffs: Mapping[str, Tariff]) -> dict[str, Terms]:
    """By customer, for those whose messages pass the account log."""
    return {
        name: Terms(c, tariffs.get(name), config.currency_of(name))
        for name, c in config.customers.items()
        if name in tariffs or c.has_credit or c.daily_cap or c.daily_cap_by_country
    }
