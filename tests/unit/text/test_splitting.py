import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.text import alphabets
from gateway.text.alphabets import ASCII, BINARY, GSM, LATIN1, UCS2
from gateway.text.splitting import TooLong, split


def sizes(text, preferred=GSM, **options):
    data, coding = alphabets.encode(text, preferred)
    return [len(piece) // (2 if coding == UCS2 else 1) for piece in split(data, coding, **options)]


@pytest.mark.parametrize(
    ("char", "preferred", "alone", "each", "each_with_16_bits"),
    [("a", GSM, 160, 153, 152), ("é", LATIN1, 160, 153, 152), ("á", LATIN1, 140, 134, 133), ("ж", GSM, 70, 67, 66)],
)
def test_segments_are_as_full_as_sms_allows(char, preferred, alone, each, each_with_16_bits):
    assert sizes(char * alone, preferred) == [alone]
    assert sizes(char * (alone + 1), preferred) == [each, alone + 1 - each]
    assert sizes(char * (alone + 1), preferred, concatenation_octets=6)[0] == each_with_16_bits


def test_an_emoji_is_not_cut_in_half():
    assert sizes("a" * 66 + "\U0001f600" + "a" * 10) == [66, 12]


def test_an_extension_character_counts_as_two_septets():
    assert sizes("a" * 159 + "{") == [153, 8]


def test_an_extension_character_stays_with_its_escape():
    assert sizes("a" * 152 + "{" + "a" * 10) == [152, 12]


@pytest.mark.parametrize("preferred", [ASCII, LATIN1])
def test_room_is_left_for_the_escapes_that_the_smsc_will_add(preferred):
    assert sizes("{" * 80, preferred) == [80]
    assert sizes("{" * 81, preferred) == [76, 5]


def test_other_header_elements_take_room_in_every_segment():
    assert [len(piece) for piece in split(bytes(133), BINARY, element_octets=6)] == [133]
    assert [len(piece) for piece in split(bytes(260), BINARY, element_octets=6)] == [128, 128, 4]


@given(
    st.text("a{€", min_size=60, max_size=400) | st.text("aж\U0001f600", min_size=30, max_size=200), st.integers(0, 20)
)
def test_each_segment_fits_and_can_be_read_alone(text, element_octets):
    data, coding = alphabets.encode(text)
    pieces = split(data, coding, element_octets)
    assert "".join(alphabets.decode(piece, coding) for piece in pieces) == text
    elements = element_octets + (5 if len(pieces) > 1 else 0)
    header_bits = 8 * (elements + 1) if elements else 0
    assert header_bits + max(map(len, pieces)) * (7 if coding == GSM else 8) <= 1120


def test_more_than_255_segments_are_refused():
    assert len(split(b"a" * 153 * 255, GSM)) == 255
    with pytest.raises(TooLong, match="255 segments"):
        split(b"a" * (153 * 255 + 1), GSM)


@pytest.mark.parametrize("coding", [GSM, LATIN1, UCS2, BINARY])
@pytest.mark.parametrize(("size", "element_octets"), [(20, 134), (2, 200), (0, 200)])
def test_a_header_that_leaves_no_room_is_refused(coding, size, element_octets):
    with pytest.raises(TooLong, match="no room"):
        split(b"a" * size, coding, element_octets)
