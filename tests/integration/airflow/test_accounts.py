"""Providers and customers come and go through Airflow's REST API."""

import secrets
from asyncio import to_thread
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.local.airflow import DAG_IDS
from gateway.model.errors import OperatorError
from gateway.operations import onboarding
from gateway.operations.retiring import Retirement
from gateway.registry.store import published_config
from gateway.simulator.habits import Habits, Reaction
from tests.integration.platform import until
from tests.integration.scene import HANDSET, texts


def connection_to(airflow, smsc, password):
    return airflow.connect(smsc.name, host="127.0.0.1", port=smsc.port, login="heliograph", password=password)


def files_with(folder, *passwords):
    """Airflow's database, with its runs' conf and XCom, is such a file; so are all logs and Kafka's data."""
    found = []
    for path in filter(lambda path: path.is_file() and not path.name.endswith("index"), folder.rglob("*")):
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            continue
        found += [path for password in passwords if password.encode() in data]
    return found


def test_the_dags_and_the_connection_type_are_installed(platform, airflow):
    dags = airflow.api("GET", "/dags")["dags"]
    assert {dag["dag_id"] for dag in dags} == DAG_IDS
    assert all("site-packages/heliograph_airflow/dags/" in dag["fileloc"] for dag in dags)
    assert not airflow.api("GET", "/importErrors")["import_errors"]
    kinds = {kind["connection_type"]: kind for kind in airflow.http.get("/ui/connections/hook_meta").json()}
    assert "tls" in kinds["smpp"]["extra_fields"]
    assert "onboard_provider" in platform.run("airflow", "dags", "list", "-o", "plain").stdout


def test_requests_that_write_at_once_all_succeed(airflow):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: airflow.api("POST", "/variables", {"key": f"burst-{n}", "value": "x"}), range(40)))


async def test_a_provider_is_onboarded_updated_and_retired(platform, airflow, scene):
    password, wrong = secrets.token_hex(8), secrets.token_hex(8)
    smsc = await scene.smsc(Habits("heliograph", password, binds=1, receipt_ids="hex-to-decimal"))
    form = {"name": smsc.name, "connection_id": connection_to(airflow, smsc, password)}
    scene.password = secrets.token_hex(8)
    scene.entries["customers"] = {scene.name}
    customer = airflow.trigger(
        "onboard_customer",
        name=scene.name, numbers=[scene.number], connection_id=airflow.connect(scene.name, password=scene.password),
    )  # fmt: skip
    run = await to_thread(airflow.succeed, "onboard_provider", **form, prefix="+44", test_number="+44 7700 900999")
    assert run.results["onboard"]["receipt_ids"] == "hex-to-decimal"
    assert (await to_thread(airflow.finish, customer)).state == "success"
    assert (await scene.status(await scene.send("the first")))["status"] == "delivered"
    assert texts(smsc) == ["Heliograph test message", "the first"]

    # A wrong password for a live provider leaves it as it was, and its one bind is never asked for twice.
    before = published_config(platform.kafka()).providers[smsc.name]
    connection_to(airflow, smsc, wrong)
    run = await to_thread(airflow.run, "onboard_provider", **form, rate=50)
    assert (run.state, "the password is wrong" in run.log) == ("failed", True), run.log
    assert published_config(platform.kafka()).providers[smsc.name] == before
    await scene.bound(smsc)

    # Other changes need no trial, and keep what was learnt.
    connection_to(airflow, smsc, password)
    await to_thread(airflow.succeed, "onboard_provider", **form, prefix="44", rate=50)
    after = published_config(platform.kafka()).providers[smsc.name]
    assert (after.rate, after.receipt_ids, len(smsc.binds), smsc.refused_binds) == (50, "hex-to-decimal", 3, 0)

    smsc.script = lambda _: Reaction(receipt_s=6)
    ids = await scene.send_many([f"queued {number}" for number in range(200)])
    run = await to_thread(airflow.succeed, "retire_provider", name=smsc.name)
    assert run.results["remove"] == {"receipts_owed": 0}
    assert {(await scene.status(id_))["status"] for id_ in ids} == {"delivered"}
    assert (smsc.links, len(smsc.submits)) == ([], 203)  # the test message has two parts
    assert (await scene.post()).status == 422

    assert not await to_thread(files_with, platform.home, password, wrong, scene.password)


