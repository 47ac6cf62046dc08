import socket
from dataclasses import replace

import pytest

from gateway.audit.canary import entries, gateway_addresses, password_in_force
from gateway.audit.checks.canary import check_canary, departed, timings
from gateway.audit.facts import CANARY, CanaryResult, Cluster
from gateway.cluster.signals import About, Heartbeat
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.operations.configure import document_of
from gateway.registry.changes import merge
from gateway.registry.secrets import Vault
from gateway.runtime.settings import Settings
from tests.unit.audit.verdicts import only, told

ADDRESS = "auditor.example:2854"
GOOD = CanaryResult(ADDRESS, "", True, {}, {"node-1": 0.01, "node-2": 0.02}, True, 1.5, 0, True, 1.6)


def cluster(*places):
    about = [About(host=host, smpp=smpp) for host, smpp in places]
    return Cluster(0, Config(), [Heartbeat(f"node-{n}", f"i{n}", 1, 1, "ready", {}, a) for n, a in enumerate(about, 1)])


def test_a_good_result():
    assert told(check_canary(GOOD)) == []
    assert timings(GOOD) == {"short": 20, "multipart": 1500, "receipts": 1600}


@pytest.mark.parametrize(
    ("fault", "severity", "words"),
    [
        ({"skipped": "no port", "bound": False}, "warning", "not sent: no port"),
        ({"bound": False}, "critical", ADDRESS),
        ({"turned_away": {"node-3": "refused"}}, "critical", "node-3 did not take"),
        ({"arrivals": {"node-1": 0.1, "node-2": None}}, "critical", "through node-2"),
        ({"arrivals": {"node-1": 6}}, "warning", "6.0 s"),
        ({"multipart_s": None}, "critical", "multipart"),
        ({"multipart_s": 16}, "warning", "multipart canary took"),
        ({"repeated": 1}, "warning", "duplicate"),
        ({"receipts_s": None}, "warning", "receipts"),
    ],
)
def test_a_faulty_result(fault, severity, words):
    assert only(check_canary(replace(GOOD, **fault)), severity, "canary", words)


def test_a_node_that_left_during_the_audit_may_turn_it_away():
    excused = departed(cluster(("a", "a:1"), ("b", "b:1")), cluster(("a", "a:1")))
    result = replace(GOOD, turned_away={"node-1": "refused", "node-2": "refused"})
    assert only(check_canary(result, excused), "critical", "canary", "node-1")


def test_it_enters_at_every_node_that_can_be_reached(tmp_path):
    here = socket.gethostname()
    places = (here, "0.0.0.0:1"), ("far", "0.0.0.0:2"), ("far", "192.0.2.1:3"), ("far", "127.0.0.1:4"), (here, "[::]:5")
    found = gateway_addresses(Settings(home=tmp_path, canary_address=ADDRESS), cluster(*places))
    assert found == {"node-1": "127.0.0.1:1", "node-2": "far:2", "node-3": "192.0.2.1:3", "node-5": "[::1]:5"}


def test_a_gateway_address_replaces_the_nodes_own(tmp_path):
    settings = Settings(home=tmp_path, canary_address=ADDRESS, canary_gateway="front.example:2775")
    assert list(gateway_addresses(settings, cluster(("far", "0.0.0.0:2"))).values()) == ["front.example:2775"]


def test_nodes_on_other_hosts_are_not_sent_to_their_own_loopback(tmp_path):
    with pytest.raises(OperatorError, match="HELIOGRAPH_CANARY_ADDRESS"):
        gateway_addresses(Settings(home=tmp_path), cluster(("far", "0.0.0.0:2")))


def test_its_entries_are_reused_only_while_all_are_intact(tmp_path):
    vault = Vault(Settings(home=tmp_path))
    config = merge(Config(), document_of(*entries(ADDRESS, "s3cret")), vault, 0)
    config = Config.model_validate_json(config.model_dump_json(exclude_defaults=True))
    disabled = {CANARY: config.providers[CANARY].model_copy(update={"enabled": False})}

    assert password_in_force(config, vault, ADDRESS) == "s3cret"
    assert password_in_force(config, vault, "elsewhere.example:2854") is None
    for change in ({"routes": {}}, {"customers": {}}, {"providers": {}}, {"providers": disabled}):
        assert password_in_force(config.model_copy(update=change), vault, ADDRESS) is None
