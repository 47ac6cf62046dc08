"""The types of configuration keys, with their checks, and what all entries of the configuration have in common."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import phonenumbers
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from gateway.text.alphabets import AlphabetName


def _name(value: str) -> str:
    # Names become parts of topic names, in which Kafka treats "." and "_" alike.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", value):
        raise ValueError("use letters, digits, '-' and '_' only, at most 64, starting with a letter or digit")
    return value


def check_digits(value: str) -> str:
    digits = re.sub(r"[\s().-]", "", value).removeprefix("+")
    if not re.fullmatch(r"[0-9]{1,20}", digits) or digits == "00":
        raise ValueError(f"{value!r} is not a number or prefix; write digits, such as 44")
    return digits.removeprefix("00")


def check_country(value: str) -> str:
    if value.upper() not in phonenumbers.SUPPORTED_REGIONS:
        hint = "the United Kingdom is GB" if value.upper() == "UK" else "such as GB or DE"
        raise ValueError(f"{value!r} is not a two-letter ISO 3166 country code; {hint}")
    return value.upper()


def check_url(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or len(value) > 2000:
        raise ValueError("write a full address that starts with https:// or http://")
    if parts.username is not None:
        raise ValueError("leave credentials out of the address; check the webhook's signature instead")
    return value


def _host(value: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,253}|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*", value):
        raise ValueError("write a host name or IP address alone; the port has its own key")
    return value


def _c_string(value: str) -> str:
    if not re.fullmatch(r"[ -~]{0,64}", value):
        raise ValueError("SMPP needs printable ASCII here, at most 64 characters")
    return value


def _hex_or_decimal(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"0[xX][0-9a-fA-F]+", value):
        return int(value, 16)
    if isinstance(value, str) and not re.fullmatch(r"0|[1-9][0-9]*", value):
        raise ValueError(f"write hexadecimal as 0x{value}, or decimal without leading zeros")
    return value


def _without_separators(value: Any) -> Any:
    """1,000 and 1 000 are a thousand. 1.000 would be read as one, which it is not in every country."""
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"[0-9]{1,3}(\.[0-9]{3})+", value.strip()):
        raise ValueError(f"{value} could be a thousand times more or less than you mean; write it without the point")
    return re.sub(r"\D", "", value) if re.fullmatch(r"[1-9][0-9]{0,2}([,'\s][0-9]{3})+", value.strip()) else value


def _error_code(value: str) -> str:
    """A receipt's err: value, or a submit's status in the one spelling that connectors look up."""
    return f"0x{int(value, 16):02X}" if re.fullmatch(r"0[xX][0-9a-fA-F]+", value) else value


Name = Annotated[str, AfterValidator(_name)]
Digits = Annotated[str, AfterValidator(check_digits)]
Country = Annotated[str, AfterValidator(check_country)]
CString = Annotated[str, AfterValidator(_c_string)]
Prefix = Annotated[str, AfterValidator(lambda value: value and check_digits(value))]
Host = Annotated[str, AfterValidator(_host)]
Url = Annotated[str, AfterValidator(check_url)]
ErrorCode = Annotated[str, AfterValidator(_error_code)]
Secret = Annotated[str, Field(min_length=1, repr=False)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(_without_separators)]
Seconds = Annotated[float, Field(gt=0, le=3600)]
Tag = Annotated[int, BeforeValidator(_hex_or_decimal), Field(ge=1, le=0xFFFF)]
StatusCode = Annotated[int, BeforeValidator(_hex_or_decimal), Field(ge=1, le=0xFFFFFFFF)]
ConcatenationName = Literal["udh", "udh16", "sar", "payload"]


class Entry(BaseModel):
    """A customer, provider or route. It is immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    name: Name


class Peer(Entry):
    """The settings that customers and providers share."""

    password: Secret
    enabled: bool = True
    rate: Positive | None = None
    window: Annotated[int, Field(ge=1, le=1000)] = 10
    alphabet: AlphabetName = "gsm"
    packed: bool = False
    concatenation: ConcatenationName = "udh"
    tlvs: tuple[Tag, ...] = ()
