import asyncio
import json
from asyncio import to_thread

import httpx
import pytest

from gateway.simulator.esme import Esme, text_messages
from tests.integration.airflow.rest import Airflow
from tests.integration.deployment.composition import Composition, compose_config, make_env
from tests.integration.platform import Platform, until
from tests.integration.scene import HANDSET, receipts


def test_the_file_is_refused_without_generated_secrets(tmp_path):
    (tmp_path / "empty").touch()
    done = compose_config(tmp_path / "empty")
    assert (done.returncode, "run deploy/make-env" in done.stderr) == (1, True)


def test_secrets_are_private_random_and_never_replaced(tmp_path):
    first = make_env(tmp_path / "first")
    assert make_env(tmp_path / "first") == first
    assert not set(make_env(tmp_path / "second").values()) & set(first.values())
    assert (tmp_path / "first").stat().st_mode & 0o077 == 0


def test_the_file_is_valid_watched_and_published_on_loopback_only(tmp_path):
    make_env(tmp_path / "env")
    done = compose_config(tmp_path / "env")
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"].values()
    assert all("healthcheck" in service or service["restart"] == "no" for service in services)
    assert {port["host_ip"] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}
    assert (
        len({service.get("environment", {}).get("HELIOGRAPH_BROKER_BROKER_RACK") for service in services} - {None}) == 3
    )


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_services_run_as_plain_processes(tmp_path):
    if Platform.current:
        Platform.current.down()
    with Composition(tmp_path) as composition:
        composition.up()
        asyncio.run(use(composition))


async def use(composition):
    at, password = composition.addresses, composition.secrets["DEMO_PASSWORD"]
    body = {"from": "Clinic", "to": HANDSET, "text": "hello"}
    posted = httpx.post(f"http://{at['balancer']}:2776/v1/messages", json=body, auth=("demo", password), timeout=30)
    assert posted.status_code == 202

    bind = await Esme().bind(f"{at['balancer']}:2775", "demo", password)
    for part in text_messages("15550100", HANDSET, "long " * 50, registered_delivery=1):
        assert (await bind.submit(part))[0] == 0
    await until(lambda: [receipt.state for receipt in receipts(bind)] == ["DELIVRD"] * 2, 180)
    bind.close("done")

    login = composition.folder / "volumes" / "airflow" / "airflow" / "admin.password"
    airflow = Airflow(f"http://{at['airflow-api-server']}:8080", "admin", login)
    for dag_id in ("supervise_spark", "supervise_nodes", "health_audit"):

        def ended(dag_id=dag_id):
            runs = airflow.api("GET", f"/dags/{dag_id}/dagRuns?state=success&state=failed&order_by=-run_after")
            return runs["dag_runs"]

        run = airflow.finish(f"/dags/{dag_id}/dagRuns/{(await until(ended, 180))[0]['dag_run_id']}")
        assert run.state == "success", run.log

    nodes = ("node-1", "node-2", "node-3")
    before = {composition.processes[name].pid for name in nodes}
    await to_thread(airflow.succeed, "rolling_restart")
    assert not before & {composition.processes[name].pid for name in nodes}
