"""Profiles: named sets of a provider's keys, which several providers in one file can share. No I/O.

A profile is resolved when the file is read, so only the providers' entries are stored.
"""

from typing import Any

from gateway.model.config import Provider

SECTION = "profiles"
# These say which account a provider is, and so cannot be shared. Everything else can.
OWN_KEYS = frozenset({"name", "password", "system_id", "account"})
SHARED_KEYS = frozenset(Provider.model_fields) - OWN_KEYS


def with_profile(profile: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """The provider's own keys win. Two tables under one key, such as `errors`, are merged in the same way."""
    merged = profile | own
    for key, table in profile.items():
        if isinstance(table, dict) and isinstance(own.get(key), dict):
            merged[key] = with_profile(table, own[key])
    return merged
