"""Every topic's name, partition count and settings, and the code that creates them."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewPartitions, NewTopic

from gateway.kafka.clients import MAX_RECORD_BYTES
from gateway.model.config import Config
from gateway.model.erasures import LATE_RECORDS_MS
from gateway.model.errors import OperatorError
from gateway.runtime.clock import wait_for

RETENTION_MS = 7 * 86_400_000
SEGMENT_MS = 86_400_000  # a record can outlast its retention by this much, as Kafka deletes whole segments
ERASURES_KEPT_MS = RETENTION_MS + LATE_RECORDS_MS
# "held" takes messages that wait for a provider that is down, out of the way of those that can go elsewhere.
QUEUE_CLASSES = ("priority", "normal", "bulk", "held")
# The partitions of a customer's queue.
BY_SMPP, BY_WEBHOOK = 0, 1

_TRAFFIC = {
    "cleanup.policy": "delete",
    "retention.ms": RETENTION_MS,
    "retention.bytes": -1,
    "segment.ms": SEGMENT_MS,
    "message.timestamp.type": "LogAppendTime",
}
_SIGNALS = _TRAFFIC | {"retention.ms": 3_600_000, "segment.ms": 600_000}
# Small segments, because the active one is never compacted and a starting node reads all of it.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.bytes": 2 * MAX_RECORD_BYTES,
    "segment.ms": 600_000,
    "min.cleanable.dirty.ratio": 0.1,
    "delete.retention.ms": 3_600_000,
}
# It is also read as a queue, which goes by the broker's time. What has left is removed even if little else changes.
_SCHEDULE = _COMPACTED | {"message.timestamp.type": "LogAppendTime", "max.compaction.lag.ms": 86_400_000}
# Kafka's controller refuses a request that makes over 10,000 metadata records. A topic makes one for each partition,
# and about ten for itself and its settings. Smaller requests also keep the controller free for other work.
_RECORDS_PER_REQUEST = 2000
_RECORDS_PER_TOPIC = 10

# What an operator's overrides may not change, and why.
_FIXED = {
    "cleanup.policy": "some topics must be compacted, and others must not",
    "message.timestamp.type": "assembly and recovery go by the broker's time",
    "retention.ms": "a message must expire, with a report, before Kafka deletes it",
}
_MIN_RECORD_BYTES = 2**20


@dataclass(frozen=True)
class TopicSpec:
    """A topic as it should be. `overrides` win over every setting of ours, and None leaves one to the brokers."""

    name: str
    partitions: int
    settings: dict[str, object]
    overrides: Mapping[str, object] = field(default_factory=dict)


def _check_overrides(overrides: Mapping[str, object]) -> None:
    for name, why in _FIXED.items():
        if name in overrides:
            raise OperatorError(f"HELIOGRAPH_TOPIC_SETTINGS cannot change {name}: {why}.")
    most = overrides.get("max.message.bytes")
    if most is not None and not (str(most).isdecimal() and int(str(most)) >= _MIN_RECORD_BYTES):
        raise OperatorError(f"In HELIOGRAPH_TOPIC_SETTINGS, max.message.bytes must be {_MIN_RECORD_BYTES} or more.")


class Topics:
    """The names and specifications of one cluster's topics, which all begin with `prefix`.

    `overrides` are the operator's topic settings. Raises OperatorError for one that the guarantees cannot do without.
    """

    def __init__(self, prefix: str = "", overrides: Mapping[str, object] | None = None) -> None:
        self._overrides = overrides or {}
        _check_overrides(self._overrides)
        self.prefix = prefix
        self.parts = prefix + "customer-incoming-message-parts"
        self.messages = prefix + "customer-incoming-messages"
        self.keyed_messages = prefix + "customer-incoming-keyed-messages"
        self.accounts = prefix + "customer-accounts"
        self.entries = prefix + "account-entries"
        self.reply_parts = prefix + "supplier-incoming-message-parts"
        self.replies = prefix + "supplier-incoming-messages"
        self.events = prefix + "message-events"
        self.deliveries = prefix + "customer-deliveries"
        self.relay = prefix + "customer-delivery-relay"
        self.heartbeats = prefix + "heart-beats"
        self.deployment = prefix + "supplier-connection-deployment"
        self.spark_heartbeats = prefix + "spark-heart-beats"
        self.traces = prefix + "gateway-traces"
        self.config = prefix + "gateway-config"
        self.prices = prefix + "gateway-prices"
        self.checkpoints = prefix + "queue-checkpoints"
        self.scheduled = prefix + "scheduled-messages"
        self.stops = prefix + "message-stops"
        self.opt_outs = prefix + "opt-outs"
        self.answer_counts = prefix + "answer-counts"
        self.erasures = prefix + "erasures"
        self.observations = prefix + "quality-observations"
        self.picture = prefix + "quality-picture"
        self.quality_state = prefix + "quality-state"
        self.dead_letters = prefix + "dead-letters"
        self.whole = (self.messages, self.keyed_messages, self.replies, self.accounts)
        self.fragments = (self.parts, self.reply_parts)

    def provider(self, name: str, queue_class: str) -> str:
        return f"{self.prefix}supplier-outgoing.{name}.{queue_class}"

    def customer(self, name: str) -> str:
        return f"{self.prefix}customer-outgoing.{name}"

    def group(self, stage: str) -> str:
        return f"{self.prefix}heliograph-{stage}"

    def _spec(self, name: str, partitions: int, settings: dict[str, object]) -> TopicSpec:
        return TopicSpec(name=name, partitions=partitions, settings=settings, overrides=self._overrides)

    def prices_spec(self) -> TopicSpec:
        return self._spec(self.prices, 1, _COMPACTED)

    def erasures_spec(self) -> TopicSpec:
        return self._spec(self.erasures, 1, _TRAFFIC | {"retention.ms": ERASURES_KEPT_MS})

    def shared(self, partitions: int) -> list[TopicSpec]:
        return [
            *(self._spec(name, partitions, _TRAFFIC) for name in (*self.whole, *self.fragments, self.events)),
            *(self._spec(name, partitions, _TRAFFIC) for name in (self.deliveries, self.entries)),
            *(self._spec(name, 1, _SIGNALS) for name in (self.relay, self.traces, self.answer_counts)),
            *(self._spec(name, 1, _SIGNALS) for name in (self.heartbeats, self.deployment, self.spark_heartbeats)),
            *(self._spec(name, 1, _COMPACTED) for name in (self.config, self.checkpoints, self.dead_letters)),
            # A node that was cut off for hours must still find the tombstone of each START.
            self._spec(self.opt_outs, 1, _COMPACTED | {"delete.retention.ms": RETENTION_MS}),
            self._spec(self.observations, 1, _SIGNALS),
            *(self._spec(name, 1, _COMPACTED) for name in (self.picture, self.quality_state)),
            self.prices_spec(),
            self.erasures_spec(),
            self._spec(self.scheduled, partitions, _SCHEDULE),
            self._spec(self.stops, 1, _COMPACTED),
        ]

    def needed(self, config: Config) -> list[TopicSpec]:
        return [
            *self.shared(config.partitions),
            *(self._spec(self.customer(name), 2, _TRAFFIC) for name in config.customers if config.format == 1),
            *(
                self._spec(self.provider(name, queue_class), config.queue_partitions[name], _TRAFFIC)
                for name in config.providers
                for queue_class in QUEUE_CLASSES
            ),
        ]


def new_topic(spec: TopicSpec, brokers: int) -> NewTopic:
    replicas = min(brokers, 3)
    settings = spec.settings | {
        "min.insync.replicas": 2 if replicas == 3 else 1,
        "unclean.leader.election.enable": "false",
        "max.message.bytes": MAX_RECORD_BYTES,
    }
    config = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in {**settings, **spec.overrides}.items()
        if value is not None
    }
    return NewTopic(spec.name, spec.partitions, replicas, config=config)


def ensure(admin: AdminClient, specs: list[TopicSpec], *, grow: bool = True) -> None:
    """Creates what is missing, and returns once it can be written to. Never removes anything."""
    metadata = admin.list_topics(timeout=30)
    have = {name: len(topic.partitions) for name, topic in metadata.topics.items()}
    missing = [spec for spec in specs if spec.name not in have]
    short = [spec for spec in specs if grow and have.get(spec.name, spec.partitions) < spec.partitions]
    for batch in in_batches(missing):
        _await(admin.create_topics([new_topic(spec, len(metadata.brokers)) for spec in batch], request_timeout=120))
    for batch in in_batches(short):
        _await(admin.create_partitions([NewPartitions(spec.name, spec.partitions) for spec in batch]))
    if missing or short:
        _await_leaders(admin, missing + short)


def ensure_shared(admin: AdminClient, names: Topics, partitions: int) -> None:
    """Creates the shared topics that are missing. One that a release adds gets as many partitions as the rest have."""
    existing = admin.list_topics(timeout=30).topics.get(names.messages)
    ensure(admin, names.shared(max(partitions, len(existing.partitions) if existing else 0)), grow=False)


def in_batches(specs: list[TopicSpec]) -> Iterator[list[TopicSpec]]:
    """Groups that Kafka accepts in one request."""
    batch: list[TopicSpec] = []
    records = 0
    for spec in specs:
        cost = _RECORDS_PER_TOPIC + spec.partitions
        if batch and records + cost > _RECORDS_PER_REQUEST:
            yield batch
            batch, records = [], 0
        batch.append(spec)
        records += cost
    if batch:
        yield batch


def _await(futures: dict[str, Future[None]]) -> None:
    for name, future in futures.items():
        try:
            future.result()
        except KafkaException as error:
            # Another process did the same at the same time.
            if error.args[0].code() not in (KafkaError.TOPIC_ALREADY_EXISTS, KafkaError.INVALID_PARTITIONS):
                raise OperatorError(f"Kafka would not create {name}: {explain_refusal(error)}") from None


def explain_refusal(error: KafkaException) -> str:
    """Kafka's reason for refusing to create or change a topic, with what an operator can do about it."""
    code, reason = error.args[0].code(), str(error.args[0].str()).rstrip(".")
    if code in (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG):
        return f"{reason}. HELIOGRAPH_TOPIC_SETTINGS can change a setting, or leave it out: see docs/kafka.md."
    if code in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED):
        return f"{reason}. docs/kafka.md lists the ACLs that Heliograph needs."
    return f"{reason}."


def _await_leaders(admin: AdminClient, specs: list[TopicSpec]) -> None:
    def all_led() -> bool:
        topics = admin.list_topics(timeout=30).topics
        led = {name: sum(p.leader >= 0 for p in topic.partitions.values()) for name, topic in topics.items()}
        return all(led.get(spec.name, 0) >= spec.partitions for spec in specs)

    wait_for(all_led, 60, "Kafka elected no leader for a new topic. Check the brokers, then try again.")
