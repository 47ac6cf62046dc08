"""Between SMPP's short messages and stored messages, in both directions and for both kinds of peer."""

from collections.abc import Sequence

from gateway.model.keys import Peer
from gateway.model.records import Message, Part
from gateway.smpp import constants as c
from gateway.smpp.codec import ShortMessage, Tlvs, encode_short_message
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.times import parse_time
from gateway.text import alphabets, gsm, shifting, splitting, udh
from gateway.text.rendering import Style, render

MAX_PART_OCTETS = 1024
MAX_TLV_OCTETS = 2048
MAX_ADDRESS = 20

_SAR = (c.TLV_SAR_REFERENCE, c.TLV_SAR_TOTAL, c.TLV_SAR_NUMBER)
# dest_addr_subunit, source_port and destination_port decide what the handset does, so they always pass.
HANDSET_TLVS = (0x0005, 0x020A, 0x020B)


def style_of(peer: Peer) -> Style:
    return Style(alphabets.BY_NAME[peer.alphabet], peer.concatenation, peer.packed)


def _read_sar(tlvs: Tlvs) -> udh.Concatenation | None:
    values = dict(tlvs)
    if not all(tag in values for tag in _SAR):
        return None  # 5.3.2.22: without all three, the others are ignored
    reference, total, number = (int.from_bytes(values[tag][:4]) for tag in _SAR)
    return udh.Concatenation(f"sar{reference}", total, number)


def _read_body(
    data: bytes, data_coding: int, coding: int, elements: bytes, peer: Peer, header: int
) -> tuple[bytes, int]:
    """The body as it is stored, and its coding, for a peer that packs or whose default alphabet is not GSM."""
    if not data_coding and shifting.tables_of(elements) != gsm.DEFAULT_TABLES and (peer.packed or data.isascii()):
        coding = alphabets.GSM  # national tables exist for GSM alone
    if alphabets.alphabet_of(coding) != alphabets.GSM:
        return data, coding
    if peer.packed:
        return gsm.unpack(data, header), coding
    if peer.alphabet == "latin1" and not data.isascii():
        # The coding group says GSM, but these are no septets: the peer writes its own alphabet there too.
        if coding == alphabets.GSM:
            return data, alphabets.LATIN1
        septets, found = alphabets.transcode(data, alphabets.LATIN1, alphabets.GSM)
        return septets if found == alphabets.GSM else data, coding
    return data, coding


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
    if peer.packed or peer.alphabet != "gsm":
        data, coding = _read_body(data, m.data_coding, coding, elements, peer, header_octets)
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
    if message_class != alphabets.NO_CLASS:
        message.class_group = m.data_coding & 0xF0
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


def read_replacing_text(data: bytes, message: Message, peer: Peer) -> Part:
    """The short_message of a replace_sm, which has the coding and esm_class of its message. Raises ValueError."""
    if len(message.parts) > 1:
        raise ValueError("is for one part of several")
    part, elements, header_octets = message.parts[0], b"", 0
    if part.elements:
        try:
            _, elements, header_octets = udh.read_header(data)
        except PeerError:
            raise ValueError("lacks a user data header") from None
    data = data[header_octets:]
    if peer.packed and alphabets.alphabet_of(message.coding) == alphabets.GSM:
        data = gsm.unpack(data, header_octets)
    if not alphabets.is_valid(data, message.coding):
        raise ValueError(f"is not valid {coding_name(message)}")
    if len(splitting.split(data, message.coding, len(elements))) > 1:
        raise ValueError("needs more than one segment")
    return Part(ids=part.ids, data=data, elements=elements)


def write_message(
    message: Message,
    style: Style,
    tags: tuple[int, ...],
    reference: int,
    registered_delivery: int = 0,
    schedule: str = "",
    validity: str = "",
    *,
    flash_coding: int = alphabets.GENERAL_GROUP,
    shift_tables: Sequence[str] = (),
) -> list[bytes]:
    """The bodies of submit_sm or deliver_sm. Of the sender's TLVs, `tags` go on each. Raises TooLong.

    `flash_coding` spells the class of a text whose sender gave no spelling. `shift_tables` names the languages whose
    national tables may be used instead of UCS-2.
    """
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
        m.tlvs = tuple(tlv for tlv in message.tlvs if tlv[0] in tags or tlv[0] in HANDSET_TLVS)
    plain = len(message.parts) == 1 and not part.elements and message.message_class == alphabets.NO_CLASS
    if plain and message.coding == style.alphabet == alphabets.GSM and len(part.data) <= 160 and not style.packed:
        return [encode_short_message(m)]  # most traffic

    m.data_coding, segments = render(
        [(part.elements, part.data) for part in message.parts],
        message.coding,
        message.message_class,
        style,
        reference,
        class_group=message.class_group or (0 if message.coding == alphabets.BINARY else flash_coding),
        shift_tables=shift_tables,
    )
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
    """None if the message's coding has no text, or its octets are not valid in that coding."""
    parts = message.parts
    if len(parts) == 1 and not parts[0].elements:
        return alphabets.decode(parts[0].data, message.coding)
    return shifting.decode_parts([(part.elements, part.data) for part in parts], message.coding)


def coding_name(message: Message) -> str:
    """Such as "gsm", "cyrillic", "binary" or "reserved"."""
    return alphabets.name_of(message.coding)


def data_coding_of(message: Message) -> int:
    """The data_coding that describes the stored body."""
    if message.coding in (alphabets.ASCII, alphabets.LATIN1):
        return message.coding
    return alphabets.write_data_coding(message.coding, message.message_class, alphabets.GSM, message.class_group)


def short_message_text(m: ShortMessage, peer: Peer) -> str | None:
    """The text of one PDU, without its header. None if it has none, or cannot be read."""
    try:
        return text_of(read_message(m, peer, "", 0, 0)[0])
    except PeerError:
        return None
