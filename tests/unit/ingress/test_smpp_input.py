"""What bounds each kind of input on the SMPP port."""

import asyncio

import pytest

from gateway.ingress import sharing, smpp_input, smpp_server
from gateway.ingress.sharing import Turns
from gateway.ingress.smpp_input import SLICE_BYTES, PacedLink
from gateway.runtime.link import BindFailed
from gateway.smpp import constants as c
from gateway.smpp.codec import encode_pdu
from gateway.smpp.constants import Status
from gateway.smpp.session import Session, Timers
from tests.unit.queues.nodes import until

ENQUIRE = encode_pdu(c.ENQUIRE_LINK, 0, 1)


class Client(PacedLink):
    """A bound link that is its own transport. It notes its owner and the number of requests in each slice."""

    owner = None

    def __init__(self, turns, owner, slices):
        super().__init__(turns, Timers())
        self.owner, self.slices, self.transport, self.reading, self.written = owner, slices, self, True, 0
        self.session.mark_bound(c.BIND_TRANSMITTER)

    def on_input(self, requests, responses):
        self.slices.append((self.owner, len(requests)))

    def write(self, data):
        self.written += len(data)

    def is_closing(self):
        return False

    def pause_reading(self):
        self.reading = False

    def resume_reading(self):
        self.reading = True


@pytest.fixture(autouse=True)
def _one_slice_a_turn(monkeypatch):
    monkeypatch.setattr(sharing, "TURN_S", 1e-9)


async def test_a_flood_on_many_binds_delays_another_customer_by_one_slice():
    turns, slices, per_slice = Turns(), [], SLICE_BYTES // 16
    flooders = [Client(turns, "flood", slices) for _ in range(5)]
    for client in flooders:
        client.data_received(encode_pdu(c.SUBMIT_SM, 0, 1) * 3 * per_slice)
    Client(turns, "other", slices).data_received(encode_pdu(c.SUBMIT_SM, 0, 1))
    assert not any(client.reading for client in flooders)
    await until(lambda: all(client.reading for client in flooders))
    assert slices == [("flood", per_slice)] * 2 + [("other", 1)] + [("flood", per_slice)] * 13


async def test_each_submit_multi_has_a_slice_of_its_own():
    client = Client(Turns(), "clinic", slices := [])
    client.data_received(encode_pdu(c.SUBMIT_MULTI, 0, 1, b"body") * 3)
    await until(lambda: client.reading)
    assert slices == [("clinic", 1)] * 3


async def test_input_that_was_read_already_waits_while_its_answers_are_not_read():
    turns, slices = Turns(), []
    deaf, other = Client(turns, "deaf", slices), Client(turns, "other", slices)
    deaf.pause_writing()
    deaf.data_received(ENQUIRE * 10)
    other.data_received(ENQUIRE)
    await until(lambda: other.written)
    assert (deaf.written, deaf.reading) == (0, False)
    deaf.resume_writing()
    await until(lambda: deaf.reading and deaf.written == 160)


@pytest.mark.parametrize("pdu", [ENQUIRE, encode_pdu(0x99, 0, 1), encode_pdu(c.DELIVER_SM | c.RESPONSE, 0, 1)])
async def test_a_flood_of_pdus_without_traffic_is_made_to_rest(pdu):
    client = Client(Turns(), "clinic", [])
    client.data_received(pdu * 100)
    assert not client.reading
    await until(lambda: client.reading)


def test_a_pdu_that_is_trickled_is_no_sign_of_life():
    session, pdu = Session(server=True, timers=smpp_server.TIMERS, now=0), encode_pdu(c.SUBMIT_SM, 0, 1, bytes(100))
    session.mark_bound(c.BIND_TRANSMITTER)
    for second in range(61):
        session.receive(pdu[second : second + 1], second)
        session.tick(second)
    assert session.closed == "the peer did not answer enquire_link"


async def test_a_connection_that_sends_much_and_does_not_bind_is_closed(servers, monkeypatch):
    monkeypatch.setattr(smpp_server, "TIMERS", Timers(bind_s=3600))
    connection = await servers.connect("smpp")
    await until(lambda: servers.smpp.links)
    connection.writer.write(ENQUIRE * (smpp_input.MAX_UNBOUND_BYTES // 16 + 1))
    await until(lambda: not servers.smpp.links)


async def test_silent_connections_do_not_push_out_one_whose_login_is_being_checked(servers, monkeypatch):
    async def slowly(*credentials):
        await checked.wait()
        return await authenticate(*credentials)

    checked, authenticate = asyncio.Event(), servers.smpp.logins.authenticate
    monkeypatch.setattr(smpp_server, "MAX_UNBOUND", 2)
    monkeypatch.setattr(servers.smpp.logins, "authenticate", slowly)
    binding = asyncio.create_task(servers.bind())
    await until(lambda: any(link.binding for link in servers.smpp.links))
    first, *_ = [await servers.connect("smpp") for _ in range(3)]
    assert await first.reader.read() == b""
    checked.set()
    assert (await binding).usable


async def test_a_customer_without_max_binds_still_has_a_limit_on_each_node(servers, monkeypatch):
    monkeypatch.setattr(smpp_server, "MAX_BINDS", 1)
    await servers.bind()
    with pytest.raises(BindFailed) as refusal:
        await servers.bind()
    assert refusal.value.status == Status.BIND_FAILED
