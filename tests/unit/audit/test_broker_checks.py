import pytest

from gateway.audit.checks import brokers as checks
from gateway.audit.drift import compare
from gateway.audit.facts import Brokers, Drift, Partition, Scrape
from gateway.audit.findings import BrokerLoad, Rates
from gateway.kafka.topics import Topics, new_topic
from tests.unit.audit.verdicts import only, told

RACKS = {1: "a", 2: "b", 3: "c"}
SPEC = Topics().shared(2)[0]
SETTINGS = new_topic(SPEC, 3).config


def partition(leader=1, replicas=(1, 2, 3), in_sync=None, number=0):
    return Partition("events", number, leader, replicas, replicas if in_sync is None else in_sync)


def test_healthy_brokers_have_no_findings():
    brokers = Brokers(RACKS, [partition(1 + number % 3, number=number) for number in range(30)])
    loads = checks.broker_loads(brokers)
    assert loads == [BrokerLoad(id_, rack, 30, 10) for id_, rack in RACKS.items()]
    assert told([*checks.check_partitions(brokers), *checks.check_racks(brokers), *checks.check_balance(loads)]) == []


@pytest.mark.parametrize("live_brokers", [2, 3, 5])
def test_a_topic_as_it_was_made_has_no_drift_however_many_brokers_run(live_brokers):
    assert compare(SPEC, [3, 3], SETTINGS, live_brokers) == []


@pytest.mark.parametrize(
    ("replicas", "settings", "severity", "words"),
    [
        ([], {}, "critical", "is missing"),
        ([3], {}, "critical", "partitions 1 instead of 2"),
        ([3, 3, 3], {}, "warning", "partitions 3 instead of 2"),
        ([1, 1], {"min.insync.replicas": "1"}, "warning", "replicas 1 instead of 3"),
        ([3, 3], {"min.insync.replicas": "1"}, "critical", "min.insync.replicas 1 instead of 2"),
        ([3, 3], {"retention.ms": "1000"}, "critical", "retention.ms 1000"),
        ([3, 3], {"retention.ms": "-1"}, "warning", "retention.ms -1"),
        ([3, 3], {"retention.bytes": "1000"}, "critical", "retention.bytes 1000"),
        ([3, 3], {"cleanup.policy": "compact"}, "critical", "compact instead of delete"),
        ([3, 3], {"segment.ms": "1000"}, "warning", "segment.ms"),
    ],
)
def test_drift_is_critical_where_it_can_lose_messages(replicas, settings, severity, words):
    assert only(
        checks.check_drift(compare(SPEC, replicas, SETTINGS | settings, 3)), severity, "topics", SPEC.name, words
    )


def test_the_same_drift_in_many_topics_is_one_short_finding():
    drifts = [Drift(f"t{number}", "topic", "present", "missing") for number in range(500)]
    assert only(checks.check_drift(drifts), "critical", "topics", "t3 is missing and 496 more")


@pytest.mark.parametrize(
    ("faulty", "severity", "words"),
    [
        (partition(None, in_sync=()), "critical", "1 partition offline: events/0"),
        (partition(in_sync=(1,)), "critical", "too few replicas in sync"),
        (partition(in_sync=(1, 2)), "warning", "under-replicated"),
        (partition(replicas=(1, 3), in_sync=(1,)), "warning", "under-replicated"),
    ],
)
def test_a_dead_brokers_partitions(faulty, severity, words):
    found = checks.check_partitions(Brokers({1: "a", 2: "b"}, [faulty]))
    assert only(found, severity, "partitions", words) == "Start broker 3."


@pytest.mark.parametrize(
    ("racks", "replicas", "severity", "words"),
    [
        ({1: None}, (1,), "info", "one broker"),
        (RACKS | {3: None}, (1, 2, 3), "warning", "Broker 3 names no rack"),
        (dict.fromkeys(RACKS, "a"), (1, 2, 3), "warning", "one rack"),
        (RACKS | {4: "a"}, (1, 2, 4), "warning", "share a rack: events/0"),
    ],
)
def test_racks(racks, replicas, severity, words):
    assert only(checks.check_racks(Brokers(racks, [partition(replicas=replicas)])), severity, "racks", words)


@pytest.mark.parametrize("racks", [{1: "a"}, {1: "a", 2: "b", 3: "b"}])
def test_dead_brokers_and_two_racks_are_not_a_fault_of_placement(racks):
    assert told(checks.check_racks(Brokers(racks, [partition()]))) == []


@pytest.mark.parametrize(
    ("counts", "words"),
    [([(60, 30), (60, 30), (60, 0)], "leaders"), ([(60, 20), (60, 20), (20, 20)], "partitions")],
)
def test_uneven_brokers(counts, words):
    loads = [BrokerLoad(id_, None, *pair) for id_, pair in enumerate(counts)]
    assert only(checks.check_balance(loads), "warning", "balance", words, "broker 2 has")


def test_a_few_partitions_cannot_be_even():
    assert told(checks.check_balance([BrokerLoad(1, None, 3, 3), BrokerLoad(2, None, 3, 0)])) == []


def test_leader_changes_ignore_topics_that_went_or_began_again():
    changes = checks.leader_changes({"a": 4, "gone": 9, "anew": 7}, {"a": 6, "anew": 1, "b": 1})
    assert only(checks.check_leaders(changes), "warning", "leaders", "3 leader changes")
    assert told(checks.check_leaders(0)) == []


def test_a_missing_exporter():
    assert only(
        checks.check_exporters([Scrape("http://b1", 0, {}, "refused")], 1), "warning", "exporter", "b1", "refused"
    )
    assert only(checks.check_exporters([Scrape("http://b1", 0, {})], 3), "warning", "exporter", "2 of 3 brokers")


def test_rates_add_up_over_brokers_and_survive_a_restart():
    total, topic, idle = ("", "bytes_in"), ("events", "messages_in"), ("idle", "bytes_in")
    before = [
        Scrape("1", 0, {total: 100, idle: 5}),
        Scrape("2", 0, {total: 0, topic: 10}),
        Scrape("3", 0, {total: 900}),
    ]
    after = [
        Scrape("1", 2, {total: 300, topic: 8, idle: 5}),
        Scrape("2", 4, {total: 40, topic: 14}),
        Scrape("3", 4, {total: 1}),
    ]
    assert checks.traffic(before, after) == {"": Rates(bytes_in=110), "events": Rates(messages_in=5)}
