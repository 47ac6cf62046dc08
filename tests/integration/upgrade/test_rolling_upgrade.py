"""The rolling upgrade of docs/operations.md, from a release to today's code, under traffic."""

import asyncio
import contextlib
import random

import pytest

from gateway.model.config import CONFIG_FORMAT
from tests.integration.platform import until
from tests.integration.upgrade.peers import PRICES, VIA_ALPHA, VIA_BETA

REPRICED = "44773"  # alpha is the cheaper for it, until beta's new list
_PAUSE_S = 0.02
_ROUND = 100


class Traffic:
    """Messages and replies of every kind, for each customer, sent to the nodes in turn as a load balancer would."""

    def __init__(self, peers, customers):
        self.customers, self.prefixes = list(customers), [VIA_ALPHA, VIA_BETA]
        self._peers, self._nodes = peers, list(peers.cluster.NODES)
        self._random, self._sending, self._count = random.Random(0), asyncio.Lock(), 0

    @contextlib.asynccontextmanager
    async def flowing(self):
        self._task = asyncio.create_task(self._send_forever())
        try:
            yield
        finally:
            async with self._sending:
                self._task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self._task

    @contextlib.asynccontextmanager
    async def avoiding(self, node):
        """No submit is under way at the node meanwhile, so each has a definite answer. Receiver binds stay."""
        async with self._sending:
            self._nodes.remove(node)
        yield
        self._nodes.append(node)

    async def round_trips(self):
        """Waits for a further round of traffic, and for all receipts and replies up to its end."""
        goal = self._count + _ROUND
        await until(lambda: self._count >= goal or self._task.done())
        assert not self._task.done(), self._task.exception()
        owed = {customer: set(customer.owed) for customer in self.customers}
        await until(lambda: not any(customer.missing() & keys for customer, keys in owed.items()))

    async def _send_forever(self):
        while True:
            async with self._sending:
                await self._send_one()
            self._count += 1
            await asyncio.sleep(_PAUSE_S)

    async def _send_one(self):
        peers, choice = self._peers, self._random.choice
        customer, long = choice(self.customers), choice([True, False, False])
        send = choice([peers.submit, peers.post, None])
        if send:
            await send(peers.message(customer, choice(self.prefixes), long=long), choice(self._nodes))
        else:
            peers.reply(customer, choice(["alpha", "beta"]), long=long)


async def rebalancer(cluster):
    """Its number, once the cluster has settled."""
    (name,) = (node["id"] for node in (await cluster.settled())["nodes"] if node["rebalancer"])
    return int(name.removeprefix("node-"))


@pytest.mark.timeout(900)
async def test_old_and_new_nodes_mix_through_a_rolling_upgrade_and_lose_and_repeat_nothing(cluster, peers):
    old, new = cluster.old, cluster.new

    async def restart(node, version):
        async with traffic.avoiding(node):
            await cluster.stop(f"node-{node}")
            await version.up()

    async def add_customer(name, node):
        customer = peers.smpp_customer(name)
        await new.apply(customers=[customer.entry()])
        await cluster.settled()
        customer.listen(cluster.smpp(node))
        traffic.customers.append(customer)

    # One customer takes its deliveries at the node that is upgraded first, one at the other, one at both.
    early, late, both = (peers.smpp_customer(name) for name in ("early", "late", "both"))
    shop = peers.webhook_customer("shop")
    await old.apply(customers=[customer.entry() for customer in peers.customers])
    last = await rebalancer(cluster)
    (first,) = set(cluster.NODES) - {last}
    for customer, node in ((early, first), (late, last), (both, first), (both, last)):
        customer.listen(cluster.smpp(node))
    await shop.listen()

    traffic = Traffic(peers, peers.customers)
    async with traffic.flowing():
        await traffic.round_trips()
        cluster.assert_only_the_release_ran()

        # A new node under an old rebalancer. The old node adopts what today's command line writes.
        await restart(first, new)
        assert (cluster.old_nodes(), await rebalancer(cluster)) == ({last}, last)
        peers.prices["beta"] = PRICES["beta"] | {REPRICED: "0.002"}
        await new.import_prices("beta", peers.prices["beta"])
        await add_customer("at-the-old-node", last)
        traffic.prefixes.append(REPRICED)
        await traffic.round_trips()
        assert await cluster.config_format() == cluster.release.config_format

        # An old node under a new rebalancer, as when a host restarts before its turn.
        await restart(last, old)
        assert (cluster.old_nodes(), await rebalancer(cluster)) == ({last}, first)
        await add_customer("at-the-new-node", first)
        await traffic.round_trips()
        assert await cluster.config_format() == cluster.release.config_format

        await restart(last, new)
        assert cluster.old_nodes() == set()
        await traffic.round_trips()
        await cluster.stop("spark")
        await new.up()
        await traffic.round_trips()
        assert await cluster.config_format() == cluster.release.config_format

        await add_customer("after-the-upgrade", last)
        assert await cluster.config_format() == CONFIG_FORMAT
        await traffic.round_trips()

    await peers.all_delivered()
    assert await new.json("dead-letters", "list") == []
    await new.run("down")
    peers.assert_nothing_lost_or_repeated()
