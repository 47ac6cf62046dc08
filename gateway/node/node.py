"""A node, from start-up to its handover."""

import asyncio
import contextlib
import gc
import os
import signal
import socket
from collections import Counter
from functools import cached_property

from gateway.cluster.agent import Agent
from gateway.cluster.rebalancer import units_of
from gateway.cluster.signals import About
from gateway.database.engine import Database
from gateway.ingress.answers.answerer import Answerer
from gateway.ingress.cancelling import Cancellations
from gateway.ingress.http.accounts import AccountApi
from gateway.ingress.http.dialect import Dialect
from gateway.ingress.http.gatherer import Gatherer
from gateway.ingress.http.jasmin.dialects import jasmin_dialects
from gateway.ingress.http.kannel_status import Figures, KannelStatus
from gateway.ingress.http.native import NativeApi
from gateway.ingress.http.operators import OperatorRoutes
from gateway.ingress.http.opt_outs import OptOutApi
from gateway.ingress.http.sendsms import Sendsms
from gateway.ingress.http.server import HttpServer
from gateway.ingress.http.twilio.api import TwilioApi
from gateway.ingress.intake import STORE_TIMEOUT_S, Intake
from gateway.ingress.logins import Logins
from gateway.ingress.lookups import Lookups
from gateway.ingress.smpp_server import SmppServer
from gateway.kafka import topics
from gateway.kafka.blocking import Kafka
from gateway.kafka.writer import AtMostOnceWriter, Writer
from gateway.model.activity import ActivityRequest, NodeActivity
from gateway.model.config import CONFIG_FORMAT, Config
from gateway.model.errors import OperatorError
from gateway.model.records import encode
from gateway.node import periodic
from gateway.node.config_follower import ConfigFollower
from gateway.node.disks import DiskWatch
from gateway.node.erasing import repeat_erasures_forever
from gateway.node.extra_listeners import ExtraListeners
from gateway.node.kannel_figures import StatusWatch
from gateway.node.listeners import listen
from gateway.node.load import LoadWatch
from gateway.node.stages import Stages, start_readers
from gateway.node.supervisor import Supervisor
from gateway.node.tracing import Tracer
from gateway.registry.secrets import Vault
from gateway.routing.live import LiveConfig
from gateway.routing.opt_out_topic import OptOutFollower
from gateway.runtime import activity, logs, metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log
from gateway.runtime.settings import Settings
from gateway.tracking.outlook import QueuePicture

_DRAIN_S = 25


