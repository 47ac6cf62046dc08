"""Keeps a callback address, which any customer can choose, away from the operator's own networks."""

import re
import socket
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from urllib.parse import urlsplit

from gateway.model.keys import check_url

Networks = Sequence[IPv4Network | IPv6Network]

_NAT64 = IPv6Network("64:ff9b::/96")
_ORIGIN = re.compile(r"https?://[\w.:-]{1,260}(?=[/?#]|\Z)", re.ASCII)
_SURELY_SHORT = 1000
REFUSAL = "a callback may not reach a private, loopback or link-local address"


def is_permitted(host: str, allowed: Networks) -> bool:
    """`host` is the literal address that a socket is about to connect to."""
    try:
        address = ip_address(host)
    except ValueError:
        return False
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[12:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    if any(address in network for network in allowed):
        return True
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)


def check_callback(url: str, allowed: Networks) -> None:
    """Raises ValueError for what can be told without DNS. A name is checked again at each connection."""
    host = (urlsplit(check_url(url)).hostname or "").rstrip(".")
    if host == "localhost" or host.endswith(".localhost"):
        host = "127.0.0.1"
    elif ":" not in host:
        try:
            host = socket.inet_ntoa(socket.inet_aton(host))  # also 0x7f.1 and 2130706433
        except OSError:
            return
    if not is_permitted(host, allowed):
        raise ValueError(REFUSAL)


def remembering_check(allowed: Networks) -> Callable[[str], None]:
    """As `check_callback`. Each message may have an address of its own, but they share a few hosts."""
    check_origin = lru_cache(maxsize=4096)(partial(check_callback, allowed=allowed))

    def check(url: str) -> None:
        if len(url) <= _SURELY_SHORT and (origin := _ORIGIN.match(url)):
            check_origin(origin[0])
        else:
            check_callback(url, allowed)

    return check
