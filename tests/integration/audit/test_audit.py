"""The audit against a real platform. An audit takes seconds, so each test injects several faults at once."""

import asyncio
import json
import os
import signal
import socket
from contextlib import closing, contextmanager

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from gateway.audit.brokers import describe_brokers
from gateway.audit.checks.queues import check_lag, check_retention, consumers
from gateway.audit.drift import Drift, topic_drift
from gateway.audit.facts import CANARY, Cluster
from gateway.audit.findings import CHECKS
from gateway.audit.lag import positions, waiting_customers
from gateway.audit.run import run_audit
from gateway.audit.stored import latest_audits
from gateway.cluster.signals import UnitState
from gateway.console.sources import Sources
from gateway.database.engine import Database
from gateway.delivery.waiting import waiting_by_customer
from gateway.kafka.topics import RETENTION_MS
from gateway.operations import configure
from gateway.operations.status import await_connections
from gateway.registry.store import published_config
from gateway.runtime.settings import BOOTSTRAP_FILE, Settings
from gateway.simulator.habits import Habits
from tests.integration.platform import Platform, until, wait_until
from tests.integration.scene import texts


@pytest.fixture(scope="module")
def own_platform(tmp_path_factory):
    """Not the shared one: an audit rightly reports the dead letters, restarts and pauses that other tests leave."""
    return Platform(tmp_path_factory.mktemp("home"))


@pytest.fixture
def platform(own_platform):
    return own_platform.ensure_up()


