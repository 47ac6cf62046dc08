"""A stall of the event loop is measured, and named as the cause in the log and the audit only when it is."""

import asyncio
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from gateway.audit.checks.stalls import check_pauses
from gateway.cluster.signals import About
from gateway.ingress.sharing import Turns
from gateway.model.stalls import Stall
from gateway.runtime import stalls
from tests.integration.platform import wait_until


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, cpu=0.0)
    monkeypatch.setattr(stalls, "monotonic", lambda: clock.now)
    monkeypatch.setattr(stalls, "time", SimpleNamespace(thread_time=lambda: clock.cpu))
    monkeypatch.setattr(stalls, "_LOOK_S", 0.001)
    return clock


@pytest.fixture
async def watch(clock):
    watch = stalls.StallWatch()
    task = asyncio.create_task(watch.run())
    await asyncio.sleep(0)
    yield watch
    task.cancel()


async def test_a_busy_loop_is_counted_and_logged_with_the_code_that_held_it(watch, clock):
    def hold_the_loop():
        clock.now, clock.cpu = clock.now + 4, clock.cpu + 4
        wait_until(lambda: watch._place)

    before = REGISTRY.get_sample_value("heliograph_loop_stall_seconds_count")
    Turns().run("someone", hold_the_loop)
    with capture_logs() as logs:
        cause = str(watch.explains(3))
    assert cause == "event loop stalled for 4.0 s: it was busy in gateway.ingress.sharing.Turns._run"
    assert [entry["event"] for entry in logs] == [f"the {cause}"]
    assert REGISTRY.get_sample_value("heliograph_loop_stall_seconds_count") == before + 1


async def test_only_recent_stalls_that_are_long_enough_explain_a_silence(watch, clock):
    def run_smoothly(seconds):
        for _ in range(int(seconds / stalls.TICK_S)):
            clock.now += stalls.TICK_S
            watch._tick()

    clock.now += 0.6
    assert (watch.explains(3), watch.reported()) == (None, [])
    clock.now += 1.2
    assert "the process was paused" in str(watch.explains(3))
    run_smoothly(4)
    assert (watch.explains(3), [stall.age_s for stall in watch.reported()]) == (None, [4])
    run_smoothly(stalls.REPORTED_FOR_S)
    assert watch.reported() == []


def test_the_audit_blames_a_gap_in_heartbeats_on_a_stall_only_if_one_fits():
    def findings(pause_s, *found):
        beat = SimpleNamespace(node="node-1", about=About(stalls=list(found)))
        return [(f.severity, "stalled" in f.summary, "not Kafka" in f.action) for f in check_pauses(beat, pause_s)]

    fresh, old = (Stall(seconds=4, cpu_seconds=4, age_s=age_s) for age_s in (10, 300))
    assert findings(0.5) == []
    assert findings(4.4, fresh) == [("warning", True, True)]
    assert findings(4.4) == findings(4.4, old) == findings(20, fresh) == [("warning", False, False)]
    assert findings(0.5, old) == [("info", True, True)]
