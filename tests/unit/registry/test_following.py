"""A node's side of the registry: the follower, and the job that mends what it misses."""

import asyncio
from decimal import Decimal
from types import SimpleNamespace

import pytest

from gateway.cluster.signals import Drain, decode_signal
from gateway.node import config_follower, periodic
from gateway.node.config_follower import ConfigFollower
from gateway.operations.configure import document_of
from gateway.registry import store
from gateway.registry.config_record import ConfigDecoder, config_record
from gateway.routing.live import LiveConfig
from tests.unit.builders import config, customer, message, provider, route
from tests.unit.price_lists import replace_prices
from tests.unit.registry.memory_kafka import heartbeat

CHEAP, DEAR = {"44": Decimal("0.01")}, {"44": Decimal("0.09")}
LEAST_COST = route(providers=("acme", "bolt"), strategy="least-cost")


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


class Node:
    def __init__(self, kafka):
        self.kafka, self.live, self.adopted, self.tasks = kafka, LiveConfig(), [], []
        self.follower = ConfigFollower(kafka, kafka, self.live)

    def start(self):
        run = self.follower.run(lambda former: self.adopted.append(self.live.config.version))
        self.tasks.append(asyncio.create_task(run))

    def start_mending(self, database, *, leads, others=()):
        agent = SimpleNamespace(member=SimpleNamespace(leads=lambda now: leads), others=lambda: others)
        self.tasks.append(asyncio.create_task(periodic.republish_forever(agent, self.kafka, database, self.follower)))

    async def reach(self, version):
        await until(lambda: self.live.config.version == version)

    def choice(self):
        return self.live.table.providers(message())[0].name


@pytest.fixture
async def node(kafka, monkeypatch):
    monkeypatch.setattr(config_follower, "_RETRY_S", 0.01)
    monkeypatch.setattr(periodic, "_MEND_S", 0.01)
    node = Node(kafka)
    yield node
    for task in node.tasks:
        task.cancel()
    ends = await asyncio.gather(*node.tasks, return_exceptions=True)
    assert all(isinstance(end, asyncio.CancelledError) for end in ends), ends


def publish(kafka, *configs):
    kafka.write([config_record(kafka.topics.config, each) for each in configs])


async def test_a_node_of_a_new_cluster_is_caught_up_with_nothing(node):
    node.start()
    await until(lambda: node.follower.caught_up)
    assert (node.follower.published_version, node.adopted) == (0, [])


async def test_a_starting_node_decodes_only_the_newest_record_even_if_it_is_not_the_last(node, kafka, monkeypatch):
    decoded, decode = [], ConfigDecoder.decode
    monkeypatch.setattr(ConfigDecoder, "decode", lambda self, r: decoded.append(r.header.version) or decode(self, r))
    publish(kafka, *(config(customer(), version=version) for version in (*range(1, 20), 21, 20)))
    node.start()
    await until(lambda: node.follower.caught_up)
    assert (decoded, node.adopted, node.follower.published_version) == ([21], [21], 20)


async def test_junk_and_a_return_to_format_1_are_ignored_and_reported_as_nothing_published(node, kafka):
    publish(kafka, config(version=1, format=2))
    kafka.write([(kafka.topics.config, 0, b"junk", None)] * 20)
    node.start()
    await node.reach(1)
    assert node.follower.published_version == 0
    publish(kafka, config(version=2, format=2))
    await node.reach(2)
    publish(kafka, config(version=3))
    await until(lambda: node.follower.published_version == 0)
    assert node.adopted == [1, 2]


async def test_unchanged_entries_stay_the_same_objects(node, kafka):
    node.start()
    publish(kafka, config(customer(), customer("bank"), provider(), version=1))
    await node.reach(1)
    before = node.live.config
    publish(kafka, config(customer(), customer("bank", rate=5), provider(), version=2))
    await node.reach(2)
    after = node.live.config
    assert after.customers["clinic"] is before.customers["clinic"]
    assert after.providers["acme"] is before.providers["acme"]
    assert after.customers["bank"].rate == 5


async def test_prices_are_read_once_and_only_for_least_cost_routes(node, kafka, registry):
    registry.apply(
        document_of(provider(prices=DEAR), provider("bolt", prices=CHEAP), route(providers=("acme", "bolt")))
    )
    node.start()
    await node.reach(1)
    assert (node.choice(), kafka.reads.count(kafka.topics.prices)) == ("acme", 0)
    for version, entry in enumerate((LEAST_COST, provider(rate=5)), 2):
        registry.apply(document_of(entry))
        await node.reach(version)
        assert (node.choice(), kafka.reads.count(kafka.topics.prices)) == ("bolt", 1)


async def test_a_configuration_waits_for_a_missing_list_which_any_node_restores(node, kafka, registry):
    registry.apply(document_of(provider(prices=DEAR), provider("bolt", prices={"44": "0.05"}), LEAST_COST))
    node.start()
    await node.reach(1)
    replace_prices(registry, "acme", CHEAP)
    kafka.logs[kafka.topics.prices].clear()
    await until(lambda: "acme" in node.follower.missing_lists)
    assert (node.adopted, node.choice()) == ([1], "bolt")
    node.start_mending(registry.database, leads=False)
    await node.reach(2)
    assert node.choice() == "acme"


async def test_a_node_that_starts_without_its_prices_takes_a_later_configuration(node, kafka, registry):
    registry.apply(document_of(provider(prices=DEAR), provider("bolt"), LEAST_COST))
    kafka.logs[kafka.topics.prices].clear()
    node.start()
    await until(lambda: node.follower.missing_lists)
    assert not node.follower.caught_up
    replace_prices(registry, "acme", CHEAP)
    await until(lambda: node.follower.caught_up)
    assert (node.adopted, node.follower.missing_lists) == ([2], {})


async def test_the_rebalancer_publishes_a_stored_configuration_with_its_prices(node, kafka, registry):
    registry.apply(document_of(provider(prices=DEAR), provider("bolt", prices=CHEAP), LEAST_COST))
    kafka.logs.clear()
    node.start()
    node.start_mending(registry.database, leads=True)
    await node.reach(1)
    assert (node.choice(), store.published_config(kafka)) == ("bolt", store.load(registry.database))


async def test_the_rebalancer_drains_a_node_that_cannot_read_the_format(node, kafka, registry):
    registry.apply(document_of(provider()))
    node.start()
    others = [decode_signal(heartbeat("new", 2)), decode_signal(heartbeat("old", 1))]
    node.start_mending(registry.database, leads=True, others=others)
    await until(lambda: kafka.logs[kafka.topics.heartbeats])
    assert decode_signal(kafka.logs[kafka.topics.heartbeats][0].value()) == Drain("old:1")
