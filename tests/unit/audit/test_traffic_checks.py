import pytest

from gateway.audit.checks.providers import check_providers, provider_rates, submits_between
from gateway.audit.checks.queues import check_dead_letters, check_lag, check_retention, consumers, oldest_customers
from gateway.audit.facts import CANARY, Backlog, Cluster, Results
from gateway.audit.findings import Consumer, ProviderRates
from gateway.cluster.signals import SparkApp
from tests.unit.audit.verdicts import only, told
from tests.unit.builders import config, provider

DAY_S = 86_400


def judged(statuses, wait_s=0, submits=(0, 0), name="acme", **settings):
    return check_providers(config(provider(name, **settings)), {name: Results(statuses, wait_s)}, {name: submits})


def test_a_consumers_topics_add_up_and_spark_is_a_consumer_too():
    seen = Cluster(0, config(), [], spark=[("host", SparkApp("assembly", "running", lag=4, rate=2))])
    backlogs = [Backlog("router", "a", 10, 5, 3), Backlog("router", "b", 1.5, 2, 8), Backlog("router", "c", 0, 0)]
    assert consumers(backlogs, seen) == [Consumer("router", 11.5, 7, 8), Consumer("spark/assembly", 2, 4)]


@pytest.mark.parametrize(
    ("name", "oldest_s", "severity"),
    [
        ("router", 31, "warning"),
        ("router", 301, "critical"),
        ("delivery", 31, "warning"),
        ("delivery", 301, "critical"),
        ("tracker", 61, "warning"),
        ("tracker", 1801, "critical"),
        ("provider/acme", DAY_S, "warning"),
        ("customer/clinic", DAY_S, "warning"),
    ],
)
def test_a_consumer_that_is_behind(name, oldest_s, severity):
    assert only(check_lag([Consumer(name, 0, 1200, oldest_s)]), severity, "lag", name, "1,200 records")


def test_of_thousands_of_waiting_customers_the_oldest_are_named_and_the_rest_added_up():
    waiting = [
        Backlog(consumer=f"customer/c{n}", topic="shared", rate=1, lag=2, oldest_s=6 * DAY_S + n, retention_s=7 * DAY_S)
        for n in range(20_000)
    ]
    kept = oldest_customers(waiting)
    rows = consumers(kept, Cluster(0, config(), []))

    assert [row.name for row in rows[:-1]] == [f"customer/c{n}" for n in range(19_999, 19_949, -1)]
    assert rows[-1] == Consumer("customer/(19,950 others)", 19_950, 39_900, 6 * DAY_S + 19_949)
    lag = [finding.summary for finding in check_lag(rows)]
    assert (len(lag), lag[0]) == (51, "customer/c19999 is 6.2 days behind: 2 records waiting, 1 read a second.")
    assert [finding.severity for finding in check_retention(kept)] == ["critical"] * 51


def test_a_deep_queue_that_moves_is_fine():
    assert told(check_lag([Consumer("router", 9000, 50_000, 6), Consumer("provider/acme", 100, 80_000, 800)])) == []


@pytest.mark.parametrize(("days", "severity"), [(3.5, "warning"), (6, "critical")])
def test_a_backlog_that_nears_retention(days, severity):
    backlog = Backlog("customer/clinic", "queue", 0, 1, days * DAY_S, 7 * DAY_S)
    assert only(check_retention([backlog]), severity, "retention", "queue", f"{days} days old", "7 days")


@pytest.mark.parametrize("retention_s", [7 * DAY_S, None])
def test_a_backlog_far_from_retention(retention_s):
    assert told(check_retention([Backlog("router", "queue", 0, 1, 3 * DAY_S, retention_s)])) == []


def test_records_that_retention_took():
    assert only(check_retention([Backlog("tracker", "events", 0, 0, lost=12)]), "critical", "retention", "12 records")


def test_dead_letters():
    assert only(check_dead_letters(1), "warning", "dead-letters", "1 record ")
    assert told(check_dead_letters(0)) == []


@pytest.mark.parametrize(
    ("facts", "severity", "words"),
    [
        ([{"rejected": 10, "delivered": 90}], "warning", "refused 10%"),
        ([{"rejected": 20}], "critical", "refused 100%"),
        ([{"delivered": 70, "undelivered": 30, "sent": 500}], "warning", "delivered 70%"),
        ([{"delivered": 10, "expired": 10, "unknown": 5}], "critical", "delivered 40%"),
        ([{"sent": 40}, 400], "warning", "No receipt"),
        ([{"delivered": 100}, 0, (200, 100)], "warning", "failed 50% of 200 submits"),
    ],
)
def test_a_failing_provider(facts, severity, words):
    assert only(judged(*facts), severity, "providers", "acme", words)


def test_what_is_not_held_against_a_provider():
    assert told(judged({"delivered": 95, "undelivered": 3, "rejected": 2})) == []
    assert told(judged({"rejected": 19}, submits=(19, 19))) == []
    assert told(judged({"sent": 400}, 20)) == []
    assert told(judged({"sent": 400, "unknown": 50}, 800, receipts="none")) == []
    assert told(judged({"rejected": 100}, enabled=False)) == []
    assert told(judged({"expired": 100}, name=CANARY)) == []


def test_rates_are_none_where_nothing_was_counted():
    results = {"acme": Results({"delivered": 6, "undelivered": 2, "rejected": 1, "sent": 1})}
    found = provider_rates(config(provider(), provider("idle"), provider(CANARY)), results, {"acme": (10, 1)})
    assert found == [ProviderRates("acme", 10, 0.1, 0.75, 0.1), ProviderRates("idle", 0, None, None, None)]


def test_a_provider_that_went_silent_does_not_keep_the_rate_that_it_had():
    results = {"acme": Results({"delivered": 100, "sent": 950}, longest_wait_s=200, overdue=900)}
    assert provider_rates(config(provider()), results, {})[0].delivery_rate == 0.1
    (finding,) = check_providers(config(provider()), results, {})
    assert (finding.severity, "900 have no receipt" in finding.summary) == ("critical", True)


def test_submits_count_since_the_last_audit_or_the_nodes_start():
    before, after = {"old/acme": (100, 50), "dead/acme": (7, 7)}, {"old/acme": (130, 50), "new/acme": (10, 2)}
    assert submits_between(before, after) == {"acme": (40, 2)}
