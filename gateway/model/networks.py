"""The IP networks from which a customer may log in. No I/O."""

from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_interface, ip_network
from typing import Annotated

from pydantic import AfterValidator

MAX_NETWORKS = 1000  # in one list

_MAPPED_PREFIX = 96  # the bits of an IPv6 address before the IPv4 one that it holds


def _network(typed: str) -> str:
    """In CIDR notation, or as a bare address if it has only one."""
    try:
        interface = ip_interface(typed.strip()[:64])
    except ValueError:
        hint = "; for 192.0.2.* write 192.0.2.0/24" if "*" in typed else ""
        raise ValueError(
            f"{typed[:64]!r} is no IP address or network, such as 192.0.2.7 or 192.0.2.0/24{hint}"
        ) from None
    network = interface.network
    if int(interface.ip) != int(network.network_address):
        raise ValueError(f"{typed} is ambiguous; write {interface.ip} for the one address, or {network} for all")
    # A client's address is compared as IPv4 even if it came mapped.
    if isinstance(network, IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        network = IPv4Network((mapped, network.prefixlen - _MAPPED_PREFIX))
    return str(network.network_address if network.num_addresses == 1 else network)


Network = Annotated[str, AfterValidator(_network)]

_parsed = lru_cache(maxsize=50_000)(ip_network)


def is_allowed(address: IPv4Address | IPv6Address | None, allow: Sequence[str] | None, deny: Sequence[str]) -> bool:
    """The narrowest network that holds the address decides, and `deny` wins a tie.

    An address in neither list is allowed only if there is no `allow`. An unknown address never is.
    """
    if address is None:
        return False
    allowed, denied = _longest_prefix(address, allow or ()), _longest_prefix(address, deny)
    return allowed > denied or (allow is None and denied < 0)


def _longest_prefix(address: IPv4Address | IPv6Address, networks: Sequence[str]) -> int:
    return max((network.prefixlen for network in map(_parsed, networks) if address in network), default=-1)
