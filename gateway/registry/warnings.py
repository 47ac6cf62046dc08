"""What `apply` accepts, but warns of. No I/O."""

from collections.abc import Collection, Iterable

from phonenumbers import country_code_for_region

from gateway.model.config import SECTIONS, Config, Route
from gateway.registry.changes import Change
from gateway.registry.document import Document
from gateway.registry.services import service_warnings

# The longest that SMPP 3.4 allows (4.1.1). We take longer ones, but many clients cut them without a word.
_PASSWORD_CHARACTERS = 8
_NAME_CHARACTERS = 15
_NAMES_SHOWN = 5


def warnings_for(document: Document, changes: Iterable[Change]) -> list[str]:
    """Of the customers that are new or have a new password, so that the same file does not warn for ever."""
    given = document.entries["customers"]
    touched = [
        given[change.name]
        for change in changes
        if change.section == "customers"
        and change.name in given
        and (change.action == "create" or "password changed" in change.details)
    ]
    too_long = {
        f"passwords to {_PASSWORD_CHARACTERS}": [c.name for c in touched if len(c.password) > _PASSWORD_CHARACTERS],
        f"names to {_NAME_CHARACTERS}": [c.name for c in touched if len(c.name) > _NAME_CHARACTERS],
    }
    return service_warnings(document) + [
        f"Some SMPP clients cut {what} characters, and then cannot bind. Longer here: {listed(names)}. "
        "HTTP is not affected."
        for what, names in too_long.items()
        if names
    ]


def namesake_question(section: str, name: str, existing: Iterable[str]) -> str:
    """Empty unless `name` is new, and another differs from it only in letter case."""
    alike = [other for other in existing if other.casefold() == name.casefold()]
    if not alike or name in alike:
        return ""
    return f"There is no {section[:-1]} {name}, but there is {alike[0]}. Did you mean that one?"


def namesake_questions(old: Config, new: Config, changes: Iterable[Change]) -> list[str]:
    """Of the entries that a change makes beside one that stays."""
    staying = {s: {name.casefold(): name for name in getattr(old, s) if name in getattr(new, s)} for s in SECTIONS}
    return [
        namesake_question(change.section, change.name, [other])
        for change in changes
        if change.action == "create" and (other := staying[change.section].get(change.name.casefold()))
    ][:_NAMES_SHOWN]


def outranked_routes(config: Config, names: Collection[str]) -> list[str]:
    """A sentence for each of these routes whose prefix is the calling code of a country with a route of its own."""
    by_code: dict[tuple[str | None, str | None, str], list[Route]] = {}
    for route in config.routes.values():
        if route.country and not route.goes_first:
            code = str(country_code_for_region(route.country))
            by_code.setdefault((route.customer, route.sender, code), []).append(route)
    return [
        f"Route {route.name} gets no message that route {rival.name} takes: for numbers in {rival.country}, "
        f"a route by country comes before the prefix {route.prefix}. To send them through "
        f"{route.providers[0]}, list it in {rival.name}."
        for route in (config.routes[name] for name in names if name in config.routes)
        if not route.goes_first
        for rival in by_code.get((route.customer, route.sender, route.prefix), ())
    ][:_NAMES_SHOWN]


def listed(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
