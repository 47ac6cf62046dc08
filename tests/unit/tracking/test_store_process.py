import asyncio
import io
import os
from types import SimpleNamespace

from gateway.model.records import encode
from gateway.tracking import store_process
from gateway.tracking.store_process import StoreProcess
from gateway.tracking.store_requests import StoreRequest, StoreResult


async def test_the_child_gives_way_and_comes_back_but_never_takes_its_node_along(monkeypatch):
    written, sessions = [], {7: 1}
    monkeypatch.setattr(os, "getsid", sessions.get)
    monkeypatch.setattr(store_process.Path, "write_text", lambda path, text: written.append((str(path), text)))
    store = StoreProcess()
    store._process = SimpleNamespace(pid=7)
    store.give_way(True)
    assert written == []
    sessions[7] = 7
    for wanted in (True, True, False, False):
        store.give_way(wanted)
    assert written == [("/proc/7/autogroup", "10"), ("/proc/7/autogroup", "0")]


async def test_the_child_keeps_its_share_while_it_has_receipts_for_customers(monkeypatch):
    async def give(result):
        answer = encode(result)
        output.feed_data(len(answer).to_bytes(4) + answer)
        await store.give(StoreRequest(0, 0))
        store.give_way(True)

    written, output, clock = [], asyncio.StreamReader(), [100]
    monkeypatch.setattr(os, "getsid", lambda pid: pid)
    monkeypatch.setattr(store_process.Path, "write_text", lambda _, text: written.append(text))
    monkeypatch.setattr(store_process, "monotonic", lambda: clock[0])
    store = StoreProcess()
    store._process = SimpleNamespace(pid=7, stdin=io.BytesIO(), stdout=output)
    await give(StoreResult())
    await give(StoreResult(outbox=[(1, b"receipts")]))
    await give(StoreResult())
    assert written == ["10", "0"]
    clock[0] += 2
    await give(StoreResult())
    assert written == ["10", "0", "10"]
