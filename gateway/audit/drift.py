"""How the topics differ from what the configuration needs."""

from collections.abc import Collection, Mapping
from decimal import Decimal, InvalidOperation

from confluent_kafka.admin import ConfigResource, ResourceType  # type: ignore[attr-defined]

from gateway.audit.facts import Drift
from gateway.kafka.blocking import Kafka
from gateway.kafka.topics import TopicSpec, new_topic
from gateway.model.config import Config

__all__ = ["Drift", "compare", "topic_drift", "topic_settings"]

_TIMEOUT_S = 20


def topic_drift(kafka: Kafka, config: Config) -> list[Drift]:
    """Changes nothing. Raises KafkaException."""
    metadata = kafka.admin.list_topics(timeout=_TIMEOUT_S)
    replicas = {name: [len(p.replicas) for p in topic.partitions.values()] for name, topic in metadata.topics.items()}
    specs = kafka.topics.needed(config)
    settings = topic_settings(kafka, [spec.name for spec in specs if replicas.get(spec.name)])
    return [
        drift
        for spec in specs
        for drift in compare(spec, replicas.get(spec.name, []), settings.get(spec.name, {}), len(metadata.brokers))
    ]


def topic_settings(kafka: Kafka, topics: Collection[str]) -> dict[str, dict[str, str]]:
    resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in topics]
    futures = kafka.admin.describe_configs(resources, request_timeout=_TIMEOUT_S) if resources else {}
    return {
        resource.name: {name: entry.value for name, entry in future.result().items()}
        for resource, future in futures.items()
    }


def _is_same(found: str, expected: str) -> bool:
    """Kafka gives a value back in its own spelling, such as 1.0 for 1."""
    try:
        return Decimal(found) == Decimal(expected)
    except InvalidOperation:
        return found.lower() == expected.lower()


def compare(spec: TopicSpec, replicas: list[int], settings: Mapping[str, str], brokers: int) -> list[Drift]:
    """How one topic differs from its spec. `replicas` holds each partition's number of replicas.

    A setting that the cluster does not reveal, or that the operator leaves to the brokers, is not compared.
    """
    if not replicas:
        return [Drift(spec.name, "topic", "present", "missing")]
    found = []
    if spec.partitions and len(replicas) != spec.partitions:  # 0 until a first configuration fixes the count
        found.append(Drift(spec.name, "partitions", str(spec.partitions), str(len(replicas))))
    if min(replicas) < (wanted := new_topic(spec, brokers).replication_factor):
        found.append(Drift(spec.name, "replicas", str(wanted), str(min(replicas))))
    # Go by the topic's own replicas. By live brokers, we would expect a lower min.insync.replicas while one is down.
    for name, expected in (new_topic(spec, min(replicas)).config or {}).items():
        if settings.get(name) is not None and not _is_same(settings[name], expected):
            found.append(Drift(spec.name, name, expected, settings[name]))
    return found
