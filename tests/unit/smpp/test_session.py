import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.smpp import constants as c
from gateway.smpp.codec import HEADER, Pdu, encode_pdu
from gateway.smpp.constants import Status
from gateway.smpp.session import MAX_PDU_BYTES, Session, Timers

TIMERS = Timers(bind_s=10, enquire_link_s=15, response_s=30)
SUBMIT_RESP = c.SUBMIT_SM | c.RESPONSE


def session(*, server, bound=c.BIND_TRANSCEIVER):
    made = Session(server=server, timers=TIMERS, now=0)
    made.mark_bound(bound)
    return made


def written(session):
    """(command, status, sequence) of each PDU in the output."""
    data, found = session.take_output(), []
    while data:
        length, *fields = HEADER.unpack_from(data)
        found.append(tuple(fields))
        data = data[length:]
    return found


def client_awaiting(*contexts, first=1):
    client = session(server=False)
    client.sequence = first - 1
    for context in contexts:
        client.request(c.SUBMIT_SM, b"", 0, context)
    client.take_output()
    return client


@given(st.lists(st.binary(max_size=30), min_size=1, max_size=5), st.integers(1, 250))
def test_pdus_are_framed_by_length_however_the_reads_fall(bodies, read_size):
    server = session(server=True)
    stream = b"".join(encode_pdu(c.SUBMIT_SM, 0, 1, body) for body in bodies)
    reads = [stream[at : at + read_size] for at in range(0, len(stream), read_size)]
    assert [pdu.body for read in reads for pdu in server.receive(read, 0)[0]] == bodies


@pytest.mark.parametrize("length", [0, 15, MAX_PDU_BYTES + 1, int.from_bytes(b"GET ")])
def test_an_impossible_length_is_nacked_and_closes_the_session(length):
    server = session(server=True)
    submit = encode_pdu(c.SUBMIT_SM, 0, 1)
    requests, _ = server.receive(submit + HEADER.pack(length, c.SUBMIT_SM, 0, 2) + submit, 0)
    assert len(requests) == 1
    assert written(server) == [(c.GENERIC_NACK, Status.INVALID_COMMAND_LENGTH, 2)]
    assert "command_length" in server.closed
    assert server.receive(submit, 0) == ([], [])


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ("00000010 80000004 00000045 00000009", 0x45),
        ("00000013 80000004 0000000B 00000009 41 42 00", 0x0B),
        ("00000010 80000004 000004FE 00000009", 0x4FE),
        ("00000010 80000000 00000003 00000009", 0x03),
        ("00000010 80000000 00000000 00000009", Status.SYSTEM_ERROR),
    ],
    ids=["no body", "a body", "an unlisted status", "generic_nack", "generic_nack that says OK"],
)
def test_an_error_response_fails_its_submit_and_keeps_the_bind(answer, status):
    client = client_awaiting("mine", first=9)
    _, [(pdu, context)] = client.receive(bytes.fromhex(answer), 0)
    assert (pdu.status, context, client.usable) == (status, "mine", True)


def test_responses_out_of_order_are_matched_by_sequence_number():
    client = client_awaiting("first", "second", first=7)
    _, responses = client.receive(encode_pdu(SUBMIT_RESP, 0, 8, b"B") + encode_pdu(SUBMIT_RESP, 0, 7, b"A"), 0)
    assert [(context, pdu.body) for pdu, context in responses] == [("second", b"B"), ("first", b"A")]


def test_stray_and_repeated_responses_are_ignored():
    client = client_awaiting("mine")
    strays = encode_pdu(SUBMIT_RESP, 0, 99) + encode_pdu(c.GENERIC_NACK, 3, 0) + encode_pdu(0x80000015, 0, 1)
    assert client.receive(strays, 0) == ([], [])
    assert len(client.receive(encode_pdu(SUBMIT_RESP, 0, 1) * 2, 0)[1]) == 1
    assert written(client) == []


def test_each_request_has_its_own_sequence_number_and_the_one_after_the_highest_is_1():
    client = session(server=False)
    client.sequence = 0x7FFFFFFE
    for _ in range(3):
        client.request(c.SUBMIT_SM, b"", 0)
    assert [sequence for *_, sequence in written(client)] == [0x7FFFFFFF, 1, 2]


@pytest.mark.parametrize("sequence", [0, 0x80000000, 0xFFFFFFFF])
def test_the_peers_sequence_number_is_echoed_whatever_it_is(sequence):
    server = session(server=True)
    server.respond(server.receive(encode_pdu(c.SUBMIT_SM, 0, sequence), 0)[0][0])
    assert written(server) == [(SUBMIT_RESP, 0, sequence)]


