"""Opens the socket to a provider and binds, for a node and for a trial alike. Each failure names its cause."""

import asyncio
import socket
import ssl
from typing import Final

from gateway.model.config import Provider
from gateway.model.habits import host_and_port
from gateway.providers.transport import ConnectFailed
from gateway.runtime.clock import monotonic
from gateway.runtime.link import BindFailed, Link, send_bind
from gateway.runtime.network_errors import explain_connect, explain_tls
from gateway.smpp import constants as c
from gateway.smpp.codec import Bind
from gateway.smpp.constants import Status
from gateway.smpp.session import Session

Address = tuple[str, int]

CONNECT_S: Final = 10  # for each of the name, the connection, the TLS handshake and the bind's answer
# The keys of a provider that its connection and bind are made from.
LOGIN_KEYS: Final = (
    "host", "port", "backup_hosts", "local_address", "tls", "tls_ca_file", "tls_cert_file", "tls_server_name",
    "system_id", "password", "system_type", "bind_type", "interface_version", "address_range", "address_ton",
    "address_npi",
)  # fmt: skip

_VERSIONS = {"3.3": 0x33, "3.4": 0x34, "5.0": 0x50}
_TWO_BINDS = "use two entries with one account, with bind_type transmitter and receiver"
_ADDRESS_RANGE = "check address_range, address_ton and address_npi"
_USUAL_CAUSES = {
    Status.INVALID_COMMAND_LENGTH: "a field may be too long for it; check system_id, password and system_type",
    Status.INVALID_COMMAND: f"it does not know this kind of bind, as in SMPP 3.3; {_TWO_BINDS}",
    Status.WRONG_BIND_STATE: "the account may not be allowed this bind_type",
    Status.ALREADY_BOUND: "the account has no bind to spare: another client holds it, or a dropped one still counts",
    Status.SYSTEM_ERROR: "the provider has a fault of its own; ask it if this lasts",
    Status.INVALID_SOURCE: _ADDRESS_RANGE,
    Status.BIND_FAILED: (
        "usually this node's address is not on its allow list, the account has no bind to spare, "
        "or the login, system_type or bind_type is wrong"
    ),
    Status.INVALID_PASSWORD: "the password is wrong",
    Status.INVALID_SYSTEM_ID: "the system ID is wrong, or the account is closed; check system_id",
    0x15: "check system_type",
    0x48: _ADDRESS_RANGE,
    0x49: _ADDRESS_RANGE,
    0x53: "check system_type",
    Status.THROTTLED: "it limits how often an account may bind",
}
# The lengths that SMPP allows (4.1.1). Many providers take more, so they are only a hint after a refusal.
_LONGEST = {"system_id": 15, "password": 8, "system_type": 12}
_FIELDS_AT_FAULT: dict[int, tuple[str, ...]] = {
    Status.INVALID_PASSWORD: ("password",),
    Status.INVALID_SYSTEM_ID: ("system_id",),
    Status.BIND_FAILED: tuple(_LONGEST),
    Status.INVALID_COMMAND_LENGTH: tuple(_LONGEST),
}


class ProviderSocket(Link):
    """A link to a provider that remembers the error with which it closed."""

    lost_to: Exception | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        # The wait for the bind's answer begins now, however long the connection took.
        self.session = Session(server=False, timers=self.session.timers, now=monotonic())
        super().connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost_to = exc
        super().connection_lost(exc)


def addresses_of(provider: Provider) -> list[Address]:
    """Its host, and then its backups."""
    backups = map(host_and_port, provider.backup_hosts)
    return [(provider.host, provider.port), *((host, port or provider.port) for host, port in backups)]


def at_address(provider: Provider, address: Address, reason: str) -> str:
    """Says which host a failure was at, if there are several."""
    place = f"{address[0]}:{address[1]}"
    return f"{place}: {reason}" if provider.backup_hosts and place not in reason else reason


def tls_context(provider: Provider) -> ssl.SSLContext | None:
    """Blocks for tens of milliseconds, to read the CAs. Raises ConnectFailed."""
    if not provider.tls:
        return None
    key, path = "tls_ca_file", provider.tls_ca_file
    try:
        context = ssl.create_default_context(cafile=path)
        key, path = "tls_cert_file", provider.tls_cert_file
        if path:
            context.load_cert_chain(path, password="")  # without it, OpenSSL would ask at the terminal
    except OSError as error:
        wanted = "a PEM certificate" + " and its unencrypted key" * (key == "tls_cert_file")
        why = f"it does not hold {wanted}" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConnectFailed(f"TLS failed: {key} {path} cannot be loaded on this node: {why}") from None
    return context


