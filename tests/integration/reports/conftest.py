"""One broker and one Spark session for all of these tests. Each has its own topics, database and archive."""

import os
import uuid

import pytest
from pyspark.sql import SparkSession

from gateway.local.broker import broker_service, loopback_properties
from gateway.local.processes import Processes
from gateway.local.spark import STREAMING, submission
from gateway.runtime.settings import Settings
from tests.integration.reports.pipeline import Pipeline, free_ports


@pytest.fixture(scope="package")
def bootstrap(tmp_path_factory):
    home = tmp_path_factory.mktemp("broker")
    port, controller, metrics = free_ports(3)
    broker = broker_service("kafka", home / "kafka", loopback_properties(port, controller), f"127.0.0.1:{metrics}")
    processes = Processes(home)
    try:
        processes.start(broker)
        processes.await_ready(broker)
        yield f"127.0.0.1:{port}"
    finally:
        processes.stop(["kafka"], 0)


@pytest.fixture(scope="package")
def spark(tmp_path_factory):
    job = submission(Settings(home=tmp_path_factory.mktemp("spark"), spark_master="local[2]"), STREAMING)
    builder = SparkSession.builder.master(job.master).config(map=job.conf | {"spark.jars": ",".join(job.jars)})
    with pytest.MonkeyPatch.context() as patch:
        for name, value in job.environment.items():
            patch.setenv(name, value)
        session = builder.getOrCreate()
    jvm = session.sparkContext._gateway.proc
    yield session
    session.stop()
    jvm.stdin.close()
    jvm.wait()


@pytest.fixture
def pipeline(spark, bootstrap, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("HELIOGRAPH_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HELIOGRAPH_HOME", str(tmp_path / "a home"))
    monkeypatch.setenv("HELIOGRAPH_KAFKA_BOOTSTRAP_SERVERS", bootstrap)
    monkeypatch.setenv("HELIOGRAPH_TOPIC_PREFIX", f"{uuid.uuid4().hex[:8]}-")
    monkeypatch.setenv("HELIOGRAPH_PARTITIONS", "2")
    monkeypatch.setenv("HELIOGRAPH_ARCHIVE_INTERVAL_SECONDS", "1")
    return Pipeline(spark)


@pytest.fixture
def other_file_system(spark, tmp_path, monkeypatch):
    """Hadoop's view file system, which only Spark can write, over the folder that `Pipeline` looks in."""
    (target := tmp_path / "a home" / "archive").mkdir(parents=True)
    spark._jsc.hadoopConfiguration().set("fs.viewfs.mounttable.test.link./archive", target.as_uri())
    monkeypatch.setenv("HELIOGRAPH_ARCHIVE_PATH", "viewfs://test/archive")
