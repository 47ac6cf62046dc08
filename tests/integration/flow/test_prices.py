"""Price lists on `gateway-prices` steer least-cost routing on real nodes."""

import asyncio

from gateway.model.prices import CHUNK_PRICES
from gateway.operations.configure import apply, await_nodes, document_of
from gateway.registry.store import published_config
from tests.integration.platform import until
from tests.integration.scene import texts

FIRST, LAST = "447700000123", f"4477{CHUNK_PRICES:05}123"  # their prefixes are in different chunks


async def test_imported_prices_steer_routing_and_a_lost_chunk_is_restored(scene, tmp_path):
    def chunk_keys():
        return [key for key in kafka.read_compacted(kafka.topics.prices) if key.startswith(listed.name.encode())]

    async def import_prices(first, last):
        middle = (f"4477{number:05},0.05\n" for number in range(1, CHUNK_PRICES))
        (tmp_path / "rates.csv").write_text(f"prefix,price\n{FIRST[:9]},{first}\n{''.join(middle)}{LAST[:9]},{last}\n")
        await scene.cli("prices", "import", listed.name, tmp_path / "rates.csv")
        assert await asyncio.to_thread(await_nodes, kafka, published_config(kafka).version, 30) == []

    async def send_to_both(text):
        for number in (FIRST, LAST):
            await scene.send(f"{text} {number}", to=number)

    kafka, flat, listed = scene.platform.kafka(), await scene.smsc(), await scene.smsc()
    providers = scene.provider(flat, prices={"44": "0.05"}), scene.provider(listed)
    await scene.apply(scene.customer(), *providers, scene.route(flat, listed))
    await import_prices("0.01", "0.09")
    first_keys = chunk_keys()
    assert len(first_keys) == 2

    # No node has needed the list so far, so each now finds it incomplete.
    kafka.write([(kafka.topics.prices, 0, None, first_keys[0])])
    least_cost = document_of(scene.route(flat, listed, strategy="least-cost"))
    await asyncio.to_thread(apply, scene.platform.settings, least_cost)
    assert await asyncio.to_thread(await_nodes, kafka, published_config(kafka).version, 30) == []
    assert "published missing prices again" in scene.platform.logs()
    await send_to_both("before")
    await until(lambda: texts(flat) and texts(listed))

    await import_prices("0.09", "0.0100")
    await send_to_both("after")
    await until(lambda: len(texts(flat) + texts(listed)) == 4)
    assert texts(listed) == [f"before {FIRST}", f"after {LAST}"]
    assert "0.0100" in (await scene.cli("route", LAST, "--customer", scene.name)).stdout
    assert [key in first_keys for key in chunk_keys()] == [False, False]
