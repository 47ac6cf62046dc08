"""Keeps one streaming query running, and says how it is doing."""

import json
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException
from py4j.protocol import Py4JJavaError  # type: ignore[import-untyped]
from pyspark.errors import PySparkException
from pyspark.sql.streaming.query import StreamingQuery

from gateway.cluster.signals import SparkApp
from gateway.kafka.blocking import Kafka
from gateway.model.errors import OperatorError
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

_RESTART_S = 5


def _positions(progress: dict[str, Any]) -> dict[tuple[str, int], int]:
    return {
        (topic, int(partition)): offset
        for source in progress["sources"]
        for topic, offsets in (source.get("endOffset") or {}).items()
        for partition, offset in offsets.items()
    }


class Supervised:
    """One streaming query that is restarted when it fails. `report` is its entry in the driver's heartbeat."""

    def __init__(
        self,
        name: str,
        start: Callable[[], StreamingQuery],
        kafka: Kafka,
        has_input: Callable[[Kafka], bool] | None = None,
    ) -> None:
        """With `has_input`, the query starts once that is true. Until then it lacks nothing, and counts as running."""
        self.report = SparkApp(name, "running" if has_input else "starting")
        self._has_input = has_input
        self._start, self._kafka = start, kafka
        self._query: StreamingQuery | None = None
        self._start_at = self._moved_at = monotonic()
        self.read_to: dict[tuple[str, int], int] = {}  # the end offsets of the last finished batch
        self.keeps_up = False  # whether it has read all that had come two checks before the last
        self._ends: deque[dict[tuple[str, int], int]] = deque(maxlen=2)

    def check(self) -> None:
        """Starts the query if that is due, notices a failure, and updates `report`. Call it regularly."""
        self.keeps_up = False
        if self._awaits_input():
            self._moved_at = monotonic()
            return
        try:
            if self._query is None and monotonic() >= self._start_at:
                self._query = self._start()
            if self._query is not None and not self._query.isActive:
                self._failed(str(self._query.exception()))
            elif self._query is not None:
                self._measure(self._query)
        except (PySparkException, Py4JJavaError, KafkaException, OperatorError) as error:
            self._failed(str(error))
        self.report.stalled_s = round(monotonic() - self._moved_at, 1)

    def _awaits_input(self) -> bool:
        with suppress(KafkaException):  # the other queries report that Kafka is down
            if self._has_input is not None and self._has_input(self._kafka):
                self._has_input = None
        return self._has_input is not None

    def _failed(self, reason: str) -> None:
        log.error("restarting a failed query", app=self.report.app, reason=reason[:4000])
        self.report.state, self.report.error = "restarting", reason.partition("\n")[0][:300]
        self._query, self._start_at = None, monotonic() + _RESTART_S

    def _measure(self, query: StreamingQuery) -> None:
        report, last = self.report, query.lastProgress
        idle = query.status["message"].startswith("Waiting") if last is None else False
        # A query that fails in every batch still starts each time, so only a finished batch or idleness counts.
        if last is not None or idle:
            report.state, report.error = "running", ""
        if last is None:
            # With no batch finished, the query counts as stalled unless it is idle: a first batch can hang too.
            self._moved_at = monotonic() if idle else self._moved_at
            return
        progress = json.loads(last.json)
        report.batch, report.rate = progress["batchId"], round(progress.get("inputRowsPerSecond") or 0, 1)
        read_to = _positions(progress)
        try:
            ends = self._kafka.end_offsets(list(read_to), 1) if read_to else {}
        except KafkaException:
            self._moved_at = monotonic()  # not a stall: with Kafka down, a new driver would do no better
            return
        report.lag = sum(max(0, end - read_to[partition]) for partition, end in ends.items())
        self.keeps_up = bool(self._ends) and all(read_to.get(one, 0) >= end for one, end in self._ends[0].items())
        self._ends.append(ends)
        if read_to != self.read_to or not report.lag:
            self.read_to, self._moved_at = read_to, monotonic()
