"""Lets a batch of the archive wait while its host is busy, so that a burst of traffic has the CPU first."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import psutil

from gateway.runtime.clock import wall_ms

T = TypeVar("T")

_SPARE_CORES = 0.6  # fewer than this are idle on a host that counts as busy
_LOOK_S = 0.05


def _is_host_busy() -> bool:
    """Looks for `_LOOK_S`, in which the caller itself takes no CPU."""
    return (1 - psutil.cpu_percent(_LOOK_S) / 100) * (psutil.cpu_count() or 1) < _SPARE_CORES


def paced(
    pieces: Iterable[T], until_ms: int, is_busy: Callable[[], bool] = _is_host_busy, now_ms: Callable[[], int] = wall_ms
) -> Iterator[T]:
    """Gives each piece once the host is not busy. From `until_ms` on none waits, so the archive never falls behind.

    Spark reads Kafka only as fast as the pieces are taken, so its JVM waits too.
    """
    for piece in pieces:
        while now_ms() < until_ms and is_busy():
            pass
        yield piece
