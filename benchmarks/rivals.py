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

from gateway.cluster.survey import live_nodes, spark_drivers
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

NAME, PASSWORD = "bench", "kannel"  # with the username "user", the login of `Kannel.path`
WINDOW = 100  # of the one provider bind, for both gateways
_CPU_SAMPLE_S = 10  # a worker of Spark's idles for a minute before it ends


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


async def generator_alone(shape):
    """Requests a second, straight into the simulated provider or an HTTP server that does nothing."""
    smsc, trial = await Smsc(Habits(receipts=shape.receipts), remember=False).start(), Trial(shape)
    sink, address = await start_sink(lambda: None)
    trial.watch(smsc)
    load = await trial.connect([address if shape.protocol != "smpp" else f"127.0.0.1:{smsc.port}"], NAME, PASSWORD)
    await load.run()
    elapsed_s = monotonic() - load.sent_at[0]
    for sender in load.senders:
        sender.close("done")
    smsc.stop()
    sink.close()
    return shape.count / elapsed_s


def sendsms_requests(trial, callbacks):
    """Kannel's own requests for a trial's messages. Both gateways get the same."""
    report = {"dlr-mask": 3, "dlr-url": f"http://{callbacks}/?type=%d"} if trial.shape.receipts else {}
    paths = (Kannel.path(SENDER, trial.destination(n), trial.text(n), **report) for n in range(trial.shape.count))
    return [f"GET {path} HTTP/1.1\r\nHost: gateway\r\n\r\n".encode() for path in paths]


class Gateway:
    """What a load needs of either gateway: a simulated provider behind it, and a server for its callbacks."""

    smsc = load = None

    async def start_peers(self):
        self.smsc = await Smsc(remember=False).start()
        self._sink, self.callbacks = await start_sink(lambda: self.load.count_delivery())

    def stop_peers(self):
        self.smsc.stop()
        self._sink.close()

    async def connect(self, trial, requests=()):
        trial.watch(self.smsc)
        self.load = await trial.connect(self.addresses(trial.shape), NAME, PASSWORD, requests or self.requests(trial))
        return self.load

    def requests(self, trial):
        if trial.shape.protocol == "sendsms":
            return sendsms_requests(trial, self.callbacks)
        return trial.smpp_requests() if trial.shape.protocol == "smpp" else trial.http_requests(NAME, PASSWORD)

    async def measure(self, shape):
        trial = Trial(shape)
        return await trial.run(await self.connect(trial))


