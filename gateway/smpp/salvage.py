"""Reads a deliver_sm whose lengths are wrong. A provider cannot mend it and send it again, as a customer can."""

import re
from enum import StrEnum

from gateway.smpp.codec import MAX_TLVS, ShortMessage, Tlvs, decode_mandatory, decode_short_message
from gateway.smpp.constants import TLV_MESSAGE_PAYLOAD, PeerError

_PRINTABLE = re.compile(rb"[ -~\r\n]*")


class Fault(StrEnum):
    """What was wrong with a provider's PDU. The values are labels of `malformed_pdus_total`."""

    SM_LENGTH_LONG = "sm_length_too_long"
    SM_LENGTH_SHORT = "sm_length_too_short"
    PAYLOAD_CUT = "message_payload_cut"
    TLV_CUT = "tlv_cut"
    TWO_TEXTS = "two_texts"  # short_message and message_payload differ
    BAD_HEADER = "bad_user_data_header"
    UNREADABLE = "unreadable"


# After these, the text's end may be missing.
CUTS_TEXT = frozenset({Fault.SM_LENGTH_LONG, Fault.PAYLOAD_CUT})


def salvage(body: bytes, *, data_sm: bool = False) -> tuple[ShortMessage, Fault | None]:
    """What can be read, and what was wrong. Of a TLV that is cut short, only message_payload is used.

    Raises PeerError if the PDU ends inside a mandatory field.
    """
    try:
        return decode_short_message(body, data_sm=data_sm), None
    except PeerError:
        m, end = decode_mandatory(body, data_sm)
    if end > len(body):
        return m, Fault.SM_LENGTH_LONG
    fault = Fault.TLV_CUT
    tlvs, rest = _whole_tlvs(body[end:])
    # No standard or vendor's tag (up to 0x3FFF) that is in use reads as text, so this is more of the message.
    more = _PRINTABLE.match(body, end)
    if not tlvs and not data_sm and more and more.end() - end >= min(2, len(rest)) and _PRINTABLE.fullmatch(m.data):
        m.data += more[0]
        fault, (tlvs, rest) = Fault.SM_LENGTH_SHORT, _whole_tlvs(body[more.end() :])
    payload = dict(tlvs).get(TLV_MESSAGE_PAYLOAD, b"")
    if int.from_bytes(rest[:2]) == TLV_MESSAGE_PAYLOAD and len(rest) - 4 > len(m.data) and not payload:
        payload, fault = rest[4:], Fault.PAYLOAD_CUT
    m.tlvs = tuple(tlv for tlv in tlvs if tlv[0] != TLV_MESSAGE_PAYLOAD)
    if payload and not payload.startswith(m.data):
        return m, Fault.TWO_TEXTS
    m.data = payload or m.data
    return m, fault


def _whole_tlvs(data: bytes) -> tuple[Tlvs, bytes]:
    """The TLVs that fit, and what follows them."""
    found, at = [], 0
    for _ in range(MAX_TLVS):
        if (end := at + 4 + int.from_bytes(data[at + 2 : at + 4])) > len(data):
            break
        if tag := int.from_bytes(data[at : at + 2]):
            found.append((tag, data[at + 4 : end]))
        at = end
    return tuple(found), data[at:]
