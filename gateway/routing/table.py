"""Routes, compiled for look-up. A choice depends on the message, the configuration and the demotions alone."""

import copy
import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from gateway.billing.terms import terms_of
from gateway.model.config import Config, PriceListRef, Provider, Route
from gateway.model.numbers import digits_of
from gateway.model.prices import PriceIndex
from gateway.model.quality import STEERED
from gateway.model.records import Event, Message, MessageSummary, Noted
from gateway.model.tariffs import PriceBook, lists_for_selling
from gateway.routing.conditions import Subject, sender_key
from gateway.routing.demotions import Demotions, Steered
from gateway.routing.keywords import keywords_by_customer
from gateway.routing.prefixes import Prefixes
from gateway.routing.rules import Rules, Trial, set_addresses


def lists_for_routing(config: Config) -> dict[str, PriceListRef]:
    """The published price lists that can decide where a message goes or what its customer pays, by name."""
    compared = (r.providers for r in config.routes.values() if r.strategy == "least-cost" and len(r.providers) > 1)
    costs = {name: config.price_lists[name] for names in compared for name in names if name in config.price_lists}
    return costs | lists_for_selling(config)


class Table:
    """One configuration's routes and reply numbers. It never changes."""

    def __init__(
        self, config: Config, prices: Mapping[str, PriceIndex] | None = None, *, former: "Table | None" = None
    ) -> None:
        """To order providers and for `tariffs`, `prices` needs what `lists_for_routing` names. A route needs none.

        What `former` has compiled from the same routes is used again.
        """
        self.config = config
        self._prices: PriceBook = PriceBook(config, prices or {}, former._prices if former else None)
        self.tariffs = self._prices.tariffs()  # by customer, for those that have prices or a plan
        self.terms = terms_of(config, self.tariffs)  # likewise, and for those that have credit or caps
        scopes: dict[tuple[str | None, str | None], list[Route]] = {}
        for route in config.routes.values():
            if not route.goes_first:
                scopes.setdefault((route.customer, route.sender and sender_key(route.sender)), []).append(route)
        self._scopes: dict[tuple[str | None, str | None], Prefixes] = {}
        for scope, routes in scopes.items():
            known = former._scopes.get(scope) if former else None
            self._scopes[scope] = known if known and known.source == routes else Prefixes(routes)
        self._by_sender = any(sender for _, sender in scopes)
        self._general = self._scopes.get((None, None)) if len(self._scopes) == 1 else None
        self._owners = {number: c.name for c in config.customers.values() for number in c.numbers}
        self.usernames = {c.username: c.name for c in config.customers.values() if c.username}
        self.keywords = keywords_by_customer(config)
        self._catch_alls = {
            p.account_name: p.replies_to
            for _, p in sorted(config.providers.items(), reverse=True)
            if p.replies_to in config.customers
        }
        self._with_fallback = {name for r in config.routes.values() if len(r.providers) > 1 for name in r.providers}
        self.rules = Rules(config)
        self.has_rules = self.rules.in_use
        self._with_fallback.update(name for group in self.rules.groups.values() if len(group) > 1 for name in group)
        self.is_steered = any(route.floor for route in config.routes.values())
        self.demotions = Demotions()

    def with_demotions(self, demotions: Demotions) -> "Table":
        """The same routes, in which those with a quality floor go by these demotions."""
        if demotions.all == self.demotions.all:
            return self
        table = copy.copy(self)
        table.demotions = demotions
        return table

    def route(self, customer: str, source: str, destination: str) -> Route | None:
        """The route by customer, sender and prefix alone. `choose` also applies the rules."""
        digits = digits_of(destination)
        if self._general is not None:
            return self._general.best(digits)
        for scope in self._scopes_of(customer, source):
            if (prefixes := self._scopes.get(scope)) and (route := prefixes.best(digits)):
                return route
        return None

    def matches(self, customer: str, source: str, destination: str) -> list[Route]:
        """Every route that fits by customer, sender and prefix alone, the strongest first."""
        found = filter(None, map(self._scopes.get, self._scopes_of(customer, source)))
        return [route for prefixes in found for route in prefixes.matches(digits_of(destination))]

    def trials(self, message: Message, *, whole: bool = True) -> Iterator[Trial]:
        """What each route that fits would make of the message, in order. The first with providers takes it."""
        return self.rules.trials(self._customer_of(message), Subject(message, whole=whole), self.matches)

    def choose(self, message: Message, *, whole: bool = True) -> tuple[Route, Sequence[str]] | None:
        """The message's route, and those of its providers that take it."""
        customer = self._customer_of(message)
        if message.routing is None and not self.rules.has_first_routes(customer):
            route = self.route(customer, message.source, message.destination)
            if route is None or route.name not in self.rules.guarded:
                return None if route is None else (route, route.providers)
        return next(((t.route, t.providers) for t in self.trials(message, whole=whole) if t.providers), None)

    def assign(self, message: Message, events: list[Event] | None = None) -> list[Provider]:
        """Like `providers`. It also gives the message the addresses that the first of them is sent.

        If quality decided, it adds the reason to `events`.
        """
        if self.has_rules or message.routing is not None:
            if (choice := self.choose(message)) is None:
                return []
            providers = self.order(choice[0], message.id, message.destination, message.accepted_at, among=choice[1])
            if self.demotions.all:
                providers = self._steer_and_note(choice[0], message, providers, events)
            set_addresses(message, choice[0], providers[0])
            return providers
        customer = self._customer_of(message) if self.config.generations else message.customer
        route = self.route(customer, message.source, message.destination)
        if route is None:
            return []
        providers = self.order(route, message.id, message.destination, message.accepted_at)
        return self._steer_and_note(route, message, providers, events) if self.demotions.all else providers

    def providers(self, message: Message) -> list[Provider]:
        """In the order to try them."""
        if (choice := self.choose(message)) is None:
            return []
        plain = self.order(choice[0], message.id, message.destination, message.accepted_at, among=choice[1])
        return self.steer(choice[0], message, plain).providers

    def steer(self, route: Route, message: Message, plain: list[Provider]) -> Steered:
        """What quality makes of the result of `order`."""
        if len(plain) == 1 or not self.demotions.all or (floor := route.floor) is None:
            return Steered(plain)
        return self.demotions.steer(plain, floor, message.id, message.customer, digits_of(message.destination))

    def readdress(self, message: Message, provider: Provider) -> None:
        """Gives a message that moves to another of its `providers` the addresses which that one is sent."""
        if (self.has_rules or message.routing is not None) and (choice := self.choose(message)):
            set_addresses(message, choice[0], provider)

    def order(
        self, route: Route, message_id: str, destination: str, at_ms: int = 0, *, among: Sequence[str] = ()
    ) -> list[Provider]:
        """Disabled providers come last: a message waits for one only if it has no other."""
        providers = [self.config.providers[name] for name in among or route.providers]
        if len(providers) == 1:
            return providers
        if route.strategy == "weights":
            providers.sort(key=lambda p: _draw(message_id, p.name, route.weights[p.name]))
        elif route.strategy == "least-cost":
            providers = self._prices.cheapest_first(providers, digits_of(destination), at_ms)
        return sorted(providers, key=lambda provider: not provider.enabled)

    def price(self, provider: Provider, digits: str, at_ms: int = 0) -> Decimal | None:
        """Of one segment, in the provider's currency. Raises KeyError if the table was not given its list."""
        return self._prices.cost(provider.name, digits, at_ms)

    def has_fallback(self, provider: str) -> bool:
        return provider in self._with_fallback

    def owner(self, number: str) -> str | None:
        """The customer that gets replies to this number."""
        return self._owners.get(digits_of(number))

    def reply_owner(self, reply: Message) -> str | None:
        """The owner of the reply's number, or else the customer that its provider's `replies_to` names."""
        return self.owner(reply.destination) or self._catch_alls.get(reply.provider)

    def _steer_and_note(
        self, route: Route, message: Message, plain: list[Provider], events: list[Event] | None
    ) -> list[Provider]:
        providers, reason = self.steer(route, message, plain)
        if reason and events is not None:
            # Not by the clock, so that a replay makes the same step, which the tracker then keeps once.
            detail = f"to {providers[0].name}, {reason}"
            events.append(Noted(summary=MessageSummary.of(message), at=message.queued_at, event=STEERED, detail=detail))
        return providers

    def _customer_of(self, message: Message) -> str:
        """A removed customer's message takes no route of a later customer of that name."""
        return "" if message.generation < self.config.generations.get(message.customer, 0) else message.customer

    def _scopes_of(self, customer: str, source: str) -> tuple[tuple[str | None, str | None], ...]:
        """The pairs of customer and sender whose routes apply, the strongest first."""
        if not self._by_sender:
            return (customer, None), (None, None)
        sender = sender_key(source)
        return (customer, sender), (customer, None), (None, sender), (None, None)


def _draw(message_id: str, provider: str, weight: int) -> float:
    """Weighted rendezvous hashing: the lowest draw wins, with a chance in proportion to its weight."""
    digest = hashlib.blake2b(f"{message_id}/{provider}".encode(), digest_size=6).digest()
    return -math.log((int.from_bytes(digest) + 1) / 2**48) / weight if weight else math.inf
