"""Kannel's escape codes, such as %p and %a, in the address of a callback or the text of an answer. No I/O, no clock."""

import re
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated
from urllib.parse import quote_plus, unquote_plus, urlsplit

from msgspec import Struct
from pydantic import AfterValidator

from gateway.model.keys import check_url

UNSET = -1  # how Kannel prints a number that a message does not have
# A pattern may repeat a code, and a reply may be long. Values beyond this many characters in all are left out.
MAX_EXPANDED = 200_000

_CODE = re.compile(r"(%#[^#]*#[^#]*#|%.)", re.DOTALL)
_DOT_SEGMENT = re.compile(r"(?<=/)\.\.?(?=/|$)")
_CHARSETS = {UNSET: "UTF-8", 0: "UTF-8", 1: "8-BIT", 2: "UTF-16BE"}


class Values(Struct, kw_only=True, gc=False):
    """What the codes stand for in one reply or receipt. The comments name the codes."""

    handset: str  # %p, %q: a reply's sender, or a receipt's recipient
    own_address: str  # %P, %Q: a reply's destination, or the sender of a receipt's message
    text: bytes  # %A and %b whole; %a, %k, %s, %S and %r by words. UTF-8 for coding 0, and else the octets as they came
    at_ms: int  # %t, %T
    id: str = ""  # %I: a message's id, which is spelt as a UUID
    service: str = ""  # %n
    provider: str = ""  # %i
    provider_id: str = ""  # %F
    coding: int = UNSET  # %c: 0 for text, 1 for binary, 2 for UCS-2
    charset: str = ""  # %C; by default it follows `coding`
    data_coding: int = 0  # %O
    udh: bytes = b""  # %u, with its length octet
    message_class: int = UNSET  # %m
    waiting: int = UNSET  # %M
    billing: str = ""  # %B
    account: str = ""  # %o
    meta_data: str = ""  # %D, and one item of it for %#group#name#
    report: int = UNSET  # %d
    report_url: str = ""  # %R


def as_uuid(id_: str) -> str:
    """A message's id in the shape of Kannel's. Without its dashes it is the id again, if that was hexadecimal."""
    try:
        return str(uuid.UUID(id_))
    except ValueError:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, id_))


def meta_data_group(meta_data: str, group: str) -> dict[str, bytes]:
    """One group's items of Kannel's meta-data, which is written ?group?name=value&name=value?group?..."""
    pieces = meta_data.split("?")
    items = [
        item
        for name, body in zip(pieces[1::2], pieces[2::2], strict=False)
        if name == group
        for item in body.split("&")
    ]
    pairs = (item.partition("=") for item in items if item)
    return {unquote_plus(name): unquote_plus(value, "latin-1").encode("latin-1", "replace") for name, _, value in pairs}


def url_encoded(value: str | bytes) -> str:
    return quote_plus(value, safe="!*'()")


def _with_plus(number: str) -> str:
    return "+" + number[2:] if number.startswith("00") else number


_SIMPLE: dict[str, Callable[[Values], str | bytes | int]] = {
    "%p": lambda v: v.handset,
    "%P": lambda v: v.own_address,
    "%q": lambda v: _with_plus(v.handset),
    "%Q": lambda v: _with_plus(v.own_address),
    "%A": lambda v: v.text,
    "%b": lambda v: v.text,
    "%T": lambda v: v.at_ms // 1000,
    "%I": lambda v: v.id and as_uuid(v.id),
    "%n": lambda v: v.service,
    "%i": lambda v: v.provider,
    "%F": lambda v: v.provider_id,
    "%c": lambda v: v.coding,
    "%C": lambda v: v.charset or _CHARSETS[v.coding],
    "%O": lambda v: f"{v.data_coding:02}",
    "%u": lambda v: v.udh,
    "%m": lambda v: v.message_class,
    "%M": lambda v: v.waiting,
    "%B": lambda v: v.billing,
    "%o": lambda v: v.account,
    "%D": lambda v: v.meta_data,
    "%d": lambda v: v.report,
    "%R": lambda v: v.report_url,
    "%f": lambda _: "",  # the service centre's number, which only a modem knows
    "%v": lambda _: "",
    "%V": lambda _: "",
}


@lru_cache(maxsize=1024)
def _pieces(pattern: str) -> list[str]:
    """Literal text at the even places, and codes at the odd ones."""
    return _CODE.split(pattern)


def _fill(pattern: str, values: Values, spell: Callable[[str | bytes], str]) -> list[str]:
    pieces, words, next_word, room = _pieces(pattern).copy(), values.text.split(), 1, MAX_EXPANDED
    for at in range(1, len(pieces), 2):
        code = pieces[at]
        if room <= 0:
            filled = ""
        elif simple := _SIMPLE.get(code):
            value = simple(values)
            filled = str(value) if isinstance(value, int) else spell(value)
        elif code in ("%a", "%k", "%r"):
            filled = spell(b" ".join(words if code == "%a" else words[:1] if code == "%k" else words[next_word:]))
        elif code in ("%s", "%S"):
            word, next_word = b"".join(words[next_word : next_word + 1]), next_word + 1
            filled = spell(word if code == "%s" else word.replace(b"*", b"~"))
        elif code == "%t":
            filled = spell(f"{datetime.fromtimestamp(values.at_ms // 1000, UTC):%Y-%m-%d %H:%M:%S}").replace("%3A", ":")
        elif len(code) > 2:
            _, group, name, _ = code.split("#")
            filled = spell(meta_data_group(values.meta_data, group).get(name, b""))
        else:
            filled = "%" if code == "%%" else code  # such as the beginning of %20
        pieces[at], room = filled, room - len(filled)
    return pieces


def expand_url(pattern: str, values: Values) -> str:
    """Every value is percent-encoded, so none can add a parameter. Nor can one climb the path, as ".." would."""
    path, mark, query = "".join(_fill(pattern, values, url_encoded)).partition("?")
    if "/." in path and not _DOT_SEGMENT.search(pattern.partition("?")[0]):
        path = _DOT_SEGMENT.sub("_", path)
    return path + mark + query


def expand_text(pattern: str, values: Values) -> str:
    """For a text that goes to a handset, in which values stand as they are. Give `values.text` in UTF-8."""
    return "".join(_fill(pattern, values, lambda v: v if isinstance(v, str) else v.decode(errors="replace")))


def check_url_pattern(pattern: str) -> str:
    """Raises ValueError. A code in the host would let a handset or a provider choose whom we call."""
    if "%" in urlsplit(pattern).netloc:
        raise ValueError("an escape code may stand in the path or the query, and not in the host")
    return check_url(pattern)


UrlPattern = Annotated[str, AfterValidator(check_url_pattern)]
