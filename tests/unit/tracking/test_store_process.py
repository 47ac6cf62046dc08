import os
from types import SimpleNamespace

from gateway.tracking import store_process
from gateway.tracking.store_process import StoreProcess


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
