"""Shares query results, so that any number of open consoles cost the database what one does."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gateway.model.errors import OperatorError
from gateway.runtime.clock import monotonic

T = TypeVar("T")


@dataclass
class _Entry:
    """One cached result or error. Its lock lets one caller compute it while the others wait."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    until: float = 0
    value: Any = None
    problem: OperatorError | None = None


class Cache:
    """A small, thread-safe cache whose entries expire."""

    def __init__(self, most_entries: int = 64) -> None:
        self._most_entries = most_entries
        self._entries: dict[Hashable, _Entry] = {}  # the least recently used first
        self._lock = threading.Lock()

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()

    def get(self, key: Hashable, keep_s: float, compute: Callable[[], T]) -> T:
        """The cached value, or else the result of `compute`, which is then kept for `keep_s`.

        An OperatorError is cached too, or each caller in turn would wait for a dead database to time out.
        """
        with self._lock:
            entry = self._entries[key] = self._entries.pop(key, _Entry())
            if len(self._entries) > self._most_entries:
                del self._entries[next(iter(self._entries))]
        with entry.lock:
            if monotonic() >= entry.until:
                try:
                    entry.value, entry.problem = compute(), None
                except OperatorError as error:
                    entry.problem = error
                entry.until = monotonic() + keep_s
            if entry.problem:
                raise entry.problem.with_traceback(None)
            value: T = entry.value
            return value
