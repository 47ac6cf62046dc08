"""A client's address reaches its server from a trusted balancer only, on plain and TLS ports."""

import asyncio
import contextlib
import socket
import ssl
import struct
from ipaddress import ip_address, ip_network

import pytest

from gateway.ingress.addresses import forwarded_address
from gateway.ingress.http.dialect import Answer
from gateway.ingress.http.server import HttpServer
from gateway.ingress.proxy_header import read_proxy_header
from gateway.node import listeners
from gateway.runtime.settings import Settings
from tests.integration.certificates import make_certificate
from tests.integration.platform import until
from tests.unit.ingress.servers import Connection, request

V1 = b"PROXY TCP4 192.0.2.7 192.0.2.1 50000 2775\r\n"
SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"


def v2(client, tlvs=b""):
    address = ip_address(client)
    rest = address.packed * 2 + bytes(4) + tlvs
    return SIGNATURE + struct.pack("!BBH", 0x21, 0x11 if address.version == 4 else 0x21, len(rest)) + rest


@pytest.mark.parametrize(
    ("header", "client"),
    [
        (V1, "192.0.2.7"),
        (b"PROXY TCP6 2001:db8::7 2001:db8::1 1 2\r\n", "2001:db8::7"),
        (b"PROXY UNKNOWN\r\n", None),
        (v2("192.0.2.7", b"\xea\x00\x05\x01vpce"), "192.0.2.7"),
        (v2("::ffff:192.0.2.7"), "192.0.2.7"),
        (SIGNATURE + b"\x20\0\0\0", None),
    ],
)
def test_a_header_is_read_once_it_is_whole_and_no_further(header, client):
    assert {read_proxy_header(header[:end]) for end in range(len(header))} == {None}
    assert read_proxy_header(header + b"GET /\r\n") == (len(header), client)


@pytest.mark.parametrize(
    "header",
    [b"PROXY " + b"a" * 200, b"PROXY TCP4 a b 1 2\r\n", SIGNATURE + b"\x21\x11\xff\xff", SIGNATURE + b"\x21\x11\0\1a"],
)
def test_a_bad_header_is_refused(header):
    with pytest.raises(ValueError, match="PROXY"):
        read_proxy_header(header)


@pytest.mark.parametrize(
    ("header", "client"),
    [
        (b"192.0.2.7", "192.0.2.7"),
        (b"198.51.100.1, 192.0.2.7:5000, 10.0.0.2", "192.0.2.7"),
        (b"10.0.0.9,[2001:db8::7]:443", "2001:db8::7"),
        (b"198.51.100.1, unknown", "10.0.0.1"),
        (b"\xff", "10.0.0.1"),
    ],
)
def test_a_forwarded_address_is_the_last_that_a_trusted_balancer_wrote(header, client):
    assert forwarded_address(header, "10.0.0.1", [ip_network("10.0.0.0/24")]) == client


class WhoAmI:
    """A dialect that answers with the address of its client."""

    prefixes, headers = (b"/",), ()

    def screen(self, request):
        return 0

    def handle(self, request, reply):
        reply(Answer(status=200, body=request.address.encode()))

    def spell(self, problem):
        return Answer(status=problem.status, body=problem.code.encode())


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@contextlib.asynccontextmanager
async def ports(certificate, **given):
    """The plain listener and the TLS one."""
    files = {"tls_cert_file": certificate[0], "tls_key_file": certificate[1]}
    settings = Settings(http_listen="127.0.0.1:0", https_listen="127.0.0.1:0", **files, **given)
    server = HttpServer([WhoAmI()], settings.forwarded_for_from)
    opened = await listeners.listen(settings, server.accept, plain="http_listen", secure="https_listen")
    yield opened
    for listener in opened:
        listener.close()
    await server.close()


async def address_seen(listener, *pieces, trusting=None, **headers):
    """`pieces` are sent first, each in a segment of its own, and TLS is spoken if a certificate is trusted."""
    raw = socket.create_connection(listener.socket.getsockname())
    for piece in pieces:
        raw.sendall(piece)
        await until(lambda: piece is pieces[-1] or listener._handshakes)  # noqa: B023
    tls = {"ssl": ssl.create_default_context(cafile=trusting), "server_hostname": "127.0.0.1"} if trusting else {}
    client = Connection(*await asyncio.open_connection(sock=raw, **tls))
    with contextlib.closing(client.writer):
        return (await client.ask(request("GET", "/", **headers))).body.decode()


async def test_a_trusted_balancer_may_name_its_client_also_before_tls(certificate):
    async with ports(certificate, proxy_protocol_from="127.0.0.1/32") as (plain, secure):
        for listener, trusting in ((plain, None), (secure, certificate[0])):
            for pieces, client in (((), "127.0.0.1"), ((V1[:3], V1[3:]), "192.0.2.7"), ((v2("::7"),), "::7")):
                assert await address_seen(listener, *pieces, trusting=trusting) == client
        with pytest.raises((asyncio.IncompleteReadError, ConnectionError)):
            await address_seen(plain, b"PROXY nonsense\r\n")


async def test_nobody_else_is_believed(certificate):
    forged = {"x_forwarded_for": "198.51.100.1"}
    async with ports(certificate, proxy_protocol_from="10.0.0.0/8", forwarded_for_from="10.0.0.0/8") as (plain, _):
        assert await address_seen(plain, V1) == "invalid_http"
        assert await address_seen(plain, **forged) == "127.0.0.1"
    async with ports(certificate, proxy_protocol_from="127.0.0.1", forwarded_for_from="127.0.0.1") as (plain, _):
        assert await address_seen(plain, **forged) == "198.51.100.1"
        assert await address_seen(plain, V1, **forged) == "192.0.2.7"  # the header is then the client's own


async def test_handshakes_that_never_end_make_room_and_are_closed_in_time(certificate, monkeypatch):
    monkeypatch.setattr(listeners, "MAX_HANDSHAKES", 2)
    async with ports(certificate) as (_, secure):
        silent = [await asyncio.open_connection(*secure.socket.getsockname()) for _ in range(2)]
        assert await address_seen(secure, trusting=certificate[0]) == "127.0.0.1"
        assert (await silent[0][0].read(), silent[1][0].at_eof()) == (b"", False)
        monkeypatch.setattr(listeners, "HANDSHAKE_S", 0.01)
        silent.append(await asyncio.open_connection(*secure.socket.getsockname()))
        assert await silent[2][0].read() == b""
        for _, writer in silent:
            writer.close()
