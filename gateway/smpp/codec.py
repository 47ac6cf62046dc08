"""PDU bodies (chapter 4): strict in what is written, tolerant in what is read.

Strings are Latin-1, so any octets that a peer sends survive a round trip.
"""

import struct

from msgspec import Struct

from gateway.smpp.constants import TLV_MESSAGE_PAYLOAD, VERSION, PeerError, Status

Tlvs = tuple[tuple[int, bytes], ...]

HEADER = struct.Struct(">IIII")
_TLV = struct.Struct(">HH")
MAX_SHORT_MESSAGE = 254
MAX_TLVS = 600  # in one PDU, which has room for 17,000


class Pdu(Struct, gc=False):
    """One SMPP PDU: its header's fields, and its body still encoded."""

    command: int
    status: int
    sequence: int
    body: bytes = b""


class Bind(Struct, frozen=True):
    """The body of a bind request (4.1). Its repr leaves the password out."""

    system_id: str
    password: str
    system_type: str = ""
    version: int = VERSION
    address_ton: int = 0
    address_npi: int = 0
    address_range: str = ""

    def __repr__(self) -> str:
        return f"Bind({self.system_id!r})"


class ShortMessage(Struct, gc=False):
    """The body of submit_sm, deliver_sm or data_sm. `data` is short_message or message_payload."""

    source: str
    destination: str
    data: bytes = b""
    source_ton: int = 0
    source_npi: int = 0
    destination_ton: int = 0
    destination_npi: int = 0
    esm_class: int = 0
    protocol_id: int = 0
    priority: int = 0
    registered_delivery: int = 0
    data_coding: int = 0
    schedule: str = ""
    validity: str = ""
    service_type: str = ""
    tlvs: Tlvs = ()


def encode_pdu(command: int, status: int, sequence: int, body: bytes = b"") -> bytes:
    return HEADER.pack(16 + len(body), command, status, sequence) + body


def encode_string(value: str) -> bytes:
    return value.encode("latin-1") + b"\0"


def decode_string(body: bytes) -> str:
    """The leading C-string of a body; peers omit the terminator, or the whole body."""
    return body.partition(b"\0")[0].decode("latin-1")


def encode_tlvs(tlvs: Tlvs) -> bytes:
    return b"".join([_TLV.pack(tag, len(value)) + value for tag, value in tlvs])


def decode_tlvs(data: bytes) -> Tlvs:
    found = []
    at = 0
    for _ in range(MAX_TLVS):
        if at + 4 > len(data):
            break
        tag, size = _TLV.unpack_from(data, at)
        at += 4 + size
        if at > len(data):
            raise PeerError(Status.INVALID_TLV_STREAM, f"TLV 0x{tag:04X} runs past the end of the PDU")
        if tag:  # some peers pad with NUL
            found.append((tag, data[at - size : at]))
    if data.count(0, at) != len(data) - at:
        why = "stray octets after the last TLV" if len(data) - at < 4 else f"more than {MAX_TLVS} TLVs"
        raise PeerError(Status.INVALID_TLV_STREAM, why)
    return tuple(found)


def encode_bind(bind: Bind) -> bytes:
    names = encode_string(bind.system_id) + encode_string(bind.password) + encode_string(bind.system_type)
    return names + bytes((bind.version, bind.address_ton, bind.address_npi)) + encode_string(bind.address_range)


def decode_bind(body: bytes) -> Bind:
    fields = body.decode("latin-1").split("\0", 3)
    if len(fields) < 4 or not fields[3]:
        raise PeerError(Status.INVALID_COMMAND_LENGTH, "the bind is cut short")
    rest = fields[3].ljust(3, "\0")  # some clients stop after the version
    return Bind(
        system_id=fields[0],
        password=fields[1],
        system_type=fields[2],
        version=ord(rest[0]),
        address_ton=ord(rest[1]),
        address_npi=ord(rest[2]),
        address_range=rest[3:].partition("\0")[0],
    )


