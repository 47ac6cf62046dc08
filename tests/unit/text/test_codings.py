"""The less usual alphabets, and the coding groups of TS 23.038."""

import pytest

from gateway.model.conversion import coding_name, data_coding_of, short_message_text, text_of
from gateway.smpp.codec import ShortMessage
from gateway.text import alphabets, gsm
from tests.unit.builders import message, provider
from tests.unit.text.peers import read, write

GSM_GROUPS = [0x10, 0x13, 0x40, 0x51, 0xC0, 0xC8, 0xD0, 0xDB, 0xF0, 0xF3, 0xF8]
JAPANESE = "こんにちは、世界"


@pytest.mark.parametrize(
    ("data_coding", "data", "text"),
    [
        (6, bytes.fromhex("BF E0 D8 D2 D5 E2"), "Привет"),
        (7, bytes.fromhex("F9 EC E5 ED"), "שלום"),
        (5, JAPANESE.encode("shift_jis"), JAPANESE),
        (5, JAPANESE.encode("euc_jp"), JAPANESE),
        (5, JAPANESE.encode("iso2022_jp"), JAPANESE),
        (5, JAPANESE.encode("iso2022_jp")[3:-3], JAPANESE),
        (5, "ｱｲｳｴ".encode("shift_jis"), "ｱｲｳｴ"),
        (5, b"STOP", "STOP"),
        (10, JAPANESE.encode("iso2022_jp"), JAPANESE),
        (13, "丂と".encode("euc_jp"), "丂と"),
        (14, "안녕하세요".encode("euc_kr"), "안녕하세요"),
        (0x48, b"\x04\x36", "ж"),
        (0xE0, b"\x04\x36", "ж"),
        (0xEB, b"\x04\x36", "ж"),
        *((group, b"\x015\x00", "£5@") for group in GSM_GROUPS),
    ],
)
def test_every_coding_that_has_text_gives_it_and_is_sent_on_as_it_came(data_coding, data, text):
    stored = read(data, data_coding)
    assert (text_of(stored), data_coding_of(stored)) == (text, data_coding)
    assert [(m.data_coding, m.data) for m in write(stored)] == [(data_coding, data)]


@pytest.mark.parametrize(
    ("data_coding", "name"),
    [
        *((value, "binary") for value in (2, 4, 0x15, 0x44, 0xF5)),
        *((value, "compressed") for value in (0x20, 0x38, 0x60)),
        *((value, "reserved") for value in (0x0B, 0x0F, 0x1C, 0x80, 0xBF)),
        (9, "pictogram"),
        (7, "hebrew"),
        (14, "ks-c-5601"),
        (0xC8, "gsm"),
        (0xE0, "ucs2"),
    ],
)
def test_what_has_no_text_or_is_not_valid_keeps_its_octets_and_has_its_coding_named(data_coding, name):
    stored = read(b"\xff\xff\xff", data_coding)
    assert (text_of(stored), coding_name(stored)) == (None, name)
    assert [(m.data_coding, m.data) for m in write(stored, packed=True)] == [(data_coding, b"\xff\xff\xff")]


@pytest.mark.parametrize("group", GSM_GROUPS)
def test_a_coding_group_means_gsm_whatever_the_peers_default_alphabet(group):
    stored = read(b"\x015\x00", group, alphabet="latin1")
    assert text_of(stored) == "£5@"
    assert [(m.data_coding, m.data) for m in write(stored, alphabet="latin1")] == [(group, b"\x015\x00")]


@pytest.mark.parametrize("group", GSM_GROUPS)
def test_a_latin1_peers_octets_that_cannot_be_gsm_are_its_own_alphabet(group):
    assert [(m.data_coding, m.data) for m in write(read(b"\xa35@", group, alphabet="latin1"))] == [(group, b"\x015\0")]


@pytest.mark.parametrize("group", GSM_GROUPS)
@pytest.mark.parametrize("alphabet", ["gsm", "latin1"])
def test_a_packed_peer_packs_every_gsm_group(group, alphabet):
    packed = bytes.fromhex("E8329BFD4697D9EC37")
    stored = read(packed, group, alphabet=alphabet, packed=True)
    assert [m.data for m in write(stored)] == [b"hellohello"]
    assert [m.data for m in write(stored, alphabet=alphabet, packed=True)] == [packed]


@pytest.mark.parametrize("concatenation", ["udh", "udh16"])
@pytest.mark.parametrize(
    ("data_coding", "data"),
    [
        (0xE8, ("aa" + "\U0001f600" * 80).encode("utf-16-be")),
        (0x48, ("a" + "\U0001f600" * 80).encode("utf-16-be")),
        (0xD0, gsm.encode("€" * 200)),
        (5, ("a" + JAPANESE * 20).encode("shift_jis")),
        (5, (JAPANESE * 20).encode("iso2022_jp")[3:-3]),
        (10, ("a" + JAPANESE * 20).encode("iso2022_jp")),
        (13, ("a丂" + JAPANESE * 20).encode("euc_jp")),
        (14, ("a" + "안녕" * 80).encode("euc_kr")),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_each_segment_of_any_coding_can_be_read_alone(data_coding, data, concatenation):
    segments = write(read(data, data_coding), concatenation=concatenation)
    texts = [text_of(read(m.data, m.data_coding, esm_class=m.esm_class)) for m in segments]
    assert "".join(texts) == alphabets.decode(data, data_coding)
    assert 140 - 9 < max(len(m.data) for m in segments) <= (160 if data_coding == 0xD0 else 140)


@pytest.mark.parametrize("data_coding", [0x10, 0xF0, 0x18, 0x14, 0xF4, 0x12, 0xF2])
@pytest.mark.parametrize("ours", [0x10, 0xF0])
def test_a_message_class_keeps_the_spelling_that_came(data_coding, ours):
    assert write(read(b"hi", data_coding), flash_coding=ours)[0].data_coding == data_coding


@pytest.mark.parametrize(("text", "ours", "sent"), [("hi", 0x10, 0x10), ("hi", 0xF0, 0xF0), ("ж", 0xF0, 0x18)])
def test_our_own_flash_is_spelt_as_the_provider_wants_if_the_alphabet_allows(text, ours, sent):
    data, coding = alphabets.encode(text)
    assert write(message(data=data, coding=coding, message_class=0), flash_coding=ours)[0].data_coding == sent


def test_one_pdus_text_is_read_past_its_header_or_is_none():
    peer = provider(packed=True)
    wrapped = ShortMessage("a", "1", b"\x05\0\x03\x2a\x02\x01" + gsm.pack(b"id:A1", 6), esm_class=0x40)
    assert short_message_text(wrapped, peer) == "id:A1"
    assert short_message_text(ShortMessage("a", "1", b"\x09", esm_class=0x40), peer) is None
