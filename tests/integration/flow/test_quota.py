"""The quota on what waits for providers, counted on one node and applied on both."""

import asyncio

from gateway.operations.status import cluster_status
from gateway.simulator.habits import Habits
from tests.integration.platform import until
from tests.integration.scene import texts


async def test_a_customer_at_its_quota_is_refused_on_every_node_until_its_queue_moves(scene):
    async def queued():
        status = await asyncio.to_thread(cluster_status, scene.platform.settings)
        return [use["queued"] for use in status["quotas"] if use["customer"] == scene.name] == [50]

    async def accepted():
        return (await scene.post("one more", node=2)).status == 202

    smsc = await scene.smsc(Habits(binds=0))
    await scene.apply(scene.customer(max_queued=50), scene.provider(smsc), scene.route(smsc))
    await scene.send_many([f"m{number}" for number in range(50)])
    await until(queued)
    for node in (1, 2):
        answer = await scene.post(node=node)
        assert (answer.status, answer.body["code"]) == (429, "quota_exceeded")

    smsc.habits = Habits()
    await until(accepted)
    await until(lambda: len(texts(smsc)) == 51)
