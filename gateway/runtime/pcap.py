"""Writes traced frames as a capture file that Wireshark opens.

The packets are made up around the frames, as TLS and masking rule out copying the real ones. A server's port is
written as its protocol's standard one, so that Wireshark decodes it with no set-up.
"""

from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import BinaryIO

import dpkt

from gateway.model.traces import Address, Frame

_STANDARD_PORTS = {"smpp": 2775, "http": 80}
_SEGMENT_BYTES = 60_000  # an IP packet holds 65,535 at most
# For an end whose address is not known, such as a host that we call by name (RFC 5737).
_SOME_CLIENT, _SOME_SERVER = IPv4Address("192.0.2.1"), IPv4Address("192.0.2.2")


class PcapWriter:
    """A capture file in the making. Each pair of addresses is one TCP connection."""

    def __init__(self, file: BinaryIO) -> None:
        self._writer = dpkt.pcap.Writer(file, snaplen=262_144)
        self._written: dict[tuple[Address, Address, bool], int] = {}  # octets, by connection and direction

    def write(self, frame: Frame) -> None:
        for at in range(0, len(frame.data), _SEGMENT_BYTES):
            self._writer.writepkt(self._packet(frame, frame.data[at : at + _SEGMENT_BYTES]), frame.at_us / 1e6)

    def _packet(self, frame: Frame, data: bytes) -> bytes:
        this_way, other_way = ((frame.client, frame.server, way) for way in (frame.from_client, not frame.from_client))
        before = self._written.get(this_way, 0)
        self._written[this_way] = before + len(data)
        ends = [
            (_address(frame.client[0], _SOME_CLIENT), frame.client[1]),
            (_address(frame.server[0], _SOME_SERVER), _STANDARD_PORTS[frame.protocol]),
        ]
        (source, source_port), (destination, destination_port) = ends if frame.from_client else ends[::-1]
        segment = dpkt.tcp.TCP(
            sport=source_port,
            dport=destination_port,
            seq=1 + before,
            ack=1 + self._written.get(other_way, 0),
            flags=dpkt.tcp.TH_ACK | dpkt.tcp.TH_PUSH,
            data=data,
        )
        if source.version == destination.version == 4:
            packet = dpkt.ip.IP(src=source.packed, dst=destination.packed, p=dpkt.ip.IP_PROTO_TCP, data=segment)
            return bytes(dpkt.ethernet.Ethernet(type=dpkt.ethernet.ETH_TYPE_IP, data=packet))
        packet = dpkt.ip6.IP6(
            src=_as_v6(source), dst=_as_v6(destination), nxt=dpkt.ip.IP_PROTO_TCP, plen=len(segment), hlim=64
        )
        packet.data = segment
        return bytes(dpkt.ethernet.Ethernet(type=dpkt.ethernet.ETH_TYPE_IP6, data=packet))


def _address(host: str, otherwise: IPv4Address) -> IPv4Address | IPv6Address:
    try:
        return ip_address(host)
    except ValueError:
        return otherwise


def _as_v6(address: IPv4Address | IPv6Address) -> bytes:
    return (address if address.version == 6 else IPv6Address(f"::ffff:{address}")).packed
