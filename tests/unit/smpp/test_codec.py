import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.smpp import codec
from gateway.smpp.codec import Bind, ShortMessage, decode_short_message, encode_short_message
from gateway.smpp.constants import TLV_MESSAGE_PAYLOAD, PeerError, Status, describe

octets = st.integers(0, 255)
c_strings = st.binary(max_size=20).map(lambda raw: raw.replace(b"\0", b"").decode("latin-1"))
tags = st.integers(1, 0xFFFF).filter(lambda tag: tag != TLV_MESSAGE_PAYLOAD)
IN_DATA_SM = {
    **dict.fromkeys(("source", "destination", "service_type"), c_strings),
    **dict.fromkeys(("source_ton", "source_npi", "destination_ton", "destination_npi"), octets),
    **dict.fromkeys(("esm_class", "registered_delivery", "data_coding"), octets),
    "data": st.binary(max_size=20) | st.binary(min_size=250, max_size=260),
    "tlvs": st.lists(st.tuples(tags, st.binary(max_size=8)), max_size=3).map(tuple),
}
short_messages = st.builds(
    ShortMessage, **IN_DATA_SM, protocol_id=octets, priority=octets, schedule=c_strings, validity=c_strings
)
HELLO = encode_short_message(ShortMessage("1", "2", b"hello"))


def refusal(body):
    with pytest.raises(PeerError) as caught:
        decode_short_message(body)
    return caught.value.status


@given(short_messages, st.booleans())
def test_a_short_message_survives_a_round_trip(m, as_payload):
    assert decode_short_message(encode_short_message(m, as_payload=as_payload)) == m


@given(st.builds(ShortMessage, **IN_DATA_SM))
def test_a_data_sm_survives_a_round_trip(m):
    assert decode_short_message(codec.encode_data_sm(m), data_sm=True) == m


@given(st.builds(Bind, c_strings, c_strings, c_strings, octets))
def test_a_bind_survives_a_round_trip(bind):
    assert codec.decode_bind(codec.encode_bind(bind)) == bind


@given(short_messages, st.integers(0, 90), st.binary(max_size=6))
def test_a_damaged_body_is_refused_or_read_as_something_that_can_be_written_again(m, at, junk):
    body = encode_short_message(m)
    with contextlib.suppress(PeerError):
        read = decode_short_message(body[:at] + junk + body[at + 3 :])
        assert decode_short_message(encode_short_message(read)) == read


def test_a_body_that_is_cut_anywhere_is_refused():
    statuses = {refusal(HELLO[:length]) for length in range(len(HELLO))}
    assert statuses == {Status.INVALID_COMMAND_LENGTH, Status.INVALID_MESSAGE_LENGTH}


@pytest.mark.parametrize("body", [b"", b"name", b"name\0password\0", b"name\0password\0type\0"])
def test_a_bind_that_is_cut_short_is_refused(body):
    with pytest.raises(PeerError, match="cut short"):
        codec.decode_bind(body)


def test_a_bind_does_not_show_its_password():
    assert "hunter2" not in f"{Bind('clinic', 'hunter2')} {Bind('clinic', 'hunter2')!r}"


def test_an_unknown_tlv_is_kept():
    assert decode_short_message(HELLO + bytes.fromhex("1499000107")).tlvs == ((0x1499, b"\x07"),)


@pytest.mark.parametrize("count", [1, 3, 4, 9])
def test_nul_padding_after_the_last_field_is_ignored(count):
    assert decode_short_message(HELLO + bytes(count)) == ShortMessage("1", "2", b"hello")


@pytest.mark.parametrize("tail", ["1499000507", "1499", "149900010714"])
def test_a_broken_tlv_is_refused(tail):
    assert refusal(HELLO + bytes.fromhex(tail)) == Status.INVALID_TLV_STREAM


def test_message_payload_may_continue_short_message_but_not_contradict_it():
    def with_payload(payload):
        return HELLO + codec.encode_tlvs(((TLV_MESSAGE_PAYLOAD, payload),))

    assert decode_short_message(with_payload(b"hello, world")).data == b"hello, world"
    assert decode_short_message(with_payload(b"")).data == b"hello"
    assert refusal(with_payload(b"goodbye")) == Status.INVALID_MESSAGE_LENGTH


@pytest.mark.parametrize(("size", "as_payload"), [(254, False), (255, True)])
def test_data_beyond_254_octets_goes_in_message_payload(size, as_payload):
    assert (b"\x04\x24" in encode_short_message(ShortMessage("1", "2", b"a" * size))) is as_payload


@pytest.mark.parametrize(("body", "text"), [(b"", ""), (b"A1", "A1"), (b"A1\0", "A1"), (b"A1\0\x14\x99", "A1")])
def test_an_answers_id_is_read_with_or_without_its_terminator(body, text):
    assert codec.decode_string(body) == text


def test_a_query_response_has_id_date_state_and_error():
    assert codec.encode_query_response("m1", "", 2, 7) == b"m1\0\0\x02\x07"


def test_an_unlisted_status_is_described_by_its_number():
    assert [describe(0x58), describe(0x22), describe(0x4FE)] == ["0x58 (throttled)", "0x22", "0x4FE"]
