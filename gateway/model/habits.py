"""The keys of a provider's entry that say how its carrier departs from other carriers. docs/carriers.md has each."""

import ipaddress
import re
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from gateway.model.keys import Country, CString, ErrorCode, Host, Name, Peer, StatusCode, Tag
from gateway.model.numbers import NumberFormat
from gateway.model.outcomes import ErrorName
from gateway.smpp import constants as c
from gateway.text.national import LanguageName

MAX_FIXED_TLV_OCTETS: Final = 1024
# These say what the message is, so one value for every submit would corrupt it.
_OUR_OWN_TAGS = (c.TLV_MESSAGE_PAYLOAD, c.TLV_SAR_REFERENCE, c.TLV_SAR_TOTAL, c.TLV_SAR_NUMBER)
_ON_ITS_WAY = ("accepted", "buffered", "enroute", "intermediate", "pending")
_check_host = TypeAdapter(Host).validate_python


def tlv_octets(value: str) -> bytes:
    """The octets of one of `fixed_tlvs`: hexadecimal after `hex:`, or else the text in UTF-8. Raises ValueError."""
    if not value.startswith("hex:"):
        return value.encode()
    try:
        return bytes.fromhex(value[4:])
    except ValueError:
        raise ValueError("after hex:, write two hexadecimal digits for each octet, as in hex:0A01") from None


def host_and_port(address: str) -> tuple[str, int | None]:
    """Splits one of `backup_hosts`."""
    found = re.fullmatch(r"\[(.+)\](?::([0-9]{1,5}))?", address) or re.fullmatch(r"([^:]+):([0-9]{1,5})", address)
    return (found[1], int(found[2]) if found[2] else None) if found else (address, None)


def _backup_host(value: str) -> str:
    host, port = host_and_port(value)
    try:
        _check_host(host)
    except ValueError:
        raise ValueError("write a host, or host:port, such as smsc2.example.net:2775") from None
    if port is not None and not 1 <= port <= 65535:
        raise ValueError("a port is from 1 to 65535")
    return value


def _local_address(value: str) -> str:
    try:
        return str(ipaddress.ip_address(value))
    except ValueError:
        raise ValueError("write an IP address that every node has, such as 192.0.2.10") from None


def _octet(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"0[xX][0-9a-fA-F]{1,2}|[0-9]{1,3}", value):
        return int(value, 16 if "x" in value.lower() else 10)
    return value


def _version(value: Any) -> Any:
    """Carriers' sheets write 3.4, 34 or 0x34."""
    text = f"{value:x}" if value in (0x33, 0x34, 0x50) else str(value).lower().removeprefix("0x")
    return {"33": "3.3", "34": "3.4", "50": "5.0", "5": "5.0"}.get(text, text)


def _state_word(value: Any) -> str:
    if not re.fullmatch(r"[!-~]{1,32}", str(value)):
        raise ValueError("write the word after stat:, such as NOCRED, or a message_state's number")
    return str(value).upper()


def _state_meaning(value: Any) -> Any:
    word = value.lower() if isinstance(value, str) else value
    return "sent" if word in _ON_ITS_WAY else word


def _technical_prefix(value: str) -> str:
    if not re.fullmatch(r"[0-9#*]{0,10}", value):
        raise ValueError("write up to 10 digits, which may include # and *")
    return value


Octet = Annotated[int, BeforeValidator(_octet), Field(ge=0, le=255)]
Ton = Annotated[int, BeforeValidator(_octet), Field(ge=0, le=6)]
Npi = Annotated[int, BeforeValidator(_octet), Field(ge=0, le=18)]
StateWord = Annotated[str, BeforeValidator(_state_word)]
# "sent" is the status of a message that is still on its way.
StateMeaning = Annotated[
    Literal["delivered", "undelivered", "rejected", "expired", "unknown", "sent"], BeforeValidator(_state_meaning)
]


