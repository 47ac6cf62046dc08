"""An Apache Kafka broker in KRaft mode, run from its own jars."""

import base64
import os
import socket
import subprocess
import uuid
from collections.abc import Mapping
from pathlib import Path

from gateway.local.java import broker_jars, java
from gateway.local.processes import Service
from gateway.model.errors import OperatorError
from gateway.runtime.settings import split_address

_SINGLE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "offsets.topic.num.partitions": "3",
    "offsets.topic.replication.factor": "1",
    "log.cleaner.dedupe.buffer.size": "16000000",
    "log.index.size.max.bytes": "1000000",
    "num.network.threads": "2",
    "num.io.threads": "4",
    "socket.send.buffer.bytes": "-1",
    "socket.receive.buffer.bytes": "-1",
    "metadata.max.idle.interval.ms": "0",  # else an idle controller flushes an empty record twice a second
    # A killed broker may register again only once its former session has ended.
    "broker.session.timeout.ms": "6000",
    "broker.heartbeat.interval.ms": "1000",
}
# With Kafka's defaults, writes stall for over ten seconds when a leader dies.
_REPLICATED = {
    "offsets.topic.replication.factor": "3",
    "broker.session.timeout.ms": "2000",
    "broker.heartbeat.interval.ms": "400",
    "controller.quorum.fetch.timeout.ms": "1000",
}
_LOGGING = """\
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %c{1} %m%n
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
"""
_METRICS = """\
lowercaseOutputName: true
includeObjectNames: ["kafka.server:type=BrokerTopicMetrics,*", "kafka.server:type=ReplicaManager,*"]
rules:
  - pattern: kafka.server<type=BrokerTopicMetrics, name=(MessagesIn|BytesIn|BytesOut)PerSec, topic=(.+)><>Count
    name: kafka_topic_$1_total
    type: COUNTER
    labels: {topic: $2}
  - pattern: kafka.server<type=BrokerTopicMetrics, name=(MessagesIn|BytesIn|BytesOut)PerSec><>Count
    name: kafka_broker_$1_total
    type: COUNTER
  - pattern: kafka.server<type=ReplicaManager, name=(LeaderCount|PartitionCount|UnderReplicatedPartitions)><>Value
    name: kafka_broker_$1
    type: GAUGE
"""


def loopback_properties(port: int, controller_port: int) -> dict[str, str]:
    return {
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
    }


def broker_service(name: str, folder: Path, given: Mapping[str, str], metrics: str, heap: str = "1g") -> Service:
    """A broker as a service. Writes its settings into `folder`, and formats its storage at first use.

    `given` are server properties. The brokers of one cluster share `cluster.id`.
    """
    replicated = given.get("controller.quorum.voters", "").count(",") >= 2
    properties = _SINGLE | (_REPLICATED if replicated else {}) | {"log.dirs": str(folder / "data")} | dict(given)
    cluster = properties.pop("cluster.id", None)
    identity = uuid.uuid5(uuid.NAMESPACE_OID, cluster) if cluster else uuid.uuid4()
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    escaped = {
        key: value.encode("unicode_escape").decode().replace(r"\x", r"\u00") for key, value in properties.items()
    }
    (folder / "server.properties").write_text("".join(f"{key}={value}\n" for key, value in escaped.items()))
    (folder / "log4j2.properties").write_text(_LOGGING)
    (folder / "metrics.yaml").write_text(_METRICS)

    jars = broker_jars()
    agent = next(jar for jar in jars if jar.name.startswith("jmx_prometheus_javaagent"))
    jvm = [java(), f"-Xmx{heap}", "-XX:+ExitOnOutOfMemoryError", "-Djava.net.preferIPv4Stack=true"]
    jvm += [f"-Dlog4j2.configurationFile={(folder / 'log4j2.properties').as_uri()}"]
    jvm += ["-cp", os.pathsep.join(str(jar) for jar in jars if jar != agent)]
    if not (Path(properties["log.dirs"]) / "meta.properties").exists():
        _format(jvm, folder, identity)
    command = [*jvm, f"-javaagent:{agent}={metrics}:{folder / 'metrics.yaml'}"]
    # G1's background threads cost a small machine more than its shorter pauses gain.
    command += ["-XX:+UseSerialGC", "-Xms256m", "-Xmn96m"] if (os.cpu_count() or 1) <= 4 else []
    command += ["kafka.Kafka", str(folder / "server.properties")]
    ports = [split_address(listener)[1] for listener in (*properties["listeners"].split(","), metrics)]
    return Service(name, command, ports=ports, is_ready=lambda: _listens(ports[0]))


def _format(jvm: list[str], folder: Path, identity: uuid.UUID) -> None:
    cluster_id = base64.urlsafe_b64encode(identity.bytes).decode().rstrip("=")
    tool = ["-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}"]
    tool += ["--config", str(folder / "server.properties"), "--ignore-formatted"]
    done = subprocess.run([*jvm, *tool], capture_output=True, text=True, check=False)
    if done.returncode:
        # Java first names the options that it took from the environment.
        said = (line for line in (done.stderr + done.stdout).splitlines() if line and not line.startswith("Picked up"))
        reason = next(said, f"exit code {done.returncode}")
        raise OperatorError(f"Kafka could not format {folder}: {reason}. Check the HELIOGRAPH_BROKER_* settings.")


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
