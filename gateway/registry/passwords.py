"""Hashes the customers' passwords of a file, and recognises the unchanged ones without hashing.

Argon2 takes tens of milliseconds, so verifying thousands at each `apply` would take minutes. Instead the database keeps
a check value for each password: an HMAC, under the cluster's key, of the stored hash and the password. It is never
published, and no login uses it. One that is missing or outdated costs one verification.
"""

import hmac
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from gateway.registry.secrets import Vault, hash_password, password_matches


class PasswordSealer:
    """Turns passwords into hashes for one change. If the change is tried again, nothing is hashed twice."""

    def __init__(self, vault: Vault, checks: Mapping[str, str] | None = None) -> None:
        """`checks` are the stored check values, by customer. A space parts those of its two passwords."""
        self._vault, self._stored_checks = vault, checks or {}
        self._hashes: dict[str, Sequence[str]] = {}
        self.new_checks: dict[str, str] = {}

    def seal(
        self, passwords: Mapping[str, Sequence[str]], stored: Mapping[str, Sequence[str]]
    ) -> dict[str, Sequence[str]]:
        """The hashes for each customer's passwords.

        A `stored` hash that fits is kept, even if its password has moved to the other key: logins hold by the hash.
        """
        hashes: dict[str, Sequence[str]] = {
            name: [self._recognise(name, password, stored.get(name, ())) for password in clear]
            for name, clear in passwords.items()
        }
        unknown = [name for name, found in hashes.items() if not all(found)]

        def complete(name: str) -> list[str]:
            pairs = list(zip(passwords[name], hashes[name], strict=True))
            made = {clear: found or _hash_unless_stored(clear, stored.get(name, ())) for clear, found in pairs}
            return [made[clear] for clear in passwords[name]]

        # Argon2 releases the interpreter lock, so threads use every core.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for name, made in zip(unknown, pool.map(complete, unknown), strict=True):
                hashes[name] = self._hashes[name] = made
                self.new_checks[name] = " ".join(map(self._vault.password_check, made, passwords[name]))
        return hashes

    def _recognise(self, name: str, password: str, stored: Sequence[str]) -> str:
        checks = f"{self._stored_checks.get(name, '')} {self.new_checks.get(name, '')}".split()
        for hashed in (*stored, *self._hashes.get(name, ())):
            wanted = self._vault.password_check(hashed, password)
            if any(hmac.compare_digest(check, wanted) for check in checks):
                return hashed
        return ""


def _hash_unless_stored(password: str, stored: Sequence[str]) -> str:
    return next((one for one in stored if password_matches(one, password.encode())), None) or hash_password(password)
