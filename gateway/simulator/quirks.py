"""Real carriers' ways of writing a receipt, and what they demand of a bind and a submit. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass, fields

from msgspec.structs import replace

from gateway.smpp import constants as c
from gateway.smpp.codec import Bind, ShortMessage, encode_short_message
from gateway.smpp.constants import Status
from gateway.text import gsm, udh


def _text_only(m: ShortMessage, **changes: object) -> bytes:
    return encode_short_message(replace(m, tlvs=(), **changes))


def _overrun(m: ShortMessage) -> bytes:
    body = _text_only(m)
    at = len(body) - len(m.data) - 1
    return body[:at] + bytes((len(m.data) + 20,)) + m.data


# By name: what makes the body of a deliver_sm from a conventional receipt.
RECEIPT_FORMS: dict[str, Callable[[ShortMessage], bytes]] = {
    "usual": encode_short_message,
    "ucs2": lambda m: _text_only(m, data=m.data.decode().encode("utf-16-be"), data_coding=8),
    "packed": lambda m: _text_only(m, data=gsm.pack(m.data)),
    "with-header": lambda m: _text_only(m, data=b"\5\0\3\1\1\1" + m.data, esm_class=m.esm_class | c.ESM_UDH),
    "tlv-only": lambda m: encode_short_message(replace(m, data=b"", esm_class=0)),
    "acknowledgement": lambda m: _text_only(m, esm_class=0x08),
    "unmarked": lambda m: _text_only(m, esm_class=0),
    "quoting": lambda m: _text_only(m, data=m.data.removesuffix(b"text:") + b"Order id: 4711"),
    "respelt": lambda m: _text_only(m, data=b"id:000" + m.data[3:].replace(i := m.data[3:].split()[0], i.upper(), 1)),
    "cut-tlv": lambda m: _text_only(m) + b"\x04\x27\x00",
    "overrun": _overrun,
}


@dataclass(frozen=True)
class Demands:
    """What a simulated provider refuses to do without. None demands nothing."""

    address_range: str | None = None
    interface_version: int | None = None
    source_ton: int | None = None
    source_npi: int | None = None
    destination_ton: int | None = None
    destination_npi: int | None = None
    destination_start: str | None = None  # such as + or 0, or a technical prefix
    service_type: str | None = None
    messaging_mode: int | None = None
    tlv: int | None = None

    @staticmethod
    def parse(pairs: list[str]) -> "Demands":
        """From KEY=VALUE. Raises ValueError."""
        known = {field.name: field.type for field in fields(Demands)}
        values = {}
        for key, _, value in (pair.partition("=") for pair in pairs):
            if key not in known:
                raise ValueError(f"there is no demand {key}; choose from {', '.join(known)}")
            values[key] = int(value, 0) if known[key] == int | None else value
        return Demands(**values)  # type: ignore[arg-type]

    def bind_status(self, bind: Bind) -> int:
        fits = self.address_range in (None, bind.address_range) and self.interface_version in (None, bind.version)
        return Status.OK if fits else Status.BIND_FAILED

    def submit_status(self, m: ShortMessage) -> int:
        """The statuses are those of SMPP 5.1.3."""
        checks = (
            (self.source_ton in (None, m.source_ton), 0x48),
            (self.source_npi in (None, m.source_npi), 0x49),
            (self.destination_ton in (None, m.destination_ton), 0x50),
            (self.destination_npi in (None, m.destination_npi), 0x51),
            (m.destination.startswith(self.destination_start or ""), Status.INVALID_DESTINATION),
            (self.service_type in (None, m.service_type), 0x15),
            (self.messaging_mode in (None, m.esm_class & 3), Status.INVALID_ESM_CLASS),
            (self.tlv is None or self.tlv in dict(m.tlvs), 0xC3),
        )
        return next((status for fits, status in checks if not fits), Status.OK)


def is_reported(m: ShortMessage, reports: str) -> bool:
    """Whether this submit gets a receipt from a provider that reports "all", the "first" or the "last" part."""
    place = udh.read_header(m.data)[0] if reports != "all" and m.esm_class & c.ESM_UDH else None
    return place is None or place.number == (1 if reports == "first" else place.total)
