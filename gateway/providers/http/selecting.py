"""Finds values in what a provider sent, by JMESPath or by a pattern. Nothing here raises for any input. No I/O."""

import re
from typing import Any

import jmespath
import msgspec

from gateway.model.http_api import Selector
from gateway.providers.http.incoming import BadCallback, as_text, read_form

# JMESPath lets Python's own errors through when a comparison or a function meets unexpected values.
_UNEXPECTED = (ValueError, TypeError, ArithmeticError, RecursionError)
_decode_json = msgspec.json.Decoder().decode


def text_of(body: bytes) -> str:
    return as_text(body).removeprefix("\ufeff")


def document_of(body: bytes) -> Any:
    """JSON as it is, and anything else as a form. The content type is not asked, as providers often get it wrong."""
    try:
        return _decode_json(text_of(body))
    except (ValueError, RecursionError):
        pass
    try:
        return {name: as_text(value) for name, value in read_form(body.strip())}
    except BadCallback:
        return {}


def search(expression: str, document: Any) -> Any:
    try:
        return jmespath.search(expression, document)
    except _UNEXPECTED:
        return None


def is_true(expression: str, document: Any) -> bool:
    """As JMESPath has it, so 0 is true."""
    found = search(expression, document)
    return found is not None and found is not False and found not in ("", [], {})


def select(selector: Selector | None, document: Any, text: str) -> str | None:
    """None if it is absent, or is no single value. `text` is what a pattern with no path is searched in."""
    if selector is None:
        return None
    if selector.path is not None:
        found = search(selector.path, document)
        if not isinstance(found, str | int | float):
            return None
        text = str(found).lower() if isinstance(found, bool) else str(found)
    if selector.pattern is None:
        return text
    match = re.search(selector.pattern, text)
    return match and match[1 if match.re.groups else 0]


def count_of(value: Any) -> int:
    """A number of segments that can be believed, or 0."""
    return int(str(value)) if re.fullmatch(r"[0-9]{1,3}", str(value)) and int(str(value)) <= 255 else 0
