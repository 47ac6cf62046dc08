"""The embedded stack on a disk that fills. `tests/chaos/small_disk.py` says what is shown where none can be mounted."""

import asyncio
import json
import os
import signal

import pytest

from tests.chaos.small_disk import fill, fill_completely, free_space, small_disk
from tests.integration.platform import Platform, until
from tests.integration.scene import Scene, texts


@pytest.fixture
def cramped(tmp_path):
    with small_disk(tmp_path) as settings:
        platform = Platform(tmp_path, nodes=1, canary=False, **settings)
        try:
            yield platform.ensure_up()
        finally:
            free_space(tmp_path)
            platform.down()


async def disk_finding(scene):
    audit = json.loads((await scene.cli("audit", "--json", check=False)).stdout)
    [finding] = [finding for finding in audit["findings"] if finding["check"] == "disk"]
    return finding["severity"], finding["summary"]


@pytest.mark.long
@pytest.mark.timeout(400)
async def test_a_filling_disk_is_announced_refuses_new_messages_and_is_recovered_from(cramped):
    async def answer_with(status):
        answer = await scene.post("probe")
        return answer if answer.status == status else None

    scene, processes = Scene(cramped), cramped.processes
    smsc = await scene.start()
    fill(cramped.settings, -100)
    severity, summary = await disk_finding(scene)
    assert severity == "warning"
    assert " a second, " in summary
    assert "is left before new messages are refused" in summary

    before = await scene.send("before")
    fill(cramped.settings, 50)
    refusal = (await until(lambda: answer_with(503))).body
    assert refusal["code"] == "disk_full"
    assert "the disk of Kafka and the database is nearly full" in refusal["detail"]
    assert (await scene.status(before))["status"] == "delivered"
    assert "it is full, so new messages are refused" in (await scene.cli("status")).stdout

    broker = processes.pid("kafka")
    if await asyncio.to_thread(fill_completely, cramped.home):
        await until(lambda: fill_completely(cramped.home) and not processes.pid("kafka"), 120)
        assert "it is full" in (await scene.cli("status", check=False)).stderr
    else:
        os.kill(broker, signal.SIGKILL)
    severity, summary = await disk_finding(scene)
    assert (severity, "it is full" in summary) == ("critical", True)

    free_space(cramped.home)
    await until(lambda: processes.pid("kafka") not in (None, broker))
    await until(lambda: answer_with(202), 120)
    assert (await scene.status(await scene.send("after")))["status"] == "delivered"
    assert [text for text in texts(smsc) if text != "probe"] == ["before", "after"]
    await scene.close()
