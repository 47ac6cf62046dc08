"""What a balancer says of its client is an address, or is refused with a ValueError."""

from ipaddress import ip_address, ip_network

from gateway.ingress.addresses import forwarded_address, subscriber_of
from gateway.ingress.proxy_header import read_proxy_header

_V2 = b"\r\n\r\n\0\r\nQUIT\n"
SEEDS = [
    b"PROXY TCP4 192.0.2.7 192.0.2.1 50000 2775\r\nGET",
    b"PROXY TCP6 fe80::7%a 2001:db8::1 1 2\r\n",
    _V2 + b"\x21\x11\0\x13" + bytes(range(12)) + b"\x03\0\x04abcd",
    _V2 + b"\x21\x21\0\x2f" + bytes(36) + b"\x20\0\x08\x01\0\0\0\0\x21\0\0",
    _V2 + b"\x21\x31\0\xd8" + bytes(216),
    _V2 + b"\x20\0\0\0",
    b"198.51.100.1, [2001:db8::7]:443, 10.0.0.2:80",
]


def run(data):
    assert subscriber_of(str(ip_address(forwarded_address(data, "10.0.0.1", [ip_network("10.0.0.0/8")]))))
    try:
        header = read_proxy_header(data)
    except ValueError:
        return
    assert header is None or (header.length <= len(data) and ip_address(header.client or "::"))
