"""The PROXY protocol's header, versions 1 and 2, by which a balancer names its client. No I/O."""

import struct
from typing import NamedTuple

from proxyprotocol import ProxyProtocolChecksumError, ProxyProtocolIncompleteError, ProxyProtocolSyntaxError
from proxyprotocol.result import is_ipv4, is_ipv6
from proxyprotocol.v1 import ProxyProtocolV1
from proxyprotocol.v2 import ProxyProtocolV2

from gateway.ingress.addresses import parse_address

MAX_HEADER_BYTES = 4096  # of version 2, with the TLVs that cloud balancers add
_MAX_V1_BYTES = 107
_V1, _V2 = b"PROXY ", b"\r\n\r\n\0\r\nQUIT\n"
_V2_FIXED_BYTES = 16  # of which the last two are the length of the rest
_UNREADABLE = (
    ValueError,
    struct.error,
    ProxyProtocolChecksumError,
    ProxyProtocolIncompleteError,
    ProxyProtocolSyntaxError,
)


class ProxyHeader(NamedTuple):
    """The start of a balancer's connection. `client` is None for the balancer's own, such as a health check."""

    length: int  # 0 if the connection begins with no header
    client: str | None


def read_proxy_header(start: bytes) -> ProxyHeader | None:
    """None if more must come before it can be told. Raises ValueError.

    No SMPP PDU, HTTP request or TLS record begins as either version does.
    """
    parser: ProxyProtocolV1 | ProxyProtocolV2
    if start.startswith(_V1):
        parser, length = ProxyProtocolV1(), start.find(b"\n", 0, _MAX_V1_BYTES) + 1
        if not length and len(start) >= _MAX_V1_BYTES:
            raise ValueError(f"its PROXY line exceeds {_MAX_V1_BYTES} bytes")
    elif start.startswith(_V2) and len(start) >= _V2_FIXED_BYTES:
        parser, length = ProxyProtocolV2(), _V2_FIXED_BYTES + int.from_bytes(start[14:16])
        if length > MAX_HEADER_BYTES:
            raise ValueError(f"its PROXY header exceeds {MAX_HEADER_BYTES} bytes")
    elif _V1.startswith(start) or _V2.startswith(start[: len(_V2)]):
        return None
    else:
        return ProxyHeader(length=0, client=None)
    if not 0 < length <= len(start):
        return None
    try:
        result = parser.unpack(start[:length])
    except _UNREADABLE:
        raise ValueError("its PROXY header is malformed") from None
    client = parse_address(str(result.source[0])) if is_ipv4(result) or is_ipv6(result) else None
    return ProxyHeader(length=length, client=None if client is None else str(client))
