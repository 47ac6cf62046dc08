"""Where a change of configuration puts its price lists, and what it checks about plans and currencies. No I/O."""

from collections.abc import Iterator
from typing import Any

from gateway.model.config import NETWORKS, PRICED_SECTIONS, Config, Customer, Entry, PriceListRef, list_name, owner_of
from gateway.model.money import MixedCurrencies
from gateway.model.prices import Prices, digest_of
from gateway.registry.document import MAX_PROBLEMS, Document, Place, suggest

# A plan's or customer's list of up to this many prices stays in its entry, where it is smaller than a published list.
MAX_INLINE = 20
MAX_DATES = 100  # in one list; each makes a look-up a little slower


def with_prices(config: Config, name: str, prices: Prices) -> Config:
    """The configuration with another list of this `list_name`, as an edit for `Registry.change`."""
    lists = {other: ref for other, ref in config.price_lists.items() if prices or other != name}
    if name == NETWORKS:
        return config.model_copy(update={"networks": prices, "price_lists": lists})
    section, owner = owner_of(name)
    entries = getattr(config, section)
    entry = entries[owner].model_copy(update={"prices": prices})
    return config.model_copy(update={section: entries | {owner: entry}, "price_lists": lists})


def inline_lists(config: Config) -> Iterator[tuple[str, Prices]]:
    """The lists that the configuration holds itself, each with its `list_name`."""
    for section in PRICED_SECTIONS:
        yield from ((list_name(section, name), e.prices) for name, e in getattr(config, section).items() if e.prices)
    if config.networks:
        yield NETWORKS, config.networks


def stays_inline(name: str, prices: Prices) -> bool:
    is_short_selling_list = owner_of(name)[0] in ("plans", "customers") and len(prices) <= MAX_INLINE
    return is_short_selling_list and all("@" not in key and price.is_finite() for key, price in prices.items())


def without_large_lists(config: Config) -> Config:
    """The entries as they are published in format 2."""
    sections: dict[str, Any] = {section: dict(getattr(config, section)) for section in PRICED_SECTIONS}
    for name, prices in inline_lists(config):
        if name != NETWORKS and not stays_inline(name, prices):
            section, owner = owner_of(name)
            sections[section][owner] = sections[section][owner].model_copy(update={"prices": {}})
    return config.model_copy(update=sections | {"networks": {}})


def detach_prices(config: Config, version: int) -> tuple[Config, dict[str, Prices]]:
    """In format 2, replaces the lists in the entries by references. Also returns those that are new, by name.

    `version` is the one that the configuration will be stored as.
    """
    if config.format == 1:
        return config, {}
    refs, new_lists = dict(config.price_lists), {}
    for name, prices in inline_lists(config):
        if stays_inline(name, prices):
            refs.pop(name, None)
        elif (digest := digest_of(prices)) != (refs[name].digest if name in refs else None):
            refs[name] = PriceListRef(version=version, digest=digest, count=len(prices))
            new_lists[name] = prices
    return without_large_lists(config).model_copy(update={"price_lists": refs}), new_lists


def kept_lists(config: Config, document: Document) -> dict[str, PriceListRef]:
    """The published lists but those whose entry is gone, or is given with `prices: {}`."""

    def is_kept(name: str) -> bool:
        section, owner = owner_of(name)
        given = document.entries.get(section, {}).get(owner)
        is_cleared = given is not None and "prices" in given.model_fields_set and not given.prices
        return owner in getattr(config, section) and not is_cleared

    return {name: ref for name, ref in config.price_lists.items() if name == NETWORKS or is_kept(name)}


def keep_prices(entry: Entry, stored: Entry | None) -> Entry:
    """Prices are usually imported, so a file that is silent on them leaves them and their currency alone."""
    if stored is None or "prices" not in type(entry).model_fields:
        return entry
    silent = {"prices", "currency"} - entry.model_fields_set
    if "prices" not in silent and not isinstance(entry, Customer):
        return entry  # a customer's currency is also its balance's, and outlives a list
    return entry.model_copy(update={key: getattr(stored, key) for key in silent})


def price_problems(old: Config, new: Config, document: Document) -> list[str]:
    problems = [*_rate_problems(new), *_relabelled(old, new, document), *_dates_problems(new)]
    problems = problems or [*_plan_problems(old, new), *_least_cost_problems(new)]
    return [document.locate(place, why) for place, why in problems]


def _rate_problems(config: Config) -> Iterator[tuple[Place, str]]:
    base = config.rates().base
    for name, rate in config.exchange_rates.items():
        if rate.to != base:
            yield ("exchange_rates", name, "to"), f"another rate is to {base}; state all of them to one currency"


def _relabelled(old: Config, new: Config, document: Document) -> Iterator[tuple[Place, str]]:
    for section in PRICED_SECTIONS:
        for name, given in document.entries[section].items():
            before, now = getattr(old, section).get(name), getattr(new, section)[name].currency
            has_prices = before is not None and (before.prices or list_name(section, name) in old.price_lists)
            if has_prices and before.currency not in (None, now) and "prices" not in given.model_fields_set:
                why = f"its prices are in {before.currency}; give new ones too, or `prices: {{}}`"
                yield (section, name, "currency"), why


def _dates_problems(config: Config) -> Iterator[tuple[Place, str]]:
    for name, prices in inline_lists(config):
        if (dates := len({key.partition("@")[2] for key in prices} - {""})) > MAX_DATES:
            yield (*owner_of(name), "prices"), f"they begin at {dates} different times, and the limit is {MAX_DATES}"


def _plan_problems(old: Config, new: Config) -> Iterator[tuple[Place, str]]:
    rates, hints = new.rates(), MAX_PROBLEMS
    for name, customer in new.customers.items():
        if customer.plan and customer.plan not in new.plans:
            hint = suggest(customer.plan, new.plans) if (hints := hints - 1) >= 0 else ""
            yield ("customers", name, "plan"), f"there is no plan {customer.plan}; {hint}"
            continue
        currency = new.currency_of(name)
        before = old.currency_of(name) if name in old.customers else ""
        if before and currency and before != currency:
            why = f"it is billed in {before}, and its balance cannot turn into {currency}; give it `currency: {before}`"
            yield ("customers", name, "currency"), why + ", or make a new customer"
        elif customer.plan:
            try:
                rates.factor(new.plans[customer.plan].currency or "", currency)
            except MixedCurrencies as error:
                yield ("customers", name, "plan"), str(error)


def _least_cost_problems(config: Config) -> Iterator[tuple[Place, str]]:
    rates = config.rates()
    priced = {name: p.currency or "" for name, p in config.providers.items() if p.prices or name in config.price_lists}
    for name, route in config.routes.items():
        if route.strategy == "least-cost":
            try:
                rates.common_currency(priced[provider] for provider in route.providers if provider in priced)
            except MixedCurrencies as error:
                yield ("routes", name, "strategy"), f"its providers' prices cannot be compared: {error}"


def needs_format_2(config: Config) -> list[str]:
    """What a release that knows only prices by prefix could not read, in words."""
    found = [f"the section {section}" for section in ("plans", "exchange_rates") if getattr(config, section)]
    found += ["the table of networks"] * bool(config.networks)
    return found + [
        f"provider {name}: a price by country or network, with a date, or left blank"
        for name, provider in config.providers.items()
        if not all(key.isdecimal() and price.is_finite() for key, price in provider.prices.items())
    ]
