"""The parameters of a request to Kannel's sendsms, from its query, its headers or its XML. No I/O, no clock.

Values stay bytes, because a text may be in any charset, or binary.
"""

import encodings.aliases
import re
from codecs import unicode_escape_decode
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

from gateway.ingress.http.dialect import Problem

MAX_PARAMETERS = 100

# By the parameter's name in a query.
Fields = dict[bytes, bytes]

_IN_HEADERS = (
    b"username password from to udh smsc coding mclass mwi validity deferred priority dlr-mask dlr-url pid alt-dcs rpi "
    b"compress account binfo meta-data"
)
_HEADER_FIELDS = {b"x-kannel-" + name: name for name in _IN_HEADERS.split()}
HEADERS = (b"content-type", *_HEADER_FIELDS)
# Under <message><submit>. Of two paths for one parameter, the later wins.
_XML_FIELDS = {
    "from/user": b"username",
    "from/username": b"username",
    "from/pass": b"password",
    "from/password": b"password",
    "from/account": b"account",
    "from/binfo": b"binfo",
    "oa/number": b"from",
    "vp/delay": b"validity",
    "timing/delay": b"deferred",
    "statusrequest/dlr-mask": b"dlr-mask",
    "statusrequest/dlr-url": b"dlr-url",
    "ud": b"text",
    **{name: name.encode() for name in ("udh", "smsc", "pid", "rpi", "priority", "meta-data")},
    **{f"dcs/{name}": name.encode() for name in ("mclass", "mwi", "coding", "compress", "alt-dcs")},
}
_HEXADECIMAL = re.compile(rb"(?:[0-9a-fA-F]{2})*")
_CHARSET = re.compile(rb';\s*charset\s*=\s*"?([^\s;"]*)', re.IGNORECASE)
_SEPARATORS = re.compile(r"[^a-z0-9]")
# Python also has codecs that are no charsets, and some of those take quadratic time.
_CHARSET_CODECS = r"utf_(8|16|32).*|ascii|latin_1|iso8859.*|cp\d+|koi8.*|mac.*|gb.*|big5.*|euc.*|shift_jis|tis_620"
_CODECS = {
    _SEPARATORS.sub("", name): codec
    for alias, codec in (*encodings.aliases.aliases.items(), ("koi8u", "koi8_u"), ("windows874", "cp874"))
    if re.fullmatch(_CHARSET_CODECS, codec)
    for name in (alias, codec)
} | {"ucs2": "utf_16_le", "ucs2le": "utf_16_le", "ucs2be": "utf_16_be"}  # as glibc has them, which Kannel uses


class Rejected(Problem):
    """A failure whose `detail` is the exact body that Kannel answers with. `cause` says more, for a header."""

    def __init__(self, status: int, code: str, body: str, cause: str = "", retry_after_s: int | None = None) -> None:
        super().__init__(status, code, body, retry_after_s)
        self.cause = cause


def misformed(field: str, cause: str = "", code: str = "invalid_request") -> Rejected:
    return Rejected(400, code, f"{field} misformed, rejected", cause)


def codec_of(charset: bytes) -> str:
    """Python's name for a charset. Raises Problem."""
    if codec := _CODECS.get(_SEPARATORS.sub("", charset[:40].decode("latin-1").lower())):
        return codec
    raise misformed("Charset or body", "the charset is not known")


def fields_of_query(query: bytes) -> Fields:
    """Of a repeated parameter, the first counts. Raises Problem."""
    pairs = query.replace(b"+", b" ").split(b"&", MAX_PARAMETERS)
    if len(pairs) > MAX_PARAMETERS:
        raise Problem(400, "invalid_request", f"The query has more than {MAX_PARAMETERS} parameters.")
    fields = {}
    for pair in reversed(pairs):
        name, _, value = pair.partition(b"=")
        if 0x25 in pair:  # a percent sign, which is found faster as a number
            name, value = _unquoted(name) if 0x25 in name else name, _unquoted(value)
        fields[name] = value
    return fields


def _unquoted(value: bytes) -> bytes:
    """Leaves only broken escapes to `unquote_to_bytes`, whose loop would be the dearest step of a request."""
    try:
        return unicode_escape_decode(value.replace(b"\\", b"%5C").replace(b"%", b"\\x"))[0].encode("latin-1")
    except UnicodeDecodeError:
        return unquote_to_bytes(value)


def fields_of_headers(headers: Mapping[bytes, bytes]) -> Fields:
    """The X-Kannel-* headers, whose names are given in lower case."""
    fields = {field: value.strip() for name, value in headers.items() if (field := _HEADER_FIELDS.get(name))}
    if b"udh" in fields:
        fields[b"udh"] = _header_octets(fields[b"udh"])
    return fields


def media_type(headers: Mapping[bytes, bytes]) -> bytes:
    return headers.get(b"content-type", b"application/octet-stream").partition(b";")[0].strip().lower()


def fields_of_post(headers: Mapping[bytes, bytes], body: bytes) -> Fields:
    """Raises Problem."""
    kind = media_type(headers)
    if kind == b"text/xml":
        return _fields_of_xml(body)
    if kind in (b"text/html", b"text/vnd.wap.wml"):
        raise Rejected(415, "invalid_request", "Unsupported content-type, rejected")
    if kind not in (b"text/plain", b"application/octet-stream"):
        raise Rejected(400, "invalid_request", "Invalid content-type")
    fields = fields_of_headers(headers) | {b"text": body}
    fields.setdefault(b"coding", b"0" if kind == b"text/plain" else b"1")
    if charset := _CHARSET.search(headers.get(b"content-type", b"")):
        fields[b"charset"] = charset[1]
    elif kind == b"text/plain":
        fields[b"charset"] = b"iso-8859-1"  # the default of HTTP/1.1 as Kannel knows it (RFC 2616, 3.7.1)
    return fields


class WithoutDoctype(ElementTree.TreeBuilder):
    """Builds a tree, unless the document declares entities, which could expand without bound."""

    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise ValueError("a DOCTYPE is not taken")


def _fields_of_xml(body: bytes) -> Fields:
    """A document that cannot be read has no fields, and so no login."""
    try:
        root = ElementTree.fromstring(body, ElementTree.XMLParser(target=WithoutDoctype()))
    except (ElementTree.ParseError, ValueError, LookupError):
        return {}
    if root.tag != "message" or (submit := root.find("submit")) is None:
        return {}
    found = ((name, submit.findtext(path)) for path, name in _XML_FIELDS.items())
    fields = {name: value.strip().encode() for name, value in found if value is not None}
    if numbers := [number.text for number in submit.findall("da/number") if number.text]:
        fields[b"to"] = " ".join(numbers).encode()
    fields[b"udh"], fields[b"text"] = _header_octets(fields.get(b"udh", b"")), _unescaped(fields.get(b"text", b""))
    declared = re.match(rb"<\?xml[^>]*encoding=[\"']([\w.-]+)", body)
    return {b"coding": b"0", b"charset": declared[1] if declared else b"utf-8"} | fields


def _header_octets(value: bytes) -> bytes:
    """Outside a query, Kannel takes a user data header in hexadecimal too."""
    return bytes.fromhex(value.decode()) if _HEXADECIMAL.fullmatch(value) else _unescaped(value)


def _unescaped(value: bytes) -> bytes:
    return unquote_to_bytes(value.replace(b"+", b" "))
