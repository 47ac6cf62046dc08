"""One SMPP bind to a provider."""

from typing import ClassVar

from gateway.model.config import Provider
from gateway.model.records import Message
from gateway.providers.smpp import binding
from gateway.providers.smpp.link import ProviderLink
from gateway.providers.smpp.submits import submit_renderer
from gateway.providers.transport import ConnectFailed, Listener, Render, Transport
from gateway.queues.window import Attempt
from gateway.smpp import constants as c


class SmppTransport(Transport):
    """The transport that binds to a provider's SMSC, as a transceiver, transmitter or receiver."""

    connection_keys = (*binding.LOGIN_KEYS, "enquire_link_seconds", "response_seconds", "account")
    # By provider: the addresses that took a connection but not the bind, since a bind last succeeded. The next
    # transport tries them last. This one cannot go on to another host, as a bind must follow a check of the lease.
    _unbindable: ClassVar[dict[str, list[binding.Address]]] = {}

    def __init__(self, provider: Provider, password: str, listener: Listener) -> None:
        super().__init__(provider, password, listener)
        self._link = ProviderLink(lambda: self.provider, listener)
        self._address = provider.host, provider.port

    @staticmethod
    def renderer(provider: Provider) -> Render:
        return submit_renderer(provider)

    @property
    def failure(self) -> str:
        link = self._link
        if link.forgotten:
            return "the provider no longer knows this bind"
        return "" if link.usable else link.session.closed or "the peer unbound"

    @property
    def is_open(self) -> bool:
        return self._link.usable

    @property
    def can_send(self) -> bool:
        return self.provider.bind_type != "receiver"

    async def connect(self) -> None:
        addresses, reasons = binding.addresses_of(self.provider), []
        last = [address for address in self._unbindable.get(self.provider.name, ()) if address in addresses]
        for self._address in [address for address in addresses if address not in last] + last:
            self._link = ProviderLink(lambda: self.provider, self.listener)
            try:
                return await binding.open_socket(self._link, self.provider, self._address)
            except ConnectFailed as error:
                reasons.append(binding.at_address(self.provider, self._address, str(error)))
        raise ConnectFailed(". ".join(reasons))

    async def log_in(self) -> None:
        name = self.provider.name
        try:
            await binding.bind(self._link, self.provider, self.password)
        except ConnectFailed as error:
            if self.provider.backup_hosts:
                others = [address for address in self._unbindable.get(name, ()) if address != self._address]
                self._unbindable[name] = [*others, self._address]
            reason = binding.at_address(self.provider, self._address, str(error))
            raise ConnectFailed(reason, bad_login=error.bad_login) from None
        self._unbindable.pop(name, None)

    def send(self, attempts: list[Attempt[Message]], now: float) -> None:
        request = self._link.session.request
        for attempt in attempts:
            request(c.SUBMIT_SM, attempt.payload, now, attempt)
        self._link.flush()

    def quiesce(self) -> bool:
        self._link.unbinding = True
        self._link.hold_input("handover", True)
        return not self._link.unstored

    async def close(self, timeout_s: float) -> None:
        self._link.unbinding = True
        self._link.hold_input("handover", False)
        await self._link.unbind(timeout_s)

    def abort(self) -> None:
        if self._link.connected:
            self._link.close("the connection failed")