@pytest.mark.parametrize(
    ("bound", "command", "status"),
    [
        (0, c.SUBMIT_SM, Status.WRONG_BIND_STATE),
        (0, c.CANCEL_SM, Status.WRONG_BIND_STATE),
        (c.BIND_RECEIVER, c.SUBMIT_SM, Status.WRONG_BIND_STATE),
        (c.BIND_TRANSCEIVER, c.DELIVER_SM, Status.WRONG_BIND_STATE),
        (c.BIND_TRANSCEIVER, c.BIND_TRANSMITTER, Status.ALREADY_BOUND),
        (c.BIND_RECEIVER, c.REPLACE_SM, Status.WRONG_BIND_STATE),
        (c.BIND_RECEIVER, c.SUBMIT_MULTI, Status.WRONG_BIND_STATE),
    ],
)
def test_a_command_that_is_not_served_gets_its_own_status(bound, command, status):
    server = session(server=True, bound=bound)
    assert server.receive(encode_pdu(command, 0, 5), 0) == ([], [])
    assert written(server) == [(command | c.RESPONSE, status, 5)]
    assert not server.closed


def test_an_unknown_command_is_nacked_and_an_alert_is_not_answered():
    client = session(server=False)
    client.receive(encode_pdu(0x10200, 0, 1) + encode_pdu(c.ALERT_NOTIFICATION, 0, 2), 0)
    assert written(client) == [(c.GENERIC_NACK, Status.INVALID_COMMAND, 1)]


@pytest.mark.parametrize(("status", "usable"), [(0, True), (Status.ALREADY_BOUND, False)])
def test_a_bind_response_decides_the_state_whatever_tlvs_it_has(status, usable):
    client = session(server=False, bound=0)
    client.request(c.BIND_TRANSCEIVER, b"", 0)
    client.receive(encode_pdu(c.BIND_TRANSCEIVER | c.RESPONSE, status, 1, b"smsc\0\x14\x99\x00\x01\x07"), 0)
    assert client.usable is usable


@pytest.mark.parametrize("bound", [0, c.BIND_TRANSMITTER])
def test_a_delivery_is_taken_before_the_bind_response_and_on_a_transmitter(bound):
    requests, _ = session(server=False, bound=bound).receive(encode_pdu(c.DELIVER_SM, 0, 1), 0)
    assert requests == [Pdu(c.DELIVER_SM, 0, 1)]


def test_enquire_link_is_answered_at_once_while_the_window_is_full():
    client = client_awaiting(*range(1000))
    client.receive(encode_pdu(c.ENQUIRE_LINK, 0, 4), 0)
    assert written(client) == [(c.ENQUIRE_LINK | c.RESPONSE, 0, 4)]


@pytest.mark.parametrize("server", [True, False])
def test_enquire_link_is_answered_before_a_bind_but_not_sent(server):
    unbound = Session(server=server, timers=Timers(bind_s=10, enquire_link_s=1), now=0)
    unbound.receive(encode_pdu(c.ENQUIRE_LINK, 0, 1), 0)
    unbound.tick(9)
    assert written(unbound) == [(c.ENQUIRE_LINK | c.RESPONSE, 0, 1)]


def test_a_connection_that_does_not_bind_is_closed_however_much_it_talks():
    server = session(server=True, bound=0)
    server.receive(encode_pdu(c.ENQUIRE_LINK, 0, 1), 9)
    server.tick(10)
    assert server.closed == "no bind within 10 s"


def test_a_silent_peer_is_probed_once_and_then_closed():
    client = session(server=False)
    for now in range(30):
        client.tick(now)
    assert (written(client), client.usable) == ([(c.ENQUIRE_LINK, 0, 1)], True)
    client.tick(30)
    assert "enquire_link" in client.closed


def test_a_peer_that_answers_its_probes_stays_bound():
    client, server = session(server=False), session(server=True)
    for now in range(200):
        assert client.tick(now) == []
        server.receive(client.take_output(), now)
        if answer := server.take_output():
            assert client.receive(answer, now) == ([], [])
    assert client.usable


def test_an_overdue_submit_is_reported_once_and_its_late_response_still_matches():
    client = client_awaiting("slow")
    assert [client.tick(now) for now in (29, 30, 31)] == [[], ["slow"], []]
    assert client.receive(encode_pdu(SUBMIT_RESP, 0, 1), 35)[1] == [(Pdu(SUBMIT_RESP, 0, 1), "slow")]


def test_the_peers_unbind_is_answered_after_the_submits_before_it():
    server = session(server=True)
    stream = encode_pdu(c.SUBMIT_SM, 0, 1) + encode_pdu(c.UNBIND, 0, 2) + encode_pdu(c.SUBMIT_SM, 0, 3)
    [submit], _ = server.receive(stream, 0)
    server.unanswered += 1
    server.settle()
    assert (written(server), server.usable) == ([(SUBMIT_RESP, Status.WRONG_BIND_STATE, 3)], False)
    server.respond(submit)
    server.answered(1)
    assert written(server) == [(SUBMIT_RESP, 0, 1), (c.UNBIND | c.RESPONSE, 0, 2)]
    assert server.closed


def test_after_our_unbind_nothing_new_may_be_sent_but_answers_still_count():
    client = client_awaiting("last")
    client.request(c.UNBIND, b"", 0)
    assert (client.usable, client.closed) == (False, "")
    _, responses = client.receive(encode_pdu(SUBMIT_RESP, 0, 1) + encode_pdu(c.UNBIND | c.RESPONSE, 0, 2), 0)
    assert ([context for _, context in responses], client.closed) == (["last"], "unbound")
