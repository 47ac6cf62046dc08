"""How a Spark application is submitted, by the CLI and by Airflow alike."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gateway.local.java import connector_jars, java, spark_home
from gateway.local.layout import saved_layout
from gateway.local.processes import Service
from gateway.runtime.settings import Settings, client_settings

STREAMING, REPORT, INVOICE = "streaming", "report", "invoice"
_SCRIPTS = {STREAMING: "driver/main.py", REPORT: "report/main.py", INVOICE: "invoice/main.py"}  # in `spark_apps`
_LOCAL_CHECKPOINTS = (
    "org.apache.spark.sql.execution.streaming.checkpointing.FileSystemBasedCheckpointFileManager"  # a third faster
)


@dataclass(frozen=True)
class Submission:
    """The arguments and environment of one spark-submit.

    It holds no secret: the driver reads those from the HELIOGRAPH_* variables that it inherits.
    """

    name: str
    application: str
    arguments: list[str]
    master: str
    jars: list[str]
    conf: dict[str, str]
    environment: dict[str, str]
    spark_submit: str

    def command(self) -> list[str]:
        conf = [word for key, value in self.conf.items() for word in ("--conf", f"{key}={value}")]
        options = ["--master", self.master, "--name", self.name, "--jars", ",".join(self.jars), *conf]
        return [self.spark_submit, *options, self.application, *self.arguments]


def submission(settings: Settings, application: str, arguments: Sequence[str] = ()) -> Submission:
    """How to submit the STREAMING driver or a batch job."""
    java()
    package = importlib.util.find_spec("spark_apps")
    assert package is not None
    assert package.origin is not None
    folder = Path(package.origin).parent
    local = settings.spark_master.startswith("local")
    jvm = [f"-Dlog4j2.configurationFile={(folder / 'log4j2.properties').as_uri()}"]
    conf = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2" if local else str(2 * settings.partitions),
        "spark.sql.warehouse.dir": str(settings.home / "spark" / "warehouse"),
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.redaction.regex": "(?i)secret|password|token|jaas|[._]key|database_url",
    }
    if local:
        conf |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
        jvm.append("-Djava.net.preferIPv4Stack=true")
    # Kafka's Java client fetches tokens only from the addresses that a system property lists.
    given = client_settings("HELIOGRAPH_KAFKA_") | client_settings("HELIOGRAPH_SPARK_KAFKA_")
    if token_url := given.get("sasl.oauthbearer.token.endpoint.url"):
        jvm.append(f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={token_url}")
        conf["spark.executor.extraJavaOptions"] = jvm[-1]
    if application == STREAMING:
        conf |= _streaming_conf(settings)
        # Micro-batches run much code a few times each, which never repays the optimising compiler.
        jvm += ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=200m", "-XX:+UseSerialGC"]
    environment = {
        "HELIOGRAPH_HOME": str(settings.home),
        "SPARK_HOME": str(spark_home()),
        "PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable),
        "PYSPARK_DRIVER_PYTHON": sys.executable,
    } | ({"SPARK_LOCAL_IP": "127.0.0.1"} if local else {})
    return Submission(
        name=f"heliograph-{application}",
        application=str(folder / _SCRIPTS[application]),
        arguments=list(arguments),
        master=settings.spark_master,
        jars=[jar.as_uri() for jar in connector_jars()],
        conf=conf | {"spark.driver.extraJavaOptions": " ".join(jvm)} | settings.spark_conf,
        environment=environment,
        spark_submit=str(spark_home() / "bin" / "spark-submit"),
    )


def _streaming_conf(settings: Settings) -> dict[str, str]:
    conf = {
        "spark.scheduler.mode": "FAIR",
        "spark.sql.streaming.minBatchesToRetain": "20",
        "spark.sql.streaming.numRecentProgressUpdates": "5",
        "spark.sql.ui.retainedExecutions": "10",
        "spark.ui.retainedJobs": "10",
        "spark.ui.retainedStages": "10",
    }
    if not settings.spark_checkpoints:
        conf["spark.sql.streaming.checkpointFileManagerClass"] = _LOCAL_CHECKPOINTS
    if layout := saved_layout(settings.home):
        driver, blocks = layout.spark_ports
        conf |= {"spark.driver.port": str(driver), "spark.driver.blockManager.port": str(blocks)}
        conf["spark.port.maxRetries"] = "2"
    return conf


def streaming_service(settings: Settings, command: Sequence[str] | None = None) -> Service:
    """The streaming driver as a service.

    spark-submit execs the JVM, so the JVM itself holds the lock that keeps a second driver out.
    """
    job = submission(settings, STREAMING)
    layout = saved_layout(settings.home)
    return Service("spark", command or job.command(), job.environment, layout.spark_ports if layout else ())
