"""Tells an Airflow Connection that has fallen behind the registry from one that brings something new.

A Connection keeps a password after `apply` has replaced it, and a form must not bring that one back.
"""

from collections.abc import Mapping
from typing import Any, Final

from gateway.model.config import Config, Provider
from gateway.model.provider import NO_PASSWORD
from gateway.registry.history import former_entries
from gateway.registry.secrets import password_matches
from gateway.registry.store import Registry

_MAX_HASHES: Final = 20  # each takes tens of milliseconds


def replaced_secrets(registry: Registry, config: Config, customer: str, secrets: Mapping[str, str]) -> list[str]:
    """The keys of those `secrets` that the customer has had before, and does not have now."""
    present = config.customers[customer]
    formers = former_entries(registry.database, config, "customers", customer)

    def fits(key: str, sealed: str | None) -> bool:
        if key == "password":
            return password_matches(sealed or "", secrets[key].encode())
        return bool(sealed) and registry.vault.opens_to(sealed or "", secrets[key])

    return [
        key
        for key in secrets
        if (earlier := [*dict.fromkeys(getattr(e, key) for e in formers if getattr(e, key) != getattr(present, key))])
        and not fits(key, getattr(present, key))
        and any(fits(key, sealed) for sealed in earlier[:_MAX_HASHES])
    ]


def is_former_account(registry: Registry, config: Config, provider: str, account: Mapping[str, Any]) -> bool:
    """As a whole, since a new account may well have the port or the login of an earlier one."""
    if not account or provider not in config.providers:
        return False

    def has_it(stored: Provider) -> bool:
        if not registry.vault.opens_to(stored.password, account.get("password", NO_PASSWORD)):
            return False
        entry = registry.vault.reveal(stored)
        return all(getattr(entry, key) == value for key, value in account.items())

    formers = former_entries(registry.database, config, "providers", provider)
    return not has_it(config.providers[provider]) and any(map(has_it, formers))
