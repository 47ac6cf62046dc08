"""Revenue, cost and margin: how sales in several currencies become rows, and how rows add up. No I/O."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple, replace

from gateway.model.money import MixedCurrencies, Rates, from_units
from gateway.reports.figures import EXACT

DIMENSIONS = ("customer", "provider", "country")


class Sale(NamedTuple):
    """What some segments have in common, down to their prices. A price is None if there was none."""

    customer: str
    provider: str  # empty for messages that no provider had accepted by the month's end
    country: str
    adjustment: bool  # the messages were accepted in an earlier month
    sold_at: int | None  # in the units of `gateway.model.money`
    sold_in: str
    bought_at: Decimal | None
    bought_in: str


class Volume(Struct, gc=False):
    """How much there is of one kind of `Sale`."""

    messages: int = 0
    segments: int = 0
    revenue: int = 0  # charges less refunds, in units

    def add(self, other: "Volume") -> None:
        self.messages += other.messages
        self.segments += other.segments
        self.revenue += other.revenue


class MarginRow(Struct, frozen=True):
    """The figures of one customer, provider and country in one currency, or a total over some of those."""

    customer: str
    provider: str
    country: str
    adjustment: bool
    currency: str
    messages: int = 0
    segments: int = 0
    revenue: Decimal = Decimal(0)
    cost: Decimal = Decimal(0)
    below_cost_segments: int = 0  # sold for less than they were bought
    uncharged_segments: int = 0  # of a customer without prices
    unpriced_segments: int = 0  # for which the provider's list had no price, so `cost` leaves them out
    unconverted_segments: int = 0  # whose cost is in another currency than their revenue, with no rate stated

    @property
    def margin(self) -> Decimal | None:
        return None if self.unconverted_segments else EXACT.subtract(self.revenue, self.cost)


_KEYS = 5  # a row's first fields, which name it


def margin_rows(sales: Mapping[Sale, Volume], rates: Rates) -> list[MarginRow]:
    """All rows are in one currency if the stated rates allow it. If not, each is in its own."""
    common = None
    with suppress(MixedCurrencies):
        common = rates.common_currency(currency for sale in sales for currency in (sale.sold_in, sale.bought_in))
    rows = _merged(row for sale, volume in sales.items() for row in _rows_of(sale, volume, rates, common))
    return [row for row in rows if any(astuple(row)[_KEYS:])]


def _rows_of(sale: Sale, volume: Volume, rates: Rates, common: str | None) -> list[MarginRow]:
    segments, revenue = volume.segments, from_units(volume.revenue)
    cost = EXACT.multiply(sale.bought_at or 0, segments)
    row = MarginRow(
        customer=sale.customer,
        provider=sale.provider,
        country=sale.country,
        adjustment=sale.adjustment,
        currency=sale.sold_in,
        messages=volume.messages,
        segments=segments,
        revenue=revenue,
        uncharged_segments=segments * (sale.sold_at is None),
        unpriced_segments=segments * (sale.bought_at is None),
    )
    try:
        currency = rates.common_currency((sale.sold_in, sale.bought_in)) if common is None else common
    except MixedCurrencies:
        bought = MarginRow(*sale[:4], currency=sale.bought_in, cost=cost, unconverted_segments=segments)
        return [replace(row, unconverted_segments=segments), bought]
    is_loss = (
        sale.sold_at is not None
        and sale.bought_at is not None
        and rates.convert(from_units(sale.sold_at), sale.sold_in, currency)
        < rates.convert(sale.bought_at, sale.bought_in, currency)
    )
    converted = replace(
        row,
        currency=currency,
        revenue=rates.convert(revenue, sale.sold_in, currency),
        cost=rates.convert(cost, sale.bought_in, currency),
        below_cost_segments=segments * is_loss,
    )
    return [converted]


def totals(rows: Iterable[MarginRow], by: Sequence[str] = ()) -> list[MarginRow]:
    """Sums for each currency and each value of the DIMENSIONS in `by`, adjustments included."""
    blanked = {name: "" for name in DIMENSIONS if name not in by}
    return _merged(replace(row, adjustment=False, **blanked) for row in rows)


def losing_routes(rows: Iterable[MarginRow]) -> list[MarginRow]:
    """Each customer, provider and country whose charged traffic cost more than it brought, the worst first."""
    routes = [row for row in totals(rows, DIMENSIONS) if row.provider and row.segments > row.uncharged_segments]
    return sorted((row for row in routes if (row.margin or 0) < 0), key=lambda row: row.margin or 0)


def _merged(rows: Iterable[MarginRow]) -> list[MarginRow]:
    sums: dict[tuple[object, ...], MarginRow] = {}
    for row in rows:
        values = astuple(row)
        key = values[:_KEYS]
        if key in sums:
            pairs = zip(astuple(sums[key])[_KEYS:], values[_KEYS:], strict=True)
            sums[key] = MarginRow(*key, *(EXACT.add(a, b) if isinstance(a, Decimal) else a + b for a, b in pairs))
        else:
            sums[key] = row
    return [sums[key] for key in sorted(sums)]
