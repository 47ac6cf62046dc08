"""Keeps the console's overview fresh, on one thread and one set of Kafka clients for all viewers."""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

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


class KafkaDown(OperatorError):
    """Kafka did not answer the console."""


class Watcher:
    """The background thread that follows the cluster. A request starts it, and it ends after a minute without one."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._looked = threading.Event()
        self._asked_at = -math.inf
        self._seen: tuple[float, dict[str, Any]] | None = None
        self._cluster: Cluster | None = None
        self._problem = ""

    def cluster(self) -> Cluster:
        """The snapshot behind the newest overview. Raises KafkaDown if there is none, or an outage has dated it."""
        if self.latest()["problem"] or self._cluster is None:
            raise KafkaDown(self._problem or "Kafka has not answered yet.")
        return self._cluster

    def latest(self) -> dict[str, Any]:
        """The newest overview. Blocks only until the first is ready.

        During an outage it gives the last one, with its age and the problem.
        """
        with self._lock:
            self._asked_at = monotonic()
            if self._thread is None or not self._thread.is_alive():
                self._looked.clear()
                self._seen, self._cluster, self._problem = None, None, ""
                self._thread = threading.Thread(target=self._run, name="heliograph-console", daemon=True)
                self._thread.start()
        self._looked.wait(_FIRST_LOOK_S)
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
                self._problem = f"{error.args[0].str()}." if isinstance(error, KafkaException) else str(error)
                self._looked.set()
                time.sleep(_RETRY_S if self._is_wanted() else 0)

    def _follow(self, kafka: Kafka) -> None:
        if not kafka.partition_count(kafka.topics.heartbeats):
            raise OperatorError("It has none of Heliograph's topics. Start a node, or check HELIOGRAPH_TOPIC_PREFIX.")
        samples: deque[Sample] = deque(maxlen=_SAMPLES)
        with contextlib.closing(Listener(kafka)) as listener:
            cluster = listener.look()
            config, customers = cluster.config, suggested_customers(cluster.config)
            while self._is_wanted():
                if cluster.config is not config:
                    config, customers = cluster.config, suggested_customers(cluster.config)
                self._cluster = cluster
                self._seen, self._problem = (monotonic(), overview(cluster, samples, customers)), ""
                self._looked.set()
                if not samples or monotonic() - samples[-1].at >= _SAMPLE_S:
                    try:
                        brokers = describe_brokers(kafka, config)
                        found = positions(kafka, config, brokers, cluster.now_ms, customer_topics=False)
                        samples.append(Sample(monotonic(), found))
                    except KafkaException:
                        samples.clear()  # the rates are then unknown, but the rest of the overview still shows
                cluster = listener.look(_LOOK_S)
