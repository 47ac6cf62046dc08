"""Finds the fields in a receipt whose text is coded or wrapped like any message. No I/O, no clock."""

import re
from collections.abc import Iterator

from gateway.smpp import constants as c
from gateway.smpp.codec import ShortMessage
from gateway.smpp.constants import PeerError
from gateway.smpp.receipts import MAX_TEXT, read_fields
from gateway.text import gsm, udh

_PLAIN_START = re.compile(rb"[ -~\r\n\t]{8}")
# Where the GSM alphabet departs from ASCII within ids and names, and no ASCII text has the same octet.
_GSM_ONLY = re.compile(r"[\x02\x11]|\x1b[\x14()/<=>@]")


def receipt_fields(m: ShortMessage, *, cut: bool = False) -> dict[str, str]:
    """The fields of its text. Carriers mislabel receipts, so the octets decide the coding, and not data_coding."""
    data, header_octets = m.data, 0
    if m.esm_class & c.ESM_UDH:
        try:
            place, _, header_octets = udh.read_header(data)
        except PeerError:
            place = None  # the flag was copied from the message, and the text has no header
        if place and place.number > 1 and not _begins_a_receipt(data[header_octets:], header_octets):
            return {}
    for text in _readings(data[header_octets : header_octets + 2 * MAX_TEXT + 4], header_octets):
        fields = read_fields(text, cut=cut)
        if "id" in fields or "stat" in fields:
            return fields
    # A text's first letter may pass for the length of a header that it does not have.
    return read_fields(data.decode("latin-1"), cut=cut) if header_octets and _PLAIN_START.match(data) else {}


def _begins_a_receipt(data: bytes, header_octets: int) -> bool:
    """Tells a receipt that repeats its message's header from the later part of a receipt, which quotes the sender."""
    return any(text[:3].lower() == "id:" for text in _readings(data[:16], header_octets))


def _readings(data: bytes, header_octets: int) -> Iterator[str]:
    """The likeliest first, because a sender can choose words whose octets spell fields in another coding."""
    if not _PLAIN_START.match(data):
        if data[:2] == b"\xfe\xff" or data[:3:2] == b"\0\0":
            yield data[: len(data) & ~1].decode("utf-16-be", "replace").removeprefix("\ufeff")
        elif data[:2] == b"\xff\xfe" or data[1:4:2] == b"\0\0":
            yield data[: len(data) & ~1].decode("utf-16-le", "replace").removeprefix("\ufeff")
        else:
            yield _from_septets(gsm.unpack(data, header_octets))
    yield _from_septets(data.removeprefix(b"\xef\xbb\xbf"))


def _from_septets(data: bytes) -> str:
    if 0x02 not in data and 0x11 not in data and gsm.ESCAPE not in data:  # far quicker than the pattern
        return data.decode("latin-1")
    return _GSM_ONLY.sub(lambda found: gsm.decode(found[0].encode()), data.decode("latin-1"))
