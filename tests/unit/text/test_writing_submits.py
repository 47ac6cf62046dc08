"""From a stored message to the short messages that a peer gets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.model.conversion import read_message, style_of, write_message
from gateway.model.records import Part
from gateway.smpp.codec import ShortMessage, decode_short_message
from gateway.text import alphabets
from gateway.text.alphabets import BINARY, LATIN1, UCS2
from gateway.text.splitting import TooLong
from tests.unit.builders import HANDSET, HOUR_MS, NOW_MS, customer, message, provider

PORTS = bytes.fromhex("05 04 0B84 23F0")
peers = st.builds(
    provider,
    alphabet=st.sampled_from(["gsm", "latin1", "ascii"]),
    concatenation=st.sampled_from(["udh", "udh16", "sar", "payload"]),
    packed=st.booleans(),
)
texts = st.tuples(st.text("a@{", min_size=1) | st.text("aé£€Δ") | st.text("aá\U0001f600"), st.integers(1, 90)).map(
    lambda pair: pair[0] * pair[1]
)


def write(stored, **settings):
    peer = provider(**settings)
    return [decode_short_message(body) for body in write_message(stored, style_of(peer), peer.tlvs, 0x012A)]


@given(texts, st.sampled_from([alphabets.GSM, LATIN1]), peers)
def test_any_text_reaches_any_kind_of_peer_unchanged(text, alphabet, peer):
    data, coding = alphabets.encode(text, alphabet)
    bodies = write_message(message(data=data, coding=coding), style_of(peer), (), 7)
    parts = [read_message(decode_short_message(body), peer, "id", 0, 0) for body in bodies]
    assert "".join(alphabets.decode(part.body, part.coding) for part, _ in parts) == text
    if len(parts) > 1:
        assert [(p.number, p.total) for _, p in parts] == [(n + 1, len(parts)) for n in range(len(parts))]
        assert len({place.reference for _, place in parts}) == 1


def test_a_customers_fields_are_carried_through():
    sent = ShortMessage(
        "Clinic", HANDSET, b"hello", source_ton=5, source_npi=9, destination_ton=1, destination_npi=8, esm_class=0x80,
        protocol_id=0x40, priority=2, data_coding=0x11, service_type="CMT",
    )  # fmt: skip
    assert write(read_message(sent, customer(), "m1", NOW_MS, HOUR_MS)[0]) == [sent]


@pytest.mark.parametrize(("concatenation", "header"), [("udh", "05 00 03 2A 02"), ("udh16", "06 08 04 01 2A 02")])
def test_parts_share_one_reference_in_their_headers(concatenation, header):
    first, second = write(message(data=b"a" * 200), concatenation=concatenation)
    assert first.data.startswith(bytes.fromhex(f"{header} 01 61"))
    assert second.data.startswith(bytes.fromhex(f"{header} 02 61"))
    assert first.esm_class == second.esm_class == 0x40


def test_sar_parts_have_no_header_but_leave_room_for_one():
    first, _ = write(message(data=b"a" * 200), concatenation="sar")
    assert (first.data, first.esm_class) == (b"a" * 153, 0)
    assert first.tlvs == ((0x020C, b"\x01\x2a"), (0x020E, b"\x02"), (0x020F, b"\x01"))


def test_a_payload_peer_gets_one_pdu():
    [body] = write_message(message(data=b"a" * 200), style_of(provider(concatenation="payload")), (), 0)
    assert body.endswith(b"\0\x04\x24\x00\xc8" + b"a" * 200)


def test_what_exceeds_message_payload_is_refused():
    with pytest.raises(TooLong):
        write(message(data=b"a" * 70_000), concatenation="payload")


def test_packing_is_off_unless_the_provider_asks():
    assert write(message(data=b"abcdefg"))[0].data == b"abcdefg"
    assert write(message(data=b"abcdefg"), packed=True)[0].data == bytes.fromhex("61F1985C369F1B")


def test_a_packed_part_has_a_fill_bit_after_its_header():
    first, _ = write(message(data=b"a" * 200), packed=True)
    assert (len(first.data), first.data[6]) == (140, ord("a") << 1)


@pytest.mark.parametrize(
    ("data", "coding", "expected"),
    [
        (b"\x04\x36", UCS2, (0x18, b"\x04\x36")),
        (b"\xa35", LATIN1, (0x10, b"\x015")),
        (b"\xe1", LATIN1, (0x18, b"\0\xe1")),
    ],
)
def test_flash_is_sent_as_gsm_or_ucs2_even_to_a_latin1_provider(data, coding, expected):
    [m] = write(message(data=data, coding=coding, message_class=0), alphabet="latin1")
    assert (m.data_coding, m.data) == expected


def test_configured_tlvs_and_ports_go_on_every_part_and_others_on_none():
    vendor, port = (0x1400, b"1" * 19), (0x020B, b"\x0b\x84")
    parts = write(message(data=b"a" * 400, tlvs=(vendor, (0x1401, b"x"), port)), tlvs=["0x1400"])
    assert [m.tlvs for m in parts] == [(vendor, port)] * 3


def test_other_header_elements_go_on_every_part():
    parts = write(message(parts=(Part(("m1",), bytes(200), PORTS),), coding=BINARY))
    assert [m.data[:12] for m in parts] == [b"\x0b\x00\x03\x2a\x02" + bytes([n]) + PORTS for n in (1, 2)]
    assert len(parts[0].data) == 140


def test_the_senders_cuts_are_kept_when_elements_may_point_into_them():
    bold = bytes.fromhex("0A 03 00 02 10")
    parts = write(message(parts=(Part(("a",), b"one"), Part(("b",), b"two", bold))))
    assert [m.data[6:] for m in parts] == [b"one", bold + b"two"]


def test_an_escape_that_the_sender_cut_is_mended():
    [m] = write(message(parts=(Part(("a",), b"5\x1b"), Part(("b",), b"\x65"))), alphabet="latin1")
    assert alphabets.decode(m.data, m.data_coding) == "5€"
