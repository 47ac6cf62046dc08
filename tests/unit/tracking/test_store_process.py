import asyncio
import io
from types import SimpleNamespace

from gateway.model.records import encode
from gateway.tracking import store_process
from gateway.tracking.store_process import StoreProcess
from gateway.tracking.store_requests import StoreRequest, StoreResult


async def test_the_child_keeps_its_share_while_it_has_receipts_for_customers(monkeypatch):
    async def give(result):
        answer = encode(result)
        output.feed_data(len(answer).to_bytes(4) + answer)
        await store.give(StoreRequest(0, 0))
        store.give_way(True)

    lowered, output, clock = [], asyncio.StreamReader(), [100]
    monkeypatch.setattr(store_process, "monotonic", lambda: clock[0])
    store = StoreProcess()
    store._process = SimpleNamespace(pid=7, stdin=io.BytesIO(), stdout=output)
    store._priority = SimpleNamespace(lower=lowered.append)
    await give(StoreResult())
    await give(StoreResult(outbox=[(1, b"receipts")]))
    await give(StoreResult())
    assert lowered == [True, False, False]
    clock[0] += 2
    await give(StoreResult())
    assert lowered == [True, False, False, True]


async def test_a_child_that_is_started_gives_way_only_while_that_is_wanted(monkeypatch):
    async def start(*_, **__):
        return SimpleNamespace(pid=7, stdin=io.BytesIO(), stdout=output)

    def priority(pid, nice):
        return SimpleNamespace(lower=lambda wanted: lowered.append((pid, wanted)))

    lowered, output, answer = [], asyncio.StreamReader(), encode(StoreResult())
    output.feed_data(len(answer).to_bytes(4) + answer)
    monkeypatch.setattr(asyncio, "create_subprocess_exec", start)
    monkeypatch.setattr(store_process, "SessionPriority", priority)
    store = StoreProcess()
    store.give_way(True)  # there is no child yet
    await store.give(StoreRequest(0, 0))
    store.give_way(True)
    store.give_way(False)
    assert lowered == [(7, True), (7, False)]
