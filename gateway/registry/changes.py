"""Works out the configuration that a document leads to, and the difference. No I/O."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from gateway.kafka.topics import RETENTION_MS
from gateway.model.config import CANARY, NETWORKS, SECTIONS, Config, Customer, Entry, Provider, Retired, list_name
from gateway.model.numbers import digits_of
from gateway.registry.document import MAX_PROBLEMS, SECRET_KEYS, Document, refuse, suggest
from gateway.registry.kept_secrets import KEPT, with_kept_secrets
from gateway.registry.limits import check_limits
from gateway.registry.passwords import PasswordSealer
from gateway.registry.price_rules import keep_prices, kept_lists, price_problems
from gateway.registry.routing_checks import routing_problems, rule_keys
from gateway.registry.secrets import HASH_LENGTH, Vault
from gateway.registry.services import service_problems, with_sealed_services

_PASSWORD_KEYS = ("password", "second_password")  # of a customer, in the order of `Customer.passwords`
_LIMIT_LISTS = ("allow_from", "deny_from", "senders")  # which may be too long to show


class Change(NamedTuple):
    """What happens to one entry."""

    action: str  # create, update or remove
    section: str
    name: str
    details: tuple[str, ...] = ()  # never a secret

    def __str__(self) -> str:
        details = f" ({'; '.join(self.details)})" if self.details else ""
        return f"{self.action} {self.section[:-1]} {self.name}{details}"


def merge(
    old: Config,
    document: Document,
    vault: Vault,
    now_ms: int,
    *,
    prune: bool = False,
    sealer: PasswordSealer | None = None,
) -> Config:
    """The configuration with the document's entries. Every refusal comes before any password is hashed."""
    document = with_kept_secrets(document, old, vault)
    sections: dict[str, dict[str, Any]] = {}
    for section in SECTIONS:
        before = getattr(old, section)
        given = {name: _seal(e, before.get(name), vault) for name, e in document.entries[section].items()}
        given = {name: keep_prices(entry, before.get(name)) for name, entry in given.items()}
        # The audit's entries are in nobody's file. They go only with the key that encrypted them.
        spared = {CANARY: before[CANARY]} if CANARY in before and old.key_fingerprint == vault.fingerprint else {}
        sections[section] = (spared if prune else before) | given
    new = old.model_copy(update=sections | {"key_fingerprint": vault.fingerprint})
    new = settle(old, new, document, now_ms)
    check_limits(old, new)

    in_clear = {
        name: {key: clear for key, clear in zip(_PASSWORD_KEYS, customer.passwords, strict=False) if clear != KEPT}
        for name, customer in document.entries["customers"].items()
    }
    passwords = {name: list(given.values()) for name, given in in_clear.items()}
    stored = {name: customer.passwords for name, customer in old.customers.items()}
    hashed = {
        name: new.customers[name].model_copy(update=dict(zip(in_clear[name], hashes, strict=True)))
        for name, hashes in (sealer or PasswordSealer(vault)).seal(passwords, stored).items()
        if hashes and tuple(hashes) != new.customers[name].passwords
    }
    return new.model_copy(update={"customers": new.customers | hashed})


def settle(old: Config, new: Config, document: Document, now_ms: int) -> Config:
    """Checks the whole, and derives what follows from a change of providers."""
    new = new.model_copy(update={"price_lists": kept_lists(new, document)})
    refuse(price_problems(old, new, document))
    refuse(_route_problems(new, document) + _peer_problems(new, document) + routing_problems(new, document))
    refuse(service_problems(new, document) + _tracking_problems(old, new, document))
    retired = {name: r for name, r in old.retired.items() if now_ms - r.at < RETENTION_MS}
    retired |= {name: Retired(binds=provider.binds, at=now_ms) for name, provider in old.providers.items()}
    partitions = {name: max(p.binds, old.queue_partitions.get(name, 1)) for name, p in new.providers.items()}
    derived = {
        "retired": {name: entry for name, entry in retired.items() if name not in new.providers},
        "queue_partitions": old.queue_partitions | partitions,
    }
    return new.model_copy(update=derived)


def count_removals(old: Config, new: Config) -> Config:
    """Raises the generation of each name that `new` drops, so that a later customer of that name is someone else."""
    if new.format > 1 and (removed := old.customers.keys() - new.customers.keys() - {CANARY}):
        raised = {name: old.generation(name) + 1 for name in sorted(removed)}
        return new.model_copy(update={"generations": old.generations | raised})
    return new


def differences(old: Config, new: Config) -> list[Change]:
    changes = []
    for section in SECTIONS:
        before, after = getattr(old, section), getattr(new, section)
        for name, entry in after.items():
            if name not in before:
                changes.append(Change("create", section, name))
                continue
            details = () if entry is before[name] or entry == before[name] else _details(before[name], entry)
            prices = list_name(section, name)
            if _digest(old, prices) != _digest(new, prices) and "prices changed" not in details:
                details += ("prices changed",)
            if details:
                changes.append(Change("update", section, name, details))
        changes += [Change("remove", section, name) for name in before if name not in after]
    if _digest(old, NETWORKS) != _digest(new, NETWORKS):
        changes.append(Change("update", "tables", "networks"))
    return changes