@pytest.mark.long
async def test_a_wait_that_runs_out_says_so(airflow, scene):
    smsc = await scene.start(Habits(receipts=False))
    await scene.status(await scene.send(), "sent")
    run = await to_thread(airflow.succeed, "retire_provider", name=smsc.name, wait_minutes=0)
    assert ("The wait ran out" in run.log, "Success criteria met" in run.log) == (True, False), run.log
    assert run.results["remove"] == {"receipts_owed": 1}


async def test_a_wrong_password_fails_clearly_and_leaves_nothing(platform, airflow, scene):
    smsc = await scene.smsc(Habits("heliograph", "right"))
    connection = connection_to(airflow, smsc, "mistyped")
    run = await to_thread(airflow.run, "onboard_provider", name=smsc.name, connection_id=connection, prefix="44")
    assert (run.state, "the password is wrong" in run.log) == ("failed", True), run.log
    kafka = platform.kafka()
    assert smsc.name not in published_config(kafka).model_dump_json()
    assert not [topic for topic in kafka.admin.list_topics(timeout=20).topics if smsc.name in topic]


def test_a_form_names_its_mistake(platform, airflow):
    form, password = {"name": "acme", "connection_id": "none"}, secrets.token_hex(8)
    refused = airflow.http.post(
        "/api/v2/dags/onboard_provider/dagRuns", json={"logical_date": None, "conf": form | {"password": password}}
    )
    assert (refused.status_code, "Put the password in the Connection" in refused.text) == (400, True)
    assert not files_with(platform.home, password)

    misspelt, unconnected = (
        airflow.trigger("onboard_provider", **form, prefx="44"),
        airflow.trigger("onboard_customer", **form),
    )
    assert "prefx: the form has no such field; did you mean prefix?" in airflow.finish(misspelt).log
    assert "There is no Connection none. Add it" in airflow.finish(unconnected).log


async def test_a_provider_that_the_cluster_cannot_bind_is_taken_out_again(platform, scene, monkeypatch):
    monkeypatch.setattr(onboarding, "_BIND_S", 5)
    smsc = await scene.smsc(Habits(binds=1))
    account = {"host": "127.0.0.1", "port": smsc.port, "system_id": "heliograph", "password": "secret"}
    request = onboarding.ProviderRequest(smsc.name, account, {"binds": 2}, prefix="44")
    steps = onboarding.ProviderOnboarding(platform.settings, request, print)
    with pytest.raises(OperatorError, match=r"already bound.*allows this many binds"):
        await to_thread(steps.run, await to_thread(steps.check))
    config = published_config(platform.kafka())
    assert smsc.name not in config.providers
    assert not [route for route in config.routes.values() if smsc.name in route.providers]
    await until(lambda: not smsc.links)


async def test_a_long_queue_is_rerouted_but_never_dropped(platform, scene):
    slow, other = await scene.smsc(), await scene.smsc()
    await scene.apply(scene.customer(), scene.provider(slow, rate=1), scene.provider(other), scene.route(slow, other))
    await scene.bound(slow, other)
    sent = [f"message {number}" for number in range(300)]
    await scene.send_many(sent, to=HANDSET)
    await until(lambda: len(slow.submits) > 1)

    draining = Retirement(platform.settings, slow.name, print)
    await to_thread(draining.stop_routing)
    with pytest.raises(OperatorError, match=r"still has \d+ messages queued"):
        await to_thread(draining.finish)

    rerouting = Retirement(platform.settings, slow.name, print, reroute=True)
    await to_thread(rerouting.stop_routing)
    await until(lambda: to_thread(rerouting.is_settled))
    await to_thread(rerouting.finish)
    await until(lambda: len(slow.submits) + len(other.submits) >= len(sent))
    assert sorted(texts(slow) + texts(other)) == sorted(sent)
    await until(lambda: not slow.links)
