"""Finds the nodes that keep a cluster at configuration format 1."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from gateway.kafka.blocking import Kafka
from gateway.model.config import CONFIG_FORMAT

# A node counts as gone once the others have sent heartbeats for this long without it.
GONE_AFTER_MS = 60_000
# Of a time in which no node was heard, only this much counts: Kafka may have been down while the nodes ran on.
_LONGEST_GAP_MS = 3000


class _About(msgspec.Struct):
    """The part of a heartbeat's `about` that is needed here."""

    config_format: int = 1


class _Heartbeat(msgspec.Struct, tag="heartbeat/1"):
    """The part of a heartbeat that is needed here. Skipping the rest spares decoding every unit of every node."""

    node: str
    phase: str
    about: _About


class Census(NamedTuple):
    """What a run of heartbeats tells about the nodes' releases."""

    outdated: list[str]  # nodes that may be running, and cannot read the newest format
    is_complete: bool  # earlier heartbeats would add none


def take_census(records: Sequence[tuple[int, bytes]]) -> Census:
    """`records` are the last of `heart-beats`, oldest first, each with the broker's time."""
    latest: dict[str, _Heartbeat] = {}
    heard_for_ms, later_ms = 0, records[-1][0] if records else 0
    for at_ms, value in reversed(records):
        try:
            beat = msgspec.msgpack.decode(value, type=_Heartbeat)
        except (ValueError, msgspec.MsgspecError):
            continue
        heard_for_ms, later_ms = heard_for_ms + min(later_ms - at_ms, _LONGEST_GAP_MS), at_ms
        if heard_for_ms > GONE_AFTER_MS:
            break
        latest.setdefault(beat.node, beat)
    outdated = [n for n, beat in latest.items() if beat.phase != "left" and beat.about.config_format < CONFIG_FORMAT]
    return Census(outdated=sorted(outdated), is_complete=heard_for_ms > GONE_AFTER_MS)


def outdated_nodes(kafka: Kafka) -> list[str]:
    """Nodes that may be running and cannot read the newest format; if there are any, not necessarily all."""
    count = 500
    while True:
        records = [(r.timestamp()[1], r.value() or b"") for r in kafka.read(kafka.topics.heartbeats, last=count)]
        census = take_census(records)
        if census.outdated or census.is_complete or len(records) < count:
            return census.outdated
        count *= 4
