"""The arguments of a request to Jasmin's API: where they are read from, and their syntax. No I/O, no clock.

Values stay octets, since `content` may be in any coding. Every function raises Problem, in Jasmin's own words.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec

from gateway.ingress.http.dialect import Problem

Arguments = dict[str, bytes]
# By name: the pattern that a value must match, if there is one. The order is that in which Jasmin finds faults.
Syntax = Mapping[str, re.Pattern[bytes] | None]

MAX_ARGUMENTS = 50
_MAX_QUOTED = 200  # characters of a name or value that an error repeats


def _syntax(patterns: dict[str, bytes]) -> Syntax:
    return {name: re.compile(pattern, re.DOTALL) if pattern else None for name, pattern in patterns.items()}


SEND = _syntax(
    {
        "to": rb"\+?[0-9]{1,20}",
        "from": rb"[ -~]{0,20}",
        "coding": rb"[0-9]|10|13|14",
        "username": rb".+",
        "password": rb".+",
        "priority": rb"[0-3]",
        "sdt": rb"[0-9]{15}[-+R]",
        "validity-period": rb"[0-9]{1,9}",
        "dlr": rb"yes|no",
        "dlr-url": rb"https?://[ -~]*",
        "dlr-level": rb"[1-3]",
        "dlr-method": rb"(?i)get|post",
        "tags": rb"[-a-zA-Z0-9,]*",
        "content": b"",
        "hex-content": b"",
        "custom_tlvs": b"",
    }
)
RATE: Syntax = {name: pattern for name, pattern in SEND.items() if not name.startswith(("dlr", "sdt", "custom"))}
BALANCE: Syntax = {name: SEND[name] for name in ("username", "password")}
_MANDATORY = ("to", "username", "password")
_PART_NAME = re.compile(rb'[; ]name="?([^";\r\n]*)', re.IGNORECASE)


def invalid(detail: str) -> Problem:
    return Problem(400, "invalid_request", detail)


def invalid_value(name: str, value: bytes) -> Problem:
    return invalid(f"Argument [{name}] has an invalid value: [{value[:_MAX_QUOTED].decode(errors='replace')}].")


def read_arguments(query: bytes, content_type: bytes, body: bytes) -> Arguments:
    """Of a repeated name the first counts, and the query comes before a form. A JSON body overrides the query."""
    kind = content_type.partition(b";")[0].strip().lower()
    pairs = list(_form_pairs(query))
    if body and kind == b"multipart/form-data":
        pairs += _multipart_pairs(content_type, body)
    elif body and kind != b"application/json":
        pairs += _form_pairs(body)
    arguments = {name.decode(errors="replace"): value for name, value in reversed(pairs)}
    if body and kind == b"application/json":
        try:
            arguments |= from_json(msgspec.json.decode(body, type=dict[str, Any]))
        except (ValueError, RecursionError) as error:
            raise invalid(f"The body must be a JSON object: {error}") from None
    return arguments


def from_json(values: Mapping[str, Any]) -> Arguments:
    """A string stands for its UTF-8, and anything else for its JSON. A null is left out."""
    _check_count(len(values))
    return {
        name: value.encode() if isinstance(value, str) else msgspec.json.encode(value)
        for name, value in values.items()
        if value is not None
    }


def check_arguments(arguments: Arguments, syntax: Syntax, mandatory: tuple[str, ...] = _MANDATORY) -> None:
    if not arguments and syntax is BALANCE:
        raise invalid("Mandatory arguments not found, please refer to the HTTPAPI specifications.")
    if unknown := arguments.keys() - syntax.keys():
        raise invalid(f"Argument [{min(unknown)[:_MAX_QUOTED]}] is unknown.")
    for name, pattern in syntax.items():
        if name not in arguments:
            if name in mandatory:
                raise invalid(f"Mandatory argument [{name}] is not found.")
        elif pattern and not pattern.fullmatch(arguments[name]):
            raise invalid_value(name, arguments[name])
    if "content" in arguments and "hex-content" in arguments:
        raise invalid("content and hex-content cannot be used both in same request.")
    if syntax is SEND and "content" not in arguments and "hex-content" not in arguments:
        raise invalid("content or hex-content not present.")


def _check_count(count: int) -> None:
    if count > MAX_ARGUMENTS:
        raise invalid(f"The request has more than {MAX_ARGUMENTS} arguments.")


def _form_pairs(encoded: bytes) -> Iterator[tuple[bytes, bytes]]:
    _check_count(encoded.count(b"&") + 1)
    for field in encoded.replace(b"+", b" ").split(b"&"):
        name, equals, value = field.partition(b"=")
        if equals:
            yield unquote_to_bytes(name), unquote_to_bytes(value)


def _multipart_pairs(content_type: bytes, body: bytes) -> Iterator[tuple[bytes, bytes]]:
    """PHP's curl posts an array this way. The email package would take too long over a stranger's nested parts."""
    boundary = content_type.partition(b"boundary=")[2].partition(b";")[0].strip(b'" ')
    parts = (b"\r\n" + body).split(b"\r\n--" + boundary, MAX_ARGUMENTS + 2)[1:-1]
    _check_count(len(parts))
    for part in parts:
        head, _, value = part.partition(b"\r\n\r\n")
        if name := _PART_NAME.search(head):
            yield name[1], value
