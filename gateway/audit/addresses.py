"""Where the audit finds the nodes and the exporters, and where the nodes find the audit."""

import socket
from ipaddress import ip_address

from gateway.local.layout import Layout, saved_layout
from gateway.runtime.settings import Settings, client_settings, split_address

_CANARY_SIMULATOR = 9  # which of the layout's simulator ports the canary's provider takes


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_here(host: str) -> bool:
    return host == socket.gethostname()


def reach(listening: str, host: str) -> str | None:
    """The address at which this host can reach a listener on `host`, or None if it is on another host's loopback."""
    interface, port = split_address(listening)
    if interface in ("0.0.0.0", "::"):
        loopback = "127.0.0.1" if interface == "0.0.0.0" else "[::1]"
        return f"{loopback if is_here(host) else host}:{port}"
    return listening if is_here(host) or not is_loopback(interface) else None


def canary_address(settings: Settings) -> str:
    """Where the nodes bind to the canary's provider."""
    layout = saved_layout(settings.home) or Layout()
    return settings.canary_address or f"127.0.0.1:{layout.simulator_port(_CANARY_SIMULATOR)}"


def is_embedded() -> bool:
    """Whether Kafka is the broker that `heliograph up` starts."""
    return "bootstrap.servers" not in client_settings("HELIOGRAPH_KAFKA_")


def exporter_urls(settings: Settings) -> list[str]:
    if settings.audit_exporters:
        # Findings quote these URLs, so any user name and password are removed.
        urls = (f"{url.scheme}://{url.host}:{url.port}{url.path or ''}" for url in settings.audit_exporters)
        return list(dict.fromkeys(urls))
    layout = saved_layout(settings.home) if is_embedded() else None
    return [f"http://127.0.0.1:{layout.broker_ports[2]}/metrics"] if layout else []