class Node:
    """One gateway process: its ports, its membership of the cluster, and the work of the units that it holds."""

    def __init__(self, settings: Settings, kafka: Kafka) -> None:
        self._settings, self._kafka = settings, kafka
        self._death: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._live = live = LiveConfig()
        self._readers = readers = start_readers(kafka, self._die)
        self._agent = agent = Agent(settings.node_id, kafka.settings, kafka.topics, readers["heartbeats"])
        tracer = Tracer(settings.node_id, kafka.topics.traces, lambda: Writer(kafka.settings, STORE_TIMEOUT_S))
        agent.on_trace_request = tracer.request
        self._follower = ConfigFollower(kafka, readers["state"], live)
        self._stages = Stages(settings, kafka, readers, agent, live)
        self._supervisor = Supervisor(agent, self._stages.work)
        self._database = Database(settings.database)
        writer = AtMostOnceWriter(kafka.settings, STORE_TIMEOUT_S)
        self._intake = intake = Intake(live, settings, kafka.topics, agent, writer)
        self._opt_outs = OptOutFollower(kafka, readers["customers"], intake.writer, live, self._stages.last_check)
        self._stages.webhooks.responder = self._answerer = Answerer(intake)
        logins = Logins(live)
        self._lookups = Lookups(self._database, kafka, live, self._queue_picture, settings.assembly_timeout_seconds)
        stops = self._stages.stop_topic.stops
        self._cancellations = Cancellations(self._lookups, agent, live, stops, kafka.topics, intake.writer)
        self._smpp = SmppServer(intake, logins, self._lookups, self._cancellations, agent, self._stages.relay.receivers)
        agent.on_activity_request = self._answer_activity
        gatherer = Gatherer(intake)
        native = NativeApi(intake, gatherer, logins, self._lookups, self._cancellations)
        self._load = LoadWatch(
            intake, agent, self._supervisor, readers, kafka.topics.deliveries, self._stages.favour_sending
        )
        self._disks = DiskWatch(settings, kafka, agent, intake)
        self._status = StatusWatch(monotonic())
        status_password = settings.status_password and settings.status_password.get_secret_value()
        sendsms = Sendsms(intake, gatherer, logins, agent.open_slots, settings.sendsms_paths)
        dialects: tuple[Dialect, ...] = (
            native,
            sendsms,
            KannelStatus(status_password or None, self._status_figures),
            *jasmin_dialects(intake, gatherer, logins),
            TwilioApi(intake, gatherer, logins, self._lookups, self._cancellations, Vault(settings).encrypt),
            AccountApi(intake, logins),
            OptOutApi(intake, logins, self._opt_outs),
            self._stages.provider_callbacks,
            OperatorRoutes(self._health, public=bool(settings.operator_listen)),
        )
        self._http = HttpServer(dialects, settings.forwarded_for_from)
        # Such a port may be open to more than the node's own, so it has no /metrics.
        self._extra = ExtraListeners(settings, (sendsms, *dialects[:-1], OperatorRoutes(self._health, public=True)))
        self._operators = HttpServer([OperatorRoutes(self._health)])
        self._rates: dict[str, int] = {}
        self._depth_topics: set[str] = set()

    async def run(self) -> None:
        loop, agent, kafka = asyncio.get_running_loop(), self._agent, self._kafka
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, agent.drain_requested.set)
        heartbeats, relay = (kafka.topics.heartbeats, 0), (kafka.topics.relay, 0)
        ends = kafka.end_offsets([heartbeats, relay], 20)
        self._stages.relay.start(ends[relay])
        assembly_timeout_s = self._settings.assembly_timeout_seconds
        services = [
            agent.run(ends[heartbeats], self._about, self._stepped),
            self._follower.run(self._config_changed),
            self._opt_outs.run(),
            self._answerer.follow_counts(self._readers["customers"]),
            agent.stalls.run(),
            self._http.reap_forever(),
            self._operators.reap_forever(),
            self._stages.stop_topic.run(),
            self._stages.follow_quality(),
            self._load.run(),
            self._disks.run(),
            periodic.republish_forever(agent, kafka, self._database, self._follower),
            repeat_erasures_forever(agent, kafka, self._database),
            periodic.tick_forever(agent, kafka, self._stages.writer, self._live, assembly_timeout_s),
            periodic.measure_queues_forever(kafka, self._readers.values()),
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
        # Listening sooner would turn away customers with a right password, or take messages for those who opted out.
        last_check = self._stages.last_check
        while not stop.is_set() and not (self._follower.caught_up and last_check.is_ready and self._agent.connected):
            await asyncio.sleep(0.02)
        if not stop.is_set():
            await self._stages.checkpoints.catch_up()
            self._intake.balances.follow(self._stages.checkpoints.newest)
        # Open to the end, so that a drain can be watched.
        await listen(settings, self._operators.accept, plain="operator_listen")
        smpp = await listen(settings, self._smpp.accept, plain="smpp_listen", secure="smpp_tls_listen")
        http = await listen(settings, self._http.accept, plain="http_listen", secure="https_listen")
        await self._extra.open()
        log.info("listening", smpp=settings.smpp_listen, http=settings.http_listen)
        await stop.wait()

        log.info("draining")
        self._agent.member.draining = True
        self._agent.announce()
        self._extra.close()  # another node of this host may share the port, and takes its new connections
        for server in smpp:
            server.close()
        deadline = monotonic() + _DRAIN_S
        await self._stages.relay.hand_over()
        while self._supervisor.running and monotonic() < deadline and self._agent.connected:
            await asyncio.sleep(0.02)
        self._intake.closing = True
        for server in http:
            server.close()
        with contextlib.suppress(TimeoutError):
            servers = self._smpp.close(), self._http.close(), self._extra.server.close()
            await asyncio.wait_for(asyncio.gather(*servers), STORE_TIMEOUT_S + 2)
        log.info("drained", abandoned=[str(unit) for unit in self._supervisor.running])

    async def _shut_down(self) -> None:
        # Cancelled work closes its sockets before we tell the cluster that we hold nothing.
        await asyncio.gather(*(task for _, task in self._supervisor.running.values()), return_exceptions=True)
        await self._agent.leave(self._about())
        self._intake.close()
        self._lookups.close()
        await self._stages.close()

    def _die(self, error: BaseException) -> None:
        if not self._death.done():
            self._death.set_exception(error)

    def _config_changed(self, former: Config) -> None:
        config = self._live.config
        if (config.partitions, config.queue_partitions) != (former.partitions, former.queue_partitions):
            self._stages.refresh_writers()
            self._intake.writer.refresh()
        self._rates = {name: c.rate for name, c in config.customers.items() if c.rate}
        # SQLite has one writer at a time, so more trackers would only wait for each other.
        trackers = 1 if self._database.is_sqlite else config.partitions
        self._agent.member.configure(units_of(config, trackers), config.format, config.version)
        self._smpp.config_changed()
        self._stages.quiet_rule.config_changed()
        self._supervisor.wake_all()
        self._agent.announce()

    def _stepped(self) -> None:
        if twin := self._agent.member.twin:
            raise OperatorError(
                f"Another process is already node {twin.node} (pid {twin.about.pid} on {twin.about.host}). "
                "Give each node its own HELIOGRAPH_NODE_ID."
            )
        self._agent.member.may_join = self._follower.caught_up and self._stages.last_check.is_ready
        self._supervisor.reconcile()
        self._stages.relay.follow_cluster()
        self._load.hear()
        if self._rates:
            others = [(beat.instance, beat.about.spent) for beat in self._agent.others()]
            self._intake.rates.hear(others, self._rates, monotonic())

    def _health(self) -> tuple[list[str], list[str]]:
        """The reasons why the node should be restarted, and those why it should get no traffic."""
        member = self._agent.member
        broken = self._supervisor.failing() + [p for reader in self._readers.values() for p in reader.problems()]
        unready = [*broken, *self._supervisor.stalled()]
        if member.draining:
            unready.append("this node is draining")
        elif not self._agent.connected:
            unready.append(self._agent.why_disconnected())
        elif member.joined is None:
            unready.append("this node is joining the cluster")
        return broken, unready

    def _status_figures(self) -> Figures:
        member = self._agent.member
        state = "going down" if member.draining else "suspended" if self._health()[1] else "running"
        return self._status.figures(
            "full" if self._intake.full_disk else state, self._live.config, member.live(), monotonic()
        )

    def _answer_activity(self, request: ActivityRequest) -> None:
        node, peer = self._settings.node_id, request.peer
        binds = self._smpp.binds_of(peer.name, node) if peer.side == "customer" else []
        answer = NodeActivity(id=request.id, node=node, binds=binds, occurrences=activity.RECENT.of(peer, wall_ms()))
        self._activity_writer.write([(self._kafka.topics.traces, 0, encode(answer), None)], lambda _: None)

    @cached_property
    def _activity_writer(self) -> Writer:
        """Not the intake's, which fails every customer's pending write when one of its writes takes too long."""
        return Writer(self._kafka.settings, STORE_TIMEOUT_S)

    def _queue_picture(self) -> QueuePicture:
        return QueuePicture(self._live.config, self._intake.topics, self._agent.member.live(), self._stages.checkpoints)

    def _about(self) -> About:
        """For the next heartbeat. It also brings the gauges up to date."""
        by_unit, paces, by_topic = {}, {}, Counter[str]()
        for unit, (assignment, _) in self._supervisor.running.items():
            if depths := {topic: depth for topic, depth in assignment.depth().items() if depth}:
                by_unit[str(unit)] = sum(depths.values())
                by_topic.update(depths)
                if assignment.pace:
                    paces[str(unit)] = assignment.pace()
        for topic in self._depth_topics | by_topic.keys():
            metrics.QUEUE_DEPTH.labels(topic).set(by_topic[topic])
        self._depth_topics = set(by_topic)
        problems = self._health()[1]
        metrics.READY.set(not problems)
        return About(
            host=socket.gethostname(),
            pid=os.getpid(),
            smpp=self._settings.smpp_listen,
            http=self._settings.http_listen,
            operators=self._settings.operator_listen or "",
            stalls=self._agent.stalls.reported(),
            config_version=self._live.config.version,
            config_format=CONFIG_FORMAT,
            problems=problems[:10],
            binds=dict(self._smpp.binds),
            receivers=self._stages.relay.receivers.customers,
            spent=self._intake.rates.report(monotonic()),
            depths=by_unit,
            paces=paces,
            load=self._load.report(),
            disks=self._disks.disks,
            stops=self._stages.stop_topic.report(self._agent.member.grants),
            traffic=self._status.report(self._agent.member.live(), monotonic())
            if self._settings.status_password
            else {},
        )


async def run_node(settings: Settings) -> None:
    logs.configure(settings.log_level, node=settings.node_id)
    kafka = Kafka(settings, timeout_s=20)
    topics.ensure_shared(kafka.admin, kafka.topics, settings.partitions)
    node = Node(settings, kafka)
    # Traffic makes few cycles, and a full collection of a deep buffer would stall the loop.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    await node.run()