def _addresses(m: ShortMessage) -> str:
    return (
        f"{m.service_type}\0{chr(m.source_ton)}{chr(m.source_npi)}{m.source}\0"
        f"{chr(m.destination_ton)}{chr(m.destination_npi)}{m.destination}\0"
    )


def encode_short_message(m: ShortMessage, *, as_payload: bool = False) -> bytes:
    """The body of submit_sm or deliver_sm (4.4.1, 4.6.1)."""
    data, tlvs = m.data, m.tlvs
    if as_payload or len(data) > MAX_SHORT_MESSAGE:
        data, tlvs = b"", (*tlvs, (TLV_MESSAGE_PAYLOAD, data))
    body = (
        f"{_addresses(m)}{chr(m.esm_class)}{chr(m.protocol_id)}{chr(m.priority)}{m.schedule}\0{m.validity}\0"
        f"{chr(m.registered_delivery)}\0{chr(m.data_coding)}\0{chr(len(data))}"
    ).encode("latin-1") + data
    return body + encode_tlvs(tlvs) if tlvs else body


def encode_data_sm(m: ShortMessage) -> bytes:
    """The body of data_sm (4.7.1)."""
    flags = bytes((m.esm_class, m.registered_delivery, m.data_coding))
    return _addresses(m).encode("latin-1") + flags + encode_tlvs((*m.tlvs, (TLV_MESSAGE_PAYLOAD, m.data)))


def decode_short_message(body: bytes, *, data_sm: bool = False) -> ShortMessage:
    """Raises PeerError."""
    m, end = decode_mandatory(body, data_sm)
    if end != len(body):
        _read_tail(m, body, end)
    return m


def decode_mandatory(body: bytes, data_sm: bool) -> tuple[ShortMessage, int]:
    """The fields before the TLVs, and where they end by sm_length, which may be past the body. Raises PeerError."""
    text = body.decode("latin-1")
    try:
        # Each letter is the position of the NUL that ends one C-string.
        a = text.index("\0")
        b = text.index("\0", a + 3)
        c = text.index("\0", b + 3)
        source, destination = text[a + 3 : b], text[b + 3 : c]
        m = ShortMessage(
            source=source,
            destination=destination,
            data=b"",
            source_ton=body[a + 1],
            source_npi=body[a + 2],
            destination_ton=body[b + 1],
            destination_npi=body[b + 2],
        )
        m.service_type, m.esm_class = text[:a], body[c + 1]
        if data_sm:
            m.registered_delivery, m.data_coding = body[c + 2], body[c + 3]
            end = c + 4
        else:
            d = text.index("\0", c + 4)
            e = text.index("\0", d + 1)
            m.protocol_id, m.priority = body[c + 2], body[c + 3]
            m.schedule, m.validity = text[c + 4 : d], text[d + 1 : e]
            m.registered_delivery, m.data_coding = body[e + 1], body[e + 3]
            end = e + 6 + body[e + 5]
            m.data = body[e + 6 : end]
    except (ValueError, IndexError):
        raise PeerError(Status.INVALID_COMMAND_LENGTH, "the PDU ends inside a mandatory field") from None
    return m, end


def _read_tail(m: ShortMessage, body: bytes, start: int) -> None:
    if start > len(body):
        raise PeerError(Status.INVALID_MESSAGE_LENGTH, "sm_length runs past the end of the PDU")
    tlvs = decode_tlvs(body[start:])
    payload = dict(tlvs).get(TLV_MESSAGE_PAYLOAD)
    if payload:
        if m.data and not payload.startswith(m.data):
            raise PeerError(Status.INVALID_MESSAGE_LENGTH, "short_message and message_payload differ")
        m.data = payload
    m.tlvs = tuple([tlv for tlv in tlvs if tlv[0] != TLV_MESSAGE_PAYLOAD])


def encode_query_response(message_id: str, final_date: str, state: int, error: int) -> bytes:
    """The body of query_sm_resp (4.8.2)."""
    return encode_string(message_id) + encode_string(final_date) + bytes((state, error))
