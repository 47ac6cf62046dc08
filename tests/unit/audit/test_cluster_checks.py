from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from gateway.audit.checks.cluster import check_nodes, check_ownership, check_spark
from gateway.audit.facts import CANARY, Cluster, Gone
from gateway.cluster.signals import About, Heartbeat, SparkApp
from gateway.model.config import Config
from tests.unit.audit.verdicts import only, told
from tests.unit.builders import NOW_MS, config, provider

STAGES = {"router//0/2": "running", "router//1/2": "running", "tracker//0/1": "running"}
ACME_0, ACME_1 = "provider/acme/0/2", "provider/acme/1/2"


def node(number, holds, rebalancer=None, **about):
    leads = number == 1 if rebalancer is None else rebalancer
    return Heartbeat(f"node-{number}", f"i{number}", 1, number, "ready", holds, About(**about), leads)


def cluster(*nodes, providers=None, **facts):
    nodes = nodes or (node(1, STAGES | {ACME_0: "bound"}), node(2, {ACME_1: "bound"}))
    return Cluster(NOW_MS, config(*providers or [provider(binds=2)], partitions=2), list(nodes), **facts)


def lasting(seen):
    return check_ownership(seen, seen)


def spark(*apps):
    return check_spark(cluster(spark=[(f"host-{n}", app) for n, app in enumerate(apps)]), 60)


def test_a_healthy_cluster_has_no_findings():
    assert told([*check_nodes(cluster(), 2), *lasting(cluster()), *spark(SparkApp("assembly", "running"))]) == []


@pytest.mark.parametrize(
    ("state", "severity", "check"), [("running: 3 min late", "warning", "lag"), ("starting", "critical", "nodes")]
)
def test_a_scheduler_that_is_late_or_does_not_run(state, severity, check):
    seen = cluster(node(1, STAGES | {"delivery//0/1": "running", "scheduler//0/1": state}))
    seen = replace(seen, config=config(partitions=2, format=2))
    assert only(lasting(seen), severity, check, "scheduler", state.removeprefix("running: "))


def test_no_node_is_one_finding():
    empty = replace(cluster(), nodes=[])
    assert only([*check_nodes(empty, 2), *lasting(empty)], "critical", "nodes", "No node")


@pytest.mark.parametrize(
    ("left", "wanted", "severity", "words"),
    [
        (False, 3, "critical", "node-3 is dead"),
        (False, None, "critical", "node-3 is dead"),
        (False, 2, "warning", "node-3 is dead"),  # another took its place
        (True, 3, "warning", "node-3 handed over"),
    ],
)
def test_a_node_that_is_gone(left, wanted, severity, words):
    assert only(check_nodes(cluster(gone=[Gone("node-3", 40, left)]), wanted), severity, "nodes", words)


@pytest.mark.parametrize("wanted", [None, 2])
def test_scaling_down_is_no_fault(wanted):
    assert told(check_nodes(cluster(gone=[Gone("node-3", 40, True)]), wanted)) == []


def test_a_node_that_has_long_been_gone_is_still_missed():
    found = check_nodes(cluster(), 3, ["node-1", "node-2", "node-3"])
    assert only(found, "critical", "nodes", "2 of 3 nodes run; missing: node-3")


def test_late_heartbeats():
    assert only(check_nodes(cluster(pauses={"node-1": 0.6, "node-2": 2.6}), 2), "warning", "nodes", "node-2", "2.6 s")


def test_a_node_that_is_not_ready():
    assert only(check_nodes(cluster(node(1, {}, problems=["a consumer is stalled"])), 1), "warning", "nodes", "stalled")


def test_a_node_on_an_old_configuration():
    seen = cluster(node(1, STAGES | {ACME_0: "bound"}, config_version=4), node(2, {ACME_1: "bound"}, config_version=3))
    seen.config.version = 4
    assert only(lasting(seen), "warning", "nodes", "node-2 runs configuration 3, not 4")


@pytest.mark.parametrize(("leads", "words"), [(False, "No node"), (True, "node-1, node-2")])
def test_there_must_be_exactly_one_rebalancer(leads, words):
    seen = cluster(*(changed(beat, rebalancer=leads) for beat in cluster().nodes))
    assert only(lasting(seen), "critical", "rebalancer", words)


