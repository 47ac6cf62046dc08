"""The routing beyond customer, sender and prefix: requested providers, conditions, lists and rewriting.

No I/O, no clock. docs/routing.md gives the order in which routes are tried.
"""

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

from gateway.model.config import Config, Provider, Route
from gateway.model.records import Message, Routing
from gateway.model.rewriting import rewritten
from gateway.routing.conditions import Conditions, Lists, Subject, has_address_rules, has_number_lists, sender_key
from gateway.routing.prefixes import Prefixes

# (customer, source, destination) -> the routes without `when` or `priority` that fit, the strongest first
OrdinaryRoutes = Callable[[str, str, str], list[Route]]


class Trial(NamedTuple):
    """What came of offering a message to one route."""

    route: Route
    providers: tuple[str, ...] = ()  # those of the route's that take the message; if none does, the next is tried
    objections: tuple[str, ...] = ()  # of the route, or of its other providers


class Rules:
    """One configuration's routes with `when` or `priority`, and its entries' lists. It never changes."""

    def __init__(self, config: Config) -> None:
        scopes: dict[tuple[str | None, str | None, str], list[Route]] = {}
        first = [route for route in config.routes.values() if route.goes_first]
        for route in first:
            for requested in dict.fromkeys(route.when.requested if route.when else ()) or ("",):
                scopes.setdefault((route.customer, route.sender and sender_key(route.sender), requested), []).append(
                    route
                )
        self._first = {scope: Prefixes(routes) for scope, routes in scopes.items()}
        self._customers_with_first = {customer for customer, _, requested in scopes if not requested}
        self._requested = {requested for _, _, requested in scopes if requested}
        self._conditions = {route.name: Conditions(route.when) for route in first if route.when}
        self._route_lists = {name: Lists(r) for name, r in config.routes.items() if has_address_rules(r)}
        self._provider_lists = {name: Lists(p) for name, p in config.providers.items() if has_address_rules(p)}
        self.customer_lists = {name: Lists(c) for name, c in config.customers.items() if has_number_lists(c)}
        # The routes that may pass a message on to the next, or rewrite it.
        self.guarded = set(self._route_lists)
        if listed := self._provider_lists.keys():
            self.guarded.update(name for name, route in config.routes.items() if not listed.isdisjoint(route.providers))
        self.groups = config.provider_groups()
        self._direct: dict[str, Route] = {}
        has_wishes = any(c.default_provider or c.forced_provider for c in config.customers.values())
        # If not, only a message with `routing` needs any of this.
        self.in_use = bool(self._customers_with_first or self.guarded or self.customer_lists or has_wishes)

    def knows(self, requested: str) -> bool:
        return requested in self._requested or requested in self.groups

    def has_first_routes(self, customer: str) -> bool:
        """Whether a route with `when` or `priority` might take a message that asks for no provider."""
        return None in self._customers_with_first or customer in self._customers_with_first

    def trials(self, customer: str, subject: Subject, ordinary: OrdinaryRoutes) -> Iterator[Trial]:
        """Offers the message to each route that fits its customer, sender and prefix, in order."""
        message = subject.message
        requested = message.routing.provider if message.routing else ""
        if requested in self._requested:
            yield from (self._try(route, subject) for route in self._first_routes(customer, subject, requested))
            return
        group = self.groups.get(requested)
        if requested and group is None and not (message.routing and message.routing.optional):
            return
        yield from (self._try(route, subject, group) for route in self._first_routes(customer, subject, ""))
        yield from (
            self._try(route, subject, group) for route in ordinary(customer, message.source, message.destination)
        )
        if group is not None:
            yield self._try(self._direct_route(requested, group), subject)

    def _first_routes(self, customer: str, subject: Subject, requested: str) -> list[Route]:
        scopes = ((who, sender, requested) for who in (customer, None) for sender in (subject.sender, None))
        routes = [route for found in map(self._first.get, scopes) if found for route in found.matches(subject.digits)]
        return sorted(routes, key=attrgetter("priority"), reverse=True)  # stable, also in reverse

    def _direct_route(self, requested: str, group: tuple[str, ...]) -> Route:
        """For a requested provider that no fitting route lists. No entry can have its name, which is empty."""
        if requested not in self._direct:
            weights = dict.fromkeys(group, 1)
            self._direct[requested] = Route.model_construct(
                name="", providers=group, strategy="weights", weights=weights
            )
        return self._direct[requested]

    def _try(self, route: Route, subject: Subject, group: tuple[str, ...] | None = None) -> Trial:
        names = route.providers if group is None else tuple(name for name in route.providers if name in group)
        if not names:
            return Trial(route=route, objections=("it does not list the requested provider",))
        for test in (self._route_lists.get(route.name), self._conditions.get(route.name)):
            if test is not None and (objection := test.objection(subject)):
                return Trial(route=route, objections=(objection,))
        lists = self._provider_lists
        refusing = {name: why for name in names if name in lists and (why := lists[name].objection(subject))}
        return Trial(
            route=route,
            providers=tuple(name for name in names if name not in refusing) if refusing else names,
            objections=tuple(f"provider {name}: {why}" for name, why in refusing.items()),
        )


def set_addresses(message: Message, route: Route, provider: Provider) -> None:
    """Notes in the message which addresses this provider is sent: the route's rules apply, and then its own."""
    addresses = own = message.source, message.destination
    authors = []
    for kind, entry in (("route", route), ("provider", provider)):
        if entry.rewrite_sender or entry.rewrite_number:
            new = rewritten(addresses[0], entry.rewrite_sender), rewritten(addresses[1], entry.rewrite_number)
            if new != addresses:
                addresses = new
                authors.append(f"{kind} {entry.name}")
    if addresses != own:
        message.routing = message.routing or Routing()
        message.routing.sent_as, message.routing.rewritten_by = addresses, " and ".join(authors)
    elif message.routing is not None:
        message.routing.sent_as, message.routing.rewritten_by = None, ""
