"""A node, from start-up to its handover."""

import asyncio
import contextlib
import gc
import os
import signal
import socket
import ssl
from collections import Counter
from collections.abc import Callable
from functools import partial

from gateway.cluster.agent import Agent
from gateway.cluster.rebalancer import units_of
from gateway.cluster.signals import About
from gateway.database.engine import Database
from gateway.delivery.binds import Receivers, run_receiver
from gateway.delivery.webhooks import Webhooks, run_webhook
from gateway.ingress.http.gatherer import Gatherer
from gateway.ingress.http.native import NativeApi
from gateway.ingress.http.operators import OperatorRoutes
from gateway.ingress.http.server import HttpServer
from gateway.ingress.intake import STORE_TIMEOUT_S, Intake
from gateway.ingress.logins import Logins
from gateway.ingress.lookups import Lookups
from gateway.ingress.smpp_server import SmppServer
from gateway.kafka import topics
from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Reader
from gateway.kafka.writer import Writer
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.node import periodic
from gateway.node.config_follower import ConfigFollower
from gateway.node.supervisor import Supervisor
from gateway.providers.connection import run_provider
from gateway.queues.checkpoints import Checkpoints
from gateway.queues.context import Context
from gateway.registry.secrets import Vault
from gateway.routing.live import LiveConfig
from gateway.routing.router import run_router
from gateway.runtime import logs, metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log
from gateway.runtime.settings import Settings, split_address
from gateway.tracking.store_process import StoreProcess
from gateway.tracking.tracker import run_tracker

_DRAIN_S = 25
# reader -> the consumer group under which it shows its lag
_READERS = {
    "heartbeats": "cluster",  # alone, so that nothing delays a lease
    "state": "cluster",
    "router": "router",
    "tracker": "tracker",
    "priority": "connectors",
    "normal": "connectors",
    "bulk": "connectors",
    "customers": "customers",
}
_TUNING = {
    "heartbeats": {"fetch.wait.max.ms": 1000},  # its partitions never change, so nothing waits for its fetch
    # No message waits for these two, so they take what has gathered instead of waking for every write.
    "state": {"fetch.min.bytes": 100_000, "fetch.wait.max.ms": 150},
    "tracker": {"fetch.min.bytes": 500_000},
}


