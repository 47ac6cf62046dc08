"""The history of price lists and exchange rates, which lets a report cost a segment at the price of its moment.

In the table `price_lists`, `provider` is a `list_name`, and `prices` has a provider's currency among its keys.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Final, NamedTuple

import sqlalchemy as sa

from gateway.database.engine import Database
from gateway.database.schema import price_lists
from gateway.model.config import NETWORKS, Config, PriceListRef
from gateway.model.errors import OperatorError
from gateway.model.prices import Prices, digest_of

EXCHANGE_RATES: Final = "exchange_rates:"  # the name under which they are kept, as a list of `Rates.stated`
_CURRENCY = "currency"


class PriceList(NamedTuple):
    """A provider's whole list, the table of networks, or the exchange rates, and the time from which it applied."""

    provider: str
    since: int
    prices: Prices
    currency: str = ""


def record_change(
    connection: sa.Connection, old: Config, new: Config, now_ms: int, new_lists: Mapping[str, Prices]
) -> None:
    """Call it in the transaction that saves `new`. `new_lists` are those that it names for the first time."""
    lists = dict(new_lists)
    for name, provider in new.providers.items():
        before = old.providers.get(name)
        if name in lists or (before and (old.pricing(name), before.currency) == (new.pricing(name), provider.currency)):
            continue
        ref = new.price_lists.get(name)
        lists[name] = _stored(connection, name, ref) if ref else provider.prices
    if NETWORKS in old.price_lists and NETWORKS not in new.price_lists:
        lists[NETWORKS] = {}
    if old.exchange_rates != new.exchange_rates:
        lists[EXCHANGE_RATES] = new.rates().stated
    record_prices(connection, new, now_ms, lists)


def record_prices(
    connection: sa.Connection, config: Config, now_ms: int, lists: Mapping[str, Prices] | None = None
) -> None:
    """Adds each of `lists` that differs from the last of its name. A removed provider keeps its last list.

    By default they are all that are in the providers' entries.
    """
    if lists is None:
        lists = {name: entry.prices for name, entry in config.providers.items() if name not in config.price_lists}
    for name, prices in lists.items():
        row = connection.execute(_latest(name)).first()
        before = _as_list(row) if row else PriceList(provider=name, since=0, prices={})
        currency = (config.providers[name].currency or "") if prices and name in config.providers else ""
        if (before.prices, before.currency) != (prices, currency):
            texts = {key: str(price) for key, price in prices.items()} | ({_CURRENCY: currency} if currency else {})
            since = max(now_ms, before.since)  # the previous change may have come from a host with a faster clock
            values = {"provider": name, "version": config.version, "since": since, "prices": texts}
            connection.execute(price_lists.insert(), values)


def stored_prices(database: Database, name: str, ref: PriceListRef) -> Prices:
    """The list that a configuration names. Its row is older than `ref` if the list dates from format 1."""
    with database.transaction() as connection:
        return _stored(connection, name, ref)


def _stored(connection: sa.Connection, name: str, ref: PriceListRef) -> Prices:
    row = connection.execute(_latest(name).where(price_lists.c.version <= ref.version)).first()
    prices = _as_list(row).prices if row else {}
    if digest_of(prices) != ref.digest:
        raise OperatorError(
            f"This database lacks the prices that {name} got in configuration {ref.version}. "
            "Check HELIOGRAPH_DATABASE_URL, or apply its entry with `prices: {}` and import them again."
        )
    return prices


def _latest(provider: str) -> sa.Select[Any]:
    rows = sa.select(price_lists).where(price_lists.c.provider == provider)
    return rows.order_by(price_lists.c.version.desc()).limit(1)


def lists_in_force(database: Database, start_ms: int, end_ms: int) -> list[PriceList]:
    """The providers' lists and tables of networks that applied in that time, and all exchange rates, oldest first."""
    name, since = price_lists.c.provider, price_lists.c.since
    in_time = _last_versions(since < start_ms) | since.between(start_ms, end_ms)
    wanted = (in_time & (~name.contains(":") | (name == NETWORKS))) | (name == EXCHANGE_RATES)
    with database.transaction() as connection:
        rows = connection.execute(sa.select(price_lists).where(wanted).order_by(price_lists.c.version))
        return [_as_list(row) for row in rows]


def _last_versions(among: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    c = price_lists.c
    last = sa.select(c.provider, sa.func.max(c.version)).where(among).group_by(c.provider).correlate(None)
    return sa.tuple_(c.provider, c.version).in_(last)


def _as_list(row: sa.Row[Any]) -> PriceList:
    prices = {key: Decimal(text) for key, text in row.prices.items() if key != _CURRENCY}
    return PriceList(provider=row.provider, since=row.since, prices=prices, currency=row.prices.get(_CURRENCY, ""))
