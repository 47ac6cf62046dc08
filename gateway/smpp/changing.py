"""The bodies of cancel_sm (4.9.1) and replace_sm (4.10.1)."""

import re
from typing import NamedTuple

from gateway.smpp.codec import decode_tlvs
from gateway.smpp.constants import TLV_MESSAGE_PAYLOAD, PeerError, Status

_STRING = rb"([^\0]{0,65})\0"
_ADDRESS = rb".." + _STRING  # after its TON and NPI
_CANCEL = re.compile(_STRING * 2 + _ADDRESS * 2, re.DOTALL)
_REPLACE = re.compile(_STRING + _ADDRESS + _STRING * 2 + rb"(.).(.)", re.DOTALL)


class CancelSm(NamedTuple):
    """Names one message by its id, or without one all from a source to a destination."""

    service_type: str
    id: str
    source: str
    destination: str


class ReplaceSm(NamedTuple):
    """New text and times for a message. An empty time keeps the message's own."""

    id: str
    source: str
    schedule: str
    validity: str
    registered_delivery: int
    data: bytes


def _fields(pattern: re.Pattern[bytes], body: bytes) -> tuple[list[str], bytes]:
    if (match := pattern.match(body)) is None:
        raise PeerError(Status.INVALID_COMMAND_LENGTH, "a mandatory field is cut short, or too long")
    return [field.decode("latin-1") for field in match.groups()], body[match.end() :]


def decode_cancel_sm(body: bytes) -> CancelSm:
    """Raises PeerError."""
    return CancelSm(*_fields(_CANCEL, body)[0])


def decode_replace_sm(body: bytes) -> ReplaceSm:
    """Raises PeerError. As in SMPP 5.0, the text may be in message_payload."""
    (id_, source, schedule, validity, registered, length), rest = _fields(_REPLACE, body)
    if ord(length) > len(rest):
        raise PeerError(Status.INVALID_MESSAGE_LENGTH, "sm_length runs past the end of the PDU")
    data = dict(decode_tlvs(rest[ord(length) :])).get(TLV_MESSAGE_PAYLOAD) or rest[: ord(length)]
    return ReplaceSm(
        id=id_, source=source, schedule=schedule, validity=validity, registered_delivery=ord(registered), data=data
    )
