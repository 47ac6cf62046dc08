"""Hashes the customers' passwords of a file, and recognises the unchanged ones without hashing.

Argon2 takes tens of milliseconds, so verifying thousands at each `apply` would take minutes. Instead the database keeps
a check value for each customer: an HMAC, under the cluster's key, of the stored hash and the password. It is never
published, and no login uses it. One that is missing or outdated costs one verification.
"""

import hmac
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from gateway.registry.secrets import Vault, hash_password, password_matches


class PasswordSealer:
    """Turns passwords into hashes for one change. If the change is tried again, nothing is hashed twice."""

    def __init__(self, vault: Vault, checks: Mapping[str, str] | None = None) -> None:
        """`checks` are the stored check values, by customer."""
        self._vault, self._stored_checks = vault, checks or {}
        self._hashes: dict[str, str] = {}
        self.new_checks: dict[str, str] = {}

    def seal(self, passwords: Mapping[str, str], stored: Mapping[str, str]) -> dict[str, str]:
        """The hash for each customer's password, which is the `stored` one if that fits."""
        hashes = {name: self._recognise(name, password, stored.get(name)) for name, password in passwords.items()}
        unknown = [name for name, hashed in hashes.items() if not hashed]
        # Argon2 releases the interpreter lock, so threads use every core.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            made = pool.map(_hash_unless_stored, [passwords[name] for name in unknown], map(stored.get, unknown))
            for name, hashed in zip(unknown, made, strict=True):
                hashes[name] = self._hashes[name] = hashed
                self.new_checks[name] = self._vault.password_check(hashed, passwords[name])
        return hashes

    def _recognise(self, name: str, password: str, stored: str | None) -> str:
        candidates = (stored, self._stored_checks.get(name)), (self._hashes.get(name), self.new_checks.get(name))
        for hashed, check in candidates:
            if hashed and check and hmac.compare_digest(check, self._vault.password_check(hashed, password)):
                return hashed
        return ""


def _hash_unless_stored(password: str, stored: str | None) -> str:
    return stored if stored and password_matches(stored, password.encode()) else hash_password(password)
