"""The keys under a customer's `sendsms`: what Kannel takes from its `sendsms-user`, `smsbox` and `core` groups."""

import re
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from gateway.model.escape_codes import UrlPattern

MAX_DLR_MASK = 255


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


class SendsmsOptions(BaseModel):
    """How one customer's requests to Kannel's `sendsms` are read and answered. No other way in uses them."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    dlr_url: UrlPattern | None = None  # of a request that names none
    dlr_mask: Annotated[int, Field(ge=0, le=MAX_DLR_MASK)] = 0  # likewise
    concatenation: bool = True  # if not, a long text goes as separate messages
    number_chars: Annotated[str, Field(pattern=r"^[ -~]{1,95}$")] = "0123456789 +-"  # that a recipient may have
    unified_prefix: Annotated[str, Field(max_length=2000), AfterValidator(_unified_prefix)] = ""
    immediate_reply: bool = False  # the answer is "Sent."
