"""Where each of the console's answers comes from, and for how long it is reused."""

from datetime import date
from functools import cached_property
from typing import Any

from gateway.audit.facts import Cluster
from gateway.audit.stored import latest_audits
from gateway.console import reports, search
from gateway.console.cache import Cache
from gateway.console.traffic import Traffic, traffic
from gateway.console.watcher import KafkaDown, Watcher
from gateway.database.engine import Database
from gateway.kafka.blocking import Kafka
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.operations.locating import with_its_wait
from gateway.operations.searching import Found
from gateway.registry import store
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings, load_settings
from gateway.tracking.search import MessageView, get

_AUDITS = 48
_CONNECT_S = 3


class Sources:
    """The data behind the console's routes.

    Every method may block, and raises OperatorError while what it needs is down.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        """By default the settings are the environment's, read at the first request."""
        self._given, self.cache = settings, Cache()
        self.price_cache = Cache(2)  # one list can take tens of megabytes
        self._config_cache = Cache(1)  # by version, so that a change shows at once
        self._watcher = Watcher(lambda: self.settings)

    @cached_property
    def settings(self) -> Settings:
        return self._given or load_settings()

    @cached_property
    def database(self) -> Database:
        return Database(self.settings.database)

    def close(self) -> None:
        self._watcher.stop()

    def cluster(self) -> dict[str, Any]:
        return self._watcher.latest()

    def snapshot(self) -> Cluster:
        """The published configuration, and the heartbeats of about a second ago."""
        return self._watcher.cluster()

    def kafka(self) -> Kafka:
        try:
            return Kafka(self.settings, _CONNECT_S)
        except OperatorError as error:
            raise KafkaDown(str(error)) from None

    def stored_config(self) -> Config:
        """From the database, for the views that work without Kafka."""
        return self._config_cache.get(store.stored_version(self.database), 10, lambda: store.load(self.database))

    def traffic(self, minutes: int) -> Traffic:
        config, span_ms = self.stored_config(), minutes * 60_000
        return self.cache.get(("traffic", minutes), 10, lambda: traffic(self.database, wall_ms(), span_ms, config))

    def audits(self) -> dict[str, Any]:
        found = self.cache.get("audits", 5, lambda: latest_audits(self.database, _AUDITS))
        history = [{"at": audit.at, "checks": audit.checks} for audit in reversed(found)]
        return {"now": wall_ms(), "latest": found[0] if found else None, "history": history}

    def messages(self, typed: str, customer: str, status: str, minutes: int | None, cursor: str) -> Found:
        since_ms = minutes and wall_ms() - minutes * 60_000
        return search.find(self.database, typed, customer, status, since_ms, cursor, self.stored_config())

    def message(self, id_: str) -> MessageView:
        if (found := get(self.database, id_)) is None:
            raise OperatorError("No message has this id, or it is past retention.")
        return with_its_wait(self.settings, self.database, found, self.kafka)

    def report(self, first: date, last: date) -> dict[str, Any]:
        return self.cache.get(("report", first, last), 5, lambda: reports.charts(self.database, first, last))

    def csv(self, table: str, first: date, last: date) -> bytes:
        return reports.csv(self.database, table, first, last)
