"""Decodes a trace's frames into named fields. No I/O."""

from typing import Any

from gateway.model.traces import Frame
from gateway.smpp import constants as c
from gateway.smpp.codec import HEADER, ShortMessage, decode_short_message, decode_string
from gateway.smpp.constants import PeerError

Fields = dict[str, Any]

_COMMANDS = {
    c.BIND_RECEIVER: "bind_receiver",
    c.BIND_TRANSMITTER: "bind_transmitter",
    c.BIND_TRANSCEIVER: "bind_transceiver",
    c.QUERY_SM: "query_sm",
    c.SUBMIT_SM: "submit_sm",
    c.DELIVER_SM: "deliver_sm",
    c.UNBIND: "unbind",
    c.REPLACE_SM: "replace_sm",
    c.CANCEL_SM: "cancel_sm",
    c.OUTBIND: "outbind",
    c.ENQUIRE_LINK: "enquire_link",
    c.SUBMIT_MULTI: "submit_multi",
    c.ALERT_NOTIFICATION: "alert_notification",
    c.DATA_SM: "data_sm",
}
_WITH_MESSAGE_ID = frozenset({c.QUERY_SM, c.CANCEL_SM, c.SUBMIT_SM | c.RESPONSE, c.DATA_SM | c.RESPONSE})


def describe(frame: Frame) -> tuple[str, Fields]:
    """What the frame is, and its fields. What cannot be decoded is given in hexadecimal."""
    if frame.note:
        return frame.note, {"octets": frame.data.hex()} if frame.data else {}
    return _http(frame.data) if frame.protocol == "http" else _pdu(frame.data)


def _http(data: bytes) -> tuple[str, Fields]:
    head, _, body = data.decode(errors="replace").partition("\r\n\r\n")
    first, *lines = head.split("\r\n")
    headers = {name: value for name, _, value in (line.partition(": ") for line in lines) if name != "content-length"}
    return first.replace("HTTP/1.1", "").strip(), headers | ({"body": body} if body else {})


def _pdu(data: bytes) -> tuple[str, Fields]:
    _, command, status, sequence = HEADER.unpack_from(data)
    body, request = data[HEADER.size :], command & ~c.RESPONSE
    name = "generic_nack" if command == c.GENERIC_NACK else f"command 0x{command:08X}"
    if request in _COMMANDS:
        name = _COMMANDS[request] + ("_resp" if command & c.RESPONSE else "")
    fields: Fields = {"sequence": sequence}
    if command & c.RESPONSE:
        fields["status"] = c.describe(status)
    try:
        return name, fields | _body(command, body)
    except (PeerError, ValueError, IndexError) as error:
        fault = str(error) if isinstance(error, PeerError) else "the PDU is cut short"
        return name, fields | {"fault": fault, "octets": body.hex()}


def _body(command: int, body: bytes) -> Fields:
    if command in c.BINDS:
        system_id, password, system_type, rest = body.decode("latin-1").split("\0", 3)
        address_range = f"{ord(rest[1])}/{ord(rest[2])}/{rest[3:].rstrip(chr(0))}"
        names = {"system_id": system_id, "password": password, "system_type": system_type}
        return names | {"interface_version": f"0x{ord(rest[0]):02X}", "address_range": address_range}
    if command in (c.SUBMIT_SM, c.DELIVER_SM, c.DATA_SM):
        return _message(decode_short_message(body, data_sm=command == c.DATA_SM))
    if not body.strip(b"\0"):
        return {}
    if command & ~c.RESPONSE in c.BINDS:
        return {"system_id": decode_string(body)}
    return {"message_id": decode_string(body)} if command in _WITH_MESSAGE_ID else {"octets": body.hex()}


def _message(m: ShortMessage) -> Fields:
    """Addresses are TON/NPI/address. The text is not read by the peer's alphabet: a trace shows what was sent."""
    header_size = 1 + m.data[0] if m.data and m.esm_class & c.ESM_UDH else 0
    text = m.data[header_size:]
    optional = {
        "service_type": m.service_type,
        "protocol_id": m.protocol_id,
        "priority": m.priority,
        "schedule": m.schedule,
        "validity": m.validity,
        "udh": m.data[:header_size].hex(),
    }
    return {
        "source": f"{m.source_ton}/{m.source_npi}/{m.source}",
        "destination": f"{m.destination_ton}/{m.destination_npi}/{m.destination}",
        "esm_class": f"0x{m.esm_class:02X}",
        "registered_delivery": m.registered_delivery,
        "data_coding": f"0x{m.data_coding:02X}",
        **{name: value for name, value in optional.items() if value},
        **{f"tlv_0x{tag:04X}": value.hex() for tag, value in m.tlvs},
        "text": text.decode("utf-16-be" if m.data_coding == 8 else "latin-1", errors="backslashreplace"),
    }
