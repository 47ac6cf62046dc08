"""Works out the configuration that a document leads to, and the difference. No I/O."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from gateway.kafka.topics import RETENTION_MS
from gateway.model.config import CANARY, Config, Customer, Entry, Provider, Retired
from gateway.model.errors import OperatorError
from gateway.model.numbers import digits_of
from gateway.registry.document import SECRET_KEYS, SECTIONS, Document, refuse, suggest
from gateway.registry.secrets import Vault, hash_password, password_matches


class Change(NamedTuple):
    action: str  # create, update or remove
    section: str
    name: str
    details: tuple[str, ...] = ()  # never a secret


def merge(old: Config, document: Document, vault: Vault, now_ms: int, *, prune: bool = False) -> Config:
    sections: dict[str, dict[str, Any]] = {}
    for section in SECTIONS:
        before = getattr(old, section)
        given = {name: _seal(e, before.get(name), vault) for name, e in document.entries[section].items()}
        given = {name: _keep_prices(entry, before.get(name)) for name, entry in given.items()}
        # The audit's entries are in nobody's file. They go only with the key that encrypted them.
        spared = {CANARY: before[CANARY]} if CANARY in before and old.key_fingerprint == vault.fingerprint else {}
        sections[section] = (spared if prune else before) | given
    return settle(old, old.model_copy(update=sections | {"key_fingerprint": vault.fingerprint}), document, now_ms)


def settle(old: Config, new: Config, document: Document, now_ms: int) -> Config:
    """Checks the whole, and derives what follows from a change of providers."""
    refuse(_route_problems(new, document) + _peer_problems(new, document))
    retired = {name: r for name, r in old.retired.items() if now_ms - r.at < RETENTION_MS}
    retired |= {name: Retired(binds=provider.binds, at=now_ms) for name, provider in old.providers.items()}
    partitions = {name: max(p.binds, old.queue_partitions.get(name, 1)) for name, p in new.providers.items()}
    derived = {
        "retired": {name: entry for name, entry in retired.items() if name not in new.providers},
        "queue_partitions": old.queue_partitions | partitions,
    }
    return new.model_copy(update=derived)


def differences(old: Config, new: Config) -> list[Change]:
    changes = []
    for section in SECTIONS:
        before, after = getattr(old, section), getattr(new, section)
        for name, entry in after.items():
            if name not in before:
                changes.append(Change("create", section, name))
            elif entry != before[name]:
                changes.append(Change("update", section, name, _details(before[name], entry)))
        changes += [Change("remove", section, name) for name in before if name not in after]
    return changes


def _details(before: Entry, after: Entry) -> tuple[str, ...]:
    old, new = before.model_dump(mode="json"), after.model_dump(mode="json")
    # A webhook's address often holds a token, and a price list would fill the screen.
    unshown = (*SECRET_KEYS, "webhook", "prices")
    return tuple(
        f"{key} changed" if key in unshown else f"{key}: {old[key]} -> {new[key]}".replace("None", "none")
        for key in new
        if old[key] != new[key]
    )


def _keep_prices(entry: Entry, stored: Entry | None) -> Entry:
    """Prices are usually imported, so a file that is silent on them leaves them alone. `prices: {}` clears them."""
    if isinstance(stored, Provider) and "prices" not in entry.model_fields_set:
        return entry.model_copy(update={"prices": stored.prices})
    return entry


def _seal(entry: Entry, stored: Entry | None, vault: Vault) -> Entry:
    """A secret that has not changed keeps its stored form, or every apply would rebind every provider."""
    sealed = {}
    for key in SECRET_KEYS:
        clear, before = getattr(entry, key, None), getattr(stored, key, None)
        if clear is None:
            continue
        if isinstance(entry, Customer) and key == "password":
            sealed[key] = before if before and password_matches(before, clear.encode()) else hash_password(clear)
        else:
            sealed[key] = before if before and _opens_to(vault.decrypt, before, clear) else vault.encrypt(clear)
    return entry.model_copy(update=sealed)


def _opens_to(decrypt: Callable[[str], str], token: str, clear: str) -> bool:
    try:
        return decrypt(token) == clear
    except OperatorError:
        return False


def _route_problems(config: Config, document: Document) -> list[str]:
    problems: list[str] = []
    matches: dict[tuple[str | None, ...], str] = {}
    for name, route in config.routes.items():
        for provider in route.providers:
            if provider not in config.providers:
                why = f"there is no provider {provider}; {suggest(provider, config.providers)}"
            elif config.providers[provider].bind_type == "receiver":
                why = f"{provider} binds as a receiver, so it cannot send; list a transmitter or transceiver"
            else:
                continue
            problems.append(document.locate(("routes", name, "providers"), why))
        if route.customer and route.customer not in config.customers:
            why = f"there is no customer {route.customer}; {suggest(route.customer, config.customers)}"
            problems.append(document.locate(("routes", name, "customer"), why))
        sender = route.sender and digits_of(route.sender).casefold()
        twin = matches.setdefault((route.customer, sender, route.prefix, route.country), name)
        if twin != name:
            why = f"it matches the same messages as route {twin}; merge them, or --prune if it was renamed"
            problems.append(document.locate(("routes", name), why))
    return problems


def _peer_problems(config: Config, document: Document) -> list[str]:
    problems = []
    owners: dict[str, str] = {}
    for name, customer in config.customers.items():
        for number in customer.numbers:
            if owners.setdefault(number, name) != name:
                why = f"{number} already belongs to {owners[number]}; a number can have one customer"
                problems.append(document.locate(("customers", name, "numbers"), why))
    for name, entry in document.entries["providers"].items():
        if isinstance(entry, Provider) and not re.fullmatch(r"[ -~]+", entry.password):
            why = "SMPP needs printable ASCII here; look for a line break or an accent"
            problems.append(document.locate(("providers", name, "password"), why))
    return problems
