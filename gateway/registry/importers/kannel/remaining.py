"""The Kannel that remains for modems and protocols that we do not speak: its file, and its provider. No I/O."""

from collections.abc import Container, Sequence
from itertools import count
from pathlib import PurePath
from typing import Final, NamedTuple

from gateway.model.http_api import KANNEL_REPLY_QUERY
from gateway.registry.importers.draft import Values
from gateway.registry.importers.kannel.syntax import Group

FILE_NAME: Final = "the remaining Kannel's kannel.conf"

_USER = "heliograph"
_FIRST_PORT = 13100
_FILE = """\
# Kannel keeps only the connections that Heliograph does not speak.
# In get-url, put the address that `heliograph callbacks {provider}` prints.

group = core
admin-port = {ports.admin}
admin-interface = 127.0.0.1
admin-password = {password}
smsbox-port = {ports.box}
smsbox-interface = 127.0.0.1
dlr-storage = internal
{core}
group = smsbox
bearerbox-host = 127.0.0.1
sendsms-port = {ports.sendsms}
sendsms-interface = 127.0.0.1
http-request-retry = 10

group = sendsms-user
username = {user}
password = {password}
max-messages = 255
concatenation = true

group = sms-service
keyword = default
catch-all = true
max-messages = 0
get-url = "{node_url}/providers/{provider}/TOKEN/replies{query}"
"""
# The old Kannel runs beside it during a move, so each needs files of its own.
_CORE_FILES = ("log-file", "access-log", "store-file", "store-location")
_CORE_KEYS = ("log-level", "sms-resend-retry", "sms-resend-freq", "http-proxy-host", "http-proxy-port")


class Ports(NamedTuple):
    """Those of the remaining Kannel."""

    admin: int
    box: int
    sendsms: int


def free_ports(taken: Container[str]) -> Ports:
    """The old ones go to the nodes, so these are numbers that the old file does not mention."""
    free = (port for port in count(_FIRST_PORT) if str(port) not in taken)
    return Ports(admin=next(free), box=next(free), sendsms=next(free))


def remaining_provider(ports: Ports, password: str, node_url: str) -> Values:
    return {
        "kind": "kannel",
        "url": f"http://127.0.0.1:{ports.sendsms}/cgi-bin/sendsms",
        "username": _USER,
        "password": password,
        "callback_url": node_url,
        "source_format": "as-sent",  # its connections' prefixes are written for numbers as applications send them
        "destination_format": "as-sent",
    }


def remaining_file(provider: Values, ports: Ports, core: Group, kept: Sequence[Group], missing: Sequence[str]) -> str:
    """`kept` are the groups that stay as they are, and `missing` the includes that could not be read."""
    lines = [f"{key} = {core.lines[key].written}\n" for key in _CORE_KEYS if key in core]
    for key in _CORE_FILES:
        if core.peek(key) and (key != "store-location" or core.peek("store-type") in ("", "file")):
            path = core.peek(key).replace("\\", "\\\\").replace('"', '\\"')
            lines.append(f'{key} = "{path}.remaining"\n')
    text = _FILE.format(
        provider=provider["name"],
        ports=ports,
        user=_USER,
        password=provider["password"],
        core="".join(lines),
        node_url=provider["callback_url"],
        query=KANNEL_REPLY_QUERY,
    )
    for group in kept:
        group.settle()
        text += f"\ngroup = {group.kind}\n"
        # A single backslash at the end would join the next line to this one.
        for key, line in group.lines.items():
            text += f"{key} = {line.written}" + (" \n" if line.written.endswith("\\") else "\n")
    for name in missing:
        if "modem" in PurePath(name).name.lower():
            text += f'\n# The import did not find this. Include it if a modem needs it.\n#include = "{name}"\n'
    return text
