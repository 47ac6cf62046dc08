"""Customers' passwords are hashed. Secrets that we must present again are encrypted with the cluster's key."""

import base64
import contextlib
import hashlib
import hmac
import json
import os
import secrets
import tempfile
from functools import cached_property
from pathlib import Path

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from cryptography.fernet import Fernet, InvalidToken

from gateway.model.config import Customer, Provider
from gateway.model.errors import OperatorError
from gateway.model.provider import REQUEST_KEYS
from gateway.runtime.settings import Settings

_MIN_KEY_LENGTH = 32
# Argon2id at a cost that lets hundreds of customers rebind at once after a node dies.
_hasher = PasswordHasher(time_cost=2, memory_cost=19_456, parallelism=1)
HASH_LENGTH = 97  # characters, with these parameters


def hash_password(password: str) -> str:
    return _hasher.hash(password)


def password_matches(hashed: str, password: bytes) -> bool:
    """Takes tens of milliseconds: keep it off the event loop."""
    try:
        return _hasher.verify(hashed, password)
    except (VerificationError, InvalidHashError):
        return False


def generated_secret(path: Path) -> str:
    """The file's secret. The first caller makes it, whole and readable by its owner alone."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, contextlib.suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(32))
            draft.flush()
            os.link(draft.name, path)
    return path.read_text().strip()


class Vault:
    """The cluster's key, and all that is encrypted or derived with it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def _key(self) -> bytes:
        given = self._settings.secret_key
        key = given.get_secret_value() if given else generated_secret(self._settings.home / "secret.key")
        if len(key) < _MIN_KEY_LENGTH:
            raise OperatorError("HELIOGRAPH_SECRET_KEY is too short. Make one with `openssl rand -base64 32`.")
        return hashlib.sha256(key.encode()).digest()

    @cached_property
    def _fernet(self) -> Fernet:
        return Fernet(base64.urlsafe_b64encode(self._derive("encryption")))

    @property
    def fingerprint(self) -> str:
        return self._derive("fingerprint").hex()[:16]

    def encrypt(self, secret: str) -> str:
        return self._fernet.encrypt(secret.encode()).decode()

    def decrypt(self, token: str) -> str:
        try:
            return self._fernet.decrypt(token).decode()
        except InvalidToken:
            raise OperatorError("HELIOGRAPH_SECRET_KEY here is not the key that `apply` used") from None

    def opens_to(self, token: str, clear: str) -> bool:
        """False also if another key has encrypted it."""
        try:
            return self.decrypt(token) == clear
        except OperatorError:
            return False

    def seal_request(self, provider: Provider, stored: Provider | None) -> Provider:
        """An HTTP provider's entry with its REQUEST_KEYS encrypted. If they are as in `stored`, so is the result."""
        if not provider.speaks_http or provider.sealed_request:
            return provider
        clear = json.dumps({"request/1": {key: getattr(provider, key) for key in REQUEST_KEYS}})
        sealed = self.encrypt(clear)
        with contextlib.suppress(OperatorError):
            if stored and stored.sealed_request and self.decrypt(stored.sealed_request) == clear:
                sealed = stored.sealed_request
        emptied = {key: Provider.model_fields[key].get_default() for key in REQUEST_KEYS}
        return provider.model_copy(update=emptied | {"url": provider.address, "sealed_request": sealed})

    def reveal(self, provider: Provider) -> Provider:
        """A stored entry as it was in the file, with its password and its request in clear."""
        request = json.loads(self.decrypt(provider.sealed_request))["request/1"] if provider.sealed_request else {}
        return provider.model_copy(update=request | {"password": self.decrypt(provider.password), "sealed_request": ""})

    def callback_token(self, provider: Provider) -> str:
        """The secret part of the addresses that a provider calls. It outlasts a change of password."""
        return self._derive(f"provider callback/{provider.name}/{provider.callback_version}").hex()[:32]

    def webhook_secret(self, customer: Customer, generation: int = 0) -> str:
        """A derived one differs for each `Config.generation`, so a removed customer does not know its successor's."""
        if customer.webhook_secret:
            return self.decrypt(customer.webhook_secret)
        purpose = f"webhook/{customer.name}/{generation}" if generation else f"webhook/{customer.name}"
        return "whsec_" + base64.b64encode(self._derive(purpose)).decode()

    def password_check(self, hashed: str, password: str) -> str:
        """A value that shows quickly, to a holder of the key, that `hashed` was made from `password`."""
        return hmac.digest(self._derive("password check"), f"{hashed}\0{password}".encode(), "sha256").hex()

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self._key, purpose.encode(), "sha256")
