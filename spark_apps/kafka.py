"""Spark's Kafka source and sink, with the operator's librdkafka settings put into the Java client's terms."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql.streaming.readwriter import DataStreamReader

from gateway.kafka.clients import MAX_RECORD_BYTES
from gateway.runtime.settings import Settings, client_settings

_LOGIN_MODULES = {
    "PLAIN": "org.apache.kafka.common.security.plain.PlainLoginModule",
    "SCRAM-SHA-256": "org.apache.kafka.common.security.scram.ScramLoginModule",
    "SCRAM-SHA-512": "org.apache.kafka.common.security.scram.ScramLoginModule",
}
# Each PEM file's contents are passed as an option, so that executors need no copy of the file.
_PEM = {
    "ssl.ca": ("ssl.truststore", "certificates"),
    "ssl.certificate": ("ssl.keystore", "certificate.chain"),
    "ssl.key": ("ssl.keystore", "key"),
}
_SPARKS_OWN = ("group.id", "auto.offset.reset", "enable.auto.commit")
# Writes never time out. If one record failed and later ones were stored, readers would drop its replay as a repeat.
_DURABLE = {
    "acks": "all",
    "enable.idempotence": "true",
    "delivery.timeout.ms": str(2**31 - 1),
    "max.request.size": str(MAX_RECORD_BYTES),
}
# After each fetch Spark asks for the partition's offsets. That request queues behind the client's next fetch, which
# is empty and waits out fetch.max.wait.ms, so the wait is kept short.
_READING = {"isolation.level": "read_committed", "fetch.max.wait.ms": "2"}


def java_settings(librdkafka: Mapping[str, str]) -> dict[str, str]:
    """Translates librdkafka settings for the Java client. Unknown ones pass through, and it ignores them."""
    settings = {name: value for name, value in librdkafka.items() if name not in _SPARKS_OWN}
    if "sasl.mechanisms" in settings:
        settings["sasl.mechanism"] = settings.pop("sasl.mechanisms")
    user, password = (settings.pop(f"sasl.{name}", "") for name in ("username", "password"))
    if module := _LOGIN_MODULES.get(settings.get("sasl.mechanism", "")):
        settings["sasl.jaas.config"] = f"{module} required username={_quoted(user)} password={_quoted(password)};"
    for theirs, (store, item) in _PEM.items():
        location, pem = settings.pop(f"{theirs}.location", ""), settings.pop(f"{theirs}.pem", "")
        if pem or Path(location).is_file():
            settings |= {f"{store}.type": "PEM", f"{store}.{item}": pem or Path(location).read_text()}
    if settings.get("ssl.endpoint.identification.algorithm") == "none":
        settings["ssl.endpoint.identification.algorithm"] = ""
    if "security.protocol" in settings:
        settings["security.protocol"] = settings["security.protocol"].upper()
    return settings


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def options(settings: Settings, extra: Mapping[str, str] | None = None) -> dict[str, str]:
    client = java_settings(settings.kafka) | client_settings("HELIOGRAPH_SPARK_KAFKA_") | dict(extra or {})
    return {f"kafka.{name}": value for name, value in client.items()}


def sink_options(settings: Settings) -> dict[str, str]:
    return options(settings, _DURABLE)


def source_options(settings: Settings) -> dict[str, str]:
    """Options for reading Kafka.

    Records deleted by retention do not fail a query, so the query itself must notice a gap in the offsets.
    """
    group = f"{settings.topic_prefix}heliograph-spark"
    return options(settings, _READING) | {"groupIdPrefix": group, "failOnDataLoss": "false"}


def source(spark: SparkSession, settings: Settings, topics: Sequence[str]) -> DataStreamReader:
    return (
        spark.readStream.format("kafka")
        .options(**source_options(settings))
        .option("subscribe", ",".join(topics))
        .option("startingOffsets", "earliest")
    )
