import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.text import alphabets
from gateway.text.alphabets import ASCII, BINARY, GSM, LATIN1, NO_CLASS, UCS2


@pytest.mark.parametrize(
    ("value", "meaning"),
    [
        (0x00, (LATIN1, NO_CLASS)),
        (0x01, (ASCII, NO_CLASS)),
        (0x08, (UCS2, NO_CLASS)),
        (0x10, (GSM, 0)),
        (0x16, (BINARY, 2)),
        (0x18, (UCS2, 0)),
        (0xF1, (GSM, 1)),
        (0xF5, (BINARY, 1)),
        (0x06, (0x06, NO_CLASS)),
        (0xC8, (0xC8, NO_CLASS)),
    ],
)
def test_only_data_coding_0_means_the_peers_default(value, meaning):
    assert alphabets.read_data_coding(value, default=LATIN1) == meaning


@pytest.mark.parametrize("coding", [GSM, BINARY, UCS2])
@pytest.mark.parametrize("message_class", [NO_CLASS, 0, 1, 2, 3])
def test_a_message_class_survives_with_every_alphabet_that_can_carry_it(coding, message_class):
    value = alphabets.write_data_coding(coding, message_class, GSM)
    assert alphabets.read_data_coding(value, GSM) == (coding, message_class)


def test_a_pound_sign_is_never_sent_as_utf8():
    assert alphabets.encode("£5") == (b"\x01\x35", GSM)
    assert alphabets.encode("£5", LATIN1) == (b"\xa3\x35", LATIN1)
    assert alphabets.encode("£5", ASCII) == (b"\x00\xa3\x00\x35", UCS2)


@given(st.text() | st.text("a@£{€Δá`"), st.sampled_from([GSM, ASCII, LATIN1]), st.sampled_from([GSM, ASCII, LATIN1]))
def test_transcoding_never_changes_a_character(text, first, second):
    data, coding = alphabets.transcode(*alphabets.encode(text, first), second)
    assert coding in (second, UCS2)
    assert alphabets.decode(data, coding) == text


@pytest.mark.parametrize("coding", [BINARY, 0x02, 0x09, 0x20, 0x80, 0xC8])
def test_what_is_not_text_to_us_passes_untouched(coding):
    assert alphabets.transcode(b"\xff\0", coding, GSM) == (b"\xff\0", coding)
    assert alphabets.decode(b"\xff\0", coding) is None


def test_half_a_surrogate_pair_is_shown_as_a_replacement():
    assert alphabets.decode(b"\0a\xd8\x3d", UCS2) == "a\ufffd"
