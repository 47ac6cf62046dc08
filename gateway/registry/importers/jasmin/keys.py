"""Goes through the keys of one user or connector, so that each is either carried over or listed."""

import math
import re
from collections.abc import Mapping

from gateway.registry.importers.draft import Values
from gateway.registry.importers.jasmin.setup import PLACEHOLDER, Item
from gateway.registry.importers.notes import Notes, Origin

_UNSET = ("none", "nd")


class Keys:
    """The keys of an item that are not yet taken, and the entry that they become."""

    def __init__(self, item: Item, notes: Notes) -> None:
        self.values: Values = {}
        self.origins: dict[str, Origin] = {"": item.origin}
        self.unfilled: list[str] = []  # the taken keys that have a placeholder
        self._item, self._notes, self._left = item, notes, dict(item.values)

    def take(self, key: str, default: str | None = None) -> str | None:
        """None for a value that is unset, or has a placeholder."""
        self._left.pop(key, None)
        if key not in self._item.values:
            return default
        text = self._item.get(key)
        if PLACEHOLDER.search(text):
            self.unfilled.append(key)
            self.note(key, "it has a placeholder; fill the script in first, or mend the new file", matters=True)
            return None
        return None if not text or (text.lower() in _UNSET and key not in ("username", "password")) else text

    def put(self, name: str, value: object, key: str) -> None:
        """Sets our key `name`, which comes from Jasmin's `key`."""
        self.origins[name] = self._item.origin_of(key)
        if value is not None:
            self.values[name] = value

    def carry(self, name: str, key: str, default: str | None = None) -> None:
        """For a key that is a number or a word for us as well."""
        text = self.take(key, default)
        self.put(name, int(text) if text and re.fullmatch(r"0|[1-9][0-9]{0,8}", text) else text, key)

    def rate(self, key: str, default: str | None = None) -> int | None:
        """A throughput as a whole number a second. None if there is no limit."""
        text = self.take(key, default) or "0"
        if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", text):
            self.note(key, "it is no number, so there is no limit; set rate in the new file", matters=True)
            return None
        if float(text) % 1:
            self.note(key, f"a rate is a whole number, so it is {max(1, math.floor(float(text)))} a second")
        return max(1, math.floor(float(text))) if float(text) else None

    def note(self, key: str, advice: str, *, matters: bool = False) -> None:
        self._notes.add(self._item.origin_of(key), advice, matters=matters)

    def list_the_rest(self, advice: Mapping[str, tuple[str, str]]) -> None:
        """`advice` has, by key, Jasmin's default and what to do. The keys at their defaults share one note."""
        defaults = [key for key, v in self._left.items() if key in advice and _is_default(v.text, advice[key][0])]
        if defaults:
            others = f", as are {', '.join(key.split()[-1] for key in defaults[1:])}" * (len(defaults) > 1)
            self.note(defaults[0], f"it is at Jasmin's default{others}; nothing needs doing")
        for key in self._left:
            if key not in defaults:
                self.note(key, advice[key][1] if key in advice else "Jasmin 0.11 has no such key, and it is left out")


def _is_default(text: str, default: str) -> bool:
    """A default that begins with * stands for anything that ends as it does."""
    return text.endswith(default[1:]) if default[0] == "*" else text.lower() == default.lower()
