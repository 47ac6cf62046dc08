"""Cuts a stored message into the short messages that one peer expects."""

from collections.abc import Sequence
from typing import NamedTuple

from gateway.smpp import constants as c
from gateway.smpp.codec import Tlvs
from gateway.text import alphabets, gsm, splitting, udh


class Style(NamedTuple):
    """How a peer wants messages encoded and concatenated. It is stored in checkpoints."""

    alphabet: int = alphabets.GSM
    concatenation: str = "udh"
    packed: bool = False


class Segment(NamedTuple):
    """The user data of one short message, and the TLVs that go with it."""

    data: bytes
    has_header: bool = False
    tlvs: Tlvs = ()


def render(
    parts: Sequence[tuple[bytes, bytes]], coding: int, message_class: int, style: Style, reference: int
) -> tuple[int, list[Segment]]:
    """`parts` are (header elements, data). Returns data_coding and the segments. Raises TooLong."""
    # The class bits leave room for GSM, 8-bit and UCS-2 only.
    target = style.alphabet if message_class == alphabets.NO_CLASS else alphabets.GSM
    data, new_coding = alphabets.transcode(b"".join([data for _, data in parts]), coding, target)
    elements = next((elements for elements, _ in parts if elements), b"")
    overhead = splitting.CONCATENATION_OCTETS + (style.concatenation == "udh16")
    if style.concatenation == "payload":
        pieces = [(elements, data)]
    elif (
        # Header elements may refer to positions in their own part, so keep the sender's split if we can.
        elements
        and len(parts) > 1
        and new_coding == coding
        and all(splitting.fits(data, coding, len(own) + overhead) for own, data in parts)
    ):
        pieces = list(parts)
    else:
        pieces = [(elements, piece) for piece in splitting.split(data, new_coding, len(elements), overhead)]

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
        if style.packed and new_coding == alphabets.GSM:
            piece = gsm.pack(piece, len(header))
        segments.append(Segment(header + piece, bool(header), tlvs))
    return alphabets.write_data_coding(new_coding, message_class, target), segments