@pytest.fixture
def closed_port():
    """Ours, and refusing: bound but not listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@contextmanager
def retention(kafka, topic, milliseconds):
    def set_to(value):
        entry = ConfigEntry("retention.ms", str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
        kafka.admin.incremental_alter_configs([resource])[resource].result()
        expected = [Drift(topic, "retention.ms", str(RETENTION_MS), str(value))] * (value != RETENTION_MS)
        wait_until(lambda: [d for d in topic_drift(kafka, published_config(kafka)) if d.topic == topic] == expected)

    set_to(milliseconds)
    try:
        yield
    finally:
        set_to(RETENTION_MS)


def has_waiting(kafka, customer, records):
    waiting = waiting_by_customer(kafka).get(customer)
    return (waiting.records if waiting else 0) == records


def named(audit, severity, check, *words):
    alike = [f["summary"] for f in audit["findings"] if (f["severity"], f["check"]) == (severity, check)]
    return any(all(word in summary for word in words) for summary in alike)


async def test_a_healthy_platform_passes_and_its_canary_stays_out_of_real_traffic(scene, platform):
    smsc = await scene.start()
    await scene.apply(scene.route(smsc, name="-all").model_copy(update={"customer": None, "prefix": "9"}))
    sent = [f"real {number}" for number in range(30)]
    await asyncio.to_thread(run_audit, platform.settings)  # leader changes and submits count from the audit before
    await asyncio.gather(*map(scene.status, await scene.send_many(sent)))

    audit = json.loads((await scene.cli("audit", "--json")).stdout)

    found = [(f["severity"], f["check"], f["summary"]) for f in audit["findings"]]
    assert found == [("info", "racks", "There is one broker, so nothing is replicated.")]
    assert audit["checks"] == dict.fromkeys(CHECKS, "passed")
    figures = audit["figures"]
    assert figures["canary_ms"].keys() == {"short", "multipart", "receipts"}
    assert figures["traffic"]["bytes_out"] > 0
    assert figures["topics"]["customer-incoming-message-parts"]["messages_in"] > 0
    assert figures["brokers"][0]["leaders"] == figures["brokers"][0]["partitions"] > 0
    lags = {consumer["name"]: consumer["lag"] for consumer in figures["consumers"]}
    # The customer has nothing waiting, so it has no row.
    apps = {f"spark/{app}" for app in ("assembly", "archive", "quality")}
    assert lags.keys() == {"router", "tracker", "delivery", f"provider/{smsc.name}", *apps}
    assert lags[f"provider/{smsc.name}"] == 0
    rates = {provider["name"]: provider for provider in figures["providers"]}
    assert CANARY not in rates
    assert [rates[smsc.name][key] for key in ("messages", "delivery_rate", "submit_error_rate")] == [30, 1, 0]
    assert sorted(texts(smsc)) == sorted(sent)
    assert latest_audits(Database(platform.settings.database))[0].at == audit["at"]


async def test_a_customer_whose_receipts_wait_is_shown_until_it_takes_them(scene, platform):
    kafka, row = platform.kafka(), f"customer/{scene.name}"
    await scene.start(customer={"deliver_by": "smpp"})
    await scene.send_many(["unclaimed"] * 3)
    await until(lambda: asyncio.to_thread(has_waiting, kafka, scene.name, 3))

    audit = await asyncio.to_thread(run_audit, platform.settings)

    rows = {consumer.name: consumer for consumer in audit.figures.consumers}
    assert (rows[row].lag, rows[row].rate) == (3, 0)
    assert rows[row].oldest_s > 0
    assert (audit.checks["lag"], audit.checks["retention"]) == ("passed", "passed")
    # The same backlog, as an audit would judge it six days later.
    config, later_ms = published_config(kafka), audit.at + 6 * 86_400_000
    backlogs = waiting_customers(kafka, config, {}, 1, later_ms)
    findings = [*check_lag(consumers(backlogs, Cluster(later_ms, config, []))), *check_retention(backlogs)]
    assert [(f.severity, f.check, row in f.summary) for f in findings] == [
        ("warning", "lag", True),
        ("critical", "retention", True),
    ]

    def delivery_lag():
        found = positions(kafka, config, describe_brokers(kafka, config), audit.at)
        return [position.lag for position in found if position.consumer == "delivery"]

    await until(lambda: delivery_lag() == [0] * config.partitions)  # an absent customer does not hold the stage back
    with closing(Sources(platform.settings)) as console:
        stages = await until(lambda: (seen := console.cluster()["picture"]) and seen["stages"])
    assert [stages[2][key] for key in ("name", "state", "queued")] == ["delivery", "running", 3]

    await scene.bind()
    await until(lambda: asyncio.to_thread(has_waiting, kafka, scene.name, 0))
    assert waiting_customers(kafka, config, {}, 1, later_ms) == []


async def test_with_the_database_down_the_canary_still_arrives_and_changes_no_configuration(platform, closed_port):
    if CANARY not in published_config(platform.kafka()).routes:
        await asyncio.to_thread(run_audit, platform.settings)
    version = published_config(platform.kafka()).version
    url = f"postgresql://heliograph:hunter2@127.0.0.1:{closed_port}/heliograph"

    done = platform.run("audit", check=False, environment={"HELIOGRAPH_DATABASE_URL": url})

    assert done.returncode
    assert "1 critical finding: database" in done.stderr
    assert "CRITICAL  database: The database at" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr
    assert "multipart" in done.stdout.partition("Milliseconds")[2]
    assert published_config(platform.kafka()).version == version


def test_with_kafka_down_the_audit_says_so_and_is_stored(tmp_path, closed_port):
    (tmp_path / BOOTSTRAP_FILE).write_text(f"127.0.0.1:{closed_port}")
    settings = Settings(home=tmp_path)

    audit = run_audit(settings)

    assert [finding.check for finding in audit.critical] == ["kafka"]
    assert (audit.checks["database"], audit.checks["canary"]) == ("passed", "skipped")
    assert latest_audits(Database(settings.database)) == [audit]


async def test_each_injected_fault_is_named(scene, platform, closed_port):
    kafka = platform.kafka()
    refusing, failing, down = (
        await scene.smsc(Habits(misbehaviours=("refuse",), every=1)),
        await scene.smsc(Habits(misbehaviours=("undelivered",), every=3)),
        await scene.smsc(),
    )
    down.stop()
    routes = [scene.route(s, name=p, prefix=p) for s, p in ((refusing, "44"), (failing, "49"), (down, "33"))]
    await scene.apply(scene.customer(), *map(scene.provider, (refusing, failing, down)), *routes)
    await scene.send("waits", to="33612345678")
    ids = await scene.send_many(["no"] * 25) + await scene.send_many(["maybe"] * 30, to="4915112345678")
    await asyncio.gather(*map(scene.status, ids))
    await asyncio.to_thread(
        configure.remove, platform.settings, customers=[CANARY], providers=[CANARY], routes=[CANARY]
    )
    queue, exporter = kafka.topics.provider(down.name, "normal"), f"http://127.0.0.1:{closed_port}/metrics"
    for name in ("node-2", "spark"):
        os.kill(platform.processes.pid(name), signal.SIGKILL)
    await until(lambda: not any(map(platform.processes.pid, ("node-2", "spark"))))
    # The audit names the reason that the connection's owner gives, so the surviving node must have tried it.
    config = published_config(kafka)
    await asyncio.to_thread(await_connections, kafka, config, down.name, lambda state: state is UnitState.DOWN, 60)
    with retention(kafka, queue, 3000):
        done = await scene.cli("audit", "--json", check=False, environment={"HELIOGRAPH_AUDIT_EXPORTERS": exporter})

    audit = json.loads(done.stdout)
    assert done.returncode
    for expected in (
        ("critical", "nodes", "node-2 is dead"),
        ("critical", "spark", "assembly is not running"),
        ("critical", "connections", down.name, "unreachable"),
        ("critical", "topics", queue, "retention.ms 3000"),
        ("critical", "retention", queue),
        ("critical", "providers", refusing.name, "refused 100%"),
        ("warning", "providers", failing.name, "delivered 67%"),
        ("warning", "exporter", exporter, "missing"),
    ):
        assert named(audit, *expected), (expected, audit["findings"])
    assert all(finding["action"] for finding in audit["findings"])
    # The surviving node took over, and the canary made its entries anew.
    assert audit["checks"]["rebalancer"] == "passed"
    assert audit["figures"]["canary_ms"].keys() == {"short", "receipts"}, audit["findings"]
