"""Puts a price file's prices, or a table of networks, into the configuration."""

from decimal import Decimal
from typing import NamedTuple

from gateway.database.engine import Database
from gateway.model.config import NETWORKS, Config, list_name, owner_of
from gateway.model.errors import OperatorError
from gateway.model.money import MixedCurrencies, to_units
from gateway.model.price_keys import split_key
from gateway.model.prices import Prices
from gateway.registry.document import Document, refuse, suggest
from gateway.registry.price_rules import price_problems, with_prices
from gateway.registry.prices import stored_prices
from gateway.registry.store import Registry
from gateway.reports.price_changes import Preview, count_prices, next_list, preview


class Import(NamedTuple):
    """An operator's request to import prices."""

    section: str  # providers, plans or customers
    name: str
    prices: Prices
    currency: str = ""  # by default, the list keeps the one that it has
    start_ms: int = 0  # before which none of the prices holds
    keep_others: bool = False


class Imported(NamedTuple):
    """The result of an import."""

    size: int  # how many prices the list has
    currency: str
    former_currency: str
    changes: Preview
    is_comparable: bool  # false if the currency changed, and no rate links the two
    has_networks: bool  # whether a table from prefixes to networks is loaded
    version: int = 0


def list_in(config: Config, database: Database, name: str) -> Prices:
    """The list of this `list_name`, wherever it is kept. Raises OperatorError if there is no such entry."""
    if ref := config.price_lists.get(name):
        return stored_prices(database, name, ref)
    if name == NETWORKS:
        return {}
    section, owner = owner_of(name)
    if owner not in (entries := getattr(config, section)):
        mend = suggest(owner, entries) if entries else f"add it under `{section}:` with `heliograph apply`"
        raise OperatorError(f"There is no {section[:-1]} {owner}; {mend}")
    return dict(entries[owner].prices)


def import_prices(registry: Registry, wanted: Import, now_ms: int, *, dry_run: bool = False) -> Imported:
    """Routing, charging and the price history change together, or none of them does."""
    results: list[Imported] = []
    if wanted.section != "providers":
        refuse([problem for key, price in wanted.prices.items() if (problem := _unchargeable(key, price))])

    def edit(config: Config) -> Config:
        edited, result = _imported(config, registry.database, wanted, now_ms)
        refuse(price_problems(config, edited, Document(source="With these prices")))
        results.append(result)
        return edited

    _, version = registry.change(edit, dry_run=dry_run)
    return results[-1]._replace(version=version)


def _unchargeable(key: str, price: Decimal) -> str:
    try:
        to_units(price if price.is_finite() else Decimal(0))
    except ValueError as error:
        return f"The price of {split_key(key)[0]}: {error}."
    return ""


def _imported(config: Config, database: Database, wanted: Import, now_ms: int) -> tuple[Config, Imported]:
    name = list_name(wanted.section, wanted.name)
    old, entries = list_in(config, database, name), getattr(config, wanted.section)
    former = config.currency_of(wanted.name) if wanted.section == "customers" else entries[wanted.name].currency or ""
    # Format 1 has no place for a currency.
    currency = (wanted.currency or former) if config.format > 1 else ""
    new = next_list(old, wanted.prices, now_ms, start_ms=wanted.start_ms, keep_others=wanted.keep_others)
    is_comparable = True
    if old and former not in ("", currency):
        if new != next_list({}, wanted.prices, now_ms, start_ms=wanted.start_ms):
            raise OperatorError(
                f"The prices of {wanted.name} are in {former}, and some would stay beside the new ones in {currency}. "
                "A list has one currency, so import a whole list that holds at once. Nothing was changed."
            )
        try:
            rates = config.rates()
            old = {key: rates.convert(p, former, currency) if p.is_finite() else p for key, p in old.items()}
        except MixedCurrencies:
            is_comparable = False
    if currency != former:
        entry = entries[wanted.name].model_copy(update={"currency": currency})
        config = config.model_copy(update={wanted.section: entries | {wanted.name: entry}})
    return with_prices(config, name, new), Imported(
        size=count_prices(new),
        currency=currency,
        former_currency=former,
        changes=preview(old, new, now_ms),
        is_comparable=is_comparable,
        has_networks=NETWORKS in config.price_lists,
    )


def import_networks(registry: Registry, table: Prices, *, dry_run: bool = False) -> tuple[Prices, int]:
    """Returns the table from before, and the version that has the new one."""
    before: list[Prices] = []

    def edit(config: Config) -> Config:
        before.append(list_in(config, registry.database, NETWORKS))
        return with_prices(config, NETWORKS, table)

    _, version = registry.change(edit, dry_run=dry_run)
    return before[-1], version
