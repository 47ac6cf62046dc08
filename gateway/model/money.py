"""Money as whole numbers of a fixed small unit, and its conversion between currencies at stated rates."""

import re
from collections.abc import Iterable, Mapping
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction
from typing import Final

from gateway.model.errors import OperatorError

DECIMALS: Final = 8
UNITS: Final = 10**DECIMALS  # in one euro, dollar or other whole of a currency
# 90 thousand million of a currency. Up to here, an amount fits in the 64 bits of Kafka's records and Parquet's columns.
MAX_UNITS: Final = 9 * 10**18

_EXACT = Context(prec=MAX_PREC)


class MixedCurrencies(OperatorError):
    """Amounts would have to be added or compared across currencies, and no rate is stated."""


def to_units(amount: Decimal) -> int:
    """Never rounds. Raises ValueError, with the cause."""
    if not amount.is_finite() or abs(amount) > MAX_UNITS // UNITS:
        raise ValueError(f"an amount can be {MAX_UNITS // UNITS:,} at most")
    units = amount.scaleb(DECIMALS, _EXACT)
    if units != units.to_integral_value():
        raise ValueError(f"{amount} has more than {DECIMALS} decimals; round it")
    return int(units)


def parse_amount(text: str) -> int:
    """The units in an amount as an operator types it, such as 12.30 or -5. Raises ValueError, with the cause."""
    if not re.fullmatch(r"[+-]?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})", text.strip()):
        raise ValueError(f"{text[:40]!r} is not an amount; write digits with a decimal point, such as 12.30")
    return to_units(Decimal(text))


def from_units(units: int) -> Decimal:
    return Decimal(units).scaleb(-DECIMALS, _EXACT)


def format_amount(units: int) -> str:
    """Exact, with two decimals at least: 12.30, 0.0798."""
    whole, fraction = divmod(abs(units), UNITS)
    return f"{'-' * (units < 0)}{whole}.{f'{fraction:0{DECIMALS}}'.rstrip('0'):0<2}"


class Rates:
    """The exchange rates that an operator has stated, as they stand at one moment.

    The currency "" is that of a list or an account that names none. It goes with any one currency, but not with two.
    """

    def __init__(self, stated: Mapping[str, Decimal] | None = None) -> None:
        """`stated` has, under a key such as USD/EUR, how many euros one dollar is. All keys end alike."""
        self.stated = dict(stated or {})
        self.base = next((pair.partition("/")[2] for pair in self.stated), "")
        self._worth = {pair.partition("/")[0]: Fraction(rate) for pair, rate in self.stated.items()}
        self._worth[self.base] = Fraction(1)

    def factor(self, source: str, target: str) -> Fraction:
        """What an amount in `source` is multiplied by. Raises MixedCurrencies."""
        if source == target or not source or not target:
            return Fraction(1)
        if source not in self._worth or target not in self._worth:
            raise MixedCurrencies(f"no exchange rate links {source} and {target}; state one under exchange_rates")
        return self._worth[source] / self._worth[target]

    def convert(self, amount: Decimal, source: str, target: str) -> Decimal:
        """Exact within one currency, and otherwise rounded to the nearest unit. Raises MixedCurrencies."""
        factor = self.factor(source, target)
        return amount if factor == 1 else from_units(round(Fraction(amount) * factor * UNITS))

    def common_currency(self, currencies: Iterable[str]) -> str:
        """The one in which amounts in all of these can be added or compared. Raises MixedCurrencies."""
        given = set(currencies)
        named = sorted(given - {""})
        if len(named) < 2:
            return named[0] if named else ""
        for currency in named[1:]:
            self.factor(named[0], currency)
        if "" in given:
            raise MixedCurrencies(
                f"prices in {' and '.join(named)} meet prices that name no currency; give those their currency"
            )
        return self.base
