"""What an importer tells the operator beside the file: what is not carried over, and what the nodes need."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple
from urllib.parse import urlsplit

_INTERNAL_SUFFIXES = (".local", ".localdomain", ".lan", ".internal", ".intranet", ".corp", ".home", ".svc")


class Origin(NamedTuple):
    """Where a key stands in what was read. It holds no value, as that may be a password."""

    file: str
    line: int
    key: str


class Note(NamedTuple):
    """One key that is not carried over, or not exactly."""

    origin: Origin
    advice: str
    matters: bool  # it changes who may send, or where messages go


class Notes:
    """Collects the notes of one import, and writes them out."""

    def __init__(self) -> None:
        self._notes: dict[Note, None] = {}
        self._settings: dict[str, list[str]] = {}
        self._networks: dict[IPv4Network | IPv6Network, None] = {}
        self._internal_names: dict[str, None] = {}
        self._remarks: dict[str, None] = {}

    @property
    def listed(self) -> list[Note]:
        """In the order of the lines, with the files in the order in which they first had a note."""
        files = {file: place for place, file in enumerate(dict.fromkeys(note.origin.file for note in self._notes))}
        return sorted(self._notes, key=lambda note: (files[note.origin.file], note.origin.line))

    def add(self, origin: Origin, advice: str, *, matters: bool = False) -> None:
        """`advice` says what becomes of the key, and what to do. It must quote no secret."""
        self._notes[Note(origin=origin, advice=advice, matters=matters)] = None

    def remark(self, text: str) -> None:
        """Something to know or do that belongs to no one line."""
        self._remarks[text] = None

    def setting(self, name: str, value: str) -> None:
        """A variable that the nodes need. Several values of one are joined by commas."""
        if value not in (values := self._settings.setdefault(name, [])):
            values.append(value)

    def calls(self, url: str) -> None:
        """Notes an address that will have to pass the callback guard. No name is looked up."""
        try:
            host = (urlsplit(url).hostname or "").rstrip(".")
        except ValueError:
            return
        try:
            self.calls_network("127.0.0.1" if host == "localhost" else host)
        except ValueError:
            if host and ("." not in host or host.endswith(_INTERNAL_SUFFIXES)):
                self._internal_names[host] = None

    def calls_network(self, network: str) -> None:
        """Like `calls`, for a network whose applications name their own callbacks. Raises ValueError."""
        if (parsed := ip_network(network, strict=False)).is_private or not parsed.is_global:
            self._networks[parsed] = None

    def report(self) -> list[str]:
        """The lines for standard error. They may hold control characters from the input."""
        spelt = [(n.matters, f"{n.origin.file}, line {n.origin.line}: {n.origin.key}: {n.advice}") for n in self.listed]
        marked = (text for matters, text in spelt if matters)
        lines = _paragraph("Check these, which may change who may send or where messages go:", marked, mark="!")
        lines += _paragraph("Not carried over, or not exactly:", (text for matters, text in spelt if not matters))
        lines += _paragraph("Set on every node:", (f"{k}={','.join(v)}" for k, v in self._settings.items()))
        lines += _paragraph(
            "Callbacks to private networks are refused unless every node allows them:", self._allowances()
        )
        lines += _paragraph("Also:", self._remarks)
        return lines[1:] or ["Everything was carried over."]

    def _allowances(self) -> list[str]:
        lines = [f"HELIOGRAPH_CALLBACK_NETWORKS={','.join(map(str, self._networks))}"] if self._networks else []
        if self._internal_names:
            lines.append(
                f"Add the networks of these hosts to HELIOGRAPH_CALLBACK_NETWORKS: {', '.join(self._internal_names)}"
            )
        return lines


def _paragraph(heading: str, items: Iterable[str], mark: str = " ") -> list[str]:
    body = [f"{mark} {item}" for item in items]
    return ["", heading, *body] if body else []
