"""Adds a provider to the routes, or takes it out of them. No I/O."""

from gateway.model.config import Config, Route
from gateway.model.errors import OperatorError
from gateway.operations.forms import build
from gateway.registry.routing_checks import rule_keys

EVERY_NUMBER = "*"


def route_to(config: Config, provider: str, prefix: str) -> Route:
    """The general route for the prefix. A provider that joins one goes first, and the others stay as fallbacks."""
    digits = "" if prefix == EVERY_NUMBER else prefix
    new = build(Route, {"name": provider, "providers": [provider], "prefix": digits})
    for route in config.routes.values():
        if (route.prefix, route.country, route.customer, route.sender) != (new.prefix, None, None, None):
            continue
        if rule_keys(route) != rule_keys(new):
            continue
        if provider in route.providers:
            return route
        if route.strategy == "weights":
            raise OperatorError(
                f"Route {route.name} shares this prefix out by weights. Leave the prefix empty here, "
                f"then give {provider} its weight with `heliograph apply FILE`."
            )
        return route.model_copy(update={"providers": (provider, *route.providers)})
    stem = f"{provider[:38]}-{new.prefix or 'all'}"
    names = (stem, *(f"{stem}-{number}" for number in range(2, len(config.routes) + 3)))
    return new.model_copy(update={"name": next(name for name in names if name not in config.routes)})


def routes_without(config: Config, provider: str) -> dict[str, Route]:
    """The routes with this provider taken out. A route that has no other provider is left out."""
    routes = {}
    for name, route in config.routes.items():
        others = tuple(other for other in route.providers if other != provider)
        weights = {other: weight for other, weight in route.weights.items() if other != provider}
        if not any(weights.values()):  # those that stood by with weight 0 now share the traffic
            weights = dict.fromkeys(weights, 1)
        if others:
            routes[name] = route.model_copy(update={"providers": others, "weights": weights})
    return routes
