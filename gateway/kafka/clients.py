"""Kafka client settings. An operator's settings pass through, except those that the promises rest on."""

import logging
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from gateway.model.errors import OperatorError
from gateway.runtime.cpu_priority import batch_threads

MAX_RECORD_BYTES = 16_000_000

_COMMON = {
    "client.id": "heliograph",
    "allow.auto.create.topics": False,
    "socket.keepalive.enable": True,
    "socket.nagle.disable": True,
    # A lease lasts three seconds, so a returning broker or a new leader must be noticed well within that.
    "reconnect.backoff.ms": 50,
    "reconnect.backoff.max.ms": 400,
    "retry.backoff.ms": 50,
    "retry.backoff.max.ms": 300,  # also between a consumer's requests for a partition's new leader
    "socket.connection.setup.timeout.ms": 5000,
}
_PRODUCER = {
    "linger.ms": 1,
    "compression.type": "lz4",  # a quarter of the disk under load, and Java needs no native library to read it
    "message.max.bytes": MAX_RECORD_BYTES,
    "batch.size": 500_000,
    "queue.buffering.max.messages": 200_000,
    "queue.buffering.max.kbytes": 200_000,
}
_DURABLE = {"acks": "all", "enable.idempotence": True, "partitioner": "murmur2_random"}
# After records have timed out, an idempotent producer is refused by a new leader, and takes a while to begin again.
_MAY_REPEAT = {"enable.idempotence": False, "max.in.flight.requests.per.connection": 1}
_CONSUMER = {
    # A partition that was just assigned or resumed waits for the fetch in progress to return.
    "fetch.wait.max.ms": 200,
    "fetch.queue.backoff.ms": 10,
    "fetch.error.backoff.ms": 100,
    "queued.max.messages.kbytes": 4096,
    "queued.min.messages": 20_000,
    "max.partition.fetch.bytes": 128 * 1024,
}
_FETCH_BYTES = 1024 * 1024  # both sizes count compressed bytes, and the client unpacks a whole answer at once
_ASSIGNED = {"enable.auto.commit": False, "enable.auto.offset.store": False, "auto.offset.reset": "error"}

# The library reports each failed connection attempt; we report the outage once, when the lease runs out.
_logger = logging.getLogger("heliograph.librdkafka")
_logger.addFilter(lambda record: _logger.isEnabledFor(logging.DEBUG))


def _create(kind: Any, *layers: dict[str, Any]) -> Any:
    settings = {name: value for layer in (_COMMON, *layers) for name, value in layer.items()}
    try:
        with batch_threads():
            return kind(settings, logger=_logger)
    except KafkaException as error:
        reason = error.args[0].str()
        raise OperatorError(f"Kafka's client refuses a HELIOGRAPH_KAFKA_* setting: {reason}") from None


def producer(settings: dict[str, str], timeout_s: float | None, *, may_repeat: bool = False) -> Producer:
    """With no timeout, a write is retried until Kafka takes it, and no record is stored after one that failed.

    `may_repeat` needs a timeout. A retry may then store a record twice, and writing resumes sooner after an outage.
    """
    patience = {
        "message.timeout.ms": int(1000 * (timeout_s or 0)),
        "enable.gapless.guarantee": timeout_s is None,
    }
    client: Producer = _create(Producer, _PRODUCER, settings, _DURABLE, _MAY_REPEAT if may_repeat else {}, patience)
    return client


def consumer(settings: dict[str, str], group: str, **extra: Any) -> Consumer:
    # The client refuses a fetch that is smaller than the largest record, which an operator may set.
    largest = settings.get("message.max.bytes", "")
    fetch = {"fetch.max.bytes": max(_FETCH_BYTES, int(largest) if largest.isdecimal() else 0)}
    client: Consumer = _create(Consumer, _CONSUMER, fetch, settings, _ASSIGNED, {"group.id": group}, extra)
    return client


def admin(settings: dict[str, str], timeout_s: float = 10) -> AdminClient:
    """A client that has reached the cluster, or an error that says why it could not."""
    reasons: list[str] = []
    client: AdminClient = _create(AdminClient, settings, {"error_cb": lambda e: reasons.append(e.str())})
    try:
        client.list_topics(timeout=timeout_s)
    except KafkaException:
        client.poll(0)
        reason = next((r for r in reasons if "brokers are down" not in r), "no answer")
        raise OperatorError(
            f"Kafka at {settings['bootstrap.servers']} is not usable ({reason}). "
            "Start it with `heliograph up`, or check the HELIOGRAPH_KAFKA_* settings."
        ) from None
    return client
