"""A backup of a running platform, with what only Kafka has."""

import csv
import sqlite3
from contextlib import closing

import pytest

from tests.integration.platform import until


@pytest.mark.long
async def test_a_backup_has_the_messages_the_balances_and_opt_outs_that_can_be_put_back(scene, tmp_path):
    await scene.start(customer={"prepaid": True, "prices": {"44": "0.25"}, "opt_out": True})
    await scene.cli("credit", "add", scene.name, "10")
    await scene.status(sent := await scene.send())
    gone = "+447700900456"
    await scene.cli("opt-outs", "add", gone, "--customer", scene.name)
    folder = tmp_path / "backup"
    await scene.cli("backup", folder)

    with closing(sqlite3.connect(folder / "heliograph.sqlite")) as copy:
        assert copy.execute("SELECT status FROM outcomes WHERE id = ?", (sent,)).fetchall() == [("delivered",)]
    with (folder / "balances.csv").open() as sheet:
        assert [row["balance"] for row in csv.DictReader(sheet) if row["customer"] == scene.name] == ["9.75"]
    refused = await scene.cli("restore", folder, "--yes", check=False)
    assert "must not run during a restore" in refused.stderr

    async def is_answered(status):
        return (await scene.post(to=gone)).status == status

    await scene.cli("opt-outs", "remove", gone, "--customer", scene.name)
    await until(lambda: is_answered(202), 10)
    assert (await scene.cli("restore", folder, "--opt-outs")).stdout == "Opt-outs added: 1.\n"
    await until(lambda: is_answered(422), 10)
