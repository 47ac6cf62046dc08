"""Measures how far each consumer is behind, from the offsets that the nodes commit. Raises KafkaException."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

from confluent_kafka import TopicPartition

from gateway.audit.drift import topic_settings
from gateway.audit.facts import CANARY, Backlog, Brokers, Position
from gateway.delivery.waiting import Waiting, waiting_by_customer
from gateway.kafka import clients
from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import passed_in
from gateway.kafka.topics import QUEUE_CLASSES, Topics
from gateway.model.config import Config
from gateway.runtime.clock import monotonic

Place = tuple[str, int]

_TIMEOUT_S = 10
# Kafka forgets an offset that has not been committed again for this long, and may keep its records a day longer.
_OFFSETS_KEPT_MS = 7 * 86_400_000


def _readers(topics: Topics, config: Config, customer_topics: bool) -> Iterator[tuple[str, str, str]]:
    """Each topic that is read, as (the consumer group's stage, the consumer's name in the audit, the topic)."""
    yield from (("router", "router", topic) for topic in topics.whole)
    yield from (("tracker", "tracker", topic) for topic in (*topics.whole, *topics.fragments, topics.events))
    for name in sorted(config.providers.keys() - {CANARY}):
        yield from (("connectors", f"provider/{name}", topics.provider(name, kind)) for kind in QUEUE_CLASSES)
    if config.format > 1:
        yield "customers", "delivery", topics.deliveries
    elif customer_topics:
        for name in sorted(config.customers.keys() - {CANARY}):
            yield "customers", f"customer/{name}", topics.customer(name)


def _committed(kafka: Kafka, stage: str, places: Sequence[Place]) -> dict[Place, tuple[int, int]]:
    """Each partition's committed offset, and how many records after it are finished."""
    found = kafka.committed(stage, places, _TIMEOUT_S)
    return {place: (at.offset, passed_in(at.metadata)) for place, at in found.items()}


def positions(
    kafka: Kafka, config: Config, brokers: Brokers, now_ms: int, *, customer_topics: bool = True
) -> list[Position]:
    """Every consumer's position in each of its partitions, except those that are missing or offline.

    Without `customer_topics` it skips the topics that customers have of their own in configuration format 1.
    """
    led: dict[str, list[Place]] = {}
    for p in brokers.partitions:
        if p.leader is not None:
            led.setdefault(p.topic, []).append((p.topic, p.number))
    readers = [
        (g, name, place)
        for g, name, topic in _readers(kafka.topics, config, customer_topics)
        for place in led.get(topic, ())
    ]
    committed = {
        stage: _committed(kafka, stage, [place for group, _, place in readers if group == stage])
        for stage in {group for group, _, _ in readers}
    }
    ends = kafka.offsets({place for _, _, place in readers}, "latest", _TIMEOUT_S)
    firsts = kafka.offsets([place for place, end in ends.items() if end], "earliest", _TIMEOUT_S)
    # Without a committed offset, take a consumer to have finished the records that are older than any offset kept.
    unknown = {place for group, _, place in readers if ends[place] and place not in committed[group]}
    recent = kafka.offsets(unknown, now_ms - _OFFSETS_KEPT_MS, _TIMEOUT_S)
    starts = {place: ends[place] if offset < 0 else offset for place, offset in recent.items()}
    return [
        Position(
            consumer=name,
            topic=place[0],
            partition=place[1],
            first=firsts.get(place, 0),
            offset=offset,
            end=ends[place],
            passed=passed,
        )
        for group, name, place in readers
        for offset, passed in [committed[group].get(place, (starts.get(place, 0), 0))]
    ]


def backlogs(
    kafka: Kafka, before: Sequence[Position], after: Sequence[Position], between_s: float, now_ms: int
) -> list[Backlog]:
    """Each consumer's backlog in each topic, with its rate between two readings of the positions."""
    was = {(p.consumer, p.topic, p.partition): p.finished for p in before}
    waiting = [p for p in after if p.lag]
    written = _written_at(kafka, waiting)
    settings = topic_settings(kafka, {p.topic for p in waiting})
    groups: dict[tuple[str, str], list[Position]] = {}
    for p in after:
        groups.setdefault((p.consumer, p.topic), []).append(p)
    found = []
    for (consumer, topic), group in groups.items():
        read = sum(max(0, p.finished - was.get((consumer, topic, p.partition), p.finished)) for p in group)
        oldest = min((written[p] for p in group if p in written), default=None)
        found.append(
            Backlog(
                consumer=consumer,
                topic=topic,
                rate=read / between_s,
                lag=sum(p.lag for p in group),
                oldest_s=None if oldest is None else max(0, now_ms - oldest) / 1000,
                retention_s=_retention_s(settings.get(topic, {})),
                lost=sum(max(0, p.first - p.offset) for p in group),
            )
        )
    return found


def waiting_customers(
    kafka: Kafka, config: Config, before: Mapping[str, Waiting], between_s: float, now_ms: int
) -> list[Backlog]:
    """The backlog of each customer that has receipts or replies waiting in the shared delivery topic.

    `before` is an earlier reading, for the rate. Empty in configuration format 1, where `backlogs` finds them in
    the customers' own topics.
    """
    if config.format == 1:
        return []
    topic = kafka.topics.deliveries
    retention_s = _retention_s(topic_settings(kafka, [topic])[topic])
    return [
        Backlog(
            consumer=f"customer/{name}",
            topic=topic,
            rate=max(0, waiting.finished - before.get(name, waiting).finished) / between_s,
            lag=waiting.records,
            oldest_s=max(0, now_ms - waiting.oldest_at) / 1000,
            retention_s=retention_s,
        )
        for name, waiting in waiting_by_customer(kafka).items()
        if name in config.customers and name != CANARY
    ]


def _retention_s(settings: Mapping[str, str]) -> float | None:
    """None if the topic keeps its records for ever, or the cluster does not say."""
    retention_ms = int(settings.get("retention.ms") or -1)
    return retention_ms / 1000 if retention_ms > 0 else None


def _written_at(kafka: Kafka, waiting: Sequence[Position]) -> dict[Position, int]:
    """When the broker stored each position's next record."""
    found: dict[Position, int] = {}
    extra = {"auto.offset.reset": "earliest", "max.partition.fetch.bytes": 16_384, "queued.min.messages": 1}
    left, deadline = list(waiting), monotonic() + _TIMEOUT_S
    # Router and tracker share partitions, and a consumer can be at one offset in each, hence the rounds.
    while left and monotonic() < deadline:
        turn = {(p.topic, p.partition): p for p in left}
        with closing(clients.consumer(kafka.settings, kafka.topics.group("cli"), **extra)) as consumer:
            consumer.assign([TopicPartition(*place, max(p.offset, p.first)) for place, p in turn.items()])
            while turn and monotonic() < deadline:
                record = consumer.poll(0.2)
                if record is None or record.error():
                    continue
                if p := turn.pop((record.topic() or "", record.partition() or 0), None):
                    found[p] = record.timestamp()[1]
                    consumer.pause([TopicPartition(p.topic, p.partition)])
        left = [p for p in left if p not in found]
    return found
