"""The monotonic clock and the wall clock. Only code that does I/O reads them; logic takes the time as an argument."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from gateway.model.errors import OperatorError

T = TypeVar("T")

# A lease must also run out while the machine is suspended, which Linux's plain monotonic clock skips.
monotonic = partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


def iso_time(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms // 1000, UTC):%Y-%m-%dT%H:%M:%S}.{at_ms % 1000:03}Z"


def wait_for(condition: Callable[[], T | None], timeout_s: float, failure: str) -> T:
    """Blocks until the condition gives something true, and returns that."""
    deadline = monotonic() + timeout_s
    while not (result := condition()):
        if monotonic() > deadline:
            raise OperatorError(failure)
        time.sleep(0.05)
    return result
