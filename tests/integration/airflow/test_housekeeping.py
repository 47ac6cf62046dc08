"""The housekeeping DAG, and the author that a DAG gives to a change."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from gateway.operations.backups import verify
from gateway.registry.store import published_config


async def test_housekeeping_backs_up_and_deletes_what_is_old(platform, airflow, scene):
    scene.entries["customers"] = {scene.name}
    typed = {"name": scene.name, "rate": "1,000", "numbers": [scene.number, ""]}
    old_run = airflow.trigger("onboard_customer", **typed, connection_id=airflow.connect(scene.name, password="pw"))
    assert airflow.finish(old_run).state == "success"
    stored = published_config(platform.kafka()).customers[scene.name]
    assert (stored.rate, stored.numbers) == (1000, (scene.number,))
    (change,) = json.loads(platform.run("config", "history", scene.name, "--json").stdout)
    run_id = old_run.rpartition("/")[2]
    assert (change["author"], change["way"]) == ("admin", f"DAG onboard_customer, run {run_id}")

    with closing(sqlite3.connect(platform.home / "airflow" / "airflow.db", timeout=30)) as database, database:
        database.execute("UPDATE dag_run SET start_date = '2020-01-01 00:00:00' WHERE run_id = ?", (run_id,))
    (old_log,) = (platform.home / "airflow" / "logs").glob(f"*/run_id={run_id}/*/*.log")
    os.utime(old_log, (1, 1))

    run = airflow.succeed("housekeeping")
    assert set(verify(Path(run.results["back_up"])).files) > {"heliograph.sqlite", "airflow.sqlite", "balances.csv"}
    assert (run.results["clean"]["log_files"], old_log.exists()) == (1, False)
    assert airflow.http.get(f"/api/v2{old_run}").status_code == 404
    assert "Deleted Airflow's runs" in run.log  # and not this one
