"""Turns Jasmin's MO routes into the owners of numbers, or into services where those would decide otherwise."""

from dataclasses import dataclass, field

from gateway.model.services import MAX_PATTERNS, Service
from gateway.registry.importers.draft import Draft, Values
from gateway.registry.importers.jasmin import patterns
from gateway.registry.importers.jasmin.keys import Keys
from gateway.registry.importers.jasmin.mt_routes import Unusable, connectors_of, why_not
from gateway.registry.importers.jasmin.setup import Filter, Item, Setup
from gateway.registry.importers.jasmin.users import Account, unknown_password

_PREFIX_KEYS = {"destinationaddr": "to_prefixes", "sourceaddr": "from_prefixes"}


@dataclass
class _MoRoute:
    """One of Jasmin's routes: the customer that gets what it takes, and its conditions as a service's keys."""

    order: int
    item: Item
    customer: Values
    conditions: Values = field(default_factory=dict)
    has_whole_numbers: bool = False  # its `to_prefixes` were whole numbers

    @property
    def is_by_number(self) -> bool:
        return self.has_whole_numbers and len(self.conditions) == 1


def add_reply_routes(setup: Setup, draft: Draft, accounts: list[Account], providers: dict[str, Values]) -> None:
    targets = {("smpps", account.username): account.entry for account in accounts}
    for cid, connector in setup["httpccm"].items():
        if entry := _add_application(cid, connector, draft):
            targets["http", cid] = targets["", cid] = entry
    routes = []
    for order, item in sorted(((int(order), item) for order, item in setup["morouter"].items()), reverse=True):
        try:
            route = _MoRoute(order=order, item=item, customer=_target(item, draft, targets))
            for condition in item.filters:
                _narrow(route, condition, providers)
            routes.append(route)
        except Unusable as error:
            advice = f"the route is left out, so its replies take a lower one; write it by hand ({error})"
            draft.notes.add(item.origin, advice, matters=True)
    # A number's owner comes before a provider's `replies_to`, so Jasmin's order must be the same.
    first_other = next((at for at, route in enumerate(routes) if not route.is_by_number), len(routes))
    if all(route.conditions.keys() <= {"providers"} for route in routes[first_other:]):
        _give_owners(routes, providers)
    else:
        _give_services(routes, providers, draft)


def _add_application(cid: str, connector: Item, draft: Draft) -> Values | None:
    """An HTTP connector becomes a customer that only gets replies: nobody knows its password."""
    keys = Keys(connector, draft.notes)
    keys.take("cid")
    keys.values |= {"name": draft.name("customers", cid), "password": unknown_password()}
    keys.put("webhook", keys.take("url") or "none", "url")
    keys.values["reply_style"] = "jasmin"
    method = (keys.take("method") or "POST").upper()
    keys.put("reply_method", None if method == "POST" else method, "method")
    keys.list_the_rest({})
    draft.notes.calls(connector.get("url"))  # its application is likely to give dlr-urls there too
    return draft.add("customers", keys.values, keys.origins, guards=("webhook",))


def _target(item: Item, draft: Draft, targets: dict[tuple[str, str], Values]) -> Values:
    named = connectors_of(item, draft)
    if (first := next((name for name in named if name in targets), None)) is None:
        if any(kind == "http" for kind, _ in named):
            raise Unusable("its url is not known: `httpccm -l` shows it, unless it was added without a `persist`")
        raise Unusable("its connector is neither an HTTP connector nor a user that was imported")
    if len(named) > 1:
        advice = f"only {first[1]} gets its replies, and is tried for a day; put a balancer behind it for the others"
        draft.notes.add(item.origin, advice, matters=True)
    return targets[first]


def _narrow(route: _MoRoute, condition: Filter, providers: dict[str, Values]) -> None:
    """Raises Unusable."""
    kind, argument = condition
    value: str | list[str]
    if kind == "transparent" or (kind in (*_PREFIX_KEYS, "shortmessage") and patterns.takes_anything(argument)):
        return
    if kind == "connector":
        if argument not in providers:
            raise Unusable("its filter names no connector that was imported")
        key, value = "providers", [providers[argument]["name"]]
    elif kind == "shortmessage":
        key, value = "pattern", patterns.anchored(argument)
    elif kind in _PREFIX_KEYS:
        key, value = _PREFIX_KEYS[kind], patterns.numbers_of(argument) or patterns.prefixes_of(argument)
        route.has_whole_numbers |= key == "to_prefixes" and bool(patterns.numbers_of(argument))
        if not value:
            raise Unusable("replies are told apart by whole numbers and prefixes, and its pattern is neither")
    else:
        raise Unusable(why_not(condition))
    if route.conditions.setdefault(key, value) != value:
        raise Unusable("two of its filters are of one type")


def _give_owners(routes: list[_MoRoute], providers: dict[str, Values]) -> None:
    owned: set[str] = set()
    for route in routes:
        if route.is_by_number:
            if numbers := [number for number in route.conditions["to_prefixes"] if number not in owned]:
                route.customer.setdefault("numbers", []).extend(numbers)
            owned.update(numbers)
            continue
        for provider in providers.values():
            if provider["name"] in route.conditions.get("providers", [provider["name"]]):
                provider.setdefault("replies_to", route.customer["name"])


def _give_services(routes: list[_MoRoute], providers: dict[str, Values], draft: Draft) -> None:
    """One customer gets every reply, and its services pass each on.

    Services without a pattern are tried after the others, so those above the last pattern get one that always matches.
    """
    last_pattern = max((at for at, route in enumerate(routes) if "pattern" in route.conditions), default=-1)
    services = []
    for at, route in enumerate(routes):
        if at <= last_pattern and at >= MAX_PATTERNS:
            advice = f"it is left out, as only {MAX_PATTERNS} services can have a pattern; write it with a keyword"
            draft.notes.add(route.item.origin, advice, matters=True)
            continue
        values = {"name": f"order-{route.order}"} | ({"pattern": "^"} if at < last_pattern else {}) | route.conditions
        values["customer"] = route.customer["name"]
        if service := draft.checked(Service, values, {"": route.item.origin}, guards=tuple(values)):
            services.append(service)
        if route.has_whole_numbers:
            draft.notes.add(route.item.origin, "it also takes longer numbers that begin with its own", matters=True)
    entry = {"name": draft.name("customers", "replies"), "password": unknown_password(), "services": services}
    if draft.add("customers", entry, {"": routes[0].item.origin}, guards=("services",)):
        for provider in providers.values():
            provider["replies_to"] = entry["name"]
