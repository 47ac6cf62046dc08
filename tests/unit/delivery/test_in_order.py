"""The callbacks of one message, against an application that is slow to take the first."""

import asyncio

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from gateway.model.records import DELIVERED, PENDING, TAKEN, StageReport
from gateway.routing.return_path import Way
from tests.unit.delivery.nodes import receipt
from tests.unit.queues.nodes import until


async def test_a_later_stage_waits_for_an_earlier_one_and_other_messages_do_not(cluster):
    async def answer(request):
        if request.query_string == "slow-8":
            await other_is_done.wait()
        if request.query_string == "other-1":
            other_is_done.set()
        taken.append(request.query_string)
        return web.Response()

    taken, other_is_done = [], asyncio.Event()
    async with RawTestServer(answer, host="127.0.0.1") as server:
        receipts = [
            receipt(
                id_, callback=f"{server.make_url('/')}?{id_}-%d", callback_style="kannel", report=StageReport(stage)
            )
            for id_ in ("slow", "other")
            for stage in (TAKEN, PENDING, DELIVERED)
        ]
        await cluster.queue("clinic", receipts, Way.WEBHOOK)
        await until(lambda: len(taken) == len(receipts))
    assert taken == ["other-8", "other-4", "other-1", "slow-8", "slow-4", "slow-1"]
