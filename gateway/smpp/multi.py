"""The bodies of submit_multi and its response (4.5)."""

import struct
from typing import NamedTuple

from gateway.smpp.codec import ShortMessage, decode_short_message, encode_short_message, encode_string
from gateway.smpp.constants import PeerError, Status

_SME_ADDRESS, _DISTRIBUTION_LIST = 1, 2  # dest_flag (5.2.25)
_STATUS = struct.Struct(">I")
_MAX_ADDRESS = 20


class Recipient(NamedTuple):
    """One destination of a submit_multi."""

    ton: int
    npi: int
    address: str


def decode_submit_multi(body: bytes) -> tuple[ShortMessage, list[Recipient]]:
    """The message, with no destination, and its recipients. Raises PeerError."""
    recipients = []
    try:
        head = body.index(0, body.index(0) + 3) + 1  # service_type, and the source with its TON and NPI
        at = head + 1
        for _ in range(body[head]):
            if body[at] == _DISTRIBUTION_LIST:
                raise PeerError(Status.NO_DISTRIBUTION_LISTS, "there are no distribution lists; name each recipient")
            if body[at] != _SME_ADDRESS:
                raise PeerError(Status.INVALID_DESTINATION_FLAG, f"dest_flag is {body[at]}, and must be 1")
            end = body.index(0, at + 3)
            recipients.append(
                Recipient(ton=body[at + 1], npi=body[at + 2], address=body[at + 3 : end].decode("latin-1"))
            )
            at = end + 1
    except (ValueError, IndexError):
        raise PeerError(Status.INVALID_COMMAND_LENGTH, "the PDU ends inside a mandatory field") from None
    if not recipients:
        raise PeerError(Status.INVALID_DESTINATION_COUNT, "number_of_dests is 0")
    # With one empty destination in place of the list, it is a submit_sm.
    return decode_short_message(body[:head] + b"\0\0\0" + body[at:]), recipients


def encode_submit_multi(m: ShortMessage, recipients: list[Recipient]) -> bytes:
    """`m.destination` is ignored."""
    single = encode_short_message(m)
    head = single.index(0, single.index(0) + 3) + 1
    listed = b"".join(bytes((_SME_ADDRESS, r.ton, r.npi)) + encode_string(r.address) for r in recipients)
    return single[:head] + bytes((len(recipients),)) + listed + single[single.index(0, head + 2) + 1 :]


def encode_multi_response(message_id: str, refused: list[tuple[Recipient, int]]) -> bytes:
    """`refused` has each recipient that was not taken, with its status."""
    entries = [
        bytes((r.ton, r.npi)) + encode_string(r.address[:_MAX_ADDRESS]) + _STATUS.pack(status) for r, status in refused
    ]
    return encode_string(message_id) + bytes((len(refused),)) + b"".join(entries)
