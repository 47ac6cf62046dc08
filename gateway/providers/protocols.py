"""Chooses the transport for a provider's kind."""

from gateway.model.config import Provider
from gateway.providers.http.transport import HttpTransport
from gateway.providers.smpp.transport import SmppTransport
from gateway.providers.transport import Listener, Transport
from gateway.registry.secrets import Vault


def transport_for(provider: Provider) -> type[Transport]:
    return HttpTransport if provider.speaks_http else SmppTransport


def new_transport(vault: Vault, provider: Provider, listener: Listener) -> Transport:
    """Raises OperatorError if the provider's secrets were encrypted with another key."""
    if provider.speaks_http:
        return HttpTransport(provider, vault, listener)
    return SmppTransport(provider, vault.decrypt(provider.password), listener)
