"""What must be kept of a change to take it back, and the taking back. No I/O.

A change keeps only the former values of the keys that it changed. Of a price list it keeps the reference, as the
prices themselves stay in the price history. So the history grows with what changes, not with what there is.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Final, NamedTuple

from pydantic import BaseModel

from gateway.model.config import SECTIONS, Config, PriceListRef

_MODELS: Final[dict[str, type[BaseModel]]] = {**SECTIONS, "price_lists": PriceListRef}
_TAG: Final = "undo/1"

Place = tuple[str, str]  # a section, or price_lists, and a name


class Step(NamedTuple):
    """How to take back what one change did to one entry, or to one price list."""

    section: str
    name: str
    action: str  # what the change did: create, update or remove
    former: dict[str, Any]  # the keys to put back, as they are stored; None for one that had its default

    def stored(self) -> dict[str, Any]:
        return {_TAG: self.former}

    @classmethod
    def of_stored(cls, section: str, name: str, action: str, stored: dict[str, Any]) -> "Step":
        return cls(section, name, action, stored[_TAG])


class Past(NamedTuple):
    """An earlier configuration."""

    config: Config  # its entries and price lists. The rest, such as partitions and generations, is today's
    removed: dict[Place, Any]  # those of its entries that were removed afterwards, each as it was at its removal


def _keys(entry: BaseModel | None) -> dict[str, Any]:
    return entry.model_dump(mode="json", exclude_defaults=True) if entry else {}


def steps_back(old: Config, new: Config) -> Iterator[Step]:
    for section in _MODELS:
        before, after = getattr(old, section), getattr(new, section)
        yield from (Step(section, name, "create", {}) for name in after if name not in before)
        for name, entry in before.items():
            if name not in after:
                yield Step(section, name, "remove", _keys(entry))
            elif entry is not after[name] and entry != after[name]:
                was, now = _keys(entry), _keys(after[name])
                yield Step(section, name, "update", {k: was.get(k) for k in was | now if was.get(k) != now.get(k)})


def undone(config: Config, steps: Iterable[Step]) -> Past:
    """The configuration before these steps' changes, which come newest first."""
    keys: dict[Place, dict[str, Any] | None] = {}
    removed: dict[Place, dict[str, Any]] = {}
    for section, name, action, former in steps:
        place = section, name
        if action == "create":
            keys[place] = None
        elif action == "remove":
            keys[place] = removed[place] = former
        else:
            later = keys.get(place) or _keys(getattr(config, section)[name])
            keys[place] = {key: value for key, value in (later | former).items() if value is not None}
    sections = {section: dict(getattr(config, section)) for section in _MODELS}
    for (section, name), found in keys.items():
        if found is None:
            sections[section].pop(name, None)
        else:
            sections[section][name] = _MODELS[section].model_validate(found)
    last = {(s, name): _MODELS[s].model_validate(found) for (s, name), found in removed.items() if name in sections[s]}
    return Past(config.model_copy(update=sections), last)
