"""The command line against a running platform."""

import asyncio
import json
import os
import signal
import zlib

from gateway.database.engine import Database
from gateway.local.processes import is_running
from gateway.registry import store
from gateway.simulator.esme import text_messages
from tests.integration.platform import until, wait_until
from tests.integration.scene import HANDSET, replies, texts


async def test_apply_shows_the_difference_changes_all_or_nothing_and_shows_no_secret(scene):
    smsc, name, platform = await scene.smsc(), scene.name, scene.platform
    scene.entries = {"customers": [name], "providers": [name], "routes": [name]}
    file = f"""
        customers: [{{name: {name}, password: {scene.password}}}]
        providers: [{{name: {name}, host: 127.0.0.1, port: {smsc.port}, system_id: me, password: 0{scene.password}}}]
        routes: [{{name: {name}, customer: {name}, prefix: +44, providers: [{name}]}}]
    """

    def apply(text, *options):
        return asyncio.to_thread(platform.apply, text, *options, check=False)

    broken = await apply(file.replace(f"providers: [{name}]", f"providers: [{name}x]"))
    assert broken.returncode
    assert f"line 4: route {name}: providers: there is no provider {name}x; did you mean {name}?" in broken.stderr
    assert f"+ create customer {name}" in (await apply(file, "--dry-run")).stdout
    assert (await scene.post()).status == 401

    assert "Applied as version" in (await apply(file)).stdout
    assert (await scene.status(await scene.send(node=2)))["status"] == "delivered"
    assert (await apply(file)).stdout == "No changes.\n"
    assert "window: 10 -> 3" in (await apply(file.replace("system_id", "window: 3, system_id"))).stdout
    assert f"- remove route {name}" in (await apply("routes: []", "--prune", "--dry-run")).stdout
    assert len(smsc.binds) == 1

    kafka = platform.kafka()
    stored = b"".join(zlib.decompress(record.value()) for record in kafka.read(kafka.topics.config))
    stored += b"".join(path.read_bytes() for path in platform.home.glob("heliograph.db*"))
    assert name.encode() in stored
    assert scene.password.encode() not in stored


async def test_a_change_that_reached_only_the_database_reaches_the_nodes(scene):
    async def refused():
        return (await scene.http("GET", "/v1/messages")).status == 401

    await scene.apply(scene.customer())
    assert not await refused()
    database = Database(scene.platform.settings.database)
    old = store.load(database)
    customers = old.customers | {scene.name: old.customers[scene.name].model_copy(update={"enabled": False})}
    assert store.save(
        database, old.model_copy(update={"customers": customers, "version": old.version + 1}), old.version
    )
    await until(refused)


async def test_send_route_and_messages_tell_a_messages_whole_story(scene):
    cheap, dear = await scene.smsc(), await scene.smsc()
    providers = scene.provider(dear, prices={"44": "0.05"}), scene.provider(cheap, prices={"4477": "0.02"})
    await scene.apply(scene.customer(), *providers, scene.route(dear, cheap, country="GB", strategy="least-cost"))
    number, whose = "+44 7740 123456", ("--customer", scene.name)

    explained = (await scene.cli("route", number, *whose)).stdout
    assert f"(GB) takes route {scene.name}" in explained
    assert explained.index(cheap.name) < explained.index(dear.name)
    sent = json.loads(
        (await scene.cli("send", "Hi", "--from", "Me", "--to", number, *whose, "--wait", "--json")).stdout
    )
    assert (sent["status"], texts(cheap), texts(dear)) == ("delivered", ["Hi"], [])
    assert (
        sent["id"] in (await scene.cli("messages", "--number", number, "--status", "delivered", "--since", "5m")).stdout
    )
    assert f"to {cheap.name} as" in (await scene.cli("messages", sent["id"])).stdout
    assert "No route matches" in (await scene.cli("route", "+33612345678", *whose, check=False)).stderr
    refused = await scene.cli("send", "Hi", "--from", "Me", "--to", "+33612345678", *whose, check=False)
    assert (refused.returncode, "No route matches +33612345678" in refused.stderr) == (1, True)


