"""The SMPP transport on real sockets: what its bind says, why it fails, and its limits. It needs no platform."""

import asyncio
import itertools
import socket
import ssl
import subprocess

import pytest
import uvloop

from gateway.model.traces import Frame
from gateway.providers.smpp import binding, link
from gateway.providers.smpp.transport import SmppTransport
from gateway.providers.transport import ConnectFailed
from gateway.runtime.clock import monotonic
from gateway.runtime.network_errors import explain_connect
from gateway.runtime.pcap import PcapWriter
from gateway.simulator.habits import Habits
from gateway.simulator.quirks import Demands
from gateway.simulator.smsc import Smsc
from gateway.smpp import constants as c
from gateway.smpp.codec import HEADER, Bind, ShortMessage, decode_bind, encode_pdu, encode_short_message
from tests.integration.capture import tshark
from tests.integration.certificates import make_certificate, server_context
from tests.integration.platform import until
from tests.unit.builders import HANDSET, message, provider
from tests.unit.providers.bench import THREE_PARTS, Bench

RECEIPT = encode_short_message(ShortMessage(HANDSET, "1", b"id:A1 stat:DELIVRD", esm_class=4))


class Listener:
    def __init__(self, *, stores=True):
        self.batches, self.stores = [], stores

    def arrived(self, arrivals, stored):
        self.batches.append(arrivals)
        if self.stores:
            stored()

    def changed(self):
        pass


class Servers:
    def __init__(self):
        self.stops = []

    async def smsc(self, habits=None, tls=None):
        smsc = await Smsc(habits).start(tls=tls)
        self.stops.append(smsc.stop)
        return smsc

    async def raw(self, serve):
        """The port of a server that reads the bind, and then runs `serve` with it."""

        async def connected(reader, writer):
            self.stops.append(writer.transport.abort)
            length, command, _, sequence = HEADER.unpack(await reader.readexactly(16))
            await serve(
                await reader.readexactly(length - 16), encode_pdu(command | c.RESPONSE, 0, sequence), reader, writer
            )

        server = await asyncio.start_server(connected, "127.0.0.1", 0)
        self.stops.append(server.close)
        return server.sockets[0].getsockname()[1]

    async def bind(self, port, listener=None, **settings):
        entry = provider(**{"host": "127.0.0.1", "port": port} | settings)
        transport = SmppTransport(entry, entry.password, listener or Listener())
        self.stops.append(transport.abort)
        await transport.connect()
        await transport.log_in()
        return transport


@pytest.fixture
async def servers():
    servers = Servers()
    yield servers
    for stop in servers.stops:
        stop()


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


async def test_the_bind_carries_the_address_range_and_version_from_the_local_address(servers):
    async def serve(body, answer, reader, writer):
        seen.append((decode_bind(body), writer.get_extra_info("peername")[0]))
        writer.write(answer)

    seen, keys = [], {"address_range": "8080", "address_ton": 3, "address_npi": 9}
    await servers.bind(await servers.raw(serve), interface_version="3.3", local_address="127.0.0.2", **keys)
    assert seen == [(Bind("heliograph", "secret", version=0x33, **keys), "127.0.0.2")]


async def test_a_backup_host_is_bound_when_the_first_cannot_be_reached(servers, closed_port):
    smsc = await servers.smsc()
    await servers.bind(closed_port, backup_hosts=[f"127.0.0.1:{smsc.port}"])
    assert len(smsc.links) == 1


async def test_after_a_refused_bind_the_backup_is_tried_and_then_the_first_host_again(servers):
    first, second = await servers.smsc(Habits(demands=Demands(address_range="1"))), await servers.smsc()
    settings = {"name": "two-hosts", "backup_hosts": [f"127.0.0.1:{second.port}"]}
    with pytest.raises(ConnectFailed, match=f"127.0.0.1:{first.port}: the bind was refused with 0x0D"):
        await servers.bind(first.port, **settings)
    await servers.bind(first.port, **settings)
    first.habits = Habits()
    await servers.bind(first.port, **settings)
    assert (len(first.links), len(second.links)) == (1, 1)


async def test_a_refused_connection_is_called_so(servers, closed_port):
    with pytest.raises(ConnectFailed, match="connection refused"):
        await servers.bind(closed_port)


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (socket.gaierror(socket.EAI_NONAME, ""), "name not found"),
        (socket.gaierror(socket.EAI_AGAIN, ""), "DNS does not answer"),
        (TimeoutError(), "timed out; a firewall"),
    ],
)
def test_a_name_that_is_not_found_and_a_timeout_are_called_so(error, said):
    assert said in explain_connect(error, "smsc.example", 2775)


