"""The switch from configuration format 1 to 2: what holds it back, and what a cluster cannot have until then."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from gateway.kafka.blocking import Kafka
from gateway.model.config import CANARY, CONFIG_FORMAT, Config
from gateway.model.records import UNREADABLE
from gateway.registry.document import refuse
from gateway.registry.price_rules import needs_format_2

# A node counts as gone once the others have sent heartbeats for this long without it.
GONE_AFTER_MS = 60_000
# Of a time in which no node was heard, only this much counts: Kafka may have been down while the nodes ran on.
_LONGEST_GAP_MS = 3000
_DRIVER_GONE_AFTER_MS = 10_000
# A release that reads only format 1 fails on an entry with any other key.
_KEYS_IN_FORMAT_1 = {
    "customers": {
        "alphabet", "concatenation", "country", "deliver_by", "enabled", "max_binds", "max_segments", "name", "numbers",
        "packed", "password", "rate", "tlvs", "traffic_class", "webhook", "webhook_secret", "window",
    },
    "providers": {
        "account", "alphabet", "bind_type", "binds", "concatenation", "enabled", "enquire_link_seconds", "errors",
        "failover_seconds", "host", "max_resends", "max_tries", "name", "packed", "password", "port", "prices", "rate",
        "receipt_ids", "receipts", "response_seconds", "retry_statuses", "system_id", "system_type", "tls",
        "tls_ca_file", "tls_cert_file", "tlvs", "unanswered", "validity", "window",
    },
    "routes": {
        "country", "customer", "name", "prefix", "providers", "sender", "strategy", "weights",
    },
}  # fmt: skip


class _About(msgspec.Struct):
    """The part of a heartbeat's `about` that is needed here."""

    config_format: int = 1


class _Heartbeat(msgspec.Struct, tag="heartbeat/1"):
    """The part of a heartbeat that is needed here. Skipping the rest spares decoding every unit of every node."""

    node: str
    phase: str
    about: _About


class _DriverBeat(msgspec.Struct, tag="spark/1"):
    """The part of a Spark driver's heartbeat that is needed here."""

    host: str
    config_format: int = 1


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


def outdated_drivers(kafka: Kafka) -> list[str]:
    """The hosts of running Spark drivers that would drop the fields which format 2 adds to a message."""
    records = list(kafka.read(kafka.topics.spark_heartbeats, last=50))
    now_ms = max((r.timestamp()[1] for r in (*records, *kafka.read(kafka.topics.heartbeats, last=1))), default=0)
    hosts = set()
    for record in records:
        try:
            beat = msgspec.msgpack.decode(record.value() or b"", type=_DriverBeat)
        except UNREADABLE:
            continue
        if beat.config_format < CONFIG_FORMAT and now_ms - record.timestamp()[1] < _DRIVER_GONE_AFTER_MS:
            hosts.add(beat.host)
    return sorted(hosts)


def holding_back(kafka: Kafka) -> list[str]:
    """The processes of an earlier release that keep the cluster at format 1, in words."""
    nodes = [f"node {name}" for name in outdated_nodes(kafka)]
    return nodes + [f"the Spark driver on {host}" for host in outdated_drivers(kafka)]


def switched(config: Config, kafka: Kafka) -> Config:
    """The configuration in the newest format.

    Format 1 keeps no count of removed customers, but each has left its topic behind.
    """
    prefix = kafka.topics.customer("")
    known = {
        topic.removeprefix(prefix) for topic in kafka.admin.list_topics(timeout=30).topics if topic.startswith(prefix)
    }
    removed = sorted(known - config.customers.keys() - {CANARY})
    return config.model_copy(update={"format": CONFIG_FORMAT, "generations": dict.fromkeys(removed, 1)})


def check_keys(config: Config, kafka: Kafka) -> None:
    """Refuses a configuration of format 1 that uses a key which came later."""
    if config.format > 1:
        return
    problems = [
        f"{section.removesuffix('s')} {name}: {key}: this key needs every process to run this release"
        for section, known in _KEYS_IN_FORMAT_1.items()
        for name, entry in getattr(config, section).items()
        for key in entry.model_dump(exclude_defaults=True, exclude=known)
    ]
    problems += [
        f"route {name}: strategy quality needs every process to run this release"
        for name, route in config.routes.items()
        if route.strategy == "quality"
    ]
    problems += [f"{what} needs every process to run this release" for what in needs_format_2(config)]
    if problems:
        refuse([f"Upgrade {', '.join(holding_back(kafka)) or 'every node'} first.", *problems])
