"""The real processes of a chaos run, and the means to stop, freeze and disconnect them."""

import asyncio
import os
import signal
import sys
from dataclasses import dataclass, replace

from gateway.local.broker import broker_service, loopback_properties
from gateway.local.layout import Layout
from gateway.local.processes import Processes
from gateway.local.spark import streaming_service
from gateway.local.stack import Stack, node_service
from gateway.operations.status import cluster_status
from gateway.runtime.settings import load_settings
from tests.integration.platform import free_base_port, until

NODES = ("node-1", "node-2", "node-3")
CUT_OFF = "node-3"  # with one broker, it reaches Kafka through the relay
_KAFKAS_OWN_TIMEOUTS = {
    "broker.session.timeout.ms": "9000",
    "broker.heartbeat.interval.ms": "2000",
    "controller.quorum.fetch.timeout.ms": "2000",
}


@dataclass(frozen=True, kw_only=True)
class ClusterShape:
    """What runs under the three nodes. `title` names it in the printed results."""

    title: str
    brokers: int = 1
    postgres: bool = False  # else SQLite
    default_timeouts: bool = False  # Kafka's own, in place of those that we set for a quick failover


ONE_BROKER = ClusterShape(title="one broker")
WITH_POSTGRES = ClusterShape(title="one broker and PostgreSQL", postgres=True)
THREE_BROKERS = ClusterShape(title="three brokers", brokers=3, postgres=True)
THREE_STOCK_BROKERS = ClusterShape(title="three stock brokers", brokers=3, default_timeouts=True)


class Relay:
    """A TCP relay that can be cut silently: nothing passes, and no socket closes."""

    def __init__(self, target_port):
        self._target_port, self._cut, self._writers = target_port, False, set()

    async def listen(self, port):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", port)

    def cut(self):
        self._cut = True

    def restore(self):
        self._cut = False
        for writer in list(self._writers):
            writer.transport.abort()

    async def _relay(self, near_reader, near_writer):
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target_port)
        except OSError:
            near_writer.close()
            return
        await asyncio.gather(self._copy(near_reader, far_writer), self._copy(far_reader, near_writer))

    async def _copy(self, reader, writer):
        self._writers.add(writer)
        try:
            while data := await reader.read(65536):
                if not self._cut and not writer.is_closing():
                    writer.write(data)
        except OSError:
            pass
        self._writers.discard(writer)
        writer.close()


class Rig:
    """The brokers, nodes and Spark driver of one run. It replaces this process's HELIOGRAPH_* variables."""

    def __init__(self, home, shape=ONE_BROKER, **settings):
        self.layout = Layout(free_base_port(), len(NODES), airflow=False)
        self.processes = Processes(home)
        base = self.layout.base_port
        self._ports = [base + 40 + 3 * number for number in range(shape.brokers)]  # then controller and metrics
        self._relay_ports = base + 50, base + 51  # the relay, and the listener behind it
        self._timeouts = _KAFKAS_OWN_TIMEOUTS if shape.default_timeouts else {}
        self.relay = Relay(self._relay_ports[1])
        for name in [name for name in os.environ if name.startswith("HELIOGRAPH_")]:
            del os.environ[name]
        settings |= {"home": home, "kafka_bootstrap_servers": ",".join(f"127.0.0.1:{port}" for port in self._ports)}
        os.environ.update({f"HELIOGRAPH_{name.upper()}": str(value) for name, value in settings.items()})
        self.settings = load_settings()

    async def up(self):
        await self.relay.listen(self._relay_ports[0])
        brokers = [f"kafka-{number + 1}" for number in range(len(self._ports))]
        await asyncio.gather(*map(self.start, brokers))
        await self.start(CUT_OFF)
        await asyncio.to_thread(Stack(self.settings).up, self.layout)

    async def down(self):
        await asyncio.to_thread(self.processes.stop, [name for name in self.processes.names() if "node" in name], 10)
        await asyncio.to_thread(self.processes.stop, self.processes.names(), 0)
        self.relay.restore()

    async def start(self, name, mutation=None):
        service = await asyncio.to_thread(self._service, name, mutation)
        await asyncio.to_thread(self.processes.start, service)
        await asyncio.to_thread(self.processes.await_ready, service)

    async def stop(self, name):
        await asyncio.to_thread(self.processes.stop, [name])

    def signal(self, name, number):
        os.kill(self.processes.pid(name), number)

    async def kill(self, name):
        self.signal(name, signal.SIGKILL)
        await until(lambda: not self.processes.pid(name))

    async def status(self):
        return await asyncio.to_thread(cluster_status, self.settings)

    async def owners(self):
        """provider -> the nodes of its binds, once all are bound and evenly spread."""

        async def settled():
            status = await self.status()
            rows, loads = status["connections"], {node["id"]: 0 for node in status["nodes"]}
            if not rows or any(row["state"] != "bound" for row in rows):
                return None
            found = {}
            for row in rows:
                loads[row["node"]] += 1
                found.setdefault(row["provider"], []).append(row["node"])
            return found if max(loads.values()) - min(loads.values()) <= 1 else None

        return await until(settled, 120)

    def _service(self, name, mutation):
        if name == "spark":
            return streaming_service(self.settings)
        number = int(name.rpartition("-")[2])
        if name.startswith("kafka"):
            return self._broker(name, number)
        service = node_service(self.layout, number)
        if name == CUT_OFF and len(self._ports) == 1:
            through_relay = {"HELIOGRAPH_KAFKA_BOOTSTRAP_SERVERS": f"127.0.0.1:{self._relay_ports[0]}"}
            service = replace(service, environment=service.environment | through_relay)
        mutant = [sys.executable, "-P", os.path.join(os.path.dirname(__file__), "mutant.py"), mutation]
        return replace(service, command=mutant) if mutation else service

    def _broker(self, name, number):
        port = self._ports[number - 1]
        voters = ",".join(f"{index + 1}@127.0.0.1:{first + 1}" for index, first in enumerate(self._ports))
        properties = loopback_properties(port, port + 1) | self._timeouts
        properties |= {"node.id": str(number), "controller.quorum.voters": voters, "cluster.id": "chaos"}
        if len(self._ports) == 1:
            properties["listeners"] += f",RELAY://127.0.0.1:{self._relay_ports[1]}"
            properties["advertised.listeners"] += f",RELAY://127.0.0.1:{self._relay_ports[0]}"
            properties["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,RELAY:PLAINTEXT"
        return broker_service(name, self.processes.home / name, properties, f"127.0.0.1:{port + 2}")
