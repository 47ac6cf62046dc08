"""National language shift tables, in and out."""

import gsmcodecs  # noqa: F401  registers its codecs
import pytest

from gateway.model.conversion import text_of
from gateway.model.records import Part
from gateway.text import alphabets, gsm
from gateway.text.national import LANGUAGES, LOCKING, SINGLE
from tests.unit.builders import message
from tests.unit.text.peers import read, write

TURKISH_SINGLE, TURKISH_LOCKING = b"\x24\x01\x01", b"\x25\x01\x01"
KANNADA = LANGUAGES["kannada"]


def theirs(septets, locking=0, single=0):
    try:
        return septets.decode(f"gsm23.038-{locking}-{single}")
    except UnicodeDecodeError:
        return None


def with_header(elements, data, data_coding=0, **keys):
    return read(bytes((len(elements),)) + elements + data, data_coding, esm_class=0x40, **keys)


def sent(text, **keys):
    data, coding = alphabets.encode(text)
    return write(message(data=data, coding=coding), **keys)


def shown(segments, **keys):
    return "".join(text_of(read(m.data, m.data_coding, esm_class=m.esm_class, **keys)) for m in segments)


@pytest.mark.parametrize("language", [0, 1, *range(3, 14)])
def test_each_locking_table_is_that_of_an_independent_library(language):
    expected = {code: char for code in range(128) if code != gsm.ESCAPE and (char := theirs(bytes((code,)), language))}
    if language > 3:
        expected[0x2C] = ","  # the library has an apostrophe
    if language == KANNADA:
        expected[0x24] = "\u0ca1"  # it repeats a misprint, by which PA is there twice and DDA not at all
    assert LOCKING[language] == expected


@pytest.mark.parametrize("language", range(14))
def test_each_single_shift_table_is_that_of_an_independent_library(language):
    pairs = {code: theirs(bytes((gsm.ESCAPE, code)), 0, language) for code in range(128) if code != gsm.ESCAPE}
    assert SINGLE[language] == {code: char for code, char in pairs.items() if char}


@pytest.mark.parametrize(
    ("elements", "data", "text"),
    [
        (TURKISH_SINGLE, b"Te\x1b\x73", "Teş"),
        (TURKISH_LOCKING, b"Te\x1d\x1b\x73", "Teşs"),
        (b"\x25\x01\x06\x24\x01\x06", b"\x2f\x42\x1b\x19", "नम।"),
        (b"\x25\x01\x0b", b"a\x00b", "a b"),
        (b"\x25\x01\x02\x24\x01\x02", b"\x00\x1b\x69", "@í"),
        (b"\x24\x01\x63", b"Te\x1b\x73", "Tes"),
        (b"\x24\x02\x01\x01", b"Te\x1b\x73", "Tes"),
        (b"\x24\x01\x02" + TURKISH_SINGLE, b"\x1b\x69", "ı"),
    ],
    ids=["single", "locking", "both", "a gap", "no such locking", "unknown", "malformed", "the last counts"],
)
def test_a_text_is_read_in_the_tables_that_its_header_names(elements, data, text):
    assert text_of(with_header(elements, data)) == text


def test_tables_hold_for_packed_and_latin1_peers_and_every_gsm_group_but_not_for_ucs2():
    assert text_of(with_header(TURKISH_SINGLE, gsm.pack(b"Te\x1b\x73", 4), packed=True)) == "Teş"
    assert text_of(with_header(TURKISH_SINGLE, b"Te\x1b\x73", alphabet="latin1")) == "Teş"
    assert text_of(with_header(TURKISH_SINGLE, b"Te\x1b\x73", 0xC8)) == "Teş"
    assert text_of(with_header(TURKISH_LOCKING, b"\0\x1d", 8)) == "\x1d"


def test_a_senders_own_tables_pass_to_a_gsm_peer_and_become_ucs2_for_another():
    stored = with_header(TURKISH_SINGLE, b"Te\x1b\x73")
    assert [m.data for m in write(stored)] == [b"\x03" + TURKISH_SINGLE + b"Te\x1b\x73"]
    assert [(m.data_coding, m.data) for m in write(stored, alphabet="latin1")] == [(8, "Teş".encode("utf-16-be"))]


@pytest.mark.parametrize("concatenation", ["udh", "udh16", "sar", "payload"])
def test_each_part_may_have_its_own_tables(concatenation):
    stored = message(parts=(Part(("a",), b"\x1d" * 149, TURKISH_LOCKING), Part(("b",), b"\x1d" * 153)))
    assert text_of(stored) == shown(write(stored, concatenation=concatenation)) == "ş" * 149 + "æ" * 153


def test_we_send_with_tables_only_to_a_provider_that_takes_them():
    assert [m.data_coding for m in sent("Teş")] == [8]
    assert [m.data_coding for m in sent("Teş", shift_tables=["spanish"])] == [8]
    assert [m.data_coding for m in sent("Teş", shift_tables=["turkish"], alphabet="latin1")] == [8]
    [m] = sent("Teş", shift_tables=["spanish", "turkish"])
    assert (m.data_coding, m.esm_class, m.data) == (0, 0x40, b"\x03" + TURKISH_SINGLE + b"Te\x1b\x73")


def test_a_locking_table_is_used_only_if_it_saves_a_segment():
    assert [m.data[1:4] for m in sent("ş" * 77, shift_tables=["turkish"])] == [TURKISH_SINGLE]
    assert [m.data[1:4] for m in sent("ş" * 155, shift_tables=["turkish"])] == [TURKISH_LOCKING]


def test_ucs2_stays_if_the_sender_chose_it_for_plain_text_or_no_table_has_it_all():
    assert write(read("Tes".encode("utf-16-be"), 8), shift_tables=["turkish"])[0].data_coding == 8
    assert sent("Teş ж", shift_tables=["turkish"])[0].data_coding == 8


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_character_of_a_language_goes_out_in_full_segments_that_each_name_their_tables(language):
    number = LANGUAGES[language]
    tables = gsm.Tables(locking=number if number in LOCKING else 0, single=number)
    text = "".join(sorted(gsm.characters(tables) - {"\r"})) * 2
    segments = sent(text, shift_tables=[language], packed=True)
    assert shown(segments, packed=True) == text
    assert {m.data_coding for m in segments} == {0}
    assert max(len(m.data) for m in segments) == 140
