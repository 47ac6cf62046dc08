"""Brings the topics to what the configuration needs, as far as that loses no record."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from confluent_kafka import KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)

from gateway.audit.drift import Drift, topic_drift
from gateway.kafka.blocking import Kafka
from gateway.kafka.topics import explain_refusal
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.operations.configure import await_nodes
from gateway.registry.store import Registry, load
from gateway.runtime.clock import wait_for
from gateway.runtime.settings import Settings

_STRUCTURE = ("topic", "partitions", "replicas")


def _is_shorter(wanted: int, found: int) -> bool:
    """-1 is no limit."""
    return wanted >= 0 and not 0 <= found <= wanted


def why_left(drift: Drift) -> str | None:
    """The reason why this drift is reported and not corrected, or None if it can be corrected."""
    if drift.setting == "replicas":
        return "add replicas with kafka-reassign-partitions"
    if drift.setting == "partitions" and int(drift.found) > int(drift.expected):
        return "Kafka cannot remove partitions; the extra ones stay unused"
    if drift.setting in ("retention.ms", "retention.bytes") and _is_shorter(int(drift.expected), int(drift.found)):
        return "shortening it would delete records"
    return None


def provision_topics(
    settings: Settings, partitions: int | None, say: Callable[[str], None], *, dry_run: bool = False
) -> dict[str, list[str]]:
    """Creates, grows and corrects the topics, and returns what was corrected and what was left.

    Parts being assembled survive growth: they are hashed over `hashed_partitions`, which never changes.
    """
    registry = Registry(settings)

    def grown(config: Config) -> Config:
        if partitions is not None and partitions < config.partitions:
            raise OperatorError(f"Partitions can only grow. Give {config.partitions} or more, or leave it empty.")
        return config.model_copy(update={"partitions": partitions or config.partitions})

    if not dry_run and not load(registry.database).partitions:
        registry.change(lambda config: config)  # a first provisioning, which fixes `hashed_partitions`
    config = grown(load(registry.database))
    found = topic_drift(registry.kafka, config)
    correctable = [drift for drift in found if not why_left(drift)]
    if not dry_run:
        await_nodes(registry.kafka, registry.change(grown)[1])
        _correct(registry.kafka, [drift for drift in correctable if drift.setting not in _STRUCTURE])
        wait_for(
            lambda: all(map(why_left, topic_drift(registry.kafka, config))),
            20,
            "Kafka accepted the changes, but the topics still differ. Run this again with dry_run to see how.",
        )
    result = {
        "to_correct" if dry_run else "corrected": [str(drift) for drift in correctable],
        "left": [f"{drift}: {why}" for drift in found if (why := why_left(drift))],
    }
    for heading, lines in result.items():
        for line in lines or ["nothing"]:
            say(f"{heading.replace('_', ' ').capitalize()}: {line}.")
    return result


def _correct(kafka: Kafka, drifts: Sequence[Drift]) -> None:
    entries = defaultdict(list)
    for drift in drifts:
        entries[drift.topic].append(
            ConfigEntry(drift.setting, drift.expected, incremental_operation=AlterConfigOpType.SET)
        )
    resources = [ConfigResource(ResourceType.TOPIC, topic, incremental_configs=e) for topic, e in entries.items()]
    for resource, future in (kafka.admin.incremental_alter_configs(resources) if resources else {}).items():
        try:
            future.result()
        except KafkaException as error:
            raise OperatorError(f"Kafka would not change {resource.name}: {explain_refusal(error)}") from None