async def open_socket(link: Link, provider: Provider, address: Address) -> None:
    """Connects the link, with TLS if the provider has it. Raises ConnectFailed."""
    tls = await asyncio.to_thread(tls_context, provider) if provider.tls else None
    connected = await _connect(address, provider.local_address)
    name = provider.tls_server_name or address[0]
    try:
        async with asyncio.timeout(CONNECT_S):
            await asyncio.get_running_loop().create_connection(
                lambda: link, sock=connected, ssl=tls, server_hostname=name if tls else None
            )
    except (OSError, ValueError) as error:
        reason = explain_connect(error, name, address[1], in_handshake=tls is not None)
        hint = ", or set tls_server_name" if "mismatch" in reason else ""
        raise ConnectFailed(reason + hint) from None


async def _connect(address: Address, local_address: str | None) -> socket.socket:
    """Tries each IP address of the host. TCP is connected apart from TLS, so that a failure can say which it was."""
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(CONNECT_S):
            found = await loop.getaddrinfo(*address, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        cause = socket.gaierror(socket.EAI_AGAIN, "") if isinstance(error, TimeoutError) else error
        raise ConnectFailed(explain_connect(cause, *address)) from None
    if local_address:
        found = [entry for entry in found if (entry[0] == socket.AF_INET6) == (":" in local_address)]
        if not found:
            raise ConnectFailed(f"{address[0]} has no address of the same IP version as local_address {local_address}")
    errors: list[OSError] = []
    for family, kind, protocol, _, peer in found[:4]:
        try:
            return await _connect_to(socket.socket(family, kind, protocol), peer, local_address, len(found[:4]))
        except OSError as error:
            errors.append(error)
    # A host without IPv6 fails at once on such an address, which says less than the other failure does.
    telling = next((error for error in errors if isinstance(error, ConnectionError | TimeoutError)), errors[0])
    raise ConnectFailed(explain_connect(telling, *address))


async def _connect_to(sock: socket.socket, peer: tuple[object, ...], local: str | None, share: int) -> socket.socket:
    try:
        sock.setblocking(False)
        if local:
            try:
                sock.bind((local, 0))
            except OSError as error:
                raise ConnectFailed(f"local_address {local} cannot be used on this node: {error.strerror}") from None
        async with asyncio.timeout(CONNECT_S / share):
            await asyncio.get_running_loop().sock_connect(sock, peer)
    except BaseException:
        sock.close()
        raise
    return sock


async def bind(link: ProviderSocket, provider: Provider, password: str) -> None:
    """Writes the bind before it first waits. Raises ConnectFailed, having closed the link."""
    request = Bind(
        system_id=provider.system_id,
        password=password,
        system_type=provider.system_type,
        version=_VERSIONS[provider.interface_version],
        address_ton=provider.address_ton,
        address_npi=provider.address_npi,
        address_range=provider.address_range,
    )
    try:
        await send_bind(link, c.BIND_KINDS[provider.bind_type], request)
    except BindFailed as error:
        if error.status is None:
            raise ConnectFailed(_explain_silence(link, provider)) from None
        bad_login = error.status in (Status.INVALID_PASSWORD, Status.INVALID_SYSTEM_ID)
        raise ConnectFailed(explain_refusal(error.status, request), bad_login=bad_login) from None


def explain_refusal(status: int, request: Bind) -> str:
    cause = _USUAL_CAUSES.get(status, "this status is the provider's own; look it up in its documentation")
    for field in _FIELDS_AT_FAULT.get(status, ()):
        if len(getattr(request, field)) > _LONGEST[field]:
            cause += f"; {field} is longer than SMPP's {_LONGEST[field]} characters, which it may not take"
    return f"the bind was refused with {c.describe(status)}: {cause}"


def _explain_silence(link: ProviderSocket, provider: Provider) -> str:
    closed = link.session.closed
    if isinstance(link.lost_to, ssl.SSLError):
        # In TLS 1.3 a client learns only after the handshake that its certificate was refused.
        return explain_tls(link.lost_to, provider.host)
    if "command_length" in closed:
        cause = "what came back is not SMPP; check the port" + ", and whether it needs tls: true" * (not provider.tls)
    elif closed.startswith("no bind within"):
        cause = f"it timed out after {CONNECT_S} s; check that this is its SMPP port"
        cause += ", and whether it needs tls: true" * (not provider.tls)
    else:
        needs = "a client certificate in tls_cert_file" if provider.tls else "tls: true"
        cause = f"the connection was closed; it may not admit this node's address or login, or may need {needs}"
    return f"the bind was not answered: {cause}"
