"""Measures how late the event loop runs. A node's lease, binds and answers all wait while it stalls."""

import asyncio
import sys
import threading
import time
from collections import deque
from types import FrameType

from msgspec import structs

from gateway.model.stalls import Stall
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

TICK_S = 0.02
COUNTED_S = 0.02  # a tick that is this late is in the metric
LOGGED_S = 0.25
REPORTED_S = 1  # in heartbeats, for the audit
REPORTED_FOR_S = 600
_MAX_REPORTED = 3
_LOG_EVERY_S = 10  # but for those that are reported
_LOOK_S = 0.1


class StallWatch:
    """Notes each late tick of a timer. While one is overdue, a thread looks at which code the loop is in."""

    def __init__(self) -> None:
        self._due, self._cpu_s = float("inf"), 0.0
        self._place = ""
        self._stalls: deque[tuple[float, Stall]] = deque(maxlen=100)  # with the time at which each ended
        self._logged_at = -float(_LOG_EVERY_S)

    async def run(self) -> None:
        stop = threading.Event()
        threading.Thread(target=self._look, args=(threading.get_ident(), stop), name="stalls", daemon=True).start()
        self._due, self._cpu_s = monotonic() + TICK_S, time.thread_time()
        try:
            while True:
                await asyncio.sleep(TICK_S)
                self._tick()
        finally:
            self._due = float("inf")
            stop.set()

    def explains(self, silence_s: float) -> Stall | None:
        """The longest stall of the last `silence_s`, if stalls took half of that time or more."""
        self._tick()  # the caller may be the first to run after one
        since = monotonic() - silence_s
        stalls = [stall for ended, stall in self._stalls if ended > since]
        if sum(stall.seconds for stall in stalls) < silence_s / 2:
            return None
        return max(stalls, key=lambda stall: stall.seconds)

    def reported(self) -> list[Stall]:
        """The latest long ones."""
        self._tick()
        now = monotonic()
        return [
            structs.replace(stall, age_s=round(now - ended, 1))
            for ended, stall in self._stalls
            if stall.seconds >= REPORTED_S and now - ended < REPORTED_FOR_S
        ][-_MAX_REPORTED:]

    def _tick(self) -> None:
        if self._due == float("inf"):
            return
        now, cpu_s = monotonic(), time.thread_time()
        late_s, used_s, place = now - self._due, cpu_s - self._cpu_s, self._place
        self._due, self._cpu_s, self._place = now + TICK_S, cpu_s, ""
        if late_s >= COUNTED_S:
            metrics.LOOP_STALLS.observe(late_s)
        if late_s >= LOGGED_S:
            stall = Stall(seconds=round(late_s, 3), cpu_seconds=round(used_s, 3), place=place)
            self._stalls.append((now, stall))
            if late_s >= REPORTED_S or now - self._logged_at >= _LOG_EVERY_S:
                self._logged_at = now
                log.warning(f"the {stall}", seconds=stall.seconds, cpu_seconds=stall.cpu_seconds)

    def _look(self, loop_thread: int, stop: threading.Event) -> None:
        while not stop.wait(_LOOK_S):
            if monotonic() - self._due > _LOOK_S:
                self._place = _place(sys._current_frames().get(loop_thread)) or self._place


def _place(frame: FrameType | None) -> str:
    """The innermost of our own functions, or nothing if the loop is between callbacks."""
    found = ""
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("asyncio.runners", "uvloop")):
            break  # what lies further out started the loop
        if not found and module.startswith("gateway.") and module != __name__:
            found = f"{module}.{frame.f_code.co_qualname}"
        frame = frame.f_back
    return found