async def test_unreadable_records_block_nothing_and_a_dead_letter_can_be_replayed(scene):
    async def listed():
        return json.loads((await scene.cli("dead-letters", "list", "--json")).stdout)

    async def letters():
        """The last of each topic, since what earlier tests left behind may still be adding others."""
        found = {letter["name"].split("/")[0]: letter for letter in await listed()}
        return found if found.keys() >= {*topics, names.replies} else None

    smsc, kafka = await scene.start(), scene.platform.kafka()
    await scene.cli("dead-letters", "discard", "--all")
    names = kafka.topics
    topics = (names.messages, names.parts, names.events, names.provider(smsc.name, "normal"))
    kafka.write([(topic, 0, b"not a record", None) for topic in topics])
    smsc.deliver(*text_messages(HANDSET, "8" + scene.number, "nobody has this number"))
    assert (await scene.status(await scene.send()))["status"] == "delivered"

    reasons = await until(letters)
    assert all(reasons[topic]["reason"].startswith("unreadable") for topic in topics)
    await scene.apply(scene.customer(numbers=["8" + scene.number]))
    bind = await scene.bind()
    await scene.cli("dead-letters", "replay", reasons[names.replies]["name"])
    assert await until(lambda: replies(bind)) == ["nobody has this number"]
    unreadable = [reasons[topic]["name"] for topic in topics]
    assert (await scene.cli("dead-letters", "discard", *unreadable)).stdout == "Discarded 4.\n"
    assert not {*unreadable, reasons[names.replies]["name"]} & {letter["name"] for letter in await listed()}


def test_a_second_process_with_a_nodes_id_is_turned_away(platform):
    ports = {"HELIOGRAPH_SMPP_LISTEN": platform.smpp(9), "HELIOGRAPH_HTTP_LISTEN": platform.smpp(10)}
    first = platform.processes.pid("node-1")
    twin = platform.run("node", check=False, environment=ports | {"HELIOGRAPH_NODE_ID": "node-1"})
    assert twin.returncode
    assert f"Another process is already node node-1 (pid {first}" in twin.stderr
    assert platform.processes.pid("node-1") == first


def test_a_second_spark_driver_is_turned_away(platform):
    assert "spark is already running" in platform.run("spark", check=False).stderr


def test_up_starts_only_what_is_missing_whatever_a_stale_pid_file_says(platform):
    def settled():
        status = platform.status()
        return status if sum(node["rebalancer"] for node in status["nodes"]) == 1 and status["spark"] else None

    before = wait_until(settled)
    assert [node["id"] for node in before["nodes"]] == ["node-1", "node-2"]
    os.kill(before["nodes"][1]["pid"], signal.SIGKILL)
    wait_until(lambda: not is_running(before["nodes"][1]["pid"]))
    (platform.home / "run" / "node-2.pid").write_text(str(os.getpid()))
    wait_until(lambda: [node["id"] for node in platform.status()["nodes"]] == ["node-1"])

    assert "Starting node-2\n" in platform.up().stdout
    after = platform.status()
    assert after["nodes"][1]["pid"] == platform.processes.pid("node-2") != os.getpid()
    for pid_of in (lambda s: s["nodes"][0]["pid"], lambda s: s["kafka"]["pid"], lambda s: s["spark"][0]["pid"]):
        assert pid_of(after) == pid_of(before) is not None


def test_bench_runs_a_load_and_leaves_nothing_configured(platform):
    result = platform.json("bench", "--messages", 500, "--parts", 3, "--receipts")
    assert (result["lost"], result["duplicated"], result["receipts_missing"]) == (0, 0, 0)
    assert result["per_second"] > 0
    assert "heliograph-bench" not in store.published_config(platform.kafka()).providers
