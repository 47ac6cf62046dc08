"""Clients' addresses: whom to believe about them, and which count as one client. No I/O."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

Networks = Sequence[IPv4Network | IPv6Network]

MAX_FORWARDED_HOPS = 16


def parse_address(text: str) -> IPv4Address | IPv6Address | None:
    """None if it is no address. An IPv4 address that is mapped into IPv6 comes back as IPv4, and a zone is dropped."""
    try:
        address = ip_address(text.partition("%")[0]) if len(text) <= 64 else None
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def is_within(text: str, networks: Networks) -> bool:
    address = parse_address(text) if networks else None
    return address is not None and any(address in network for network in networks)


def forwarded_address(header: bytes, balancer: str, trusted: Networks) -> str:
    """The client that the X-Forwarded-For header of a trusted `balancer` names.

    Each balancer appends the address of its own peer, so the header is read from its end, and only for as long as
    the writer is trusted. What a client put there itself is never reached.
    """
    client = balancer
    for hop in reversed(header.decode("latin-1").rsplit(",", MAX_FORWARDED_HOPS)):
        address = parse_address(_without_port(hop.strip()))
        if address is None:
            break
        client = str(address)
        if not any(address in network for network in trusted):
            break
    return client


def _without_port(hop: str) -> str:
    if hop.startswith("["):
        return hop[1:].partition("]")[0]
    return hop.partition(":")[0] if hop.count(":") == 1 else hop


def subscriber_of(text: str) -> str:
    """What limits by address count by: an IPv4 address, or the /64 of an IPv6 one, all of which one client has."""
    address = parse_address(text) if ":" in text else None
    if isinstance(address, IPv6Address):
        return str(IPv6Network((int(address), 64), strict=False))
    return text if address is None else str(address)
