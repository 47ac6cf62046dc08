import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.runtime import cpu_priority
from gateway.runtime.cpu_priority import SessionPriority, batch_threads

on_linux = pytest.mark.skipif(not hasattr(os, "SCHED_BATCH"), reason="other systems have no such policy")


def test_a_session_is_lowered_and_restored_but_never_one_that_another_process_leads(monkeypatch):
    written, sessions = [], {7: 1}
    monkeypatch.setattr(os, "getsid", sessions.get)
    monkeypatch.setattr(cpu_priority.Path, "write_text", lambda path, text: written.append((str(path), text)))
    priority = SessionPriority(7, nice=10)
    priority.lower(True)
    assert written == []
    sessions[7] = 7
    for wanted in (True, True, False, False):
        priority.lower(wanted)
    assert written == [("/proc/7/autogroup", "10"), ("/proc/7/autogroup", "0")]


def test_a_change_that_the_kernel_refused_is_tried_again(monkeypatch):
    def write(_, text):
        written.append(text)
        if len(written) == 1:
            raise BlockingIOError

    written = []
    monkeypatch.setattr(os, "getsid", lambda pid: pid)
    monkeypatch.setattr(cpu_priority.Path, "write_text", write)
    priority = SessionPriority(7, nice=5)
    for _ in range(3):
        priority.lower(True)
    assert written == ["5", "5"]


@on_linux
@pytest.mark.parametrize(("given", "expected"), [("OTHER", "BATCH"), ("IDLE", "IDLE")])
def test_new_threads_do_not_preempt_and_their_starter_keeps_its_policy(given, expected):
    def start_one():
        os.sched_setscheduler(0, getattr(os, f"SCHED_{given}"), os.sched_param(0))
        found = []
        thread = threading.Thread(target=lambda: found.append(os.sched_getscheduler(0)))
        with batch_threads():
            thread.start()
        thread.join()
        return found[0], os.sched_getscheduler(0)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(start_one).result() == (getattr(os, f"SCHED_{expected}"), getattr(os, f"SCHED_{given}"))
