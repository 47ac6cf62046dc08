"""Cuts a stored message into the short messages that one peer expects."""

from collections.abc import Sequence
from typing import NamedTuple

from gateway.smpp import constants as c
from gateway.smpp.codec import Tlvs
from gateway.text import alphabets, gsm, shifting, splitting, udh

Parts = Sequence[tuple[bytes, bytes]]  # (header elements, data)


class Style(NamedTuple):
    """How a peer wants messages encoded and concatenated. It is stored in checkpoints.

    It can gain no field, as older nodes refuse a longer one.
    """

    alphabet: int = alphabets.GSM
    concatenation: str = "udh"
    packed: bool = False


class Segment(NamedTuple):
    """The user data of one short message, and the TLVs that go with it."""

    data: bytes
    has_header: bool = False
    tlvs: Tlvs = ()


def _keeps_cuts(parts: Parts, coding: int, style: Style) -> bool:
    """Header elements may refer to their own part alone, so the sender's cuts are kept if each part fits."""
    overhead = _concatenation_octets(style)
    return (
        len(parts) > 1
        and style.concatenation != "payload"
        and all(splitting.fits(data, coding, len(elements) + overhead) for elements, data in parts)
    )


def _concatenation_octets(style: Style) -> int:
    return splitting.CONCATENATION_OCTETS + (style.concatenation == "udh16")


def _for_alphabet(parts: Parts, coding: int, target: int, style: Style) -> tuple[Parts, int]:
    """The parts and their coding, for a peer whose default alphabet is `target`. A new coding joins them into one."""
    if coding not in (alphabets.GSM, alphabets.ASCII, alphabets.LATIN1):
        return parts, coding
    if coding == target:
        if not _first_elements(parts):
            return parts, coding  # most traffic
        tables = {shifting.tables_of(elements) for elements, _ in parts}
        if tables == {gsm.DEFAULT_TABLES}:
            return parts, coding
        # The sender's national tables stay, unless they differ between parts that must be cut anew. With another
        # alphabet they go, as the SMSC would leave them on a text that it has turned into GSM's default tables.
        if coding == alphabets.GSM and (len(tables) == 1 or _keeps_cuts(parts, coding, style)):
            return parts, coding
    if (text := shifting.decode_parts(parts, coding)) is None:
        return parts, coding
    data, coding = alphabets.encode(text, target)
    return [(shifting.without_tables(_first_elements(parts)), data)], coding


def _in_national_tables(parts: Parts, style: Style, shift_tables: Sequence[str]) -> tuple[Parts, int]:
    """UCS-2 parts as GSM text in national tables, if that is possible and takes no more segments."""
    if not _first_elements(parts):
        text = shifting.decode_parts(parts, alphabets.UCS2) or ""
        if shifted := shifting.encode(text, shift_tables, _concatenation_octets(style)):
            return [shifted], alphabets.GSM
    return parts, alphabets.UCS2


def _first_elements(parts: Parts) -> bytes:
    for elements, _ in parts:
        if elements:
            return elements
    return b""


def _cut(parts: Parts, coding: int, style: Style) -> Parts:
    elements = _first_elements(parts)
    if elements and _keeps_cuts(parts, coding, style):
        return parts
    data = b"".join([data for _, data in parts])
    if style.concatenation == "payload":
        return [(elements, data)]
    return [(elements, piece) for piece in splitting.split(data, coding, len(elements), _concatenation_octets(style))]


def render(
    parts: Parts,
    coding: int,
    message_class: int,
    style: Style,
    reference: int,
    *,
    class_group: int = 0,
    shift_tables: Sequence[str] = (),
) -> tuple[int, list[Segment]]:
    """Returns data_coding and the segments. Raises TooLong.

    `class_group` is the spelling of a message class. `shift_tables` names the languages whose national tables may be
    used instead of UCS-2; they need a peer whose alphabet is GSM.
    """
    # The class bits leave room for GSM, 8-bit and UCS-2 only.
    target = style.alphabet if message_class == alphabets.NO_CLASS else alphabets.GSM
    parts, coding = _for_alphabet(parts, coding, target, style)
    if shift_tables and coding == alphabets.UCS2 and style.alphabet == alphabets.GSM:
        parts, coding = _in_national_tables(parts, style, shift_tables)
    pieces = _cut(parts, coding, style)
    packs = style.packed and alphabets.alphabet_of(coding) == alphabets.GSM and all(d.isascii() for _, d in pieces)

    segments = []
    for number, (elements, piece) in enumerate(pieces, 1):
        tlvs: Tlvs = ()
        if len(pieces) > 1 and style.concatenation == "sar":
            tlvs = (
                (c.TLV_SAR_REFERENCE, (reference & 0xFFFF).to_bytes(2)),
                (c.TLV_SAR_TOTAL, bytes((len(pieces),))),
                (c.TLV_SAR_NUMBER, bytes((number,))),
            )
        elif len(pieces) > 1:
            wide = style.concatenation == "udh16"
            elements = udh.concatenation_element(reference, len(pieces), number, wide=wide) + elements
        header = udh.write_header(elements)
        if packs:
            piece = gsm.pack(piece, len(header))
        segments.append(Segment(header + piece, bool(header), tlvs))
    return alphabets.write_data_coding(coding, message_class, target, class_group), segments