class KannelGateway(Gateway):
    def __init__(self):
        self.boxes, self._address = [], ""

    @contextlib.asynccontextmanager
    async def running(self, shape):
        """A new Kannel, warmed up with a load of this shape."""
        await self.start_peers()
        self.smsc.habits = Habits(receipts=shape.receipts)
        peer = {"smsc": self.smsc.port, "name": NAME, "password": PASSWORD, "window": WINDOW}
        with tempfile.TemporaryDirectory() as folder:
            try:
                async with Kannel(Path(folder), free_base_port(), callbacks=f"http://{self.callbacks}", **peer) as it:
                    await until(lambda: self.smsc.links)
                    self.boxes, self._address = [psutil.Process(box.pid) for box in it.processes], it.address
                    await self.measure(replace(shape, count=min(5000, shape.count // 10)))
                    yield self
            finally:
                self.stop_peers()

    def addresses(self, shape):
        return [self._address]

    def megabytes(self):
        return sum(box.memory_info().rss for box in self.boxes) / 1e6

    async def lags(self):
        """It has no stage behind the receipts."""
        return {}


async def through_kannel(shape):
    """The measure of a new Kannel."""
    async with KannelGateway().running(shape) as kannel:
        return await kannel.measure(shape)


class Heliograph(Gateway):
    def __init__(self, platform):
        self.platform, self.settings = platform, platform.settings
        self._kafka, self.database = platform.kafka(), Database(platform.settings.database)
        self._cpu_s = {}  # by part and process

    async def simulated_provider(self, habits):
        """Gives the simulated provider these habits, starting it if need be. Returns its entry in the configuration."""
        if not self.smsc:
            await self.start_peers()
        self.smsc.habits = habits
        address = {"host": "127.0.0.1", "port": self.smsc.port, "system_id": NAME, "password": PASSWORD}
        return {"name": NAME, "window": WINDOW} | address

    async def provide(self, habits, traffic_class="normal", **settings):
        """Points the one route at the simulated provider, which now has these habits."""
        provider = Provider(**await self.simulated_provider(habits) | settings)
        customer = Customer(name=NAME, username="user", password=PASSWORD, window=100, traffic_class=traffic_class)
        entries = customer, provider, Route(name=NAME, providers=[NAME])
        await asyncio.to_thread(apply, self.settings, document_of(*entries))
        if provider.enabled:
            await asyncio.to_thread(await_bound, self.settings, NAME)

    def addresses(self, shape):
        return [f"127.0.0.1:{self.platform.layout.node_ports(node)[shape.protocol != 'smpp']}" for node in (1, 2)]

    async def carry(self, shape):
        """The measure, and how long after the last arrival the tracker had caught up."""
        trial = Trial(shape)
        measure = await trial.run(await self.connect(trial))
        await self.tracked()
        return measure, monotonic() - max(trial.arrived_at)

    async def calm(self):
        """Returns once no node counts a sender or limits one. Until then, a run would be the rest of the last burst."""
        while any(beat.about.load.sending or beat.about.load.limit for beat in await self._nodes()):
            await asyncio.sleep(0.5)
        await asyncio.sleep(0.5)  # each node must hear the same from the others

    async def _nodes(self):
        return await asyncio.to_thread(live_nodes, self._kafka)

    async def archived(self):
        while any(app.lag for app in await self._spark_apps()):
            await asyncio.sleep(2)

    async def tracked(self):
        ends = await self._tracked_ends()
        while await asyncio.to_thread(self._untracked, ends):
            await asyncio.sleep(0.1)

    async def lags(self):
        """The Kafka records that each stage behind the traffic has yet to read."""
        tracker = await asyncio.to_thread(self._untracked, await self._tracked_ends())
        return {"tracker": tracker} | {app.app: app.lag for app in await self._spark_apps()}

    async def _spark_apps(self):
        return [app for beat in await asyncio.to_thread(spark_drivers, self._kafka) for app in beat.apps]

    async def _tracked_ends(self):
        topics = self._kafka.topics
        partitions = [(t, p) for t in (*topics.whole, topics.events) for p in range(self.settings.partitions)]
        return await asyncio.to_thread(self._kafka.end_offsets, partitions, 10)

    def _untracked(self, ends):
        with self.database.transaction() as connection:
            read = {(row.topic, row.partition): row.next_offset for row in connection.execute(sa.select(positions))}
        return sum(max(0, end - read.get(partition, 0)) for partition, end in ends.items())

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
        """Seconds so far, by part.

        The time of a process that has ended is in that of the parent that waited for it. Spark ends its idle Python
        workers and does not wait for them, so those count with what they had used at the last call.
        """
        self._cpu_s = {(part, process): used for (part, process), used in self._cpu_s.items() if part == "spark"}
        for part, processes in self.families().items():
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    self._cpu_s[part, process] = sum(process.cpu_times()[:4])
        used = Counter(generator=sum(psutil.Process().cpu_times()[:2]))
        for (part, _), seconds in self._cpu_s.items():
            used[part] += seconds
        return used

    @contextlib.asynccontextmanager
    async def watching_cpu(self):
        """Keeps `cpu` right over a time in which a worker may start, work and end."""

        async def watch():
            while True:
                await asyncio.sleep(_CPU_SAMPLE_S)
                self.cpu()

        watching = asyncio.create_task(watch())
        try:
            yield
        finally:
            watching.cancel()

    def megabytes_by_part(self):
        """Proportional set size: a page that several processes share counts once."""
        sizes = Counter()
        for part, processes in self.families().items():
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    sizes[part] += process.memory_full_info().pss / 1e6
        return sizes

    def megabytes(self):
        return self.megabytes_by_part().total()

    def node_megabytes(self):
        """Of the largest node, with its tracking process."""
        return max(
            sum(process.memory_info().rss for process in (node, *node.children())) / 1e6
            for node in self.families()["node"]
        )
