import pytest

from gateway.audit.facts import CANARY, Cluster, Position
from gateway.cluster.signals import About, Heartbeat
from gateway.console.cache import Cache
from gateway.console.overview import Sample, overview, suggested_customers
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from tests.unit.builders import config, provider

UNIT = "provider/acme/0/1"


def seen(holds, depth=0):
    beat = Heartbeat("node-1", "i", 1, 1, "ready", holds, About(depths={UNIT: depth}))
    samples = [Sample(at, [Position("provider/acme", "queue", 0, 0, 50 * at, 50 * at + 9000)]) for at in (0, 4, 8)]
    return overview(Cluster(0, config(provider(), provider(CANARY)), [beat]), samples)


@pytest.mark.parametrize(
    ("holds", "depth", "state", "queued"),
    [({UNIT: "bound"}, 3, "bound", 3), ({UNIT: "down: refused"}, 2000, "down", 9000), ({}, 0, "down", 9000)],
)
def test_a_queues_depth_is_its_owners_unless_it_is_deep_or_unowned(holds, depth, state, queued):
    [acme] = seen(holds, depth)["providers"]
    assert (acme["state"], acme["queued"], acme["rate"]) == (state, queued, 50)


def test_the_canary_is_not_shown_and_a_stage_needs_all_its_owners():
    found = seen({f"provider/{CANARY}/0/1": "down: refused", "router//0/2": "running", "tracker//0/1": "running"})
    assert found["nodes"][0]["connections"] == []
    assert [stage["state"] for stage in found["stages"]] == ["unassigned", "running"]


def test_delivery_is_a_stage_once_customers_share_a_topic():
    holds = {"router//0/1": "running", "tracker//0/1": "running", "delivery//0/1": "running"}
    beat = Heartbeat("node-1", "i", 1, 1, "ready", holds, About(depths={"delivery//0/1": 7}))
    stages = overview(Cluster(0, Config(format=2), [beat]), [])["stages"]
    assert stages[2] == {"name": "delivery", "state": "running", "queued": 7, "rate": None}


def test_the_search_form_is_offered_a_bounded_number_of_customers():
    many = Config.model_construct(customers=dict.fromkeys(f"c{number:05}" for number in reversed(range(20_000))))
    assert suggested_customers(many) == [f"c{number:05}" for number in range(1000)]


def test_the_cache_reuses_an_answer_or_a_failure_until_its_time_is_up():
    def fail():
        raise OperatorError("down")

    cache = Cache()
    assert [cache.get("kept", 60, lambda: 1), cache.get("kept", 60, lambda: 2)] == [1, 1]
    assert [cache.get("brief", 0, lambda: 1), cache.get("brief", 0, lambda: 2)] == [1, 2]
    for compute in (fail, lambda: 1):
        with pytest.raises(OperatorError, match="down"):
            cache.get("failing", 60, compute)
