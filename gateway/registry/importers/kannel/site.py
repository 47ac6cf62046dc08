"""All that was read of one Kannel installation."""

import hashlib
from functools import cached_property

from gateway.registry.importers.kannel.syntax import Group, Reader
from gateway.registry.importers.kannel.tlvs import Tlv, read_tlvs
from gateway.registry.importers.notes import Notes, Origin


class Site:
    """An installation's groups, by kind. `node_url` is where others will reach the nodes' HTTP port."""

    def __init__(self, reader: Reader, notes: Notes, node_url: str) -> None:
        self.groups, self.missing, self.find = reader.groups, reader.missing, reader.find
        self.node_url, self._notes = node_url, notes
        self.core, self.smsbox = self._single("core"), self._single("smsbox")
        self.smpp_boxes = [*self.all("opensmppbox"), *self.all("smppbox")]
        self.values = {line.value for group in self.groups for line in group.lines.values()}

    def all(self, kind: str) -> list[Group]:
        return [group for group in self.groups if group.kind == kind]

    @cached_property
    def tlvs(self) -> list[Tlv]:
        return read_tlvs(self.all("smpp-tlv"))

    def new_password(self, purpose: str) -> str:
        """It is made from the old passwords, so that a second import gives the same file, and only their owner can."""
        secrets = sorted(line.value for group in self.groups for key, line in group.lines.items() if "password" in key)
        return hashlib.scrypt("\n".join(secrets).encode(), salt=purpose.encode(), n=2**10, r=8, p=1, dklen=12).hex()

    def _single(self, kind: str) -> Group:
        """An empty group if there is none. As in Kannel, a file's last one counts; of several files, the first's."""
        groups = self.all(kind)
        if not groups:
            return Group(kind=kind, origin=Origin("", 0, ""), notes=self._notes, source=0)
        chosen = [group for group in groups if group.source == groups[0].source][-1]
        for group in groups:
            for key in group.lines if group is not chosen else ():
                advice = (
                    f"only one {kind} group counts, which is that of {chosen.origin.file}, line {chosen.origin.line}"
                )
                group.note(key, advice, matters=is_restriction(key) and group.peek(key) != chosen.peek(key))
        return chosen


def is_restriction(key: str) -> bool:
    """Whether a key, by its name, may say who sends or where messages go."""
    words = (
        "allow",
        "deny",
        "denied",
        "-list",
        "blacklist",
        "whitelist",
        "prefix",
        "route",
        "forced",
        "accepted",
        "prefer",
        "sender",
    )
    return any(word in key for word in words) and not key.startswith(("admin-", "box-", "udp-"))
