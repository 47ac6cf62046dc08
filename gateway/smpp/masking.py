"""Takes passwords and message text out of PDUs, and leaves them well formed.

A PDU is not decoded and encoded again, as the faults that a trace is meant to show would be lost. Its fields are only
located. Where that fails, all that follows is masked.
"""

import re
import struct

from gateway.smpp import constants as c
from gateway.smpp.codec import HEADER

MASK = b"*"
_PASSWORD = MASK * 8  # whatever its length was
_TLV = struct.Struct(">HH")
_WITH_TEXT = frozenset({c.SUBMIT_SM, c.DELIVER_SM, c.SUBMIT_MULTI, c.DATA_SM})
_WITHOUT_TEXT = frozenset({c.QUERY_SM, c.CANCEL_SM, c.UNBIND, c.ENQUIRE_LINK, c.ALERT_NOTIFICATION})
# A receipt's fields (appendix B) up to the sender's own words.
_RECEIPT_FIELDS = re.compile(
    rb"(?:\s*(?:id|sub|dlvrd|(?:submit|done)[ _]?date|stat|err)[:=] ?[!-~]*)*(?:\s*text[:=])?", re.IGNORECASE
)


def masked(pdu: bytes, *, keep_text: bool) -> bytes:
    """`pdu` is one whole PDU. Only a password's mask changes its length."""
    _, command, status, sequence = HEADER.unpack_from(pdu)
    body = pdu[HEADER.size :]
    if command in c.BINDS or command == c.OUTBIND:
        body = _without_password(body)
    elif keep_text or command & c.RESPONSE or command in _WITHOUT_TEXT:
        return pdu
    elif command in _WITH_TEXT:
        body = _without_text(command, body)
    else:
        body = MASK * len(body)
    return HEADER.pack(HEADER.size + len(body), command, status, sequence) + body


def _without_password(body: bytes) -> bytes:
    fields = body.split(b"\0", 2)
    if len(fields) < 3:
        return MASK * len(body)
    return b"\0".join((fields[0], fields[1] and _PASSWORD, fields[2]))


def _without_text(command: int, body: bytes) -> bytes:
    try:
        esm_class, coding, start, end = _locate_text(command, body)
    except (ValueError, IndexError):
        return MASK * len(body)
    pieces = [body[:start], _mask_text(body[start:end], esm_class, coding)]
    at = end
    while at + _TLV.size <= len(body):
        tag, size = _TLV.unpack_from(body, at)
        value = body[at + _TLV.size : at + _TLV.size + size]
        if len(value) < size and size > 2:
            break  # an sm_length that is too small leaves text where the TLVs should be
        pieces.append(body[at : at + _TLV.size])
        pieces.append(_mask_text(value, esm_class, coding) if tag == c.TLV_MESSAGE_PAYLOAD else value)
        at += _TLV.size + size
    return b"".join(pieces) + MASK * len(body[at:])


def _locate_text(command: int, body: bytes) -> tuple[int, int, int, int]:
    """Returns esm_class, data_coding, and where short_message starts and ends (4.4.1, 4.5.1, 4.7.1)."""

    def after_string(at: int) -> int:
        return body.index(b"\0", at) + 1

    at = after_string(after_string(0) + 2)  # service_type and the source
    if command == c.SUBMIT_MULTI:
        count, at = body[at], at + 1
        for _ in range(count):
            at = after_string(at + (3 if body[at] == 1 else 1))  # an address, or the name of a list
    else:
        at = after_string(at + 2)
    esm_class = body[at]
    if command == c.DATA_SM:
        return esm_class, body[at + 2], at + 3, at + 3
    at = after_string(after_string(at + 3))  # the schedule and the validity
    return esm_class, body[at + 2], at + 5, at + 5 + body[at + 4]


def _mask_text(data: bytes, esm_class: int, coding: int) -> bytes:
    """The user data header and a receipt's fields stay."""
    kept = 1 + data[0] if data and esm_class & c.ESM_UDH and data[0] < len(data) else 0
    if esm_class & c.ESM_TYPE and (fields := _RECEIPT_FIELDS.match(data, kept)):
        kept = fields.end()
    mask = b"\0" + MASK if coding == 8 else MASK
    return data[:kept] + (mask * len(data))[: len(data) - kept]
