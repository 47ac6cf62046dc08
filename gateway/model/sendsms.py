"""The keys under a customer's `sendsms`: what Kannel takes from its `sendsms-user`, `smsbox` and `core` groups."""

import re
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from gateway.model.escape_codes import UrlPattern
from gateway.model.keys import Tag
from gateway.smpp import constants as c

MAX_DLR_MASK = 66  # as Kannel 1.4.5 has it


def _unified_prefix(value: str) -> str:
    groups = ["".join(group.split()) for group in value.split(";") if group.strip()]
    if not all(re.fullmatch(r"[-+0-9]{1,20}(,[-+0-9]{1,20})*,?", group) for group in groups):
        raise ValueError("write the wanted prefix and then those that it replaces, as in +358,00358,0;+,00")
    return ";".join(groups)


@lru_cache(maxsize=256)
def _replacements(unified_prefix: str) -> tuple[tuple[str, str], ...]:
    groups = [group.rstrip(",").split(",") for group in unified_prefix.split(";")]
    return tuple((prefix, "" if group[0] == "-" else group[0]) for group in groups for prefix in group)


def unified(number: str, unified_prefix: str) -> str:
    """The number with the first prefix that it has replaced by the first of that prefix's group. "-" removes it."""
    for prefix, wanted in _replacements(unified_prefix):
        if number.startswith(prefix):
            return wanted + number[len(prefix) :]
    return number


class NamedTlv(BaseModel):
    """A TLV that requests set by its name in meta-data, as one of Kannel's `smpp-tlv` groups describes it."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    tag: Tag
    type: Literal["integer", "nulterminated", "octetstring"] = "octetstring"
    length: Annotated[int, Field(ge=1, le=0xFFFF)] | None = None  # of an integer; of the others, the most

    @model_validator(mode="after")
    def _can_be_sent(self) -> "NamedTlv":
        if self.tag in (c.TLV_MESSAGE_PAYLOAD, c.TLV_SAR_REFERENCE, c.TLV_SAR_TOTAL, c.TLV_SAR_NUMBER):
            raise ValueError(f"0x{self.tag:04X} carries the message or its parts, so requests cannot set it")
        if self.type == "integer" and self.length not in (1, 2, 4):
            raise ValueError("an integer needs a length of 1, 2 or 4")
        return self

    def octets(self, value: bytes) -> bytes:
        """Raises ValueError or OverflowError."""
        if self.type == "integer":
            return int(value).to_bytes(self.length or 1)
        if self.length and len(value) > self.length:
            raise ValueError("it is too long")
        return value + b"\0" if self.type == "nulterminated" else value


class SendsmsOptions(BaseModel):
    """How one customer's requests to Kannel's `sendsms` are read and answered. No other way in uses them."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    dlr_url: UrlPattern | None = None  # of a request that names none
    dlr_mask: Annotated[int, Field(ge=0, le=MAX_DLR_MASK)] = 0  # likewise
    concatenation: bool = True  # if not, a long text goes as separate messages
    number_chars: Annotated[str, Field(pattern=r"^[ -~]{1,95}$")] = "0123456789 +-"  # that a recipient may have
    unified_prefix: Annotated[str, Field(max_length=2000), AfterValidator(_unified_prefix)] = ""
    immediate_reply: bool = False  # the answer is "Sent."
    question_marks: bool = False  # stand for what the GSM alphabet lacks, where UCS-2 would be used
    tlvs: Annotated[dict[str, NamedTlv], Field(max_length=100)] = {}
