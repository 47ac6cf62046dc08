"""Kannel's `smpp-tlv` groups, which name SMPP's optional parameters. No I/O."""

from collections.abc import Iterable
from typing import NamedTuple

from gateway.registry.importers.kannel.syntax import Group

_TYPES = ("integer", "nulterminated", "octetstring")
_MAX_LENGTH = 1024


class Tlv(NamedTuple):
    """One named parameter."""

    name: str
    tag: str  # in hexadecimal
    type: str
    length: int
    smsc_ids: list[str]  # the connections that carry it; all, if there are none
    constant: str | None  # as `fixed_tlvs` spells it


def read_tlvs(groups: Iterable[Group]) -> list[Tlv]:
    tlvs = []
    for group in groups:
        name, type_ = group.text("name"), (group.word("type") or "").lower()
        tag, length = group.integer("tag") or 0, group.integer("length") or 0
        smsc_ids, constant = group.items("smsc-id") or [], group.text("const")
        try:
            if not name or ":" in name or type_ not in _TYPES or not 0 < tag <= 0xFFFF or length <= 0:
                raise ValueError
            length = min(length, _MAX_LENGTH)
            fixed = None if constant is None else _spelt(constant, type_, length)
        except (ValueError, OverflowError):
            advice = "this TLV is left out: it needs a plain name, a tag, a length, a type, and any const must fit them"
            group.notes.add(group.origin, advice)
            continue
        tlvs.append(Tlv(name=name, tag=f"0x{tag:04X}", type=type_, length=length, smsc_ids=smsc_ids, constant=fixed))
    return tlvs


def _spelt(constant: str, type_: str, length: int) -> str:
    if type_ == "integer":
        return "hex:" + int(constant).to_bytes(length).hex()
    if type_ == "octetstring" and not constant.startswith("hex:"):
        return constant
    return "hex:" + constant.encode().hex() + "00" * (type_ == "nulterminated")
