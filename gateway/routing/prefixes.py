"""Finds routes by a number's prefix or country."""

from collections.abc import Iterator

import phonenumbers

from gateway.model.config import Route
from gateway.model.numbers import country_of
from gateway.routing.conditions import has_address_rules


class Prefixes:
    """The routes of one customer and sender, by the prefix that each matches."""

    __slots__ = ("_lengths", "_routes", "source")

    def __init__(self, routes: list[Route]) -> None:
        self.source = routes
        self._routes: dict[str, list[Route]] = {}
        for route in routes:
            prefix = str(phonenumbers.country_code_for_region(route.country)) if route.country else route.prefix
            self._routes.setdefault(prefix, []).append(route)
        for rivals in self._routes.values():
            if len(rivals) > 1:
                rivals.sort(key=lambda route: (route.country is None, not has_address_rules(route), route.name))
        self._lengths = sorted({len(prefix) for prefix in self._routes}, reverse=True)

    def matches(self, digits: str) -> Iterator[Route]:
        for length in self._lengths:
            for route in self._routes.get(digits[:length], ()) if length <= len(digits) else ():
                if route.country is None or route.country == country_of(digits):
                    yield route

    def best(self, digits: str) -> Route | None:
        for length in self._lengths:
            routes = self._routes.get(digits[:length])
            if routes is not None:
                return routes[0] if routes[0].country is None else next(self.matches(digits), None)
        return None