class Node:
    def __init__(self, settings: Settings, kafka: Kafka) -> None:
        self._settings, self._kafka = settings, kafka
        self._death: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        names = kafka.topics
        readers = {
            name: Reader(kafka.settings, names.group(group), self._die, **_TUNING.get(name, {}))
            for name, group in _READERS.items()
        }
        self._agent = Agent(settings.node_id, kafka.settings, names, readers["heartbeats"])
        writer = Writer(kafka.settings, None)
        checkpoints = Checkpoints(names.checkpoints, readers["state"], writer)
        context = self._context = Context(
            settings, names, Vault(settings), self._agent, writer, readers, checkpoints, LiveConfig()
        )
        self._database = Database(settings.database)
        self._receivers, self._store = Receivers(), StoreProcess()
        self._webhooks = Webhooks(settings.callback_networks)
        self._intake = Intake(context.live, settings, names, self._agent, Writer(kafka.settings, STORE_TIMEOUT_S))
        logins, self._lookups = Logins(context.live), Lookups(self._database, kafka, context.live)
        self._smpp = SmppServer(self._intake, logins, self._lookups, self._agent, self._receivers)
        native = NativeApi(self._intake, Gatherer(self._intake), logins, self._lookups)
        self._http = HttpServer([native, OperatorRoutes(self._health)])
        self._supervisor = Supervisor(
            context,
            {
                "provider": run_provider,
                "router": run_router,
                "receiver": partial(run_receiver, self._receivers),
                "webhook": partial(run_webhook, self._webhooks),
                "tracker": partial(run_tracker, self._store, kafka),
            },
        )
        self._follower = ConfigFollower(kafka, readers["state"], context.live)
        self._rates: dict[str, int] = {}
        self._depth_topics: set[str] = set()

    async def run(self) -> None:
        loop, context = asyncio.get_running_loop(), self._context
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._agent.drain_requested.set)
        heartbeats = context.topics.heartbeats, 0
        ends = self._kafka.end_offsets([heartbeats], 20)
        services = [
            self._agent.run(ends[heartbeats], self._about, self._stepped),
            self._follower.run(self._config_changed),
            self._http.reap_forever(),
            periodic.republish_forever(self._agent, self._kafka, self._database, self._follower),
            periodic.tick_forever(
                self._agent, self._kafka, context.writer, context.live, self._settings.assembly_timeout_seconds
            ),
            periodic.measure_queues_forever(self._kafka, context.readers.values()),
        ]
        tasks = [loop.create_task(work) for work in (*services, self._serve())]
        try:
            # Whichever ends first ends the node: none of them is worth running without the others.
            done, _ = await asyncio.wait([*tasks, self._death], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in (*tasks, *(task for _, task in self._supervisor.running.values())):
                task.cancel()
            await self._shut_down()

    async def _serve(self) -> None:
        stop, settings = self._agent.drain_requested, self._settings
        # Listening sooner would turn away customers with a right password.
        while not stop.is_set() and not (self._follower.caught_up and self._agent.connected):
            await asyncio.sleep(0.02)
        smpp = await self._listen(self._smpp.accept, "smpp_listen", "smpp_tls_listen")
        http = await self._listen(self._http.accept, "http_listen", "https_listen")
        log.info("listening", smpp=settings.smpp_listen, http=settings.http_listen)
        await stop.wait()

        log.info("draining")
        self._agent.member.draining = True
        self._agent.announce()
        for server in smpp:
            server.close()
        deadline = monotonic() + _DRAIN_S
        while self._supervisor.running and monotonic() < deadline and self._agent.connected:
            await asyncio.sleep(0.02)
        self._intake.closing = True
        for server in http:
            server.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(self._smpp.close(), self._http.close()), STORE_TIMEOUT_S + 2)
        log.info("drained", abandoned=[str(unit) for unit in self._supervisor.running])

    async def _listen(self, accept: Callable[[], asyncio.Protocol], plain: str, secure: str) -> list[asyncio.Server]:
        servers = []
        for setting in (plain, secure):
            if address := getattr(self._settings, setting):
                tls = _server_tls(self._settings) if setting == secure else None
                try:
                    listen = asyncio.get_running_loop().create_server
                    host, port = split_address(address)
                    servers.append(
                        await listen(
                            accept, host, port, backlog=1024, ssl=tls, ssl_handshake_timeout=10 if tls else None
                        )
                    )
                except OSError as error:
                    reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
                    mend = f"Stop what has that port, or change HELIOGRAPH_{setting.upper()}."
                    raise OperatorError(f"Cannot listen on {address}: {reason}. {mend}") from None
        return servers

    async def _shut_down(self) -> None:
        # Cancelled work closes its sockets before we tell the cluster that we hold nothing.
        await asyncio.gather(*(task for _, task in self._supervisor.running.values()), return_exceptions=True)
        await self._agent.leave(self._about())
        await self._store.close()
        await self._webhooks.close()
        self._intake.close()
        self._lookups.close()
        self._context.writer.close()
        for reader in self._context.readers.values():
            reader.close()
        deadline = monotonic() + 2
        for reader in self._context.readers.values():
            reader.join(max(0, deadline - monotonic()))

    def _die(self, error: BaseException) -> None:
        if not self._death.done():
            self._death.set_exception(error)

    def _config_changed(self, former: Config) -> None:
        config = self._context.config
        if (config.partitions, config.queue_partitions) != (former.partitions, former.queue_partitions):
            self._context.writer.refresh()
            self._intake.writer.refresh()
        self._rates = {name: c.rate for name, c in config.customers.items() if c.rate}
        # SQLite has one writer at a time, so more trackers would only wait for each other.
        self._agent.member.configure(units_of(config, 1 if self._database.is_sqlite else config.partitions))
        self._smpp.config_changed()
        self._supervisor.wake_all()
        self._agent.announce()

    def _stepped(self) -> None:
        if twin := self._agent.member.twin:
            raise OperatorError(
                f"Another process is already node {twin.node} (pid {twin.about.pid} on {twin.about.host}). "
                "Give each node its own HELIOGRAPH_NODE_ID."
            )
        self._supervisor.reconcile()
        if self._rates:
            others = [(beat.instance, beat.about.spent) for beat in self._agent.others()]
            self._intake.rates.hear(others, self._rates, monotonic())

    def _health(self) -> tuple[list[str], list[str]]:
        member = self._agent.member
        broken = self._supervisor.failing() + [
            p for reader in self._context.readers.values() for p in reader.problems()
        ]
        unready = [*broken, *self._supervisor.stalled()]
        if member.draining:
            unready.append("this node is draining")
        elif not self._agent.connected:
            unready.append("this node's heartbeats are not coming back from Kafka, so its consumers are stalled")
        elif member.joined is None:
            unready.append("this node is joining the cluster")
        return broken, unready

    def _about(self) -> About:
        by_unit, by_topic = {}, Counter[str]()
        for unit, (assignment, _) in self._supervisor.running.items():
            if depths := {topic: depth for topic, depth in assignment.depth().items() if depth}:
                by_unit[str(unit)] = sum(depths.values())
                by_topic.update(depths)
        for topic in self._depth_topics | by_topic.keys():
            metrics.QUEUE_DEPTH.labels(topic).set(by_topic[topic])
        self._depth_topics = set(by_topic)
        problems, settings = self._health()[1], self._settings
        metrics.READY.set(not problems)
        return About(
            socket.gethostname(), os.getpid(), settings.smpp_listen, settings.http_listen,
            self._context.config.version, problems[:10], dict(self._smpp.binds), sorted(self._receivers.links),
            self._intake.rates.report(monotonic()), by_unit,
        )  # fmt: skip


def _server_tls(settings: Settings) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert_file or "", settings.tls_key_file)
    except OSError as error:
        raise OperatorError(
            f"A TLS port needs HELIOGRAPH_TLS_CERT_FILE and HELIOGRAPH_TLS_KEY_FILE, in PEM ({error})."
        ) from None
    return context


async def run_node(settings: Settings) -> None:
    logs.configure(settings.log_level, node=settings.node_id)
    kafka = Kafka(settings, timeout_s=20)
    topics.ensure(kafka.admin, kafka.topics.shared(settings.partitions), grow=False)
    node = Node(settings, kafka)
    # Traffic makes few cycles, and a full collection of a deep buffer would stall the loop.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    await node.run()
