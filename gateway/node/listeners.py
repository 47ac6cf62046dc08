"""Opens a node's ports, plain and TLS, as its settings say."""

import asyncio
import os
import ssl
from collections.abc import Callable

from gateway.model.errors import OperatorError
from gateway.runtime.settings import Settings, split_address


async def listen(
    settings: Settings, accept: Callable[[], asyncio.Protocol], *, plain: str, secure: str
) -> list[asyncio.Server]:
    """`plain` and `secure` name the settings with the two addresses. One that is not set is left out."""
    servers = []
    for setting in (plain, secure):
        if address := getattr(settings, setting):
            tls = _server_tls(settings) if setting == secure else None
            try:
                server = await asyncio.get_running_loop().create_server(
                    accept, *split_address(address), backlog=1024, ssl=tls, ssl_handshake_timeout=10 if tls else None
                )
            except OSError as error:
                reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
                mend = f"Stop what has that port, or change HELIOGRAPH_{setting.upper()}."
                raise OperatorError(f"Cannot listen on {address}: {reason}. {mend}") from None
            servers.append(server)
    return servers


def _server_tls(settings: Settings) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert_file or "", settings.tls_key_file)
    except OSError as error:
        raise OperatorError(
            f"A TLS port needs HELIOGRAPH_TLS_CERT_FILE and HELIOGRAPH_TLS_KEY_FILE, in PEM ({error})."
        ) from None
    return context
