"""Faults and restarts, and what Airflow does about them."""

import asyncio
import contextlib
import itertools
import os
import signal
import subprocess
from asyncio import to_thread
from collections import Counter

import aiohttp
import pytest

from gateway.cluster.survey import spark_drivers
from gateway.local.spark import STREAMING, submission
from gateway.model.errors import OperatorError
from gateway.operations import drivers, nodes
from gateway.operations.status import running_nodes
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Habits
from tests.integration.airflow.mailbox import Mailbox
from tests.integration.platform import until
from tests.integration.scene import HANDSET, texts

SUPERVISORS = ("supervise_spark", "supervise_nodes")


def instances(platform):
    return {beat.node: beat.instance for beat in running_nodes(platform.kafka())}


async def test_a_rolling_restart_under_load_loses_and_duplicates_nothing(platform, airflow, scene):
    smsc = await scene.start(Habits(binds=1, delay_s=0.02))
    before, accepted = instances(platform), []
    restart = asyncio.create_task(to_thread(airflow.succeed, "rolling_restart"))

    async def send(node):
        for number in itertools.count():
            with contextlib.suppress(aiohttp.ClientError):
                if (await scene.post(text := f"{node}/{number}", node=node)).status == 202:
                    accepted.append(text)
            if (await asyncio.wait([restart], timeout=0.02))[0]:
                return

    await asyncio.gather(send(1), send(2), restart)
    await until(lambda: set(texts(smsc)) >= set(accepted))
    after = instances(platform)
    assert len(accepted) > 100
    assert max(Counter(texts(smsc)).values()) == 1
    assert smsc.refused_binds == 0
    assert after.keys() == before.keys()
    assert not set(after.values()) & set(before.values())


async def test_a_restart_stops_at_a_node_that_does_not_come_back(platform):
    smpp, http = platform.layout.node_ports(3)
    own = {"NODE_ID": "stray", "SMPP_LISTEN": f"127.0.0.1:{smpp}", "HTTP_LISTEN": f"127.0.0.1:{http}"}
    environment = platform.environment | {f"HELIOGRAPH_{name}": value for name, value in own.items()}
    with subprocess.Popen([platform.program, "node"], env=environment, stderr=subprocess.DEVNULL) as stray:
        try:
            before = await until(lambda: "stray" in (found := instances(platform)) and found)
            plan = {name: before[name] for name in ("stray", "node-1")}
            with pytest.raises(OperatorError, match=r"stray was not back .* No further node"):
                await to_thread(nodes.restart_nodes, platform.settings, plan, 6, print)
            assert stray.wait(30) == 0
            assert instances(platform)["node-1"] == before["node-1"]
        finally:
            stray.kill()


async def test_a_frozen_node_is_replaced(platform, monkeypatch):
    monkeypatch.setattr(nodes, "_SILENCE_S", 1)
    monkeypatch.setattr(nodes, "age_s", lambda _: 3600)
    frozen = platform.processes.pid("node-2")
    os.kill(frozen, signal.SIGSTOP)
    await until(lambda: "node-2" not in instances(platform))
    assert (await to_thread(nodes.supervise_nodes, platform.settings, print))["started"] == ["node-2"]
    assert platform.processes.pid("node-2") not in (None, frozen)


async def test_faults_are_found_told_and_mended_and_traffic_needs_no_airflow(platform, airflow, scene):
    smsc, processes = await scene.start(), platform.processes
    await to_thread(airflow.succeed, "health_audit")

    killed = {name: processes.pid(name) for name in ("spark", "node-2")}
    for pid in killed.values():
        os.kill(pid, signal.SIGKILL)

    def mended():
        status = platform.status()
        running = {app["state"] for app in status["spark"]} == {"running"}
        return running and len(status["nodes"]) == 2 and not set(map(processes.pid, killed)) & set(killed.values())

    def told(words):
        return sum(words in mail for mail in mailbox.mails)

    with Mailbox() as mailbox:
        plain = '{"disable_tls": true, "disable_ssl": true}'
        airflow.connect("smtp_default", conn_type="smtp", host="127.0.0.1", port=mailbox.port, extra=plain)
        for _ in range(2):
            run = await to_thread(airflow.run, "health_audit")
            assert run.state == "failed", run.log
        assert (told("CRITICAL spark:"), told("ENDED spark"), told("CRITICAL audit")) == (1, 0, 0), mailbox.mails
        assert told("node-2")

        airflow.pause(*SUPERVISORS, paused=False)
        await until(lambda: all(map(processes.pid, killed)), 120)
        await until(lambda: to_thread(mended), 180)
        airflow.pause(*SUPERVISORS)
        await to_thread(airflow.run, "health_audit")
        assert told("ENDED spark"), mailbox.mails

    # Airflow started these two, and they must not die with it.
    started = {name: processes.pid(name) for name in killed}
    processes.stop([name for name in processes.names() if name.startswith("airflow")], 0)
    bind, text = await scene.bind(node=2), "long " * 50
    for part in text_messages(scene.number, HANDSET, text):
        await bind.submit(part)
    await until(lambda: texts(smsc) == [text])
    assert (await scene.status(await scene.send(node=2)))["status"] == "delivered"
    assert {name: processes.pid(name) for name in killed} == started
    assert platform.status()["airflow"] is None


@pytest.mark.long
async def test_a_frozen_driver_is_replaced(platform, monkeypatch):
    monkeypatch.setattr(drivers, "_SECOND_LOOK_S", 1)
    monkeypatch.setattr(drivers, "age_s", lambda _: 3600)
    frozen, kafka = platform.processes.pid("spark"), platform.kafka()
    os.killpg(frozen, signal.SIGSTOP)
    await until(lambda: not spark_drivers(kafka))
    supervisor = drivers.DriverSupervisor(platform.settings, submission(platform.settings, STREAMING).command, print)
    result = await to_thread(supervisor.converge)
    assert result["replaced"] == "its driver sends no heartbeats"
    assert result["pid"] == platform.processes.pid("spark") != frozen
