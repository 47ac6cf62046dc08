"""The keys of a provider's entry that describe its HTTP API, with their checks."""

import json
import re
from typing import Annotated, Any, Final, Literal
from urllib.parse import urlsplit
from xml.etree import ElementTree

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gateway.model.outcomes import ErrorName
from gateway.model.templates import ACCOUNT_PLACEHOLDERS, MESSAGE_PLACEHOLDERS, BodyType, Template, placeholders

Kind = Literal["smpp", "kannel", "jasmin", "twilio", "http"]
# What a provider can be given beyond one segment of GSM text.
Feature = Literal["unicode", "long", "binary", "flash", "udh"]
Meaning = Literal["accepted", "throttled", "retry", "refused", "unanswered", "unavailable", "bad_login"]

# The query of the get-url by which a Kannel gives us its replies. It fills in the escape codes.
KANNEL_REPLY_QUERY: Final = "?from=%p&to=%P&coding=%c&udh=%u&data=%b&smsc=%i"

_PLACEHOLDERS: Final = (*MESSAGE_PLACEHOLDERS, *ACCOUNT_PLACEHOLDERS)
_OUR_HEADERS: Final = ("host", "content-length", "transfer-encoding", "connection", "accept-encoding", "upgrade")


def _template(value: str) -> str:
    if unknown := [name for name in placeholders(value) if name not in _PLACEHOLDERS]:
        raise ValueError(f"there is no placeholder {{{unknown[0]}}}; choose from {', '.join(_PLACEHOLDERS)}")
    return value


def check_address(value: str) -> str:
    """The errors never repeat the address, which may hold a token."""
    try:
        parts = urlsplit(value)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]{1,2000}", value) or parts.fragment:
        raise ValueError("write a full address that starts with https:// or http://, in ASCII, with no space or #")
    if parts.username is not None:
        raise ValueError("leave the login out of the address; it goes in username and password")
    if not re.fullmatch(r"[\w.-]{1,253}(:\d+)?|\[[0-9a-fA-F:.]+\](:\d+)?", parts.netloc):
        raise ValueError("the host must be a name or an IP address, with no placeholder")
    return _template(value)


def _callback_url(value: str) -> str:
    if re.search(r"[?%{]", check_address(value)):  # Kannel would take a % for one of its escape codes
        raise ValueError("write only where the nodes' HTTP port is reached, such as https://sms.example.com")
    return value.rstrip("/")


def _header_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,100}", value):
        raise ValueError("a header's name has letters, digits and '-'")
    if value.lower() in _OUR_HEADERS:
        raise ValueError("the gateway sets this header itself; remove it")
    return value


def _header_value(value: str) -> str:
    if not re.fullmatch(r"[ -~]{0,8000}", value):
        raise ValueError("a header needs printable ASCII, at most 8,000 characters; look for a line break")
    return _template(value)


def _expression(value: str) -> str:
    try:
        jmespath.compile(value)
    except (JMESPathError, RecursionError):
        raise ValueError(
            f"{value!r} is not a JMESPath expression, such as messages[0].id; "
            "a name with a '-' needs double quotes of its own, as in '\"message-id\"'"
        ) from None
    return value


def _pattern(value: str) -> str:
    try:
        re.compile(value)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"it is not a regular expression: {error}") from None
    return value


def _statuses(value: Any) -> Any:
    text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if not re.fullmatch(r"[2-5](\d\d|xx)(, *[2-5](\d\d|xx))*", text):
        raise ValueError("write HTTP statuses such as 200, or 4xx, or 400, 422")
    return text


Address = Annotated[str, AfterValidator(check_address)]
CallbackUrl = Annotated[str, AfterValidator(_callback_url)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderValue = Annotated[str, AfterValidator(_header_value)]
Text = Annotated[str, Field(max_length=16_000), AfterValidator(_template)]
Expression = Annotated[str, Field(max_length=1000), AfterValidator(_expression)]
Pattern = Annotated[str, Field(max_length=1000), AfterValidator(_pattern)]


class _Keys(BaseModel):
    """A group of keys within an entry. It is immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class Selector(_Keys):
    """Where a value is in what a provider sent. A plain text in the file is a `path`.

    `pattern` is searched in what `path` found, or else in the whole body, and gives its first group.
    """

    path: Expression | None = None
    pattern: Pattern | None = None

    @model_validator(mode="before")
    @classmethod
    def _plain_text_is_a_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _says_where(self) -> "Selector":
        if self.path is None and self.pattern is None:
            raise ValueError("give a path or a pattern")
        return self


class AnswerFields(_Keys):
    """Where things are in a provider's answer. Without `id`, receipts must name our {reference}."""

    id: Selector | None = None
    code: Selector | None = None  # of a failure, which the provider's `errors` can map
    segments: Selector | None = None  # that it charges for


class AnswerRule(_Keys):
    """What an answer means if it meets all of the conditions that are given."""

    status: Annotated[str, BeforeValidator(_statuses)] | None = None
    when: Expression | None = None
    pattern: Pattern | None = None
    means: Meaning
    error: ErrorName | None = None  # of a refusal


class _CallbackFields(_Keys):
    """What the descriptions of receipts and of replies share."""

    each: Expression | None = None  # finds the list, if one call brings several
    acknowledge: Annotated[str, Field(max_length=1000)] = ""  # the body that the provider expects in return


class ReceiptFields(_CallbackFields):
    """Where things are in a provider's call with a receipt."""

    id: Selector
    state: Selector
    code: Selector | None = None
    to: Selector | None = None


class ReplyFields(_CallbackFields):
    """Where things are in a provider's call with a message from a handset."""

    model_config = ConfigDict(serialize_by_alias=True)

    sender: Selector = Field(alias="from")
    to: Selector
    text: Selector


def check_body(body: str, body_type: BodyType) -> None:
    """Raises ValueError unless the body is well formed, whatever its placeholders become."""
    sample = Template(body, body_type).fill(dict.fromkeys(_PLACEHOLDERS, "a \"'<&"))
    if body_type == "json":
        try:
            json.loads(sample)
        except (ValueError, RecursionError):
            raise ValueError("body is not JSON; mend it, or set body_type to form, xml or text") from None
    elif body_type == "xml":
        if any(placeholders(section) for section in re.findall(r"<!\[CDATA\[.*?\]\]>", body, re.DOTALL)):
            raise ValueError("body has a placeholder in CDATA, where nothing can be escaped; remove the CDATA")
        try:
            ElementTree.fromstring(sample)
        except ElementTree.ParseError:
            raise ValueError("body is not well-formed XML") from None
