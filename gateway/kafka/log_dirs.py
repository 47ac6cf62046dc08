"""Asks a broker how full its disks are, by DescribeLogDirs version 4 (KIP-827, Kafka 3.3).

librdkafka does not have this request, so it is made on a socket of its own, in plain text or TLS but without SASL.
Replace this module when the client gains it.
"""

import io
import socket
import ssl
import struct
from collections.abc import Mapping
from typing import NamedTuple

_TIMEOUT_S = 2
_MAX_ANSWER_BYTES = 100_000
_CLIENT_ID = b"heliograph"
# The API's key and version, a correlation id and the client's id; no tags; an empty list of topics; no tags.
_REQUEST = struct.pack(">hhih", 35, 4, 1, len(_CLIENT_ID)) + _CLIENT_ID + b"\x00\x01\x00"


class LogDir(NamedTuple):
    """One of a broker's log directories, and the bytes of its file system."""

    path: str
    total: int
    free: int


class NotKnown(Exception):
    """A broker's disks cannot be measured. The text says why."""


def describe_log_dirs(host: str, port: int, settings: Mapping[str, str]) -> list[LogDir]:
    """`settings` are the Kafka client's. Blocks, and raises NotKnown."""
    protocol = settings.get("security.protocol", "plaintext").lower()
    if protocol not in ("plaintext", "ssl"):
        raise NotKnown("it needs SASL")
    try:
        with socket.create_connection((host, port), _TIMEOUT_S) as plain:
            link = _tls(settings).wrap_socket(plain, server_hostname=host) if protocol == "ssl" else plain
            with link, link.makefile("rb") as stream:
                link.sendall(len(_REQUEST).to_bytes(4) + _REQUEST)
                answer = stream.read(min(_MAX_ANSWER_BYTES, int.from_bytes(stream.read(4))))
    except OSError as error:
        raise NotKnown(str(error)) from None
    return read_answer(answer)


def read_answer(answer: bytes) -> list[LogDir]:
    """Leaves out a directory that is offline, or whose size the broker does not know. Raises NotKnown."""
    stream, found = io.BytesIO(answer), []
    try:
        stream.read(4)  # the correlation id
        _skip_tags(stream)
        if error := struct.unpack(">ih", stream.read(6))[1]:
            raise NotKnown(f"it answers with error {error}; the request needs Describe on the cluster")
        for _ in range(_varint(stream) - 1):
            (error,) = struct.unpack(">h", stream.read(2))
            path = stream.read(_varint(stream) - 1).decode(errors="replace")
            if _varint(stream) > 1:
                raise NotKnown("it lists topics that were not asked for")
            total, free = struct.unpack(">qq", stream.read(16))
            _skip_tags(stream)
            if not error and total > 0 and free >= 0:
                found.append(LogDir(path=path, total=total, free=free))
    except (struct.error, OverflowError):
        raise NotKnown("it does not answer DescribeLogDirs version 4") from None
    return found


def _varint(stream: io.BytesIO) -> int:
    value = shift = 0
    while True:
        octet: int = struct.unpack("B", stream.read(1))[0]
        value, shift = value | (octet & 0x7F) << shift, shift + 7
        if octet < 0x80:
            return value


def _skip_tags(stream: io.BytesIO) -> None:
    for _ in range(_varint(stream)):
        _varint(stream)
        stream.read(_varint(stream))


def _tls(settings: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=settings.get("ssl.ca.pem"))
    if location := settings.get("ssl.ca.location"):
        try:
            context.load_verify_locations(cafile=location)
        except OSError:
            context.load_verify_locations(capath=location)
    context.check_hostname = settings.get("ssl.endpoint.identification.algorithm") != "none"
    if certificate := settings.get("ssl.certificate.location"):
        # With no password at all, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(certificate, settings.get("ssl.key.location"), settings.get("ssl.key.password", ""))
    return context
