"""Judges Kafka: its topics, partitions, brokers and exporters."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from gateway.audit.facts import Brokers, Drift, Partition, Scrape
from gateway.audit.findings import BrokerLoad, Finding, Rates, Severity
from gateway.audit.wording import count, some

# A broker's load is uneven if it differs from the mean by this factor, and by this many partitions.
SKEW, SKEW_PARTITIONS = 1.5, 5

# Any other value of these can lose acknowledged messages, or stop the cluster.
_VITAL = ("topic", "cleanup.policy", "message.timestamp.type", "unclean.leader.election.enable", "retention.bytes")
# A lower value of these can, and a higher one cannot.
_NEVER_LESS = ("partitions", "retention.ms", "min.insync.replicas", "max.message.bytes")
_REASSIGN = "Move replicas with Kafka's kafka-reassign-partitions tool."


def _is_dangerous(drift: Drift) -> bool:
    if drift.setting in _NEVER_LESS:
        return 0 <= int(drift.found) < int(drift.expected)  # -1 means no limit
    return drift.setting in _VITAL


def check_drift(drifts: Sequence[Drift]) -> Iterator[Finding]:
    alike: dict[tuple[str, bool], list[Drift]] = {}
    for drift in drifts:
        alike.setdefault((drift.setting, _is_dangerous(drift)), []).append(drift)
    for (setting, dangerous), group in alike.items():
        action = "Run the provision_topics DAG, and find out who changed it."
        if setting == "replicas":
            action = _REASSIGN
        elif setting == "partitions" and not dangerous:
            action = "Nodes ignore the extra partitions, so make sure that nothing else writes to them."
        severity: Severity = "critical" if dangerous else "warning"
        yield Finding(
            severity, "topics", f"Topic drift: {some(group)}.", action, subject=group[0].topic * (len(group) == 1)
        )


def check_partitions(brokers: Brokers) -> Iterator[Finding]:
    def say(partitions: list[Partition], state: str) -> str:
        return f"{count(len(partitions), 'partition')} {state}: {some(partitions)}."

    absent = sorted({replica for p in brokers.partitions for replica in p.replicas} - brokers.racks.keys())
    action = f"Start broker {some(absent)}." if absent else "Check the lagging brokers' disks, network and logs."
    short = [p for p in brokers.partitions if p.leader is not None and len(p.in_sync) < len(p.replicas)]
    closed = [p for p in short if len(p.replicas) >= 3 and len(p.in_sync) < 2]
    if offline := [p for p in brokers.partitions if p.leader is None]:
        yield Finding("critical", "partitions", say(offline, "offline"), action)
    if closed:
        yield Finding("critical", "partitions", say(closed, "with too few replicas in sync to take writes"), action)
    if short := [p for p in short if p not in closed]:
        yield Finding("warning", "partitions", say(short, "under-replicated"), action)


def check_racks(brokers: Brokers) -> Iterator[Finding]:
    racks = brokers.racks
    if len(racks.keys() | {replica for p in brokers.partitions for replica in p.replicas}) == 1:
        summary = "There is one broker, so nothing is replicated."
        yield Finding("info", "racks", summary, "For production, run three brokers in three racks.")
    elif unplaced := sorted(broker for broker, rack in racks.items() if rack is None):
        yield Finding("warning", "racks", f"Broker {some(unplaced)} names no rack.", "Set broker.rack on each.")
    elif len(racks) > 1 and len(set(racks.values())) == 1:
        yield Finding("warning", "racks", "All brokers are in one rack.", "Spread them over three racks or zones.")
    else:
        known = [p for p in brokers.partitions if racks.keys() >= set(p.replicas)]
        possible = len(set(racks.values()))
        if crowded := [p for p in known if len({racks[r] for r in p.replicas}) < min(len(p.replicas), possible)]:
            summary = f"{count(len(crowded), 'partition')} with replicas that share a rack: {some(crowded)}."
            yield Finding("warning", "racks", summary, _REASSIGN)


def broker_loads(brokers: Brokers) -> list[BrokerLoad]:
    held = Counter(replica for p in brokers.partitions for replica in p.replicas)
    led = Counter(p.leader for p in brokers.partitions)
    return [BrokerLoad(id_, rack, held[id_], led[id_]) for id_, rack in sorted(brokers.racks.items())]


def check_balance(loads: Sequence[BrokerLoad]) -> Iterator[Finding]:
    elect = "Run Kafka's kafka-leader-election tool with the election type preferred."
    for what, action in (("partitions", _REASSIGN), ("leaders", elect)):
        counts = {load.id: getattr(load, what) for load in loads}
        mean = sum(counts.values()) / max(1, len(counts))
        most, least = max(counts.values(), default=0), min(counts.values(), default=0)
        if most >= max(SKEW * mean, mean + SKEW_PARTITIONS) or least <= min(mean / SKEW, mean - SKEW_PARTITIONS):
            spread = some(f"broker {id_} has {n}" for id_, n in sorted(counts.items(), key=lambda item: -item[1]))
            yield Finding("warning", "balance", f"The {what} are spread unevenly: {spread}.", action)


def leader_changes(before: Mapping[str, int], after: Mapping[str, int]) -> int:
    """The elections between two results of `leader_epochs`. A re-created topic's epochs restart at zero."""
    return sum(max(0, epochs - before.get(topic, 0)) for topic, epochs in after.items())


def check_leaders(changes: int) -> Iterator[Finding]:
    if changes:
        summary = f"{count(changes, 'leader change')} since the last audit."
        action = "Expected after a broker's restart. Otherwise look for pauses or lost sessions in the brokers' logs."
        yield Finding("warning", "leaders", summary, action)


def check_exporters(scrapes: Sequence[Scrape], brokers: int) -> Iterator[Finding]:
    action = "Run Prometheus's JMX exporter on each broker, and list their URLs in HELIOGRAPH_AUDIT_EXPORTERS."
    for scrape in scrapes:
        if scrape.problem:
            summary = f"The JMX exporter at {scrape.url} is missing ({scrape.problem}), so its rates are unknown."
            yield Finding("warning", "exporter", summary, action, subject=scrape.url)
    if len(scrapes) < brokers:
        summary = f"A JMX exporter is missing for {brokers - len(scrapes)} of {count(brokers, 'broker')}."
        yield Finding("warning", "exporter", summary, action)


def traffic(before: Sequence[Scrape], after: Sequence[Scrape]) -> dict[str, Rates]:
    """The rates between two scrapes, by topic, with the total under "". Empty if no exporter answered twice."""
    sums: dict[str, dict[str, float]] = {}
    for first, second in zip(before, after, strict=True):
        for (topic, name), total in second.totals.items() if first.totals else ():
            # A counter appears with its topic's first record, and resets when its broker restarts.
            grown = max(0, total - first.totals.get((topic, name), 0))
            if grown or not topic:
                rates = sums.setdefault(topic, {})
                rates[name] = rates.get(name, 0) + grown / (second.at - first.at)
    return {topic: Rates(**{name: round(r, 1) for name, r in rates.items()}) for topic, rates in sorted(sums.items())}
