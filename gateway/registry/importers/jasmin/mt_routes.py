"""Turns Jasmin's MT routes into routes. Jasmin tries them by their order, the highest first, as `priority` does."""

import re
from dataclasses import dataclass, field

from gateway.model.route import When
from gateway.registry.importers.draft import Draft, Values
from gateway.registry.importers.jasmin import patterns
from gateway.registry.importers.jasmin.setup import Filter, Item, Setup
from gateway.registry.importers.jasmin.users import Account

MAX_ROUTES = 20_000  # a route for a group becomes one for each of its users
_MAX_PRIORITY = 1_000_000
_PATTERN_KEYS = {"destinationaddr": "number", "sourceaddr": "sender", "shortmessage": "text"}
_KEYS = ("order", "type", "filters", "connector", "connectors", "rate")


class Unusable(Exception):
    """Why a route cannot be carried over."""


@dataclass
class MtRoute:
    """One of Jasmin's routes, in our terms. `customers` is None if it is for all."""

    order: int
    item: Item
    providers: list[str]
    customers: list[str] | None = None
    prefixes: list[str] = field(default_factory=list)
    when: Values = field(default_factory=dict)


def connectors_of(route: Item, draft: Draft) -> list[tuple[str, str]]:
    """Pairs such as ("smppc", "acme"). Early releases wrote the id alone. It also lists the keys that no route has."""
    for key in route.values.keys() - _KEYS:
        draft.notes.add(route.origin_of(key), "a route has no such key in Jasmin 0.11, and it is left out")
    named = [name.strip() for name in (route.get("connectors") or route.get("connector")).split(";")]
    typed = [(name, re.fullmatch(r"(\w+)\((.*)\)", name)) for name in dict.fromkeys(named) if name]
    return [(found[1].lower(), found[2]) if found else ("", name) for name, found in typed]


def why_not(unknown: Filter) -> str:
    if unknown.kind == "evalpy":
        return "its EvalPyFilter is not read or run"
    if not unknown.kind:
        return "one of its filters is not defined before it, or cannot be read"
    return f"a filter of the type {unknown.kind[:40]} has no counterpart here"


def read_routes(setup: Setup, draft: Draft, accounts: list[Account], providers: dict[str, Values]) -> list[MtRoute]:
    """Those that can be carried over, the highest order first."""
    members: dict[Filter, list[str]] = {}
    for account in accounts:
        for condition in (Filter("user", account.uid), Filter("group", account.gid)):
            members.setdefault(condition, []).append(account.entry["name"])
    routes = []
    for order, item in sorted(((int(order), item) for order, item in setup["mtrouter"].items()), reverse=True):
        try:
            route = MtRoute(order=order, item=item, providers=_providers(item, draft, providers))
            for condition in item.filters:
                _narrow(route, condition, members)
            _check_when(route, draft)
            routes.append(route)
        except Unusable as error:
            advice = f"the route is left out, so its messages take a lower one; write it by hand ({error})"
            draft.notes.add(item.origin, advice, matters=True)
    if accounts and not setup["mtrouter"]:
        draft.notes.remark("There is no MT route, so every message is refused until you add one.")
    return routes


def add_routes(routes: list[MtRoute], draft: Draft) -> None:
    too_high = bool(routes) and routes[0].order > _MAX_PRIORITY
    for place, route in enumerate(routes):
        values: Values = {"providers": route.providers}
        if "roundrobin" in route.item.get("type").lower():
            values["weights"] = dict.fromkeys(route.providers, 1)
        if route.order:
            values["priority"] = len(routes) - place if too_high else route.order
        if route.prefixes:
            values |= (
                {"prefix": route.prefixes[0]} if len(route.prefixes) == 1 else {"allowed_prefixes": route.prefixes}
            )
        values["when"] = route.when or None
        if len(draft.entries["routes"]) + len(route.customers or ()) > MAX_ROUTES:
            draft.notes.add(
                route.item.origin, f"it is left out, as it would exceed {MAX_ROUTES:,} routes", matters=True
            )
            continue
        stem = f"order-{route.order}" if route.order else "default"
        for customer in route.customers or [""]:
            own = {
                "name": draft.name("routes", f"{stem}-{customer}" if customer else stem),
                "customer": customer or None,
            }
            draft.add("routes", own | values, {"": route.item.origin}, guards=tuple(values))


def _providers(item: Item, draft: Draft, providers: dict[str, Values]) -> list[str]:
    names = []
    for _, cid in connectors_of(item, draft):
        if cid in providers and providers[cid].get("bind_type") != "receiver":
            names.append(providers[cid]["name"])
        else:
            advice = f"there is no connector {cid[:40]} that can send, so the route is without it"
            draft.notes.add(item.origin, advice, matters=True)
    if not names:
        raise Unusable("it has no connector")
    return list(dict.fromkeys(names))


def _narrow(route: MtRoute, condition: Filter, members: dict[Filter, list[str]]) -> None:
    """A route's filters must all match. Raises Unusable."""
    kind, argument = condition
    first, _, last = argument.partition(";")
    if kind == "transparent" or (kind in _PATTERN_KEYS and patterns.takes_anything(argument)):
        return
    if kind in ("user", "group"):
        allowed = members.get(condition, [])
        route.customers = allowed if route.customers is None else sorted(set(route.customers) & set(allowed))
        if not route.customers:
            raise Unusable("no user fits its filters")
    elif kind == "destinationaddr" and not route.prefixes and (prefixes := patterns.prefixes_of(argument)):
        route.prefixes = prefixes
    elif kind in _PATTERN_KEYS:
        _set(route, {_PATTERN_KEYS[kind]: patterns.anchored(argument)})
    elif kind == "tag":
        route.when.setdefault("tags", []).append(argument)
    elif kind == "dateinterval":
        _set(route, {"first_day": first, "last_day": last})
    elif kind == "timeinterval":
        if first.zfill(8) > last.zfill(8):
            raise Unusable("its hours pass midnight, which never matches in Jasmin, though when: {hours: ...} may")
        _set(route, {"hours": f"{first}-{'24:00' if last == '23:59:59' else last}"})
    else:
        raise Unusable(why_not(condition))


def _set(route: MtRoute, conditions: Values) -> None:
    if any(route.when.get(key, value) != value for key, value in conditions.items()):
        raise Unusable("two of its filters are of one type")
    route.when |= conditions


def _check_when(route: MtRoute, draft: Draft) -> None:
    if route.when and draft.checked(When, route.when, {"": route.item.origin}, guards=tuple(route.when)) is None:
        raise Unusable("one of its filters is refused")
    if route.when.keys() & {"hours", "first_day"}:
        advice = "its times were by the server's clock, and are now in UTC; add timezone under when if that differs"
        draft.notes.add(route.item.origin, advice, matters=True)
