"""The mark `${as stored}`, which stands in a file for a secret that the registry has already. No I/O.

An entry with the mark is checked only within the change itself, where it is filled in. So a secret that is replaced
while the file is being read is never put back.
"""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError

from gateway.model.config import SECTIONS, Config, Customer, Provider
from gateway.model.services import Service
from gateway.registry.document import KEPT as KEPT
from gateway.registry.document import Document, Place, explain, refuse
from gateway.registry.secrets import Vault

_SERVICE_IDENTITY = ("name", "keyword", "pattern", "username")


class _NothingStored(Exception):
    """The mark stands where the stored entry has no value. The argument is that place."""


def with_kept_secrets(document: Document, config: Config, vault: Vault) -> Document:
    """The document with its entries whole. A customer's kept password, of which only a hash is known, stays KEPT."""
    if not document.unfilled:
        return document
    entries, problems = {section: dict(named) for section, named in document.entries.items()}, []
    for (section, name), values in document.unfilled.items():
        model, stored = SECTIONS[section], getattr(config, section).get(name)
        try:
            entry = model.model_validate(_filled(values, stored and revealed(stored, vault), (section, name)))
            if isinstance(entry, Customer) and entry.webhook_secret == KEPT:
                why = "Twilio's calls are signed with the password, so give that itself"
                problems.append(document.locate((section, name, "reply_style"), why))
            entries[section][name] = entry
        except _NothingStored as missing:
            why = f"no such secret is stored, so {KEPT} cannot keep it; give the value itself, or a ${{VARIABLE}}"
            problems.append(document.locate(missing.args[0], why))
        except ValidationError as failure:
            problems += [document.locate((section, name, *e["loc"]), explain(e, model)) for e in failure.errors()]
    refuse(problems)
    return replace(document, entries=entries, unfilled={})


def revealed(stored: Any, vault: Vault) -> Any:
    """A stored entry as it was given, except that a customer's passwords are KEPT."""
    if isinstance(stored, Provider):
        return vault.reveal(stored)
    if not isinstance(stored, Customer):
        return stored
    services = (s.model_copy(update={"password": s.password and vault.decrypt(s.password)}) for s in stored.services)
    clear = {
        "password": KEPT,
        "second_password": stored.second_password and KEPT,
        "webhook_secret": stored.webhook_secret and vault.decrypt(stored.webhook_secret),
        "services": tuple(services),
    }
    return stored.model_copy(update=clear)


def _filled(given: Any, stored: Any, place: Place) -> Any:
    if given == KEPT:
        if not isinstance(stored, str) or (not stored and len(place) == 3):
            raise _NothingStored(place)
        return stored
    if isinstance(given, dict):
        known = dict(stored) if isinstance(stored, BaseModel | dict) else {}
        return {key: _filled(value, known.get(key), (*place, key)) for key, value in given.items()}
    if isinstance(given, list):
        pairs = zip(given, _counterparts(given, stored if isinstance(stored, tuple) else ()), strict=True)
        return [_filled(item, own, (*place, at)) for at, (item, own) in enumerate(pairs)]
    return given


def _counterparts(given: list[Any], stored: tuple[Any, ...]) -> list[Service | None]:
    """The stored service that each given one is. By position alone, an insertion would send a password elsewhere.

    Services that are alike in all that tells them apart go by their order, if there are as many as before.
    """
    alike: dict[tuple[str, ...], list[Service]] = {}
    for service in (item for item in stored if isinstance(item, Service)):
        alike.setdefault(tuple(getattr(service, key) or "" for key in _SERVICE_IDENTITY), []).append(service)
    keys = [tuple(str(i.get(key, "")) for key in _SERVICE_IDENTITY) if isinstance(i, dict) else () for i in given]
    in_turn = {key: iter(services) for key, services in alike.items() if len(services) == keys.count(key)}
    return [next(in_turn[key]) if key in in_turn else None for key in keys]