@pytest.mark.parametrize(
    ("habits", "settings", "said"),
    [
        (Habits(password="other"), {}, "0x0E .*the password is wrong$"),
        (Habits(password="ninechar"), {"password": "ninechars"}, "password is longer than SMPP's 8"),
        (Habits(binds=0), {}, "0x05 .*no bind to spare"),
        (Habits(), {"tls": True}, "TLS failed: .*(not speak|speaks) TLS"),
        (Habits(), {"tls": True, "tls_ca_file": "/nonexistent.pem"}, "tls_ca_file /nonexistent.pem cannot be loaded"),
    ],
)
async def test_a_refused_bind_names_its_usual_cause(servers, habits, settings, said):
    with pytest.raises(ConnectFailed, match=said):
        await servers.bind((await servers.smsc(habits)).port, **settings)


@pytest.mark.parametrize(
    ("answer", "said"), [(b"HTTP/1.1 400 Bad Request\r\n\r\n", "not SMPP"), (b"", "timed out"), (None, "was closed")]
)
async def test_a_bind_that_is_not_answered_says_what_happened(servers, monkeypatch, answer, said):
    async def serve(body, _, reader, writer):
        writer.close() if answer is None else writer.write(answer)

    monkeypatch.setattr(link, "CONNECT_S", 0.3 if answer == b"" else 10)
    with pytest.raises(ConnectFailed, match=said):
        await servers.bind(await servers.raw(serve))


async def test_a_failed_tls_check_is_named(servers, certificate, tmp_path):
    ca, key = certificate
    port, trusting = (await servers.smsc(tls=server_context(ca, key))).port, {"tls": True, "tls_ca_file": str(ca)}
    for settings, said in [
        ({"tls": True}, "self-signed"),
        (trusting | {"tls_server_name": "smsc.example"}, "mismatch.*smsc.example"),
        ({}, "tls: true"),
    ]:
        with pytest.raises(ConnectFailed, match=said):
            await servers.bind(port, **settings)
    assert (await servers.bind(port, **trusting)).is_open

    old = tmp_path / "expired.pem"
    subprocess.run(["openssl", "x509", "-in", ca, "-signkey", key, "-days", "-1", "-out", old], check=True)
    with pytest.raises(ConnectFailed, match="has expired"):
        await servers.bind((await servers.smsc(tls=server_context(old, key))).port, tls=True, tls_ca_file=str(old))

    strict = server_context(ca, key)
    strict.verify_mode = ssl.CERT_REQUIRED
    with pytest.raises(ConnectFailed, match="tls_cert_file"):
        await servers.bind((await servers.smsc(tls=strict)).port, **trusting)


def test_a_nodes_own_event_loop_connects_and_names_causes_alike(certificate, closed_port):
    async def run():
        servers = Servers()
        smsc = await servers.smsc(tls=server_context(*certificate))
        try:
            assert (await servers.bind(smsc.port, tls=True, tls_ca_file=str(certificate[0]))).is_open
            for port, said in ((smsc.port, "self-signed"), (closed_port, "connection refused")):
                with pytest.raises(ConnectFailed, match=said):
                    await servers.bind(port, tls=True)
        finally:
            for stop in servers.stops:
                stop()

    uvloop.run(run())


def test_every_key_that_the_bind_is_made_from_reopens_it():
    assert set(binding.LOGIN_KEYS) <= set(SmppTransport.connection_keys) <= set(type(provider()).model_fields)


async def flood(servers, bodies, listener):
    """The statuses that a provider gets for these deliveries, written at once."""

    async def serve(_, answer, reader, writer):
        writer.write(answer + b"".join(encode_pdu(c.DELIVER_SM, 0, n, body) for n, body in enumerate(bodies, 1)))
        while len(statuses) < len(bodies):
            statuses.append(HEADER.unpack_from(await reader.readexactly(17))[2])

    statuses = []
    await servers.bind(await servers.raw(serve), listener)
    return statuses


