"""Turns the rates of Jasmin's routes into plans, for the users that have a balance. Jasmin charges no others."""

import re
from decimal import Decimal

from gateway.registry.importers.draft import Draft
from gateway.registry.importers.jasmin.mt_routes import MtRoute
from gateway.registry.importers.jasmin.users import Account

_EVERYWHERE = tuple("0123456789")  # a price list has no key for all destinations


def add_prices(routes: list[MtRoute], accounts: list[Account], draft: Draft) -> None:
    """Customers with the same prices share a plan."""
    rates = {route.order: _rate(route, draft) for route in routes}
    payers = {account.entry["name"]: account.entry for account in accounts if account.entry.get("prepaid")}
    general = [route for route in routes if route.customers is None]
    own: dict[str, list[MtRoute]] = {name: [] for name in payers}
    for route in routes:
        paying = [name for name in route.customers or () if name in payers]
        for name in paying:
            own[name].append(route)
        if rates[route.order] and not (paying or (payers and route.customers is None)):
            advice = "no user of this route has a balance, so nobody paid it; give customers prices to invoice them"
            draft.notes.add(route.item.origin_of("rate"), advice)
    by_routes: dict[tuple[int, ...], str | None] = {}
    by_prices: dict[str, str] = {}
    for name, entry in payers.items():
        if (orders := tuple(route.order for route in own[name])) not in by_routes:
            fitting = sorted(general + own[name], key=lambda route: -route.order)
            prices = _prices(fitting, rates, draft)
            if prices and repr(prices) not in by_prices:
                by_prices[repr(prices)] = plan = draft.name("plans", "jasmin")
                draft.add("plans", {"name": plan, "prices": prices}, {"": fitting[0].item.origin}, guards=("prices",))
            by_routes[orders] = by_prices.get(repr(prices))
        if by_routes[orders] in draft.entries["plans"]:
            entry["plan"] = by_routes[orders]


def _rate(route: MtRoute, draft: Draft) -> Decimal:
    text = route.item.get("rate", "0")
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]{0,20})?|\.[0-9]{1,20}", text):
        return Decimal(text).quantize(Decimal("1e-8")).normalize()
    draft.notes.add(route.item.origin_of("rate"), "it is no number, so the route is free; mend the plan", matters=True)
    return Decimal(0)


def _prices(routes: list[MtRoute], rates: dict[int, Decimal], draft: Draft) -> dict[str, str]:
    """The longest prefix decides a price, and the highest order a rate. So a prefix under a higher one is left out.

    A price cannot depend on a route's `when`. Such a route only prices the destinations that no other does.
    """
    prices: dict[str, Decimal] = {}
    for route in sorted(routes, key=lambda route: bool(route.when)):
        for prefix in route.prefixes or _EVERYWHERE:
            covering = (prefix[:length] for length in range(len(prefix), 0, -1))
            price = next((prices[shorter] for shorter in covering if shorter in prices), None)
            if price is None:
                prices[prefix] = rates[route.order]
            elif route.when and price != rates[route.order]:
                advice = "a price depends on the destination alone, so its messages cost what the other routes' do"
                draft.notes.add(route.item.origin_of("rate"), advice)
    return {prefix: f"{price:f}" for prefix, price in sorted(prices.items())}
