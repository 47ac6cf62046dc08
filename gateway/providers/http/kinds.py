"""The kinds of HTTP provider. A new one is a module with an `Api`, an entry here, and a name in `http_api.Kind`."""

from gateway.model.config import Provider
from gateway.providers.http.api import Api
from gateway.providers.http.described import Described
from gateway.providers.http.jasmin import Jasmin
from gateway.providers.http.kannel import Kannel
from gateway.providers.http.twilio import Twilio
from gateway.registry.secrets import Vault

KINDS: dict[str, type[Api]] = {"kannel": Kannel, "jasmin": Jasmin, "twilio": Twilio, "http": Described}


def api_of(stored: Provider, vault: Vault) -> Api:
    """Raises OperatorError if the entry was encrypted with another key."""
    return KINDS[stored.kind](vault.reveal(stored), vault.callback_token(stored))
