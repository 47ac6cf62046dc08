"""Spark's Kafka source and sink, with the operator's librdkafka settings put into the Java client's terms."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming.readwriter import DataStreamReader

from gateway.kafka.clients import MAX_RECORD_BYTES
from gateway.runtime.settings import Settings, client_settings

_FOR_SPARK = "HELIOGRAPH_SPARK_KAFKA_"
_OAUTH = "org.apache.kafka.common.security.oauthbearer"
_LOGIN_MODULES = {
    "OAUTHBEARER": f"{_OAUTH}.OAuthBearerLoginModule",
    "PLAIN": "org.apache.kafka.common.security.plain.PlainLoginModule",
    "SCRAM-SHA-256": "org.apache.kafka.common.security.scram.ScramLoginModule",
    "SCRAM-SHA-512": "org.apache.kafka.common.security.scram.ScramLoginModule",
}
_OAUTH_OPTIONS = {
    "sasl.oauthbearer.client.id": "clientId",
    "sasl.oauthbearer.client.credentials.client.id": "clientId",
    "sasl.oauthbearer.client.secret": "clientSecret",
    "sasl.oauthbearer.client.credentials.client.secret": "clientSecret",
    "sasl.oauthbearer.scope": "scope",
    "https.ca.pem": "ssl.truststore.certificates",
}
_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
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


def _with_files_read(librdkafka: Mapping[str, str]) -> dict[str, str]:
    """The same settings, with the contents of each PEM file, or folder of them, in place of its path."""
    settings = dict(librdkafka)
    for name in (*_PEM, "https.ca"):
        if not (location := settings.get(f"{name}.location")):
            continue
        if (path := Path(location)).is_dir():
            # A hashed folder has each certificate under two names, and may hold other files too.
            texts = [file.read_text(errors="replace") for file in sorted(path.iterdir()) if _is_readable(file)]
            pem = "\n".join(dict.fromkeys(_CERTIFICATE.findall("\n".join(texts))))
        else:
            pem = path.read_text() if path.is_file() else ""
        if pem:
            del settings[f"{name}.location"]
            settings.setdefault(f"{name}.pem", pem)
    return settings


def _is_readable(path: Path) -> bool:
    return path.is_file() and os.access(path, os.R_OK)


def java_settings(librdkafka: Mapping[str, str]) -> dict[str, str]:
    """Translates librdkafka settings for the Java client. Unknown ones pass through, and it ignores them."""
    settings = {name: value for name, value in _with_files_read(librdkafka).items() if name not in _SPARKS_OWN}
    if "sasl.mechanisms" in settings:
        settings["sasl.mechanism"] = settings.pop("sasl.mechanisms")
    login = {name: settings.pop(f"sasl.{name}", "") for name in ("username", "password")}
    mechanism = settings.get("sasl.mechanism", "")
    if mechanism == "OAUTHBEARER":
        login = _take_oauth_login(settings)
        settings["sasl.login.callback.handler.class"] = f"{_OAUTH}.OAuthBearerLoginCallbackHandler"
    if module := _LOGIN_MODULES.get(mechanism):
        options = " ".join(f"{name}={_quoted(value)}" for name, value in login.items())
        settings["sasl.jaas.config"] = f"{module} required {options};"
    for theirs, (store, item) in _PEM.items():
        settings.pop(f"{theirs}.location", None)
        if pem := settings.pop(f"{theirs}.pem", ""):
            settings |= {f"{store}.type": "PEM", f"{store}.{item}": pem}
    if settings.get("ssl.endpoint.identification.algorithm") == "none":
        settings["ssl.endpoint.identification.algorithm"] = ""
    if "security.protocol" in settings:
        settings["security.protocol"] = settings["security.protocol"].upper()
    return settings


def _take_oauth_login(settings: dict[str, str]) -> dict[str, str]:
    """Moves the settings of OAuth's client credentials grant (KIP-768) into a JAAS line's options."""
    login = {option: settings.pop(name) for name, option in _OAUTH_OPTIONS.items() if name in settings}
    for extension in filter(None, settings.pop("sasl.oauthbearer.extensions", "").split(",")):
        name, _, value = extension.partition("=")
        login[f"extension_{name.strip()}"] = value
    if "ssl.truststore.certificates" in login:
        login["ssl.truststore.type"] = "PEM"
    return login


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\r", "\\r") + '"'


def executor_settings(settings: Settings) -> dict[str, str]:
    """For a librdkafka client on an executor, which lacks the driver's files, and uses Spark's address for Kafka."""
    servers = client_settings(_FOR_SPARK).get("bootstrap.servers")
    return _with_files_read(settings.kafka) | ({"bootstrap.servers": servers} if servers else {})


def options(settings: Settings, extra: Mapping[str, str] | None = None) -> dict[str, str]:
    client = java_settings(settings.kafka) | client_settings(_FOR_SPARK) | dict(extra or {})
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


def read_ranges(spark: SparkSession, settings: Settings, ranges: Mapping[tuple[str, int], range]) -> DataFrame:
    """The records at those offsets, by topic and partition."""
    starts: dict[str, dict[int, int]] = {}
    stops: dict[str, dict[int, int]] = {}
    for (topic, partition), offsets in ranges.items():
        starts.setdefault(topic, {})[partition] = offsets.start
        stops.setdefault(topic, {})[partition] = offsets.stop
    return (
        spark.read.format("kafka")
        .options(**source_options(settings))
        .option("assign", json.dumps({topic: list(partitions) for topic, partitions in starts.items()}))
        .option("startingOffsets", json.dumps(starts))
        .option("endingOffsets", json.dumps(stops))
        .load()
    )
