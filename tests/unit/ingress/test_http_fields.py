"""The optional fields of a submit, and the length of every field, from a socket to the stored record."""

import pytest

from gateway.ingress.http import bodies
from gateway.model.numbers import MAX_TYPED
from gateway.model.records import decode_message
from gateway.runtime import taps
from tests.unit.builders import HANDSET
from tests.unit.ingress.servers import post, post_batch, request

MARKS = "\u0301" * 40_000 + "\u0316" * 40_000


def stored(servers):
    return [decode_message(value) for records in servers.writer.writes for _, _, value, _ in records]


async def test_a_length_is_checked_before_anything_reads_the_field(servers, monkeypatch):
    for reader in ("recipient", "normalise", "alphabets", "tlv_octets"):
        monkeypatch.setattr(bodies, reader, None)
    client = await servers.connect()
    for fields, code in (
        ({"to": MARKS}, "invalid_destination"),
        ({"from": MARKS}, "invalid_sender"),
        ({"text": MARKS}, "too_long"),
        ({"callback": f"https://{MARKS}"}, "invalid_callback"),
        ({"tlvs": dict.fromkeys(map(str, range(1, 34)), "")}, "invalid_request"),
        ({"class": MARKS}, "invalid_request"),
        ({MARKS: 1}, "invalid_request"),
    ):
        answer = await client.ask(post(**fields))
        assert (answer.status, answer.json["code"], len(answer.body) < 1000) == (422, code, True)
    answer = await client.ask(post(tlvs=dict.fromkeys(map(str, range(bodies.MAX_STRINGS)), "")))
    assert answer.json["detail"].startswith("The body has more than 40000 names and values")
    for name in ("number", "since", "limit", "cursor"):
        answer = await client.ask(request("GET", f"/v1/messages?{name}={'1' * 5000}"))
        assert answer.json["detail"] == f"`{name}` is longer than {MAX_TYPED} characters"


async def test_tlvs_are_stored_with_the_message(servers):
    assert (await servers.ask(post(tlvs={"0x1400": "1101é", "5121": "hex:0A 01", "0X1402": ""}))).status == 202
    assert stored(servers)[0].tlvs == ((0x1400, "1101é".encode()), (0x1401, b"\n\x01"), (0x1402, b""))


@pytest.mark.parametrize(
    ("tlvs", "cause"),
    [
        ({"entity": "a"}, "'entity' is no tag"),
        ({"0x0": "a"}, "is no tag"),
        ({"65536": "a"}, "is no tag"),
        ({"0x1400": "a", "5120": "b"}, "0x1400 is given twice"),
        ({"0x0424": "a"}, "0x0424 carries the message"),
        ({"0x1400": "hex:0"}, "two hexadecimal digits"),
        ({"0x1400": "a" * 1021, "0x1401": "a" * 1020}, "exceed 2048 octets"),
    ],
)
def test_bad_tlvs_are_named(tlvs, cause):
    with pytest.raises(ValueError, match=cause):
        bodies.read_tlvs(tlvs)


async def test_from_may_be_left_out_only_where_there_is_a_default(servers):
    sent = request("POST", "/v1/messages", {"to": HANDSET, "text": "hello"})
    refused = (await servers.ask(sent)).json
    assert (refused["code"], "no default_sender" in refused["detail"]) == ("invalid_sender", True)
    servers.configure(default_sender="Riverside")
    assert [(await servers.ask(data)).status for data in (sent, post(**{"from": None}), post())] == [202] * 3
    assert [(m.source, m.source_ton) for m in stored(servers)] == [("Riverside", 5)] * 2 + [("Clinic", 5)]


async def test_a_short_code_is_taken_where_a_route_matches_it(servers):
    assert (await servers.ask(post(to="44100"))).status == 202
    refused = (await servers.ask(post_batch({}, {"to": "45100"}))).json
    assert (refused["code"], "no route takes the short code 45100" in refused["detail"]) == (
        "invalid_destination",
        True,
    )
    assert [(m.destination, m.destination_ton) for m in stored(servers)] == [("44100", 0)]


async def test_transliteration_is_by_message_or_customer_and_the_answer_says_what_changed(servers):
    async def answers():
        wishes = [{"text": "It’s " + "a" * 100, "transliterate": wish} for wish in (None, True, False)]
        batch = (await servers.ask(post_batch(*wishes, {"transliterate": True}))).json["messages"]
        return [(message["segments"], message.get("replaced")) for message in batch]

    changed, kept, plain = (1, {"’": "'"}), (2, None), (1, None)
    assert await answers() == [kept, changed, kept, plain]
    servers.configure(transliterate=True)
    assert await answers() == [changed, changed, kept, plain]
    assert (await servers.ask(post(text="It’s"))).json["replaced"] == {"’": "'"}


async def test_a_trace_gets_the_customers_calls_and_failed_logins_without_the_password(servers, monkeypatch):
    frames = []
    tap = taps.Tap(taps.TraceRequest(id="1", peer=taps.Peer("customer", "clinic"), keep_text=False, max_bytes=100_000))
    monkeypatch.setattr(tap, "add", frames.append)
    monkeypatch.setitem(taps.ACTIVE, taps.Peer("customer", "clinic"), [tap])
    for login in ("clinic:secret", "clinic:wrong", "bank:secret"):
        await servers.ask(request("GET", "/v1/messages", login=login))
    assert [frame.data[:12] for frame in frames] == [b"GET /v1/mess", b"HTTP/1.1 200", b"GET /v1/mess", b"HTTP/1.1 401"]
    assert not any(b"Y2xpbmlj" in frame.data for frame in frames)
