"""The history of providers' prices, which lets a report cost a segment at the price of its moment."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import sqlalchemy as sa

from gateway.database.engine import Database
from gateway.database.schema import price_lists
from gateway.model.config import Config, PriceListRef
from gateway.model.errors import OperatorError
from gateway.model.prices import Prices, digest_of


class PriceList(NamedTuple):
    """A provider's whole list, and the time from which it applied."""

    provider: str
    since: int
    prices: dict[str, Decimal]


def record_prices(
    connection: sa.Connection, config: Config, now_ms: int, lists: Mapping[str, Prices] | None = None
) -> None:
    """Call it in the transaction that saves `config`. A removed provider keeps its last list.

    `lists` are those that may have changed, by provider; by default, all that are in the providers' entries.
    """
    if lists is None:
        lists = {name: entry.prices for name, entry in config.providers.items() if name not in config.price_lists}
    for name, prices in lists.items():
        before = connection.execute(_latest(name)).first()
        texts: dict[str, str] = before.prices if before else {}
        if len(texts) != len(prices) or any(Decimal(text) != prices.get(prefix) for prefix, text in texts.items()):
            # The previous change may have come from a host with a faster clock.
            since = max(now_ms, before.since if before else 0)
            texts = {prefix: str(price) for prefix, price in prices.items()}
            row = price_lists.insert().values(provider=name, version=config.version, since=since, prices=texts)
            connection.execute(row)


def stored_prices(database: Database, provider: str, ref: PriceListRef) -> Prices:
    """The list that a configuration names. Its row is older than `ref` if the list dates from format 1."""
    with database.transaction() as connection:
        row = connection.execute(_latest(provider).where(price_lists.c.version <= ref.version)).first()
    prices = {prefix: Decimal(text) for prefix, text in row.prices.items()} if row else {}
    if digest_of(prices) != ref.digest:
        raise OperatorError(
            f"This database lacks the prices that {provider} got in configuration {ref.version}. "
            "Check HELIOGRAPH_DATABASE_URL, or apply the provider with `prices: {}` and import them again."
        )
    return prices


def _latest(provider: str) -> sa.Select[Any]:
    rows = sa.select(price_lists).where(price_lists.c.provider == provider)
    return rows.order_by(price_lists.c.version.desc()).limit(1)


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
