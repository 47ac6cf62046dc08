"""`up` and `down`: the whole platform on this machine."""

import fcntl
import http.client
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from gateway.cluster.disks import describe, local_disks
from gateway.cluster.survey import spark_drivers
from gateway.kafka.blocking import Kafka
from gateway.local import airflow, watchdog
from gateway.local.broker import broker_service, loopback_properties
from gateway.local.java import java
from gateway.local.layout import Layout, saved_layout
from gateway.local.processes import Processes, Service, check_ports
from gateway.local.spark import streaming_service
from gateway.model.errors import OperatorError
from gateway.registry.store import Registry, published_config
from gateway.runtime.settings import BOOTSTRAP_FILE, Settings, client_settings

Say = Callable[[str], None]


def answers(port: int, path: str) -> bool:
    """Whether a GET of this path on a loopback port returns 200."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


def node_service(layout: Layout, number: int) -> Service:
    smpp, http = layout.node_ports(number)
    environment = {
        "HELIOGRAPH_NODE_ID": f"node-{number}",
        "HELIOGRAPH_SMPP_LISTEN": f"127.0.0.1:{smpp}",
        "HELIOGRAPH_HTTP_LISTEN": f"127.0.0.1:{http}",
    }
    if number > 1:  # each of these is one port, so it is the first node's
        environment |= {f"HELIOGRAPH_{name}_LISTEN": "" for name in ("SMPP_TLS", "HTTPS", "OPERATOR")}
    command = [sys.executable, "-P", "-m", "gateway.cli", "node"]
    return Service(
        name=f"node-{number}",
        command=command,
        environment=environment,
        ports=(smpp, http),
        is_ready=lambda: answers(http, "/readyz"),
    )


class Stack:
    """All the services of one home: the broker, the nodes, Spark and Airflow, started and stopped in order."""

    def __init__(self, settings: Settings, say: Say = lambda _: None) -> None:
        self.settings, self.home = settings, settings.home
        self.processes = Processes(settings.home)
        self._say = say

    def up(self, layout: Layout) -> None:
        """Starts what is missing, and returns once all is ready. After a failure, stops what it started."""
        with self._exclusively():
            before, running = saved_layout(self.home), self.running()
            if before and running and before.base_port != layout.base_port:
                raise OperatorError(
                    f"This home is running on --base-port {before.base_port}. Run `heliograph down` before changing it."
                )
            try:
                self._start_all(layout)
            except BaseException:
                self._stop([name for name in self.running() if name not in running])
                raise

    def down(self) -> list[str]:
        """Stops every service, and returns the names of those that were running."""
        if not self.home.is_dir():
            return []
        with self._exclusively():
            running = self.running()
            self._stop(self.processes.names())
            return running

    def running(self) -> list[str]:
        return [name for name in self.processes.names() if name != watchdog.NAME and self.processes.pid(name)]

    def wait(self) -> None:
        """Returns once nothing runs, as after `down` in another terminal."""
        while self.running():
            time.sleep(1)

    def start_broker(self, layout: Layout) -> None:
        if "bootstrap.servers" in client_settings("HELIOGRAPH_KAFKA_") or self.processes.pid("kafka"):
            return
        self._check_space()
        port, controller, metrics = layout.broker_ports
        properties = loopback_properties(port, controller) | client_settings("HELIOGRAPH_BROKER_")
        broker = broker_service("kafka", self.home / "kafka", properties, f"127.0.0.1:{metrics}")
        self._start([broker])
        (self.home / BOOTSTRAP_FILE).write_text(f"127.0.0.1:{port}")
        self.processes.await_ready(broker)

    def _start_all(self, layout: Layout) -> None:
        java()
        self._check_space()
        nodes = [node_service(layout, number) for number in range(1, layout.nodes + 1)]
        control = airflow.airflow_services(self.home, layout) if layout.airflow else []
        for service in (*nodes, *control):
            if not self.processes.pid(service.name):
                check_ports(service)
        layout.save(self.home)
        self.start_broker(layout)
        kafka = Kafka(self.settings, 60)
        if not published_config(kafka).partitions:
            Registry(self.settings).change(lambda config: config)

        def spark_runs() -> bool:
            ours = [beat for beat in spark_drivers(kafka) if beat.pid == self.processes.pid("spark")]
            return any(beat.apps and all(app.state != "starting" for app in beat.apps) for beat in ours)

        services = [*nodes, replace(streaming_service(self.settings), is_ready=spark_runs)]
        self._start(services)
        if control:
            airflow.migrate(self.home, layout)
            self._start(control[:-1])
        for service in services:
            self.processes.await_ready(service)
        # The scheduler comes last, or the first audit would find fault with what is still starting.
        self._start(control)
        for service in control:
            self.processes.await_ready(service)
        if "bootstrap.servers" not in client_settings("HELIOGRAPH_KAFKA_"):
            self.processes.start(watchdog.SERVICE)

    def _check_space(self) -> None:
        for disk in local_disks(self.settings):
            if disk.free < watchdog.MIN_FREE:
                raise OperatorError(f"{describe(disk)}, which is too little to start. Free some space.")

    def _start(self, services: list[Service]) -> None:
        if started := [service.name for service in services if self.processes.start(service)]:
            self._say(f"Starting {', '.join(started)}")

    def _stop(self, names: list[str]) -> None:
        # The watchdog and Airflow first, or they would restart the rest; Kafka last, so that the nodes can hand over.
        self.processes.stop([name for name in names if name == watchdog.NAME], 0)
        self.processes.stop([name for name in names if name.startswith("airflow")], 15)
        self.processes.stop([name for name in names if name.startswith("node")])
        self.processes.stop([name for name in names if not name.startswith(("airflow", "node", "kafka"))], 15)
        self.processes.stop([name for name in names if name.startswith("kafka")])

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        try:
            self.home.mkdir(parents=True, exist_ok=True, mode=0o700)
            lock = (self.home / "stack.lock").open("w")
        except OSError as error:
            raise OperatorError(f"{self.home} cannot be a home: {error.strerror}. Choose another --home.") from None
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
