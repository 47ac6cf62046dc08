"""What a Jasmin holds, as its console names it."""

import re
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from gateway.registry.importers.notes import Origin

# By jCli's command: the key that identifies one of its objects.
IDENTIFIERS: Final = {
    "group": "gid",
    "user": "uid",
    "smppccm": "cid",
    "httpccm": "cid",
    "filter": "fid",
    "mtrouter": "order",
    "morouter": "order",
    "mtinterceptor": "order",
    "mointerceptor": "order",
}
# What a shell, a template or a manual leaves for someone to fill in.
PLACEHOLDER: Final = re.compile(r"\$\{\w[^${}]*\}|\{\{[^{}]+\}\}|^(?:\$\(.*\)|\$[A-Z_][A-Z0-9_]{2,}|<[\w -]+>)$")


class Value(NamedTuple):
    """One key's value, and where it was given."""

    text: str
    origin: Origin


class Filter(NamedTuple):
    """One condition of a route. `kind` is its class's name in lower case, less "filter", such as "user"."""

    kind: str
    argument: str


@dataclass
class Item:
    """A user, group, connector, filter, route or interceptor. Its keys are in lower case, with single spaces."""

    origin: Origin
    values: dict[str, Value] = field(default_factory=dict)
    enabled: bool = True
    is_described: bool = True  # False if it is only known from a table, which shows few of its keys
    filters: list[Filter] = field(default_factory=list)  # of a route, as they were when it was added

    def get(self, key: str, default: str = "") -> str:
        return self.values[key].text if key in self.values else default

    def origin_of(self, key: str) -> Origin:
        return self.values[key].origin if key in self.values else self.origin


# By jCli's command, and then by identifier.
Setup = dict[str, dict[str, Item]]
