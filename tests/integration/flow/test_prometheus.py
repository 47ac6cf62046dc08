"""A real Prometheus scrapes the nodes, and answers the dashboard's queries and the alerts' conditions."""

import contextlib
import socket
import subprocess

import httpx
import pytest
import yaml

from gateway.simulator.esme import text_messages
from tests.integration.monitoring.shipped import FOLDER, RULES, panel_queries
from tests.integration.platform import until
from tests.integration.scene import HANDSET

# These stay empty until something goes wrong, or a customer has prices.
MAY_BE_EMPTY = {
    "Refused, by reason", "Charged in an hour", "Suspected pumping", "Submits refused or unanswered",
    "Below the quality floor", "Dead letters", "Records waiting, the ten longest queues",
}  # fmt: skip


@pytest.fixture
async def ask(platform, tmp_path):
    settings = yaml.safe_load((FOLDER / "prometheus.yml").read_text())
    settings |= {"global": {"scrape_interval": "500ms"}, "rule_files": [str(FOLDER / "rules.yml")]}
    nodes = [platform.url("", node).removeprefix("http://") for node in (1, 2)]
    settings["scrape_configs"][0]["static_configs"] = [{"targets": nodes}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(settings))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", *options], cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
        try:
            async with httpx.AsyncClient(base_url=f"http://{address}", trust_env=False) as client:

                async def is_ready():
                    with contextlib.suppress(httpx.TransportError):
                        return (await client.get("/-/ready")).is_success

                async def ask(query):
                    response = await client.post("/api/v1/query", data={"query": query})
                    assert response.is_success, response.text
                    return response.json()["data"]["result"]

                await until(is_ready)
                yield ask
        finally:
            server.kill()


@pytest.mark.long
async def test_the_dashboard_shows_real_traffic_and_a_provider_that_goes_down_meets_its_alert(scene, ask):
    smsc = await scene.start()
    bind = await scene.bind()
    queries = panel_queries(provider=smsc.name, customer=scene.name)
    assert queries.keys() > MAY_BE_EMPTY
    empty = queries.keys() - MAY_BE_EMPTY

    async def all_have_data():
        await bind.submit(text_messages(scene.number, HANDSET, "hello", registered_delivery=1)[0])
        empty.difference_update([title for title in empty if await ask(queries[title])])
        return not empty

    with contextlib.suppress(AssertionError):
        await until(all_have_data, 40)
    assert not empty
    for query in (*queries.values(), *(rule["expr"] for rule in RULES.values())):
        await ask(query)

    async def is_down():
        return any(
            found["metric"]["provider"] == smsc.name for found in await ask(RULES["HeliographProviderDown"]["expr"])
        )

    assert not await is_down()
    assert not await ask(RULES["HeliographNoNodeReady"]["expr"])
    smsc.stop()
    await scene.send_many(["waits"] * 20)
    await until(is_down, 30)