@pytest.mark.parametrize(("turn_s", "several_a_turn"), [(0, False), (60, True)])
async def test_a_flood_is_read_in_slices_while_a_turn_of_the_loop_has_time_and_none_is_lost(
    servers, monkeypatch, turn_s, several_a_turn
):
    async def count_turns():
        while True:
            seen.append(len(listener.batches))
            await asyncio.sleep(0)

    monkeypatch.setattr(link, "_TURN_S", turn_s)
    listener, seen = Listener(), []
    counter = asyncio.create_task(count_turns())
    statuses = await flood(servers, [RECEIPT] * 5000, listener)
    await until(lambda: len(statuses) == 5000)
    counter.cancel()
    assert set(statuses) == {0}
    assert max(map(len, listener.batches)) <= link.SLICE_BYTES // len(RECEIPT)
    assert (max(b - a for a, b in itertools.pairwise([*seen, len(listener.batches)])) > 2) is several_a_turn


async def test_large_deliveries_that_wait_for_kafka_are_bounded_in_bytes(servers):
    listener, huge = Listener(stores=False), encode_short_message(ShortMessage(HANDSET, "1", b"a" * 65_000))
    statuses = await flood(servers, [huge] * 300, listener)
    await until(lambda: len(statuses) >= 50)
    assert set(statuses) == {c.Status.TEMPORARY_ERROR}
    assert sum(map(len, listener.batches)) <= link.MAX_UNSTORED_BYTES // 65_000 + 1


async def test_a_flood_of_unreadable_pdus_stays_with_the_provider_and_good_ones_pass(servers):
    statuses = await flood(servers, [b"junk"] * 1100 + [RECEIPT], Listener())
    await until(lambda: len(statuses) == 1101)
    assert statuses.count(0) == link.MAX_UNREADABLE_A_MINUTE + 1


async def test_a_provider_that_sends_and_never_reads_is_disconnected(servers, monkeypatch):
    async def serve(_, answer, reader, writer):
        writer.transport.pause_reading()
        writer.write(answer + encode_pdu(c.ENQUIRE_LINK, 0, 1) * 100_000)

    monkeypatch.setattr(link, "MAX_UNREAD_BYTES", 50_000)
    transport = await servers.bind(await servers.raw(serve))
    transport._link.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    await until(lambda: transport.failure)
    assert "does not read" in transport.failure


@pytest.mark.parametrize(
    "settings",
    [
        {"address_range": "^44", "address_ton": 1, "messaging_mode": 3, "fixed_tlvs": {0x1400: "1101"}},
        {"interface_version": "3.3", "bind_type": "transmitter", "concatenation": "udh16", "service_type": "VAS"},
        {"interface_version": "5.0", "concatenation": "sar", "destination_format": "plus", "validity": "relative"},
        {"concatenation": "payload", "flash_coding": 0xF0, "destination_prefix": "99#", "alphabet": "latin1"},
    ],
)
async def test_tshark_finds_nothing_malformed_in_what_we_send(servers, tmp_path, settings):
    async def serve(body, answer, reader, writer):
        sent.append(encode_pdu(HEADER.unpack(answer)[1] & ~c.RESPONSE, 0, 1, body))
        writer.write(answer + encode_pdu(c.DELIVER_SM, 0, 1, RECEIPT) + encode_pdu(c.ENQUIRE_LINK, 0, 2))
        while HEADER.unpack_from(sent[-1])[1] != c.UNBIND:
            header = await reader.readexactly(16)
            sent.append(header + await reader.readexactly(HEADER.unpack(header)[0] - 16))
        writer.close()

    sent, listener = [], Listener()
    items = [
        message(explicit_validity=True, intermediate=True),
        message(data=THREE_PARTS),
        message(data="Привет".encode("utf-16-be"), coding=8),
        message(message_class=0),
    ]
    attempts = Bench(items, **settings).launch()
    transport = await servers.bind(await servers.raw(serve), listener, **settings)
    transport.send(attempts, monotonic())
    await until(lambda: listener.batches)
    await transport.close(10)

    with (path := tmp_path / "sent.pcap").open("wb") as file:
        writer, ends = PcapWriter(file), {"client": ("127.0.0.1", 40000), "server": ("127.0.0.1", 2775)}
        for pdu in sent:
            writer.write(Frame(at_us=0, protocol="smpp", from_client=True, sent=True, data=pdu, **ends))
    rows = tshark(path, "smpp && !_ws.malformed", "smpp.command_id", "smpp.destination_addr")
    assert [int(row[0], 16) for row in rows] == [HEADER.unpack_from(pdu)[1] for pdu in sent]
    assert [row[1][-12:] for row in rows if int(row[0], 16) == c.SUBMIT_SM] == [HANDSET] * len(attempts)
