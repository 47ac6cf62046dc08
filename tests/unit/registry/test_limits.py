from decimal import Decimal
from pathlib import Path

import pytest

from gateway.kafka.topics import Topics, in_batches, new_topic
from gateway.model.config import CANARY, Config, PriceListRef
from gateway.model.errors import OperatorError
from gateway.operations.configure import document_of
from gateway.registry import passwords, store
from gateway.registry.limits import LIMITS, check_limits
from tests.unit.builders import config, customer, provider, route
from tests.unit.price_lists import replace_prices


def many(entry, count):
    return [entry.model_copy(update={"name": f"n{number}"}) for number in range(count)]


def priced(*counts):
    lists = {f"n{number}": PriceListRef(version=1, digest="d", count=count) for number, count in enumerate(counts)}
    return config(*many(provider(), len(counts)), price_lists=lists, format=2)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda more: config(*many(customer(), 25_000 + more), customer(CANARY), format=2), "25,001 customers"),
        (lambda more: config(*many(provider(), 250 + more), format=2), "251 providers, and the limit is 250."),
        (lambda more: config(*many(provider(binds=250), 4), *[provider()] * more, format=2), "1,001 provider binds"),
        (lambda more: config(*many(route(), 5000 + more)), "5,001 routes, and the limit is 5,000 until every node"),
        (lambda more: priced(500_000 + more), "500,001 prices in one list"),
        (lambda more: priced(*[500_000] * 4, more), "2,000,001 prices in all"),
        (lambda more: config(*many(route(sender="s" * 10**6), 14 + more), format=2), "bytes in the configuration"),
    ],
    ids=[limit.what for limit in LIMITS],
)
def test_growth_beyond_a_limit_is_refused_by_name(build, expected):
    check_limits(Config(), build(0))
    with pytest.raises(OperatorError, match=expected):
        check_limits(Config(), build(1))


def test_a_cluster_beyond_a_limit_may_change_as_long_as_it_does_not_grow():
    large = config(*many(customer(), 300))
    check_limits(large, config(*many(customer(rate=5), 300), provider()))
    with pytest.raises(OperatorError, match="301 customers"):
        check_limits(large, config(*many(customer(), 301)))


def test_apply_refuses_before_it_hashes_and_an_import_before_it_stores(registry, kafka, monkeypatch):
    kafka.beat("old", 1)
    registry.apply(document_of(provider()))
    monkeypatch.setattr(passwords, "hash_password", lambda _: pytest.fail("a password was hashed"))
    with pytest.raises(OperatorError, match="201 customers, and the limit is 200 until"):
        registry.apply(document_of(*many(customer(), 201)))
    with pytest.raises(OperatorError, match="100,001 prices in one list"):
        replace_prices(registry, "acme", dict.fromkeys(map(str, range(100_001)), Decimal(1)))
    assert store.stored_version(registry.database) == 1


def test_the_manual_states_each_limit():
    manual = (Path(__file__).parents[3] / "docs" / "configuration.md").read_text()
    for limit in LIMITS:
        assert f"| {limit.what.capitalize()} | {limit.in_format_2:,} | {limit.in_format_1:,} |" in manual


def test_topics_are_created_in_requests_that_kafka_accepts():
    entries = *many(customer(), 1000), *many(provider(), 100)
    specs = Topics().needed(config(*entries, partitions=256, queue_partitions={f"n{n}": 10 for n in range(100)}))
    batches = list(in_batches(specs))
    assert [spec for batch in batches for spec in batch] == specs
    assert max(sum(1 + s.partitions + len(new_topic(s, 3).config) for s in batch) for batch in batches) < 10_000
