"""Checks and measures of a whole configuration's routing rules. No I/O."""

from operator import attrgetter

from gateway.model.config import Config, Route
from gateway.model.routing_keys import ANY, NumberLists
from gateway.registry.document import MAX_PROBLEMS, Document, suggest

# One message may be tested against all of these, on the event loop.
MAX_FIRST_ROUTES = 5000
MAX_PATTERNS = 200
# The keys by which routes of one customer, sender and prefix can still take different messages.
rule_keys = attrgetter("when", "priority", "allowed_senders", "denied_senders", *NumberLists.model_fields)


def routing_problems(config: Config, document: Document) -> list[str]:
    sizes = (
        ("routes with `when` or `priority`", len(_first_routes(config)), MAX_FIRST_ROUTES),
        ("regular expressions in routes and providers", _count_patterns(config), MAX_PATTERNS),
    )
    excess = [f"That would make {n:,} {what}, and the limit is {most:,}." for what, n, most in sizes if n > most]
    return excess + _request_problems(config, document)


def _first_routes(config: Config) -> list[Route]:
    return [route for route in config.routes.values() if route.goes_first]


def _count_patterns(config: Config) -> int:
    """The most that one message can be tested against in the choice of its route."""

    of_routes = sum(
        _count_lists(route)
        + sum(map(bool, (route.when.text, route.when.number, route.when.sender) if route.when else ()))
        for route in config.routes.values()
    )
    return of_routes + sum(map(_count_lists, config.providers.values()))


def _count_lists(entry: NumberLists) -> int:
    return bool(entry.allowed_numbers) + bool(entry.denied_numbers)


def _request_problems(config: Config, document: Document) -> list[str]:
    """The customers' keys that name a provider which no request could get."""
    known = {*config.provider_groups(), *(n for r in _first_routes(config) if r.when for n in r.when.requested)}
    problems: list[str] = []
    for name, customer in config.customers.items():
        named = [("may_request", asked) for asked in customer.may_request if asked != ANY]
        named += [(key, getattr(customer, key)) for key in ("default_provider", "forced_provider")]
        for key, asked in named:
            if asked and asked not in known:
                hint = suggest(asked, known) if len(problems) < MAX_PROBLEMS else ""
                why = f"no provider that can send has the name or smsc_id {asked}, and no route is for it; {hint}"
                problems.append(document.locate(("customers", name, key), why))
    return problems