def _digest(config: Config, name: str) -> str | None:
    return ref.digest if (ref := config.price_lists.get(name)) else None


def _details(before: Entry, after: Entry) -> tuple[str, ...]:
    old, new = before.model_dump(mode="json"), after.model_dump(mode="json")
    # A webhook's address often holds a token, and a price list would fill the screen.
    unshown = (*SECRET_KEYS, "webhook", "services", "sendsms", "prices", "sealed_request")
    return tuple(
        f"{key.removeprefix('sealed_')} changed"
        if key in unshown or (key in _LIMIT_LISTS and max(len(old[key] or ()), len(new[key] or ())) > 10)
        else f"{key}: {old[key]} -> {new[key]}".replace("None", "none")
        for key in new
        if old[key] != new[key]
    )


def _seal(entry: Entry, stored: Entry | None, vault: Vault) -> Entry:
    """A secret that has not changed keeps its stored form, or every apply would rebind every provider.

    A customer's password is not hashed yet: it gets the stored hash, or a placeholder of a hash's size.
    """

    def encrypted(clear: str, before: str | None) -> str:
        return before if before and vault.opens_to(before, clear) else vault.encrypt(clear)

    sealed = {}
    for key in SECRET_KEYS:
        clear, before = getattr(entry, key, None), getattr(stored, key, None)
        if clear is None:
            continue
        if isinstance(entry, Customer) and key in _PASSWORD_KEYS:
            sealed[key] = before or "?" * HASH_LENGTH
        else:
            sealed[key] = encrypted(clear, before)
    if isinstance(entry, Customer):
        entry = with_sealed_services(entry, stored, encrypted)
    if isinstance(entry, Provider):
        entry = vault.seal_request(entry, stored if isinstance(stored, Provider) else None)
    return entry.model_copy(update=sealed)


def _route_problems(config: Config, document: Document) -> list[str]:
    problems: list[str] = []
    matches: dict[tuple[object, ...], str] = {}

    def hint(word: str, choices: Iterable[str]) -> str:
        # Comparing a name with thousands is slow, and only the first problems are shown.
        return suggest(word, choices) if len(problems) < MAX_PROBLEMS else ""

    for name, route in config.routes.items():
        for provider in route.providers:
            if provider not in config.providers:
                why = f"there is no provider {provider}; {hint(provider, config.providers)}"
            elif config.providers[provider].bind_type == "receiver":
                why = f"{provider} binds as a receiver, so it cannot send; list a transmitter or transceiver"
            else:
                continue
            problems.append(document.locate(("routes", name, "providers"), why))
        if route.customer and route.customer not in config.customers:
            why = f"there is no customer {route.customer}; {hint(route.customer, config.customers)}"
            problems.append(document.locate(("routes", name, "customer"), why))
        sender = route.sender and digits_of(route.sender).casefold()
        twin = matches.setdefault((route.customer, sender, route.prefix, route.country, *rule_keys(route)), name)
        if twin != name:
            why = f"it matches the same messages as route {twin}; merge them, or --prune if it was renamed"
            problems.append(document.locate(("routes", name), why))
    return problems


def _peer_problems(config: Config, document: Document) -> list[str]:
    problems = []
    owners: dict[str, str] = {}
    logins = {name: name for name in config.customers}
    for name, customer in config.customers.items():
        if customer.username and logins.setdefault(customer.username, name) != name:
            why = f"{logins[customer.username]} already logs in as {customer.username}; choose another"
            problems.append(document.locate(("customers", name, "username"), why))
        for number in customer.numbers:
            if owners.setdefault(number, name) != name:
                why = f"{number} already belongs to {owners[number]}; a number can have one customer"
                problems.append(document.locate(("customers", name, "numbers"), why))
    for name, provider in config.providers.items():
        for key in ("replies_to", "copy_receipts_to"):
            if (named := getattr(provider, key)) and named not in config.customers:
                why = f"there is no customer {named}; name another, or remove this key"
                problems.append(document.locate(("providers", name, key), why))
    for name, entry in document.entries["providers"].items():
        if entry.speaks_http and not entry.password.isprintable():
            problems.append(document.locate(("providers", name, "password"), "remove its line break or control code"))
        elif not entry.speaks_http and not re.fullmatch(r"[ -~]+", entry.password):
            why = "SMPP needs printable ASCII here; look for a line break or an accent"
            problems.append(document.locate(("providers", name, "password"), why))
        if entry.sealed_request:
            problems.append(document.locate(("providers", name, "sealed_request"), "only the registry writes this"))
    return problems


def _tracking_problems(old: Config, new: Config, document: Document) -> list[str]:
    """A receipt must go to the tracker that has its submit's answer, whichever entry of the account brings it."""
    problems, first = [], dict[str, Provider]()
    live = {p.account_name: p for p in old.providers.values() if p.enabled}
    for name, provider in new.providers.items():
        account, place = provider.account_name, ("providers", name, "spread_tracking")
        if (other := first.setdefault(account, provider)).spread_tracking != provider.spread_tracking:
            problems.append(document.locate(place, f"{other.name} has the same account, so give both the same value"))
        elif (before := live.get(account)) and before.spread_tracking != provider.spread_tracking:
            why = f"this cannot change while {before.name} is enabled; disable it first, and enable it with the change"
            problems.append(document.locate(place, why))
    return problems
