import pytest

from tests.unit.builders import customer
from tests.unit.delivery.hooks import HookServer
from tests.unit.delivery.nodes import Cluster


@pytest.fixture
async def cluster():
    made = Cluster(customer(window=2), customer("bank"))
    made.one.own_shard()
    yield made
    await made.close()


@pytest.fixture
async def hooks(cluster):
    """The server of the clinic's webhook, which is at /hook."""
    async with HookServer() as server:
        cluster.configure(customer(window=2, webhook=f"{server.url}/hook"), customer("bank"))
        yield server
