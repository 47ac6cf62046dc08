"""Between SMPP's short messages and stored messages, in both directions and for both kinds of peer."""

from gateway.model.keys import Peer
from gateway.model.records import Message, Part
from gateway.smpp import constants as c
from gateway.smpp.codec import ShortMessage, Tlvs, encode_short_message
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.times import parse_time
from gateway.text import alphabets, gsm, splitting, udh
from gateway.text.rendering import Style, render

MAX_PART_OCTETS = 1024
MAX_TLV_OCTETS = 2048
MAX_ADDRESS = 20

_SAR = (c.TLV_SAR_REFERENCE, c.TLV_SAR_TOTAL, c.TLV_SAR_NUMBER)
# dest_addr_subunit, source_port and destination_port decide what the handset does, so they always pass.
_ALWAYS_FORWARDED = (0x0005, 0x020A, 0x020B)


def style_of(peer: Peer) -> Style:
    return Style(alphabets.BY_NAME[peer.alphabet], peer.concatenation, peer.packed)


def _read_sar(tlvs: Tlvs) -> udh.Concatenation | None:
    values = dict(tlvs)
    if not all(tag in values for tag in _SAR):
        return None  # 5.3.2.22: without all three, the others are ignored
    reference, total, number = (int.from_bytes(values[tag][:4]) for tag in _SAR)
    return udh.Concatenation(f"sar{reference}", total, number)


def read_message(
    m: ShortMessage, peer: Peer, id_: str, now_ms: int, validity_ms: int
) -> tuple[Message, udh.Concatenation | None]:
    """Returns the message, and its place if it is one part of several. Raises PeerError."""
    coding, message_class = alphabets.read_data_coding(m.data_coding, alphabets.BY_NAME[peer.alphabet])
    data, elements, place, header_octets, tlvs = m.data, b"", None, 0, m.tlvs
    if m.esm_class & c.ESM_UDH:
        place, elements, header_octets = udh.read_header(data)
        data = data[header_octets:]
    if tlvs:
        place = place or _read_sar(tlvs)
        tlvs = tuple(tlv for tlv in tlvs if tlv[0] not in _SAR)
    if peer.packed and coding == alphabets.GSM:
        data = gsm.unpack(data, header_octets)
    message = Message(
        id=id_,
        customer=peer.name,
        source=m.source,
        destination=m.destination,
        parts=(Part(ids=(id_,), data=data, elements=elements),),
        accepted_at=now_ms,
        expires_at=now_ms + validity_ms,
        coding=coding,
        source_ton=m.source_ton,
        source_npi=m.source_npi,
        destination_ton=m.destination_ton,
        destination_npi=m.destination_npi,
        receipt=m.registered_delivery & 3,
    )
    # Set apart, because CPython passes more than 15 keywords through a dict, which is slow.
    message.message_class, message.protocol_id, message.priority = message_class, m.protocol_id, m.priority
    message.reply_path, message.service_type = bool(m.esm_class & c.ESM_REPLY_PATH), m.service_type[:5]
    message.tlvs = tlvs
    return message, None if place is not None and place.total <= 1 else place


def read_submit_sm(m: ShortMessage, peer: Peer, id_: str, now_ms: int) -> tuple[Message, udh.Concatenation | None]:
    """Like `read_message`, for a customer: a field that could not be sent on raises PeerError.

    Only a schedule or validity that the PDU gives is set. Defaults and limits are left to admission.
    """
    message, place = read_message(m, peer, id_, now_ms, 0)
    part, digits = message.parts[0], m.destination.removeprefix("+")
    if not (digits.isascii() and digits.isdecimal() and len(digits) <= MAX_ADDRESS):
        raise PeerError(Status.INVALID_DESTINATION, f"the destination must be 1 to {MAX_ADDRESS} digits")
    if len(m.source) > MAX_ADDRESS:
        raise PeerError(Status.INVALID_SOURCE, f"the source is longer than {MAX_ADDRESS} characters")
    if not alphabets.is_valid(part.data, message.coding):
        raise PeerError(Status.SUBMIT_FAILED, f"the text is not valid {alphabets.NAMES[message.coding]}")
    if message.tlvs and sum(4 + len(value) for _, value in message.tlvs) > MAX_TLV_OCTETS:
        raise PeerError(Status.INVALID_TLV_VALUE, f"the TLVs exceed {MAX_TLV_OCTETS} octets")
    if m.schedule or m.validity:
        _read_times(m, message)
    if place is not None and (not 1 <= place.number <= place.total or len(part.data) > MAX_PART_OCTETS):
        raise PeerError(Status.INVALID_MESSAGE_LENGTH, "the part's number or length is out of range")
    return message, place


def _read_times(m: ShortMessage, message: Message) -> None:
    now_ms, status = message.accepted_at, Status.INVALID_SCHEDULE
    try:
        if m.schedule and (scheduled_at := parse_time(m.schedule, now_ms)) > now_ms:
            message.scheduled_at = scheduled_at
        status = Status.INVALID_VALIDITY
        # A relative period of zero asks for the default.
        if m.validity and (expires_at := parse_time(m.validity, now_ms)) != now_ms:
            if expires_at <= (message.scheduled_at or now_ms):
                raise ValueError("the validity ends before the message could be sent")
            message.expires_at, message.explicit_validity = expires_at, True
    except ValueError as error:
        raise PeerError(status, str(error)) from None


def write_message(
    message: Message,
    style: Style,
    tags: tuple[int, ...],
    reference: int,
    registered_delivery: int = 0,
    schedule: str = "",
    validity: str = "",
) -> list[bytes]:
    """The bodies of submit_sm or deliver_sm. Of the sender's TLVs, `tags` go on each. Raises TooLong."""
    part = message.parts[0]
    m = ShortMessage(
        source=message.source,
        destination=message.destination,
        data=part.data,
        source_ton=message.source_ton,
        source_npi=message.source_npi,
        destination_ton=message.destination_ton,
        destination_npi=message.destination_npi,
        esm_class=c.ESM_REPLY_PATH if message.reply_path else 0,
        protocol_id=message.protocol_id,
        priority=message.priority,
        registered_delivery=registered_delivery,
        schedule=schedule,
        validity=validity,
        service_type=message.service_type,
    )
    if message.tlvs:
        m.tlvs = tuple(tlv for tlv in message.tlvs if tlv[0] in tags or tlv[0] in _ALWAYS_FORWARDED)
    plain = len(message.parts) == 1 and not part.elements and message.message_class == alphabets.NO_CLASS
    if plain and message.coding == style.alphabet == alphabets.GSM and len(part.data) <= 160 and not style.packed:
        return [encode_short_message(m)]  # most traffic

    parts = [(part.elements, part.data) for part in message.parts]
    m.data_coding, segments = render(parts, message.coding, message.message_class, style, reference)
    esm_class, tlvs, bodies = m.esm_class, m.tlvs, []
    for segment in segments:
        if len(segment.data) > 0xFFFF:
            raise splitting.TooLong("the message does not fit message_payload")
        m.data, m.tlvs = segment.data, tlvs + segment.tlvs
        m.esm_class = esm_class | (c.ESM_UDH if segment.has_header else 0)
        as_payload = style.concatenation == "payload" and len(m.data) > 140
        bodies.append(encode_short_message(m, as_payload=as_payload))
    return bodies


def text_of(message: Message) -> str | None:
    return alphabets.decode(message.body, message.coding)
