"""Takes secrets and message text out of the parts of an HTTP call, for a trace. No I/O.

Each API has its own names for the text, so without `keep_text` a value is shown only if its name is known to be
harmless. Secrets are found by their names, and by the values that the caller knows.
"""

import base64
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus, unquote_plus
from xml.sax.saxutils import escape

MASK = "***"
_SECRET_NAME = re.compile(r"pass|pwd|secret|token|auth|key|sign|cookie|credential", re.IGNORECASE)
_HARMLESS_NAME = re.compile(
    r"(\w*[_-]|message|sms|account|error|num)?(s?id|ids|to|from|status|state|code|coding|type|at|segments|level)"
    r"|user(name)?|sender|recipient|charset|smsc|mclass|validity|dlr([_-]\w+)?|class|error|detail|title|partial",
    re.IGNORECASE,
)
_HARMLESS_HEADERS = frozenset({"content-type", "host", "user-agent", "accept", "retry-after", "date", "webhook-id"})
_PAIR = re.compile(r"([^&=]*)=([^&]*)|[^&]+")
_MAX_DEPTH = 20


class Masker:
    """Masks the parts of one HTTP call. `secrets` are values that must not show, however they are escaped."""

    def __init__(self, secrets: Iterable[str], *, keep_text: bool) -> None:
        spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._keep_text = keep_text

    def url(self, url: str) -> str:
        path, mark, query = self._without_secrets(url).partition("?")
        return path + mark + self._pairs(query)

    def headers(self, headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        return [(name, value if name.lower() in _HARMLESS_HEADERS else MASK) for name, value in headers]

    def body(self, body: bytes, *, is_answer: bool = False) -> bytes:
        """A body that is neither JSON nor a form is shown only with the text, or if it is an answer."""
        # Latin-1 keeps every octet, and the secrets' spellings include their UTF-8 read that way.
        text = self._without_secrets(body.decode("latin-1"))
        try:
            document = json.loads(text.encode("latin-1"))
        except (ValueError, RecursionError):
            document = None
        if isinstance(document, dict | list):
            return json.dumps(self._json("", document, 0), ensure_ascii=False).encode(errors="replace")
        if re.match(r"[\w.%\[\]-]+=", text):
            return self._pairs(text).encode("latin-1")
        # JSON that does not parse, such as a body that was cut short, may hold anything. So may a multipart form.
        shown = (self._keep_text or is_answer) and not text.lstrip().startswith(("{", "[", "--"))
        return text.encode("latin-1") if shown or not text else MASK.encode()

    def _shows(self, name: str) -> bool:
        return not _SECRET_NAME.search(name) and (self._keep_text or bool(_HARMLESS_NAME.fullmatch(name)))

    def _pairs(self, query: str) -> str:
        def mask(pair: re.Match[str]) -> str:
            name = pair[1] or ""
            # An address, such as Kannel's dlr-url, may have a query or a login of its own.
            shown = self._shows(unquote_plus(name)) and {"?", "@"}.isdisjoint(unquote_plus(pair[0]))
            return pair[0] if shown else f"{name}={MASK}".removeprefix("=")

        return _PAIR.sub(mask, query)

    def _json(self, name: str, value: Any, depth: int) -> Any:
        if depth > _MAX_DEPTH or _SECRET_NAME.search(name):
            return MASK
        if isinstance(value, dict):
            return {key: self._json(key, item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self._json(name, item, depth + 1) for item in value]
        return value if value is None or isinstance(value, bool) or self._shows(name) else MASK

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text


def _spellings(secret: str) -> list[str]:
    octets = secret.encode(errors="replace")
    return [
        secret,
        octets.decode("latin-1"),
        quote(octets),
        quote(octets, safe=""),
        quote_plus(octets),
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1].encode(errors="replace").decode("latin-1"),
        escape(secret),
        escape(secret, {'"': "&quot;", "'": "&apos;"}),
        base64.b64encode(octets).decode(),
    ]
