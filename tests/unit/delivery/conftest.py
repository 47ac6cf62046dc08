import pytest

from tests.unit.builders import customer
from tests.unit.delivery.nodes import Cluster


@pytest.fixture
async def cluster():
    made = Cluster(customer(window=2), customer("bank"))
    made.one.own_shard()
    yield made
    await made.close()
