"""How a receipt or a reply is spelt as the body of a deliver_sm. No I/O, no clock."""

from msgspec.structs import replace

from gateway.model.conversion import write_message
from gateway.model.ids import smpp_id
from gateway.model.outcomes import ERROR_NUMBERS, RECEIPT_STATES
from gateway.model.records import CustomerReceipt, Message
from gateway.smpp import constants as c
from gateway.smpp.codec import decode_short_message, encode_short_message
from gateway.smpp.receipts import build_receipt
from gateway.text.rendering import Style

PARTIAL_SERVICE_TYPE = "PART"
_SAR = (c.TLV_SAR_REFERENCE, c.TLV_SAR_TOTAL, c.TLV_SAR_NUMBER)


def receipt_body(receipt: CustomerReceipt) -> bytes:
    state = RECEIPT_STATES[receipt.status] if receipt.is_final else "ENROUTE"
    error, id_ = ERROR_NUMBERS.get(receipt.error, 0), smpp_id(receipt.id)
    copied = receipt.report  # of the receipts that go to binds, only a copy of a provider's has one
    id_ = id_ if copied is None else copied.provider_id
    m = build_receipt(receipt.destination, receipt.source, id_, state, error, receipt.accepted_at, receipt.done_at)
    if copied is not None and copied.text:
        m.data = copied.text.encode("latin-1")[:254]
    if receipt.address_types is not None:
        m.destination_ton, m.destination_npi, m.source_ton, m.source_npi = receipt.address_types
    else:
        m.source_ton = m.source_npi = 1
        m.destination_ton, m.destination_npi = (1, 1) if receipt.source.lstrip("+").isdecimal() else (5, 0)
    if not receipt.is_final:
        m.esm_class = c.ESM_INTERMEDIATE
    return encode_short_message(m)


def reply_bodies(reply: Message, style: Style, tags: tuple[int, ...], reference: int) -> list[bytes]:
    """As `write_message`, with the mark of a partial reply on each. Raises TooLong."""
    if reply.missing_parts or c.TLV_MISSING_PARTS in tags:
        # A provider's TLV of the same tag would pass for ours.
        tlvs = tuple(tlv for tlv in reply.tlvs if tlv[0] != c.TLV_MISSING_PARTS)
        mark = ((c.TLV_MISSING_PARTS, bytes(reply.missing_parts)),) if reply.missing_parts else ()
        reply, tags = replace(reply, tlvs=tlvs + mark), (*tags, c.TLV_MISSING_PARTS)
    return write_message(reply, style, tags, reference)


def for_version_33(body: bytes) -> bytes:
    """The same deliver_sm for a bind that knows no TLVs (5.3.2.25). A partial reply is marked by its service_type.

    The TLVs that join or carry a long text stay: they are there only if the customer's `concatenation` asks for them.
    """
    m = decode_short_message(body)
    if any(tag == c.TLV_MISSING_PARTS for tag, _ in m.tlvs):
        m.service_type = PARTIAL_SERVICE_TYPE
    m.tlvs = tuple(tlv for tlv in m.tlvs if tlv[0] in _SAR)
    return encode_short_message(m)
