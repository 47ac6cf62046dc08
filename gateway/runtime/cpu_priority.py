"""Hints to Linux's scheduler about what may wait when the CPU is short. They need no privilege, and change nothing
while a core is free, or on another system.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


class SessionPriority:
    """The share of the CPU that a session's leader and all its children get, against other sessions.

    It is not `nice`, which an ordinary user cannot undo. It has no effect where the kernel shares the CPU by control
    group instead, as in a container.
    """

    def __init__(self, leader: int, nice: int) -> None:
        """Each step of `nice` takes a fifth off the share while it is lowered."""
        self._leader, self._nice, self._is_lowered = leader, nice, False

    def lower(self, wanted: bool) -> None:
        """Lowers the share, or restores it. Call it regularly: Linux refuses more than ten changes a second."""
        if wanted != self._is_lowered:
            with contextlib.suppress(OSError):
                if os.getsid(self._leader) == self._leader:  # else it would slow whoever started that process
                    Path(f"/proc/{self._leader}/autogroup").write_text(str(self._nice if wanted else 0))
                    self._is_lowered = wanted


@contextlib.contextmanager
def batch_threads() -> Iterator[None]:
    """Threads that start in this block, and those that they start, do not interrupt a running thread when they wake.

    Kafka's client wakes a thread for each write and each answer. On a busy machine that would stop the event loop each
    time, with the interpreter's lock held, for work that costs less when more of it has gathered.
    """
    is_changed = False
    with contextlib.suppress(AttributeError, OSError):
        if os.sched_getscheduler(0) == os.SCHED_OTHER:  # another policy is the operator's choice
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            is_changed = True
    try:
        yield
    finally:
        if is_changed:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
