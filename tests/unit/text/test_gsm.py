import pytest
from hypothesis import given
from hypothesis import strategies as st
from smpplib.gsm import GSM_CHARACTER_TABLE

from gateway.text import gsm

BASIC = bytes(code for code in range(128) if code != gsm.ESCAPE)
EXTENSION = {"\f": 0x0A, "^": 0x14, "{": 0x28, "}": 0x29, "\\": 0x2F, "[": 0x3C, "~": 0x3D, "]": 0x3E, "|": 0x40}


def test_the_basic_table_is_smpplibs():
    theirs = GSM_CHARACTER_TABLE.replace("Ü`", "Ü§")  # smpplib departs from TS 23.038 at 0x5F
    assert gsm.decode(BASIC) == "".join(theirs[code] for code in BASIC)
    assert gsm.encode(gsm.decode(BASIC)) == BASIC


@pytest.mark.parametrize(("char", "code"), [*EXTENSION.items(), ("€", 0x65)])
def test_an_extension_character_takes_an_escape(char, code):
    assert gsm.encode(char) == bytes((gsm.ESCAPE, code))
    assert gsm.decode(bytes((gsm.ESCAPE, code))) == char


@pytest.mark.parametrize("char", ["`", "\x1b", "\0", "\t", "á", "ж"])
def test_a_character_outside_the_tables_is_never_replaced(char):
    with pytest.raises(UnicodeEncodeError):
        gsm.encode(char)


@pytest.mark.parametrize(("septets", "text"), [(b"\x1bA", "A"), (b"a\x1b", "a "), (b"\x1b\x1be", " e")])
def test_a_stray_escape_reads_as_on_a_handset(septets, text):
    assert gsm.decode(septets) == text


def test_septets_are_packed_from_the_low_bit():
    assert gsm.pack(b"hellohello") == bytes.fromhex("E8329BFD4697D9EC37")


def test_seven_spare_bits_are_padded_with_cr_which_decoding_strips():
    assert gsm.pack(b"abcdefg") == bytes.fromhex("61 F1 98 5C 36 9F 1B")
    assert gsm.unpack(bytes.fromhex("61 F1 98 5C 36 9F 1B")) == b"abcdefg"


def test_one_fill_bit_follows_a_header_of_six_octets():
    assert gsm.pack(b"Hello world", header_octets=6) == bytes.fromhex("906536FB0DBABFE56C32")


def test_a_wanted_cr_on_an_octet_boundary_is_doubled_and_so_not_lost():
    assert gsm.unpack(gsm.pack(b"abcdefg\r")) == b"abcdefg\r\r"


@pytest.mark.parametrize(("header_octets", "count"), [(0, 160), (6, 153), (7, 152)])
def test_a_full_segment_that_ends_in_cr_still_fits(header_octets, count):
    assert header_octets + len(gsm.pack(b"a" * (count - 1) + b"\r", header_octets)) == 140


@given(st.lists(st.integers(0, 127), max_size=40).map(bytes), st.integers(0, 14))
def test_packing_survives_a_round_trip_after_any_header(septets, header_octets):
    septets = septets.rstrip(b"\r")
    assert gsm.unpack(gsm.pack(septets, header_octets), header_octets) == septets
