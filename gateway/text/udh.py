"""User data headers (TS 23.040, 9.2.3.24)."""

from collections.abc import Iterator

from msgspec import Struct

from gateway.smpp.constants import PeerError, Status

_CONCATENATION_8, _CONCATENATION_16 = 0x00, 0x08
_SIZES = {_CONCATENATION_8: 3, _CONCATENATION_16: 4}


class Concatenation(Struct, frozen=True, array_like=True, gc=False):
    """A part's place in a multipart message.

    The reference is a string, so that assembly need know nothing of SMPP's ways to write one.
    """

    reference: str
    total: int
    number: int


def read_header(data: bytes) -> tuple[Concatenation | None, bytes, int]:
    """Returns the concatenation element, all other elements, and the header's length in octets."""
    if not data or data[0] >= len(data):
        raise PeerError(Status.INVALID_ESM_CLASS, "the user data header is longer than the message")
    end = data[0] + 1
    found, others, at = None, b"", 1
    while at < end:
        if at + 2 > end or at + 2 + data[at + 1] > end:
            raise PeerError(Status.INVALID_ESM_CLASS, "an element runs past the end of the user data header")
        kind, size = data[at], data[at + 1]
        element = data[at : at + 2 + size]
        at += 2 + size
        if kind not in _SIZES:
            others += element
        elif size == _SIZES[kind]:
            found = Concatenation(element[2:-2].hex(), element[-2], element[-1])
        else:
            raise PeerError(Status.INVALID_ESM_CLASS, "the concatenation element has the wrong length")
    return found, others, end


def each_element(elements: bytes) -> Iterator[bytes]:
    """Each of the elements that `read_header` gave, with its identifier and length."""
    at = 0
    while at + 2 <= len(elements):
        end = at + 2 + elements[at + 1]
        yield elements[at:end]
        at = end


def concatenation_element(reference: int, total: int, number: int, *, wide: bool) -> bytes:
    if wide:
        return bytes((_CONCATENATION_16, 4, reference >> 8 & 0xFF, reference & 0xFF, total, number))
    return bytes((_CONCATENATION_8, 3, reference & 0xFF, total, number))


def write_header(elements: bytes) -> bytes:
    return bytes((len(elements),)) + elements if elements else b""
