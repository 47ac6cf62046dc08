"""Where each of the console's answers comes from, and for how long it is reused."""

from datetime import date
from functools import cached_property
from typing import Any

from gateway.audit.stored import latest_audits
from gateway.console import reports, search
from gateway.console.cache import Cache
from gateway.console.traffic import Traffic, traffic
from gateway.console.watcher import Watcher
from gateway.database.engine import Database
from gateway.registry import store
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings, load_settings
from gateway.tracking.search import Page

_AUDITS = 48


class Sources:
    """The data behind the console's routes.

    Every method may block, and raises OperatorError while what it needs is down.
    """

    def __init__(self) -> None:
        self._cache = Cache()
        self._watcher = Watcher(lambda: self._settings)

    @cached_property
    def _settings(self) -> Settings:
        return load_settings()

    @cached_property
    def _database(self) -> Database:
        return Database(self._settings.database)

    def close(self) -> None:
        self._watcher.stop()

    def cluster(self) -> dict[str, Any]:
        return self._watcher.latest()

    def traffic(self, minutes: int) -> Traffic:
        config = self._cache.get("config", 30, lambda: store.load(self._database))
        span_ms = minutes * 60_000
        return self._cache.get(("traffic", minutes), 10, lambda: traffic(self._database, wall_ms(), span_ms, config))

    def audits(self) -> dict[str, Any]:
        found = self._cache.get("audits", 5, lambda: latest_audits(self._database, _AUDITS))
        history = [{"at": audit.at, "checks": audit.checks} for audit in reversed(found)]
        return {"now": wall_ms(), "latest": found[0] if found else None, "history": history}

    def messages(self, typed: str, customer: str, status: str, minutes: int | None, cursor: str) -> Page:
        since_ms = minutes and wall_ms() - minutes * 60_000
        return search.find(self._database, typed, customer, status, since_ms, cursor)

    def report(self, first: date, last: date) -> dict[str, Any]:
        return self._cache.get(("report", first, last), 5, lambda: reports.charts(self._database, first, last))

    def csv(self, table: str, first: date, last: date) -> bytes:
        return reports.csv(self._database, table, first, last)
