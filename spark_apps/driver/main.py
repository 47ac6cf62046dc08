"""The streaming driver: every streaming app in one Spark session, with a heartbeat on Kafka."""

import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from confluent_kafka import KafkaException, Message, TopicPartition
from pyspark.sql import SparkSession
from pyspark.sql.streaming.query import StreamingQuery

from gateway.cluster.signals import Drain, SparkApp, SparkBeat, decode_spark_beat
from gateway.cluster.survey import SPARK_BEAT_S
from gateway.kafka import clients, topics
from gateway.kafka.blocking import Kafka
from gateway.model.config import CONFIG_FORMAT
from gateway.model.errors import OperatorError
from gateway.model.records import UNREADABLE, encode
from gateway.runtime import logs
from gateway.runtime.clock import monotonic
from gateway.runtime.cpu_priority import SessionPriority
from gateway.runtime.logs import log
from gateway.runtime.settings import Settings, load_settings
from spark_apps.archive import query as archive
from spark_apps.assembly import query as assembly
from spark_apps.assembly.progress import ProgressWriter
from spark_apps.driver.lease import Lease
from spark_apps.driver.supervision import Supervised
from spark_apps.quality import query as quality

_BUSY_S = 60
_NICE = 5

QUERIES: dict[str, Callable[[SparkSession, Settings, str], StreamingQuery]] = {
    "assembly": assembly.start,
    "archive": archive.start,
    "quality": quality.start,
}
# Those that are started only once they have something to read.
_HAS_INPUT = {"quality": quality.has_input}


class Driver:
    """The Python side of the streaming driver. It keeps the queries running, and sends its heartbeats."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._kafka = Kafka(settings, 60)
        topics.ensure_shared(self._kafka.admin, self._kafka.topics, settings.partitions)
        self._topic = self._kafka.topics.spark_heartbeats
        self._producer = clients.producer(self._kafka.settings, SPARK_BEAT_S)
        self._jvm, self._instance = os.getppid(), secrets.token_hex(6)
        self._lease = Lease(self._instance)
        self._consumer = clients.consumer(self._kafka.settings, self._kafka.topics.group("cluster"))

    def run(self) -> None:
        settings = self._settings
        threading.Thread(target=self._guard, daemon=True).start()
        spark = SparkSession.builder.getOrCreate()
        # Checkpoints in the home need no lease: the JVM holds the home's lock.
        if settings.spark_checkpoints:
            end = self._kafka.end_offsets([(self._topic, 0)], 20)[self._topic, 0]
            self._consumer.assign([TopicPartition(self._topic, 0, end)])
            while not self._lease.won:
                self._beat([SparkApp(name, "starting" if self._lease.claiming else "standby") for name in QUERIES])
                time.sleep(SPARK_BEAT_S)
        root = (settings.spark_checkpoints or str(settings.home / "spark" / "checkpoints")).rstrip("/")
        queries = [
            Supervised(name, partial(start, spark, settings, f"{root}/{name}"), self._kafka, _HAS_INPUT.get(name))
            for name, start in QUERIES.items()
        ]
        assembling = next(query for query in queries if query.report.app == "assembly")
        progress = ProgressWriter(self._kafka.settings, self._kafka.topics)
        priority = SessionPriority(self._jvm, _NICE)
        while True:
            with self._beating_meanwhile(queries):
                for query in queries:
                    query.check()
            all_run = all(query.report.state == "running" for query in queries)
            # A micro-batch costs much the same whatever it holds, so on a busy host fewer and larger ones leave the CPU
            # to the nodes. Messages wait for assembly, so the driver takes its full share again when that is behind.
            priority.lower(assembling.keeps_up and all_run)
            if broker_ms := self._beat([query.report for query in queries]):
                progress.store(assembling.read_to, broker_ms)
            time.sleep(SPARK_BEAT_S if all_run else 0.5)

    @contextmanager
    def _beating_meanwhile(self, queries: list[Supervised]) -> Iterator[None]:
        """Sends heartbeats from a thread while the block runs, as starting a query can outlast the lease.

        It does so for _BUSY_S at most, so a JVM that hangs still falls silent.
        """

        def beat() -> None:
            for _ in range(_BUSY_S // SPARK_BEAT_S):
                if done.wait(SPARK_BEAT_S):
                    return
                self._beat([query.report for query in queries])

        done, thread = threading.Event(), threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _beat(self, apps: list[SparkApp]) -> int | None:
        """Returns the broker's time, if it took the heartbeat."""
        beat = SparkBeat(
            instance=self._instance, host=socket.gethostname(), pid=self._jvm, apps=apps, config_format=CONFIG_FORMAT
        )
        sent_at, value = monotonic(), encode(beat)
        stored: list[Message] = []
        try:
            self._producer.produce(self._topic, value, None, 0, lambda error, m: None if error else stored.append(m))
            self._producer.flush()
        except (KafkaException, SystemError) as error:  # an idempotent producer fails for good if a log loses its tail
            log.error("replacing a failed Kafka producer", reason=str(error.__cause__ or error))
            self._producer = clients.producer(self._kafka.settings, SPARK_BEAT_S)
        if not stored:
            return None
        if self._settings.spark_checkpoints and (offset := stored[0].offset()) is not None:
            self._read_back(offset, sent_at)
        return stored[0].timestamp()[1]

    def _read_back(self, offset: int, sent_at: float) -> None:
        heard = []
        while (record := self._consumer.poll(SPARK_BEAT_S)) is not None:
            if (error := record.error()) is not None:
                raise KafkaException(error)
            if record.value() == encode(Drain(self._instance)):
                self._end("the supervisor asked for a new one")
            try:
                heard.append(decode_spark_beat(record.value() or b""))
            except UNREADABLE:
                continue
            if record.offset() == offset:
                self._lease.confirm(heard, sent_at, monotonic())
                return
        self._lease.doubt()

    def _guard(self) -> None:
        """Kills the JVM when the lease lapses, and ends this process when the JVM is gone."""
        while os.getppid() == self._jvm:
            if self._lease.lapsed(monotonic()):
                self._end("its lease on the shared checkpoints ran out")
            time.sleep(0.25)
        os._exit(1)

    def _end(self, reason: str) -> None:
        log.error(f"ending the driver: {reason}")
        os.kill(self._jvm, signal.SIGKILL)


def main() -> None:
    try:
        settings = load_settings()
        logs.configure(settings.log_level, app="spark")
        Driver(settings).run()
    except OperatorError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
