import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.model.conversion import text_of
from gateway.model.records import Part, encode
from gateway.model.transliterating import transliterate_message, transliterated_event
from gateway.text import alphabets, gsm
from gateway.text.transliteration import transliterate
from tests.unit.builders import message

QUOTED = "It’s".encode("utf-16-be")


def ucs2(text, **fields):
    return message(data=text.encode("utf-16-be"), coding=alphabets.UCS2, **fields)


def test_it_says_what_it_changed_and_leaves_gsms_own_characters():
    assert transliterate("“Café” – it’s 5\u00a0€…") == (
        '"Café" - it\'s 5 €...',
        (("\u00a0", " "), ("–", "-"), ("’", "'"), ("“", '"'), ("”", '"'), ("…", "...")),
    )


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("Łódź, São Paulo, İş", "Lodz, Sao Paulo, Is"),
        ("cafe\u0301 a\u0301", "café a"),
        ("ﬁne Œuvre Ａ１", "fine OEuvre A1"),
        ("ΚΑΛΗΜΈΡΑ", "KAΛHMEPA"),
        ("a\u200bb\tc`", "ab c'"),
    ],
)
def test_letters_that_read_alike_are_replaced(text, plain):
    assert transliterate(text).text == plain


@pytest.mark.parametrize("text", ["plain", "", "\u200b", "’ ж", "’ \U0001f600", "10²", "1½", "₹5", "=\u0338", "’ καλή"])
def test_nothing_changes_unless_all_of_it_then_is_gsm_and_means_the_same(text):
    assert transliterate(text) is None


@given(st.text(st.characters(max_codepoint=0x24F) | st.sampled_from("’…\u0301\u200b€")))
def test_the_result_is_gsm_and_the_listed_changes_alone_make_it(text):
    if result := transliterate(text):
        for old, new in sorted(result.replaced, key=lambda change: -len(change[0])):
            text = text.replace(old, new)
        assert text == result.text == gsm.decode(gsm.encode(result.text))


def test_a_message_becomes_gsm_and_its_timeline_says_how():
    stored = ucs2("It’s " + "a" * 100)
    transliterate_message(stored)
    assert (text_of(stored), stored.coding, stored.segments) == ("It's " + "a" * 100, alphabets.GSM, 1)
    assert transliterated_event(stored).detail == "'’' became \"'\""


@pytest.mark.parametrize(
    "stored",
    [
        message(parts=(Part(("m1",), QUOTED, b"\x0a\x03\x00\x02\x10"),), coding=alphabets.UCS2),
        ucs2("It’s", tlvs=((0x020B, b"\x0b\x84"),)),
        ucs2("It’s", message_class=2),
        ucs2("It’s", protocol_id=0x7F),
        message(data=QUOTED, coding=0xE8),
        message(data=QUOTED, coding=alphabets.BINARY),
        ucs2("…" * 70),
        ucs2("plain"),
    ],
    ids=["a header", "a port", "for the SIM", "a protocol", "voicemail", "binary", "more segments", "chosen"],
)
def test_a_message_stays_as_it_is_if_a_change_could_do_harm(stored):
    before = encode(stored)
    transliterate_message(stored)
    assert encode(stored) == before
