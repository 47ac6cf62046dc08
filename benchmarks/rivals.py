"""The gateways under test, behind one way of loading them: Heliograph, Kannel, and nothing at all."""

import asyncio
import contextlib
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import httptools
import psutil
import sqlalchemy as sa

from gateway.cluster.survey import spark_drivers
from gateway.database.engine import Database
from gateway.database.schema import positions
from gateway.model.config import Customer, Provider, Route
from gateway.operations.configure import apply, document_of
from gateway.operations.status import await_bound
from gateway.runtime.clock import monotonic
from gateway.simulator.habits import Habits
from gateway.simulator.measure import SENDER, Trial
from gateway.simulator.smsc import Smsc
from tests.integration.kannel import Kannel
from tests.integration.platform import free_base_port, until

NAME, PASSWORD = "bench", "bench"
WINDOW = 100  # of the one provider bind, for both gateways


class Sink(asyncio.Protocol):
    """Answers every HTTP request at once."""

    def __init__(self, count):
        self._count, self._parser = count, httptools.HttpRequestParser(self)

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_message_complete(self):
        self._count()
        self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


async def start_sink(count):
    server = await asyncio.get_running_loop().create_server(lambda: Sink(count), "127.0.0.1", 0, backlog=1024)
    return server, f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:4]) for process in processes)


async def generator_alone(shape):
    """Requests a second, straight into the simulated provider or an HTTP server that does nothing."""
    smsc, trial = await Smsc(Habits(receipts=shape.receipts), remember=False).start(), Trial(shape)
    sink, address = await start_sink(lambda: None)
    trial.watch(smsc)
    load = await trial.connect([address if shape.protocol == "http" else f"127.0.0.1:{smsc.port}"], NAME, PASSWORD)
    await load.run()
    elapsed_s = monotonic() - load.sent_at[0]
    for sender in load.senders:
        sender.close("done")
    smsc.stop()
    sink.close()
    return shape.count / elapsed_s


async def through_kannel(shape):
    """A new Kannel, warmed up. Returns the measure, and CPU microseconds a message."""

    async def load_with(trial):
        report = {"dlr-mask": 3, "dlr-url": f"http://{callbacks}/?type=%d"} if shape.receipts else {}
        paths = (kannel.path(SENDER, trial.destination(n), trial.text(n), **report) for n in range(trial.shape.count))
        requests = [f"GET {path} HTTP/1.1\r\nHost: gateway\r\n\r\n".encode() for path in paths]
        trial.watch(smsc)
        loads.append(await trial.connect([kannel.address], NAME, PASSWORD, requests))
        before = cpu_seconds(boxes)
        return await trial.run(loads[-1]), 1e6 * (cpu_seconds(boxes) - before) / trial.shape.count

    loads, smsc = [], await Smsc(Habits(receipts=shape.receipts), remember=False).start()
    sink, callbacks = await start_sink(lambda: loads[-1].count_delivery())
    peer = {"smsc": smsc.port, "name": NAME, "password": PASSWORD, "callbacks": f"http://{callbacks}", "window": WINDOW}
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(sink):
        async with Kannel(Path(folder), free_base_port(), **peer) as kannel:
            await until(lambda: smsc.links)
            boxes = [psutil.Process(process.pid) for process in kannel.processes]
            await load_with(Trial(replace(shape, count=min(5000, shape.count // 10))))
            result = await load_with(Trial(shape))
    smsc.stop()
    return result


class Heliograph:
    def __init__(self, platform):
        self.platform, self.settings = platform, platform.settings
        self._kafka, self._database = platform.kafka(), Database(platform.settings.database)
        self.smsc = None

    async def provide(self, habits, traffic_class="normal", **settings):
        """Points the one route at the simulated provider, which now has these habits."""
        self.smsc = self.smsc or await Smsc(remember=False).start()
        self.smsc.habits = habits
        address = {"host": "127.0.0.1", "port": self.smsc.port, "system_id": NAME, "password": PASSWORD}
        provider = Provider(name=NAME, **address | {"window": WINDOW} | settings)
        customer = Customer(name=NAME, password=PASSWORD, window=100, traffic_class=traffic_class)
        entries = customer, provider, Route(name=NAME, providers=[NAME])
        await asyncio.to_thread(apply, self.settings, document_of(*entries))
        if provider.enabled:
            await asyncio.to_thread(await_bound, self.settings, NAME)

    async def connect(self, trial):
        trial.watch(self.smsc)
        ports = [self.platform.layout.node_ports(node)[trial.shape.protocol == "http"] for node in (1, 2)]
        return await trial.connect([f"127.0.0.1:{port}" for port in ports], NAME, PASSWORD)

    async def carry(self, shape):
        """The measure, and how long after the last arrival the tracker had caught up."""
        trial = Trial(shape)
        measure = await trial.run(await self.connect(trial))
        await self.tracked()
        return measure, monotonic() - max(trial.arrived_at)

    async def archived(self):
        while any(app.lag for beat in await asyncio.to_thread(spark_drivers, self._kafka) for app in beat.apps):
            await asyncio.sleep(2)

    async def tracked(self):
        topics = self._kafka.topics
        partitions = [(t, p) for t in (*topics.whole, topics.events) for p in range(self.settings.partitions)]

        def has_read_all():
            with self._database.transaction() as connection:
                read = {(row.topic, row.partition): row.next_offset for row in connection.execute(sa.select(positions))}
            return all(read.get(partition, 0) >= end for partition, end in ends.items())

        ends = await asyncio.to_thread(self._kafka.end_offsets, partitions, 10)
        while not await asyncio.to_thread(has_read_all):
            await asyncio.sleep(0.1)

    def families(self):
        """The platform's processes, by the part that they play."""
        found = {}
        for name in self.platform.processes.names():
            if pid := self.platform.processes.pid(name):
                leader, part = psutil.Process(pid), name.partition("-")[0]
                found.setdefault(part, []).append(leader)
                found.setdefault("tracker" if part == "node" else part, []).extend(leader.children(recursive=True))
        return found

    def cpu(self):
        used = Counter(generator=sum(psutil.Process().cpu_times()[:2]))
        for part, processes in self.families().items():
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    used[part] += cpu_seconds([process])
        return used

    def node_megabytes(self):
        """Of the largest node, with its tracking process."""
        return max(
            sum(process.memory_info().rss for process in (node, *node.children())) / 1e6
            for node in self.families()["node"]
        )
