"""Texts with {placeholders}, from which a request to a provider is made. Each value is escaped for its place."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Final, Literal
from urllib.parse import quote
from xml.sax.saxutils import escape

BodyType = Literal["json", "form", "xml", "text"]
Place = Literal["path", "header"] | BodyType
Value = str | int | bool

ACCOUNT_PLACEHOLDERS: Final = ("username", "password", "basic_auth")
MESSAGE_PLACEHOLDERS: Final = (
    "to", "to_plus", "from", "text", "hex", "base64", "udh", "coding", "unicode", "flash", "segments",
    "validity_seconds", "validity_minutes", "reference", "receipt_url", "requested",
)  # fmt: skip

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][A-Za-z0-9_]*)\}")
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Unfit(ValueError):
    """A value cannot be written in the place that a template has for it."""


def placeholders(template: str) -> list[str]:
    return _PLACEHOLDER.findall(template)


def _plain(value: Value) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _in_query(value: Value) -> str:
    return quote(_plain(value), safe="")


def _in_path(value: Value) -> str:
    if value in (".", ".."):  # a server would resolve it, even if it were percent-encoded
        raise Unfit("a path cannot hold a value that is only dots")
    return _in_query(value)


def _in_header(value: Value) -> str:
    if not re.fullmatch(r"[ -~]*", text := _plain(value)):
        raise Unfit("a header can hold only printable ASCII")
    return text


def _in_xml(value: Value) -> str:
    if _NOT_IN_XML.search(text := _plain(value)):
        raise Unfit("XML cannot hold a control character")
    # A parser would turn a bare carriage return, and any line break in an attribute, into something else.
    return escape(text, {'"': "&quot;", "'": "&apos;", "\r": "&#13;", "\n": "&#10;", "\t": "&#9;"})


def _in_json_string(value: Value) -> str:
    return json.dumps(_plain(value))[1:-1]


_ESCAPES: dict[Place, Callable[[Value], str]] = {
    "path": _in_path,
    "header": _in_header,
    "json": _in_json_string,
    "form": _in_query,
    "xml": _in_xml,
    "text": _plain,
}


class Template:
    """One text with placeholders, cut up once so that filling it is quick.

    In JSON, a placeholder outside quotes becomes a whole value: a string, a number, or true or false.
    """

    def __init__(self, text: str, place: Place) -> None:
        self._first, *rest = _PLACEHOLDER.split(text)
        self._rest: list[tuple[str, Callable[[Value], str], str]] = []
        self.names = frozenset(rest[::2])
        before = self._first
        for name, after in zip(rest[::2], rest[1::2], strict=True):
            unquoted = place == "json" and re.sub(r"\\.", "", before).count('"') % 2 == 0
            self._rest.append((name, json.dumps if unquoted else _ESCAPES[place], after))
            before += after

    def fill(self, values: Mapping[str, Value]) -> str:
        """A value is never searched for placeholders itself. Raises Unfit."""
        return self._first + "".join([write(values[name]) + after for name, write, after in self._rest])
