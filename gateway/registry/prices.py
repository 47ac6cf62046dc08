"""The history of providers' prices, which lets a report cost a segment at the price of its moment."""

from decimal import Decimal
from typing import NamedTuple

import sqlalchemy as sa

from gateway.database.engine import Database
from gateway.database.schema import price_lists
from gateway.model.config import Config


class PriceList(NamedTuple):
    provider: str
    since: int
    prices: dict[str, Decimal]


def record_prices(connection: sa.Connection, config: Config, now_ms: int) -> None:
    """Call it in the transaction that saves `config`. A removed provider keeps its last list."""
    latest = {found.provider: found for found in _read(connection, _last_versions(sa.true()))}
    for name, provider in config.providers.items():
        before = latest.get(name, PriceList(name, 0, {}))
        if provider.prices != before.prices:
            prices = {prefix: str(price) for prefix, price in provider.prices.items()}
            since = max(now_ms, before.since)  # the previous change may have come from a host with a faster clock
            row = price_lists.insert().values(provider=name, version=config.version, since=since, prices=prices)
            connection.execute(row)


def lists_in_force(database: Database, start_ms: int, end_ms: int) -> list[PriceList]:
    """Every list that applied at some moment of that time, oldest first."""
    since = price_lists.c.since
    with database.transaction() as connection:
        return _read(connection, _last_versions(since < start_ms) | since.between(start_ms, end_ms))


def _last_versions(among: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    c = price_lists.c
    last = sa.select(c.provider, sa.func.max(c.version)).where(among).group_by(c.provider).correlate(None)
    return sa.tuple_(c.provider, c.version).in_(last)


def _read(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[PriceList]:
    rows = connection.execute(sa.select(price_lists).where(condition).order_by(price_lists.c.version))
    return [PriceList(r.provider, r.since, {prefix: Decimal(p) for prefix, p in r.prices.items()}) for r in rows]
