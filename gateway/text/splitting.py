"""Cuts a body into what fits a 140-octet SMS, never inside a character."""

from gateway.text import east_asian, gsm
from gateway.text.alphabets import GSM, LATIN1, UCS2, alphabet_of, is_septets

MAX_SEGMENTS = 255
CONCATENATION_OCTETS = 5
# An SMSC turns ASCII or Latin-1 into GSM, where each of these takes an escape.
_TWO_SEPTETS = frozenset(b"\f^{}\\[~]|")
_LONGEST_CHARACTER = 9  # octets: in ISO-2022-JP, with the escape sequences before and after it
_TOO_MANY = f"the message needs more than {MAX_SEGMENTS} segments"


class TooLong(ValueError):
    """The body cannot be sent within the limits of SMS."""


def _fits_gsm(latin1: bytes) -> bool:
    try:
        gsm.encode(latin1.decode("latin-1"))
    except UnicodeEncodeError:
        return False
    return True


def _room(element_octets: int) -> int:
    return 140 - (element_octets + 1 if element_octets else 0)


def _end_of_segment(data: bytes, start: int, coding: int, septets: bool, element_octets: int) -> int:
    room = _room(element_octets)
    if septets:
        room = room * 8 // 7
    end = start + room
    if coding == UCS2:
        end -= room % 2
        if start < end < len(data) and 0xD8 <= data[end - 2] <= 0xDB:
            end -= 2
    elif coding == GSM:
        piece = data[start:end]
        if end < len(data) and (len(piece) - len(piece.rstrip(b"\x1b"))) % 2:
            end -= 1
    elif septets and coding <= LATIN1:
        for at in range(start, min(end, len(data))):
            room -= 2 if data[at] in _TWO_SEPTETS else 1
            if room < 0:
                return at
    return end


def fits(data: bytes, coding: int, element_octets: int = 0) -> bool:
    """Whether the body fits one SMS beside header elements of that size."""
    septets = is_septets(coding) or (coding == LATIN1 and _fits_gsm(data))
    return _end_of_segment(data, 0, alphabet_of(coding), septets, element_octets) >= len(data)


def split(
    data: bytes, coding: int, element_octets: int = 0, concatenation_octets: int = CONCATENATION_OCTETS
) -> list[bytes]:
    """`element_octets` are header elements that every segment carries, beside the concatenation element."""
    if fits(data, coding, element_octets):
        return [data]
    if len(data) > 160 * MAX_SEGMENTS:
        raise TooLong(_TOO_MANY)
    coding, room = alphabet_of(coding), _room(element_octets + concatenation_octets)
    if coding in east_asian.CODINGS and room >= _LONGEST_CHARACTER and (whole := east_asian.cut(data, coding, room)):
        if len(whole) > MAX_SEGMENTS:
            raise TooLong(_TOO_MANY)
        return whole
    septets = is_septets(coding) or (coding == LATIN1 and _fits_gsm(data))
    pieces: list[bytes] = []
    start = 0
    while start < len(data) or not pieces:  # an empty body gets here if its header alone is too long
        end = _end_of_segment(data, start, coding, septets, element_octets + concatenation_octets)
        if end <= start:
            raise TooLong("the user data header leaves no room for the message")
        if len(pieces) == MAX_SEGMENTS:
            raise TooLong(_TOO_MANY)
        pieces.append(data[start:end])
        start = end
    return pieces
