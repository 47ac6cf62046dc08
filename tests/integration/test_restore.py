"""A platform loses its database, and gets it back from a backup that was taken while it ran."""

import asyncio

import pytest

from tests.integration.platform import Platform, free_base_port
from tests.integration.postgres import Postgres
from tests.integration.scene import Scene, texts


@pytest.fixture(params=["sqlite", "postgresql"])
def platform(request, tmp_path):
    with Postgres(free_base_port() + 97) as postgres:
        database = {"database_url": postgres.url} if request.param == "postgresql" else {}
        platform = Platform(tmp_path / "home", nodes=1, partitions=2, **database)
        try:
            platform.up()
            yield platform
        finally:
            platform.down()


@pytest.mark.long
async def test_a_restored_platform_has_every_message_and_the_latest_configuration(platform, tmp_path):
    scene = Scene(platform)
    try:
        smsc = await scene.start()
        before = await scene.send("before")
        await scene.status(before)
        await scene.cli("backup", tmp_path / "backup")
        await scene.apply(scene.customer(rate=77))
        after = await scene.send("after")
        await scene.status(after)

        refused = await scene.cli("restore", tmp_path / "backup", "--yes", check=False)
        assert "node-1 must not run during a restore" in refused.stderr
        await asyncio.to_thread(platform.processes.stop, ["node-1"])
        restored = await scene.cli("restore", tmp_path / "backup", "--yes")
        assert "The later one that the cluster runs is kept" in restored.stdout
        await asyncio.to_thread(platform.up)

        assert [(await scene.status(id_))["status"] for id_ in (before, after)] == ["delivered"] * 2
        assert "rate: 77" in (await scene.cli("config", "export")).stdout
        await scene.apply(scene.customer(rate=78))
        await scene.status(await scene.send("restored"))
        assert texts(smsc) == ["before", "after", "restored"]
    finally:
        await scene.close()
