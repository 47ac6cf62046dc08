"""Other people's HTTP clients and balancers, against a node's real servers with no Kafka behind them."""

import pytest

from tests.unit.ingress.servers import Servers


@pytest.fixture
async def servers(tmp_path):
    async with Servers(tmp_path) as servers:
        servers.intake.balances.follow({}.get)
        yield servers
