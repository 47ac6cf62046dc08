"""Keeps the console's overview fresh, on one thread and one set of Kafka clients for all viewers."""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from confluent_kafka import KafkaException

from gateway.audit.brokers import describe_brokers
from gateway.audit.facts import Cluster
from gateway.audit.lag import positions
from gateway.audit.listening import Listener
from gateway.console.overview import Sample, overview, suggested_customers
from gateway.kafka.blocking import Kafka
from gateway.model.errors import OperatorError
from gateway.runtime.clock import monotonic
from gateway.runtime.settings import Settings

_LOOK_S = 1
_SAMPLE_S = 4
_SAMPLES = 5  # rates are averaged over these, because nodes commit only every two seconds
_CONNECT_S = 2.5  # below _FIRST_LOOK_S, so that the first request already learns of an outage
_RETRY_S = 2
_IDLE_S = 60
_FIRST_LOOK_S = 3
_CONFIG_END_S = 5
_SNAPSHOT_S = 15  # twice this and the two limits above are within the 40 s for which the page waits


class KafkaDown(OperatorError):
    """Kafka did not answer the console."""


class _Snapshot(NamedTuple):
    """The cluster at one look, how far its configuration was read, and the client that can ask for that topic's end."""

    cluster: Cluster
    config_offset: int
    kafka: Kafka


class Watcher:
    """The background thread that follows the cluster. A request starts it, and it ends after a minute without one."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._asked_at = -math.inf
        self._seen: tuple[float, dict[str, Any]] | None = None
        self._snapshot: _Snapshot | None = None
        self._renewed = threading.Condition()  # notified for each new snapshot or problem
        self._problem = ""

    def cluster(self) -> Cluster:
        """A snapshot whose configuration has every change that was published before this call, by any process.

        It blocks until the first look, and after a change until the next. During an outage it raises KafkaDown or
        KafkaException.
        """
        self.latest()
        kafka = self._await_snapshot(config_offset=0).kafka
        partition = kafka.topics.config, 0
        return self._await_snapshot(kafka.end_offsets([partition], _CONFIG_END_S)[partition]).cluster

    def _await_snapshot(self, config_offset: int) -> _Snapshot:
        def found() -> _Snapshot | None:
            if self._problem:
                raise KafkaDown(self._problem)
            return self._snapshot if self._snapshot and self._snapshot.config_offset >= config_offset else None

        with self._renewed:
            if snapshot := self._renewed.wait_for(found, _SNAPSHOT_S):
                return snapshot
        raise KafkaDown("Kafka has not answered yet.")

    def _renew(self, snapshot: _Snapshot | None, problem: str = "") -> None:
        with self._renewed:
            self._snapshot, self._problem = snapshot, problem
            self._renewed.notify_all()

    def latest(self) -> dict[str, Any]:
        """The newest overview. Blocks only until the first is ready.

        During an outage it gives the last one, with its age and the problem.
        """
        with self._lock:
            self._asked_at = monotonic()
            if self._thread is None or not self._thread.is_alive():
                self._seen, self._snapshot, self._problem = None, None, ""
                self._thread = threading.Thread(target=self._run, name="heliograph-console", daemon=True)
                self._thread.start()
        with self._renewed:
            self._renewed.wait_for(lambda: self._seen or self._problem, _FIRST_LOOK_S)
        at, seen = self._seen or (monotonic(), None)
        return {"picture": seen, "age_s": round(monotonic() - at, 1), "problem": self._problem}

    def stop(self) -> None:
        """Returns once the clients are closed. A later request starts it again."""
        with self._lock:
            self._asked_at = -math.inf
            if self._thread:
                self._thread.join()

    def _is_wanted(self) -> bool:
        return monotonic() - self._asked_at < _IDLE_S

    def _run(self) -> None:
        while self._is_wanted():
            try:
                self._follow(Kafka(self._settings(), _CONNECT_S))
            except (OperatorError, KafkaException) as error:
                self._renew(None, f"{error.args[0].str()}." if isinstance(error, KafkaException) else str(error))
                time.sleep(_RETRY_S if self._is_wanted() else 0)
        self._renew(None)  # the snapshot would keep its client connected

    def _follow(self, kafka: Kafka) -> None:
        if not all(map(kafka.partition_count, (kafka.topics.heartbeats, kafka.topics.config))):
            raise OperatorError("It has none of Heliograph's topics. Start a node, or check HELIOGRAPH_TOPIC_PREFIX.")
        samples: deque[Sample] = deque(maxlen=_SAMPLES)
        with contextlib.closing(Listener(kafka)) as listener:
            cluster = listener.look()
            config, customers = cluster.config, suggested_customers(cluster.config)
            while self._is_wanted():
                if cluster.config is not config:
                    config, customers = cluster.config, suggested_customers(cluster.config)
                self._seen = monotonic(), overview(cluster, samples, customers)
                self._renew(_Snapshot(cluster=cluster, config_offset=listener.config_offset, kafka=kafka))
                if not samples or monotonic() - samples[-1].at >= _SAMPLE_S:
                    try:
                        brokers = describe_brokers(kafka, config)
                        found = positions(kafka, config, brokers, cluster.now_ms, customer_topics=False)
                        samples.append(Sample(monotonic(), found))
                    except KafkaException:
                        samples.clear()  # the rates are then unknown, but the rest of the overview still shows
                cluster = listener.look(_LOOK_S)
