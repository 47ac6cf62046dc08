"""Shares query results, so that any number of open consoles cost the database what one does."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gateway.model.errors import OperatorError
from gateway.runtime.clock import monotonic

T = TypeVar("T")

_MAX_ENTRIES = 32


@dataclass
class _Entry:
    """One cached result or error. Its lock lets one caller compute it while the others wait."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    until: float = 0
    value: Any = None
    problem: str = ""


class Cache:
    """A small, thread-safe cache whose entries expire."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}  # the least recently used first
        self._lock = threading.Lock()

    def get(self, key: Hashable, keep_s: float, compute: Callable[[], T]) -> T:
        """The cached value, or else the result of `compute`, which is then kept for `keep_s`.

        An OperatorError is cached too, or each caller in turn would wait for a dead database to time out.
        """
        with self._lock:
            entry = self._entries[key] = self._entries.pop(key, _Entry())
            if len(self._entries) > _MAX_ENTRIES:
                del self._entries[next(iter(self._entries))]
        with entry.lock:
            if monotonic() >= entry.until:
                try:
                    entry.value, entry.problem = compute(), ""
                except OperatorError as error:
                    entry.problem = str(error)
                entry.until = monotonic() + keep_s
            if entry.problem:
                raise OperatorError(entry.problem)
            value: T = entry.value
            return value