@pytest.mark.parametrize(
    ("first", "second", "severity", "words"),
    [
        ({ACME_0: "down: refused"}, {ACME_1: "down: refused"}, "critical", "acme is down: refused."),
        ({}, {ACME_1: "claimed"}, "critical", "no node holds it"),
        ({ACME_0: "bound"}, {ACME_1: "down: refused"}, "warning", "1 of 2 binds"),
        ({ACME_0: "bound"}, {ACME_0: "bound", ACME_1: "bound"}, "critical", "more than once, by node-1, node-2"),
        ({ACME_0: "bound", ACME_1: "bound"}, {}, "warning", "node-1 has 2, node-2 has 0"),
    ],
)
def test_each_connection_is_bound_once_and_evenly(first, second, severity, words):
    assert only(lasting(cluster(node(1, STAGES | first), node(2, second))), severity, "connections", words)


def test_a_fenced_holder_is_not_a_second_one():
    assert lasting(cluster(node(1, STAGES | {ACME_0: "bound", ACME_1: "fenced"}), node(2, {ACME_1: "bound"}))) == []


def test_a_handover_in_progress_is_no_fault():
    moving = cluster(node(1, {ACME_0: "bound"}, rebalancer=False))
    assert lasting(moving)
    assert check_ownership(moving, cluster()) == check_ownership(cluster(), moving) == []


def test_the_canary_and_a_disabled_provider_may_be_unbound():
    providers = [provider(binds=2), provider("spare", enabled=False), provider(CANARY)]
    idle = {f"provider/{CANARY}/0/1": "down: refused", "provider/spare/0/1": "disabled"}
    assert (
        lasting(cluster(node(1, STAGES | {ACME_0: "bound", ACME_1: "bound"}), node(2, idle), providers=providers)) == []
    )


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ({"router//1/2": "claimed"}, "router is without an owner"),
        ({"tracker//0/1": "waiting for the database"}, "tracker is waiting for the database"),
    ],
)
def test_a_stage_that_does_not_run(stage, words):
    seen = cluster(node(1, STAGES | stage | {ACME_0: "bound"}), node(2, {ACME_1: "bound"}))
    assert only(lasting(seen), "critical", "nodes", words)


@pytest.mark.parametrize(
    ("apps", "severity", "words"),
    [
        ([], "critical", "not running"),
        ([SparkApp("assembly", "standby")], "critical", "not running"),
        ([SparkApp("assembly", "starting")], "warning", "starting"),
        ([SparkApp("assembly", "restarting", error="disk full")], "critical", "disk full"),
        ([SparkApp("assembly", "running", lag=7, stalled_s=61)], "critical", "stuck: 7 records"),
        ([SparkApp("assembly", "running", lag=200_000)], "warning", "200,000 records behind"),
        ([SparkApp("assembly", "running")] * 2, "critical", "host-0, host-1"),
        ([SparkApp("assembly", "running"), SparkApp("archive", "running", stalled_s=241)], "warning", "archive"),
    ],
)
def test_spark(apps, severity, words):
    assert only(spark(*apps), severity, "spark", words)


def test_a_standby_driver_and_an_archive_between_batches_are_fine():
    apps = SparkApp("assembly", "running"), SparkApp("assembly", "standby"), SparkApp("archive", "running", 1, 9, 0, 90)
    assert told(spark(*apps)) == []


def test_delivery_needs_owners_once_customers_share_a_topic():
    def findings(holds):
        beat = Heartbeat(
            "node-1", "i", 1, 1, "ready", dict.fromkeys([*holds, "scheduler//0/1"], "running"), About(), rebalancer=True
        )
        seen = Cluster(0, Config(format=2, partitions=1), [beat])
        return check_ownership(seen, seen)

    assert only(findings(["router//0/1", "tracker//0/1"]), "critical", "nodes", "delivery is without an owner")
    assert findings(["router//0/1", "tracker//0/1", "delivery//0/1"]) == []
