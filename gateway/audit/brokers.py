"""What Kafka's admin API says about brokers and partitions. Every function raises KafkaException."""

from collections import Counter

from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from gateway.audit.facts import Brokers, Partition
from gateway.kafka.blocking import Kafka
from gateway.model.config import Config

_TIMEOUT_S = 10
_OFFSETS_TOPIC = "__consumer_offsets"


def describe_brokers(kafka: Kafka, config: Config) -> Brokers:
    """Only our own topics' partitions: the cluster may be shared."""
    ours = {spec.name for spec in kafka.topics.needed(config)} | {_OFFSETS_TOPIC}
    cluster = kafka.admin.describe_cluster(request_timeout=_TIMEOUT_S).result()
    partitions = [
        Partition(
            topic=name,
            number=number,
            leader=None if p.leader < 0 else p.leader,
            replicas=tuple(p.replicas),
            in_sync=tuple(p.isrs),
        )
        for name, topic in sorted(kafka.admin.list_topics(timeout=_TIMEOUT_S).topics.items())
        if name in ours
        for number, p in sorted(topic.partitions.items())
    ]
    return Brokers({node.id: node.rack or None for node in cluster.nodes}, partitions)


def leader_epochs(kafka: Kafka, brokers: Brokers) -> dict[str, int] | None:
    """The partitions' leader epochs, summed by topic, or None while a partition is offline.

    KRaft has no metric for elections, but each one raises an epoch, so two sums give the count between them.
    """
    if not brokers.partitions or any(p.leader is None for p in brokers.partitions):
        return None
    latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
    wanted = {TopicPartition(p.topic, p.number): latest for p in brokers.partitions}
    epochs = Counter[str]()
    for at, future in kafka.admin.list_offsets(wanted, request_timeout=_TIMEOUT_S).items():
        epochs[at.topic] += max(0, future.result().leader_epoch or 0)
    return dict(+epochs)
