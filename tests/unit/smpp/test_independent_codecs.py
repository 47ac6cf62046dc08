"""Our PDUs against those of smpp34 (Rust) and smpplib, which share no code with ours or with each other."""

import itertools
from types import SimpleNamespace

import pytest
import smpp34
from hypothesis import given
from hypothesis import strategies as st
from smpplib import smpp

from gateway.smpp import codec
from gateway.smpp import constants as c
from gateway.smpp.codec import Bind, ShortMessage
from gateway.smpp.receipts import build_receipt
from tests.unit.builders import HANDSET, NOW_MS

THEIR_NAMES = {
    "source": "source_addr",
    "destination": "destination_addr",
    "data": "short_message",
    "source_ton": "source_addr_ton",
    "source_npi": "source_addr_npi",
    "destination_ton": "dest_addr_ton",
    "destination_npi": "dest_addr_npi",
    "esm_class": "esm_class",
    "protocol_id": "protocol_id",
    "priority": "priority_flag",
    "registered_delivery": "registered_delivery",
    "data_coding": "data_coding",
    "service_type": "service_type",
}
addresses = st.text("0123456789ABCxyz", min_size=1, max_size=20)
short_messages = st.builds(
    ShortMessage,
    source=addresses,
    destination=addresses,
    data=st.binary(min_size=1, max_size=254),
    service_type=st.sampled_from(["", "CMT", "USSD"]),
    **dict.fromkeys(("source_ton", "destination_ton"), st.integers(0, 6)),
    **dict.fromkeys(("source_npi", "destination_npi"), st.sampled_from([0, 1, 3, 8])),
    **dict.fromkeys(("esm_class", "protocol_id", "data_coding"), st.integers(0, 255)),
    **dict.fromkeys(("priority", "registered_delivery"), st.integers(0, 3)),
)
CLIENT = SimpleNamespace(sequence=1, next_sequence=itertools.repeat(1).__next__)


def fields_of(m):
    return {theirs: getattr(m, ours) for ours, theirs in THEIR_NAMES.items()}


def pdu(command, body):
    return codec.encode_pdu(command, 0, 1, body)


def from_smpplib(command, **fields):
    return smpp.make_pdu(command, client=CLIENT, **fields).generate()


def to_smpplib(command, body):
    return smpp.parse_pdu(pdu(command, body), client=CLIENT)


@pytest.mark.parametrize(("command", "kind"), [(c.SUBMIT_SM, smpp34.SubmitSm), (c.DELIVER_SM, smpp34.DeliverSm)])
@given(m=short_messages, vendor_value=st.binary(max_size=20))
def test_smpp34_writes_the_same_octets_and_reads_ours(command, kind, m, vendor_value):
    m.tlvs = ((0x1400, vendor_value),)
    theirs = kind(**fields_of(m), tlvs=[smpp34.Tlv(0x1400, vendor_value)], sequence_number=1).encode()
    ours = pdu(command, codec.encode_short_message(m))
    assert ours == theirs
    assert codec.decode_short_message(theirs[16:]) == m
    assert smpp34.decode(ours).short_message == m.data


@given(short_messages)
def test_smpplib_writes_the_same_octets(m):
    m.schedule, m.validity = "260101130000000+", "000000001000000R"
    theirs = from_smpplib("submit_sm", **fields_of(m), schedule_delivery_time=m.schedule, validity_period=m.validity)
    assert theirs == pdu(c.SUBMIT_SM, codec.encode_short_message(m))


@pytest.mark.parametrize("kind", c.BIND_KINDS)
def test_smpplib_writes_the_same_bind(kind):
    theirs = from_smpplib(f"bind_{kind}", system_id="clinic", password="secret", system_type="SMS")
    assert theirs == pdu(c.BIND_KINDS[kind], codec.encode_bind(Bind("clinic", "secret", "SMS")))


@pytest.mark.parametrize("command", ["submit_sm", "data_sm"])
def test_smpplibs_message_payload_is_read(command):
    theirs = from_smpplib(command, source_addr="1", destination_addr=HANDSET, message_payload=b"a" * 400)
    m = codec.decode_short_message(theirs[16:], data_sm=command == "data_sm")
    assert (m.source, m.destination, m.data) == ("1", HANDSET, b"a" * 400)


def test_smpplib_reads_our_receipt():
    ours = build_receipt(HANDSET, "Clinic", "m1", "UNDELIV", 2, NOW_MS, NOW_MS)
    read = to_smpplib(c.DELIVER_SM, codec.encode_short_message(ours))
    assert (read.esm_class, read.receipted_message_id, read.message_state) == (4, b"m1", 5)


def test_smpplib_reads_our_query_response():
    read = to_smpplib(c.QUERY_SM | c.RESPONSE, codec.encode_query_response("m1", "260101120000000+", 2, 0))
    assert (read.message_id, read.final_date, read.message_state) == (b"m1", b"260101120000000+", 2)


def test_our_tlv_tags_are_smpp34s():
    assert (c.TLV_SAR_REFERENCE, c.TLV_SAR_TOTAL, c.TLV_SAR_NUMBER, c.TLV_MESSAGE_PAYLOAD, c.TLV_NETWORK_ERROR) == (
        smpp34.TLV_SAR_MSG_REF_NUM,
        smpp34.TLV_SAR_TOTAL_SEGMENTS,
        smpp34.TLV_SAR_SEGMENT_SEQNUM,
        smpp34.TLV_MESSAGE_PAYLOAD,
        smpp34.TLV_NETWORK_ERROR_CODE,
    )
