import pytest

from gateway.registry.format_switch import outdated_nodes


def run_for(kafka, seconds, *nodes):
    for _ in range(2 * seconds):
        kafka.now_ms += 500
        for node in nodes:
            kafka.beat(node, 2)


def test_a_cluster_that_never_had_a_node_has_no_old_one(kafka):
    assert outdated_nodes(kafka) == []


@pytest.mark.parametrize(
    ("config_format", "phase", "expected"),
    [(1, "starting", ["one"]), (1, "draining", ["one"]), (1, "left", []), (2, "starting", [])],
)
def test_a_nodes_latest_heartbeat_decides(kafka, config_format, phase, expected):
    kafka.beat("one", 1)
    kafka.beat("one", config_format, phase)
    kafka.write([(kafka.topics.heartbeats, 0, b"junk", None)])
    assert outdated_nodes(kafka) == expected


def test_a_silent_node_is_gone_only_after_a_minute_of_the_others_heartbeats(kafka):
    kafka.beat("old", 1)
    others = [f"new{number}" for number in range(10)]
    run_for(kafka, 59, *others)
    assert outdated_nodes(kafka) == ["old"]
    run_for(kafka, 2, *others)
    assert outdated_nodes(kafka) == []


def test_an_outage_of_kafka_does_not_count_as_a_nodes_silence(kafka):
    kafka.beat("old", 1)
    kafka.now_ms += 600_000
    run_for(kafka, 5, "new")
    assert outdated_nodes(kafka) == ["old"]
