"""`supervise_spark` on a real master with two workers, with checkpoints that several hosts could share."""

import subprocess
from asyncio import to_thread

import httpx
import pytest

from gateway.cluster.signals import Drain
from gateway.cluster.survey import spark_drivers
from gateway.local.java import spark_home
from gateway.local.processes import Processes, Service
from gateway.model.records import encode
from gateway.simulator.esme import text_messages
from spark_apps.driver.lease import is_active
from tests.integration.airflow.rest import Airflow
from tests.integration.platform import Platform, until, wait_until
from tests.integration.scene import HANDSET, texts


def spark_daemon(name, kind, *arguments):
    command = [str(spark_home() / "bin" / "spark-class"), f"org.apache.spark.deploy.{kind.lower()}.{kind}"]
    options = "-Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1"
    environment = {"SPARK_HOME": str(spark_home()), "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_DAEMON_JAVA_OPTS": options}
    return Service(name, [*command, "--host", "127.0.0.1", *map(str, arguments)], environment)


@pytest.fixture
def platform(tmp_path_factory):
    shared = tmp_path_factory.mktemp("shared")
    platform = Platform(tmp_path_factory.mktemp("home"), nodes=1, airflow=True, assembly_timeout_seconds=600)
    port, ui_port = platform.layout.base_port + 95, platform.layout.base_port + 96
    platform.master_url = f"http://127.0.0.1:{ui_port}/json/"
    platform.environment |= {
        "HELIOGRAPH_SPARK_MASTER": f"spark://127.0.0.1:{port}",
        "HELIOGRAPH_SPARK_CHECKPOINTS": str(shared / "checkpoints"),
        "HELIOGRAPH_ARCHIVE_PATH": str(shared / "archive"),
        "HELIOGRAPH_SPARK_CONF": '{"spark.sql.shuffle.partitions": "2"}',
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    platform.claim_machine()
    platform.processes.start(spark_daemon("master", "Master", "--port", port, "--webui-port", ui_port))
    for number in (1, 2):
        room = (
            "--cores",
            1,
            "--memory",
            "1g",
            "--work-dir",
            shared / f"work-{number}",
            "--webui-port",
            ui_port + number,
        )
        platform.processes.start(spark_daemon(f"worker-{number}", "Worker", *room, f"spark://127.0.0.1:{port}"))
    platform.up()
    yield platform
    platform.down()


@pytest.mark.long
@pytest.mark.timeout(900)
async def test_a_driver_is_replaced_and_a_second_one_stands_by(platform, scene, tmp_path):
    smsc, kafka = await scene.start(), platform.kafka()
    Airflow.of(platform).pause("health_audit", "daily_report", "supervise_nodes")
    bind, text = await scene.bind(), "long " * 50
    first, second = text_messages(scene.number, HANDSET, text)
    await bind.submit(first)

    # What the supervisor sends to a stuck driver on another host.
    (old,) = spark_drivers(kafka)
    kafka.write([(kafka.topics.spark_heartbeats, 0, encode(Drain(old.instance)), None)])
    await until(lambda: platform.processes.pid("spark") != old.pid)
    await bind.submit(second)
    new = await until(lambda: platform.processes.pid("spark"), 120)

    def states():
        return {beat.pid: is_active(beat) for beat in spark_drivers(kafka) if beat.pid != old.pid}

    await until(lambda: texts(smsc) == [text], 300)
    (application,) = httpx.get(platform.master_url, trust_env=False).json()["activeapps"]
    assert (application["name"], application["cores"]) == ("heliograph-streaming", 2)

    elsewhere = {"HELIOGRAPH_KAFKA_BOOTSTRAP_SERVERS": kafka.settings["bootstrap.servers"]}
    rival = Processes(tmp_path)
    environment = platform.environment | elsewhere | {"HELIOGRAPH_HOME": str(tmp_path)}
    with subprocess.Popen([platform.program, "spark"], env=environment, start_new_session=True) as process:
        try:
            await to_thread(wait_until, lambda: len(states()) == 2, 120)
            assert states() == {new: True, process.pid: False}
        finally:
            rival.stop(["spark"], 0)
            process.kill()
    assert texts(smsc) == [text]