class Habits(Peer):
    """How a carrier wants its binds and submits, and how it spells its receipts and replies."""

    # Binds
    system_type: CString = ""
    interface_version: Annotated[Literal["3.3", "3.4", "5.0"], BeforeValidator(_version)] = "3.4"
    address_range: Annotated[CString, Field(max_length=40)] = ""
    address_ton: Ton = 0
    address_npi: Npi = 0
    local_address: Annotated[str, AfterValidator(_local_address)] | None = None
    backup_hosts: Annotated[tuple[Annotated[str, AfterValidator(_backup_host)], ...], Field(max_length=8)] = ()
    tls_server_name: Host | None = None

    # Addresses. A TON or NPI of None follows the address.
    country: Country | None = None  # of the national numbers that it sends or wants
    source_format: NumberFormat = "international"
    destination_format: NumberFormat = "international"
    destination_prefix: Annotated[str, AfterValidator(_technical_prefix)] = ""
    source_ton: Ton | None = None
    source_npi: Npi | None = None
    destination_ton: Ton | None = None
    destination_npi: Npi | None = None
    source_unknown_ton: Ton | None = None  # in place of TON 0, unless `source_ton` is set
    destination_unknown_ton: Ton | None = None
    alphanumeric_ton: Ton | None = None  # for a sender that is a name, before `source_ton`
    alphanumeric_npi: Npi | None = None

    # A submit's other fields. None passes on what the customer sent.
    service_type: Annotated[CString, Field(max_length=5)] | None = None
    messaging_mode: Annotated[int, Field(ge=0, le=3)] = 0
    protocol_id: Octet | None = None
    priority_flag: Annotated[int, Field(ge=0, le=3)] | None = None
    fixed_tlvs: dict[Tag, str] = {}
    flash_coding: Annotated[Literal[0x10, 0xF0], BeforeValidator(_octet)] = 0x10  # of the flash messages that we make
    shift_tables: tuple[LanguageName, ...] = ()  # national language tables that we may send with instead of UCS-2
    validity: Literal["absolute", "relative", "omit"] = "absolute"
    retry_statuses: tuple[StatusCode, ...] = ()

    # Receipts and replies
    receipts: Literal["all", "first", "last", "none"] = "all"
    receipt_ids: Literal["same", "hex-to-decimal", "decimal-to-hex"] = "same"
    receipt_states: Annotated[dict[StateWord, StateMeaning], Field(max_length=200)] = {}
    errors: dict[ErrorCode, ErrorName] = {}
    unmarked_receipts: bool = False  # it sends receipts with the esm_class of a reply, and no TLVs
    keep_receipt_text: bool = False  # for the dialects' callbacks, which otherwise get the conventional text
    intermediate_receipts: Literal["ask", "never-ask", "final"] = "ask"
    copy_receipts_to: Name | None = None  # the customer as which the account's former gateway binds
    replies_to: Name | None = None  # the customer that gets replies to a number that nobody owns

    @model_validator(mode="after")
    def _habits_agree(self) -> Self:
        if "national" in (self.source_format, self.destination_format) and self.country is None:
            raise ValueError("national numbers need the provider's country; add it, as in country: GB")
        uses_tlvs = self.fixed_tlvs or self.tlvs or self.concatenation in ("sar", "payload")
        if self.interface_version == "3.3" and uses_tlvs:
            raise ValueError("SMPP 3.3 has no TLVs, so leave out tlvs and fixed_tlvs, and concatenate by udh or udh16")
        if taken := [tag for tag in self.fixed_tlvs if tag in _OUR_OWN_TAGS]:
            raise ValueError(f"fixed_tlvs cannot set 0x{taken[0]:04X}, which carries the message or its parts")
        if sum(4 + len(tlv_octets(value)) for value in self.fixed_tlvs.values()) > MAX_FIXED_TLV_OCTETS:
            raise ValueError(f"fixed_tlvs exceed {MAX_FIXED_TLV_OCTETS} octets")
        return self
