"""One SMPP bind to a provider."""

import ssl
from collections.abc import Callable
from typing import Any

from gateway.model.config import Provider
from gateway.model.records import Message
from gateway.providers.smpp.deliveries import read_delivery
from gateway.providers.smpp.submits import TIMED_OUT, read_answer, submit_renderer
from gateway.providers.transport import ConnectFailed, Listener, Render, Transport
from gateway.queues.window import Attempt
from gateway.runtime.clock import wall_ms
from gateway.runtime.link import BindFailed, Link, open_socket, send_bind
from gateway.smpp import constants as c
from gateway.smpp.codec import Bind, Pdu, decode_string
from gateway.smpp.constants import Status
from gateway.smpp.session import Timers

_STORE_S = 2  # how long a provider waits for its deliver_sm_resp before we ask it to try again
_MAX_UNSTORED = 5000


def tls_context(provider: Provider) -> ssl.SSLContext | None:
    """Raises BindFailed."""
    if not provider.tls:
        return None
    try:
        context = ssl.create_default_context(cafile=provider.tls_ca_file)
        if provider.tls_cert_file:
            context.load_cert_chain(provider.tls_cert_file)
    except OSError as error:
        raise BindFailed(f"tls_ca_file or tls_cert_file cannot be loaded on this node: {error}") from None
    return context


class SmppTransport(Transport):
    """The transport that binds to a provider's SMSC, as a transceiver, transmitter or receiver."""

    connection_keys = (
        "host", "port", "system_id", "password", "system_type", "bind_type", "tls", "tls_ca_file", "tls_cert_file",
        "enquire_link_seconds", "response_seconds", "account",
    )  # fmt: skip

    def __init__(self, provider: Provider, password: str, listener: Listener) -> None:
        super().__init__(provider, password, listener)
        self._link = _ProviderLink(lambda: self.provider, listener)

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
        try:
            await open_socket(self._link, self.provider.host, self.provider.port, tls_context(self.provider))
        except BindFailed as error:
            raise ConnectFailed(str(error)) from None

    async def log_in(self) -> None:
        provider = self.provider
        bind = Bind(provider.system_id, self.password, provider.system_type)
        try:
            await send_bind(self._link, c.BIND_KINDS[provider.bind_type], bind)
        except BindFailed as error:
            bad_login = error.status in (Status.INVALID_PASSWORD, Status.INVALID_SYSTEM_ID)
            raise ConnectFailed(str(error), bad_login=bad_login) from None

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


class _ProviderLink(Link):
    """The bind's socket. It passes on answers and deliveries, and acknowledges a delivery once Kafka has it."""

    def __init__(self, provider: Callable[[], Provider], listener: Listener) -> None:
        timers = Timers(enquire_link_s=provider().enquire_link_seconds, response_s=provider().response_seconds)
        super().__init__(server=False, timers=timers)
        self.unbinding = False
        self.forgotten = False  # the provider answered a submit as if we were not bound
        self.unstored = 0
        self._provider, self._listener = provider, listener

    @property
    def connected(self) -> bool:
        return hasattr(self, "transport")

    def on_input(self, requests: list[Pdu], responses: list[tuple[Pdu, Any]]) -> None:
        provider, answers = self._provider(), []
        for pdu, attempt in responses:
            answers.append((attempt, read_answer(provider, pdu.status, decode_string(pdu.body)[:128])))
            if pdu.status == Status.WRONG_BIND_STATE:
                self.forgotten = True
                self._listener.changed()
        if answers:
            self._listener.answered(answers)
        if requests and (self.unbinding or self.unstored > _MAX_UNSTORED):
            self._respond(requests, Status.TEMPORARY_ERROR)
        elif requests:
            self._store(requests, provider)

    def on_overdue(self, contexts: list[Any]) -> None:
        self._listener.answered([(attempt, TIMED_OUT) for attempt in contexts])

    def on_lost(self) -> None:
        self._listener.changed()

    def _respond(self, requests: list[Pdu], status: int) -> None:
        for pdu in requests:
            self.session.respond(pdu, status, b"\0")

    def _store(self, requests: list[Pdu], provider: Provider) -> None:
        """Answers once Kafka has the deliveries, or with a temporary error when Kafka is too slow."""

        def conclude(status: int) -> None:
            self._respond(unanswered, status)
            self.session.answered(len(unanswered))
            unanswered.clear()
            self.flush()

        def stored() -> None:
            timer.cancel()
            conclude(Status.OK)
            self.unstored -= len(requests)
            if self.unbinding:
                self._listener.changed()

        now_ms = wall_ms()
        unanswered, timer = list(requests), self._loop.call_later(_STORE_S, conclude, Status.TEMPORARY_ERROR)
        self.session.unanswered += len(requests)
        self.unstored += len(requests)
        self._listener.arrived([read_delivery(pdu, provider, now_ms) for pdu in requests], stored)
