"""The record on `gateway-config`: the whole configuration as compressed JSON, so that no node runs on half a change.

Entries are encoded and decoded one by one. One call for all of them would hold the interpreter lock, and so a node's
event loop, for as long as it takes.
"""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from gateway.model.config import SECTIONS, Config, Entry
from gateway.model.records import Outgoing

# Marks the record that stands in for format 1 after the switch. Releases that read only format 1 ignore the key.
_SUPERSEDED = "superseded"
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Superseded(ValueError):
    """The record is the empty configuration that is published for releases that read only format 1."""


class ParsedRecord(NamedTuple):
    """A record whose entries are not decoded yet."""

    header: Config  # all but the customers, providers and routes
    sections: dict[str, msgspec.Raw]


def config_json(config: Config) -> bytes:
    fields = config.model_dump(mode="json", exclude_defaults=True, exclude=set(SECTIONS))
    for section in SECTIONS:
        if entries := getattr(config, section):
            fields[section] = {n: msgspec.Raw(e.model_dump_json(exclude_defaults=True)) for n, e in entries.items()}
    return msgspec.json.encode(fields)


def config_record(topic: str, config: Config) -> Outgoing:
    return topic, 0, zlib.compress(config_json(config)), f"config/{config.format}".encode()


def config_records(topic: str, config: Config) -> list[Outgoing]:
    """All that is written to publish a configuration.

    A node that reads only format 1 runs on the newest record that it can read. So in format 2 an empty one goes
    first: such a node then has no customer and no provider, where it would have had outdated ones.
    """
    if config.format == 1:
        return [config_record(topic, config)]
    empty = zlib.compress(msgspec.json.encode({"version": config.version, _SUPERSEDED: True}))
    return [(topic, 0, empty, b"config/1"), config_record(topic, config)]


def parse_record(value: bytes) -> ParsedRecord:
    """Raises ValueError."""
    try:
        fields = _decode_object(zlib.decompress(value))
    except (zlib.error, msgspec.MsgspecError) as error:
        raise ValueError(str(error)) from None
    if _SUPERSEDED in fields:
        raise Superseded("this record only stands in for format 1")
    sections = {section: fields.pop(section) for section in SECTIONS if section in fields}
    return ParsedRecord(header=Config.model_validate_json(msgspec.json.encode(fields)), sections=sections)


def recency(config: Config) -> tuple[int, int]:
    """Orders configurations. The format comes first, because it never goes back."""
    return config.format, config.version


def newest_first(values: Iterable[bytes]) -> list[ParsedRecord]:
    """The readable records among these. Two changes at once may have been published in the wrong order."""
    parsed = []
    for value in values:
        try:
            parsed.append(parse_record(value))
        except ValueError:
            continue
    return sorted(parsed, key=lambda record: recency(record.header), reverse=True)


class ConfigDecoder:
    """Decodes successive records. An entry that is as in the previous record comes back as the same object."""

    def __init__(self) -> None:
        self._known: dict[str, dict[str, tuple[bytes, Entry]]] = {section: {} for section in SECTIONS}

    def decode(self, record: ParsedRecord) -> Config:
        """Raises ValueError."""
        self._known = {section: self._decode_section(section, record) for section in SECTIONS}
        sections: dict[str, Any] = {
            section: {entry.name: entry for _, entry in known.values()} for section, known in self._known.items()
        }
        return record.header.model_copy(update=sections)

    def _decode_section(self, section: str, record: ParsedRecord) -> dict[str, tuple[bytes, Entry]]:
        try:
            texts = _decode_object(record.sections.get(section, b"{}"))
        except msgspec.MsgspecError as error:
            raise ValueError(str(error)) from None
        before, decoded = self._known[section], {}
        for name, raw in texts.items():
            text, known = bytes(raw), before.get(name)
            if known is None or known[0] != text:
                # Keys from a newer release are ignored, so that old nodes keep running through an upgrade.
                known = text, SECTIONS[section].model_validate_json(text, extra="ignore")
            decoded[known[1].name] = known
        return decoded


def decode_config(value: bytes) -> Config:
    """Raises ValueError."""
    return ConfigDecoder().decode(parse_record(value))
