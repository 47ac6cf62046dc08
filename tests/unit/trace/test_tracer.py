import asyncio
from types import SimpleNamespace

import pytest

from gateway.model import traces
from gateway.model.errors import OperatorError
from gateway.model.traces import Peer, TraceRequest, decode_frames
from gateway.node.tracing import Tracer
from gateway.operations.frames import describe
from gateway.operations.tracing import peer_named
from gateway.runtime import taps
from gateway.runtime.clock import monotonic
from gateway.smpp import constants as c
from gateway.smpp.codec import encode_pdu
from tests.unit.builders import config, customer, provider

ACME = Peer("provider", "acme")
SOCKET = taps.Socket(client=("127.0.0.1", 40000), server=("127.0.0.1", 2775), we_serve=False)
PING = encode_pdu(c.ENQUIRE_LINK, 0, 7)


@pytest.fixture
async def tracer():
    writer = SimpleNamespace(write=lambda *_: None, refresh=lambda _: None, close=lambda: None)
    tracer = Tracer("one", "traces", lambda: writer)
    yield tracer
    tracer.collect(float("inf"))
    await asyncio.sleep(0)


def request(id_="a", max_bytes=10**7):
    return TraceRequest(id=id_, peer=ACME, keep_text=False, max_bytes=max_bytes)


def collected(tracer):
    return [decode_frames(value) for _, _, value, _ in tracer.collect(monotonic())]


async def test_a_trace_says_that_it_began_copies_only_its_peer_and_ends_unless_renewed(tracer):
    tracer.request(request())
    assert [(batch.node, batch.frames) for batch in collected(tracer)] == [("one", [])]
    taps.smpp(Peer("customer", "acme"), SOCKET, PING, sent=True)
    assert collected(tracer) == []
    taps.smpp(ACME, SOCKET, PING + PING[:10], sent=True)
    assert [describe(frame) for frame in collected(tracer)[0].frames] == [("enquire_link", {"sequence": 7})]
    tracer.collect(monotonic() + traces.REQUEST_HOLDS_S)
    assert not taps.ACTIVE


async def test_what_is_beyond_a_limit_is_counted(tracer, monkeypatch):
    monkeypatch.setattr(taps, "monotonic", lambda: 5.0)
    tracer.request(request("fast"))
    tracer.request(request("small", max_bytes=1))
    taps.smpp(ACME, SOCKET, PING * (traces.MAX_FRAMES_A_SECOND + 5), sent=True)
    *fast, small = collected(tracer)
    assert (sum(len(batch.frames) for batch in fast), fast[-1].skipped) == (traces.MAX_FRAMES_A_SECOND, 5)
    assert (len(small.frames), small.skipped, small.is_full) == (1, traces.MAX_FRAMES_A_SECOND + 4, True)
    for number in range(traces.MAX_TRACES):
        tracer.request(request(str(number)))
    assert len(taps.ACTIVE[ACME]) == traces.MAX_TRACES


async def test_faulty_pdus_and_unanswered_calls_are_shown_as_such(tracer):
    tracer.request(request())
    taps.smpp(ACME, SOCKET, encode_pdu(c.DELIVER_SM, 0, 1, b"cut") + b"GET /?password=x HTTP/1.1", sent=False)
    taps.http(ACME, taps.HttpCall(ours=True, method="GET", url="https://u:p@a.example/s?text=hi", failure="timed out"))
    cut, unframed, call, silence = (describe(frame) for frame in collected(tracer)[0].frames)
    assert (cut[0], cut[1]["octets"]) == ("deliver_sm", b"***".hex())
    assert unframed == ("an impossible command_length", {"octets": b"GET ".hex()})
    assert (call, silence) == (("GET /s?text=***", {"host": "a.example"}), ("no answer: timed out", {}))


def test_a_name_must_mean_one_peer():
    both = config(customer("acme"), customer("clinic"), provider("acme"))
    assert (peer_named(both, "clinic"), peer_named(both, "acme", "provider")) == (Peer("customer", "clinic"), ACME)
    with pytest.raises(OperatorError, match="both a customer and a provider"):
        peer_named(both, "acme")
    with pytest.raises(OperatorError, match="no customer or provider Clinic; did you mean clinic"):
        peer_named(both, "Clinic")
