"""A scheduler, a provider's connection and the cancelling of a node, in memory and in simulated time.

Those are the real ones. The test plays Kafka, the provider, the router, the heartbeats and the tracker's tables.
"""

import asyncio
import contextlib
import itertools
import math
import selectors
import sys
from collections import Counter
from types import SimpleNamespace

from gateway.cluster.member import Grant
from gateway.cluster.signals import About, Heartbeat, Unit
from gateway.ingress.cancelling import Cancellations
from gateway.kafka.writer import Writer
from gateway.model.last_check import LastCheck
from gateway.model.records import Stamp, decode_events, encode
from gateway.providers.connection import Providers
from gateway.providers.queues import QUEUES
from gateway.providers.smpp.submits import read_answer
from gateway.providers.transport import Transport
from gateway.queues.assignment import Assignment
from gateway.queues.checkpoints import Checkpoints
from gateway.queues.effects import Effects
from gateway.queues.journal import QueueStorage
from gateway.routing.live import LiveConfig
from gateway.routing.postponing import schedule_record
from gateway.routing.router import route_message
from gateway.routing.steering import Steerings
from gateway.routing.table import Table
from gateway.runtime import clock
from gateway.scheduling.scheduler import Scheduling
from gateway.scheduling.stop_topic import StopTopic
from gateway.scheduling.stops import QuietRule
from gateway.smpp.codec import decode_short_message
from gateway.tracking import standing
from gateway.tracking.row_keys import Owner
from tests.unit.builders import NOW_MS, config, customer, provider, route
from tests.unit.queues.memory import MemoryKafka
from tests.unit.tracking.ledger import Ledger

_REAL_CLOCKS = {"monotonic": clock.monotonic, "wall_ms": clock.wall_ms}


class _SkippingSelector(selectors.SelectSelector):
    """Moves the time on instead of waiting."""

    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += max(timeout, 1e-5)
        return []


def simulate(story, monkeypatch):
    """Runs the coroutine with all of the gateway's clocks on a loop that never sleeps. They begin at NOW_MS."""
    selector = _SkippingSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    clocks = {"monotonic": loop.time, "wall_ms": lambda: NOW_MS + int(1000 * selector.now)}
    with monkeypatch.context() as patches, asyncio.Runner(loop_factory=lambda: loop) as runner:
        for module in [module for name, module in sys.modules.items() if name.startswith("gateway.")]:
            for name in (name for name, real in _REAL_CLOCKS.items() if vars(module).get(name) is real):
                patches.setattr(module, name, clocks[name])
        patches.setattr(standing, "latest", lambda cluster, _, __, known: [cluster.standing(one.id) for one in known])
        return runner.run(story)


def now_ms():
    return NOW_MS + int(1000 * asyncio.get_running_loop().time())


class CompactingKafka(MemoryKafka):
    """It can also compact a topic, which leaves gaps between offsets."""

    def __init__(self):
        super().__init__()
        self._gone = set()

    def compact(self, topic):
        """Keeps each key's last record, unless that is a tombstone. No reader may be under way."""
        log = self.logs[topic, 0]
        last = {key: at for at, (_, key) in enumerate(log)}
        self._gone |= {(topic, at) for at, (value, key) in enumerate(log[:-1]) if last[key] != at or value is None}

    def live(self, topic):
        return [value for value in {key: value for value, key in self.logs[topic, 0]}.values() if value]

    def _deliver(self):
        for feed in list(self._feeds):
            log = self.logs[feed.topic, feed.partition]
            if feed.next_offset < len(log):
                kept = [at for at in range(feed.next_offset, len(log)) if (feed.topic, at) not in self._gone]
                feed.records.extend((at, log[at][0] or b"", log[at][1]) for at in kept)
                feed.next_offset = feed.end = len(log)
                feed.wake()


class SlowWriter:
    """Stores each write a little later, in order. After `budget` records it calls `on_death`, and stores no more."""

    def __init__(self, kafka, on_death=None):
        self.budget, self._kafka, self._on_death = math.inf, kafka, on_death
        self._loop = asyncio.get_running_loop()

    def write(self, records, done):
        self._loop.call_later(0.005, self._arrive, records, done)

    def _arrive(self, records, done):
        if len(records) <= self.budget:
            self.budget -= len(records)
            self._kafka.write(records, done)
        elif self.budget >= 0:
            self._kafka.write(records[: self.budget], lambda _: None)
            self._on_death()

    store = Writer.store


class SimulatedProvider(Transport):
    """Accepts every submit, and answers a moment later."""

    failure, is_open, can_send, renderer = "", True, True, None

    def __init__(self, cluster, entry, listener):
        super().__init__(entry, "", listener)
        self._cluster = cluster

    def send(self, attempts, now):
        sent, answers = self._cluster.sent, []
        for attempt in attempts:
            text = decode_short_message(attempt.payload).data
            sent.append(SimpleNamespace(id=attempt.job.item.id, text=text, at=now_ms()))
            answers.append((attempt, read_answer(self.provider, 0, str(len(sent)))))
        asyncio.get_running_loop().call_later(0.02, lambda: self.is_open and self.listener.answered(answers))

    def quiesce(self):
        return True

    def abort(self):
        self.is_open = False

    async def connect(self):
        pass

    async def log_in(self):
        pass

    async def close(self, timeout_s):
        pass


class Node:
    """One process's tenure of some units. With none, it is the node that takes customers' requests."""

    def __init__(self, cluster, *kinds):
        self._cluster, kafka, live = cluster, cluster.kafka, cluster.live
        self._feeds, self.writer = [], SlowWriter(kafka, self.crash)
        self._member = SimpleNamespace(lease_until=math.inf, announce=lambda: None)
        units = [Unit(kind, "acme" if kind == "provider" else "") for kind in kinds]
        self.assignments = [Assignment(Grant(unit, next(cluster.epochs), self._member)) for unit in units]
        last_check, checkpoints = LastCheck(), Checkpoints(kafka.topics.checkpoints, self, self.writer)
        self.stop_topic = StopTopic(kafka.topics.stops, self, self.writer, last_check, live, lambda: None)
        QuietRule(last_check, live).config_changed()
        storage = QueueStorage(kafka.topics, self.writer, checkpoints, rereader=kafka)
        providers = Providers(
            storage=storage,
            readers=dict.fromkeys(QUEUES, self),
            live=live,
            inbound=SimpleNamespace(direct_events=lambda provider, effects: None),
            new_transport=lambda entry, listener: SimulatedProvider(cluster, entry, listener),
            open_slots=lambda name: [],
            last_check=last_check,
            stop_topic=self.stop_topic,
        )
        scheduling = Scheduling(storage, self, live, self.stop_topic.stops, Steerings(self, storage, live))
        work = {"provider": providers.run, "scheduler": scheduling.run}
        self.task = asyncio.create_task(self._run(work))

    async def _run(self, work):
        await self.stop_topic.catch_up()
        async with asyncio.TaskGroup() as tasks:
            for assignment in self.assignments:
                tasks.create_task(work[assignment.unit.kind](assignment))

    def open(self, feed):
        self._feeds.append(feed)
        return self._cluster.kafka.open(feed)

    def drop(self, feed):
        self._cluster.kafka.drop(feed)

    def heartbeat(self):
        holds = {str(one.unit): str(one.grant.status) for one in self.assignments}
        about = About(stops=self.stop_topic.report(one.unit for one in self.assignments))
        return Heartbeat("node", "instance", 0, 0, "ready", holds, about)

    def crash(self):
        self.writer.budget, self._member.lease_until = -1, -math.inf
        self.task.cancel()
        for feed in self._feeds:
            self.drop(feed)

    async def hand_over(self):
        for assignment in self.assignments:
            assignment.ending = True
            assignment.wake.set()
        await self.ended()

    async def ended(self):
        """Raises what its work raised."""
        await asyncio.wait([self.task])
        self.crash()
        with contextlib.suppress(asyncio.CancelledError):
            self.task.result()


class Cluster:
    """One customer, one provider and one partition. `sent` has every submit that the provider got."""

    def __init__(self, entry=None, **provider_settings):
        self.kafka, self.live, self.epochs, self.sent = CompactingKafka(), LiveConfig(), itertools.count(1), []
        self._entries, self._versions = (provider(**provider_settings), route()), itertools.count(1)
        self.configure(entry or customer())
        self.nodes, self._accepted, self._tracker, self._tracked = [], {}, Ledger(), 0
        front = self.start()
        agent = SimpleNamespace(connected=True, member=SimpleNamespace(live=self._heartbeats))
        stops, topics = front.stop_topic.stops, self.kafka.topics
        self.cancellations = Cancellations(self, agent, self.live, stops, topics, front.writer)

    def configure(self, *customers, **settings):
        counts = {"partitions": 1, "hashed_partitions": 1, "queue_partitions": {"acme": 1}}
        version = next(self._versions)
        self.live.adopt(Table(config(*customers, *self._entries, format=2, version=version, **counts | settings)))

    def start(self, *kinds):
        self.nodes.append(Node(self, *kinds))
        return self.nodes[-1]

    def route(self, *messages):
        """As the router does. A message that it is given again is a replay."""
        effects, topics, config_now = Effects(), self.kafka.topics, self.live.config
        for message in messages:
            offset = self._accepted.setdefault(message.id, (len(self._accepted), message))[0]
            message.stamp = Stamp(f"router@{config_now.version}", offset)
            if message.scheduled_at:
                effects.writes.append(schedule_record(topics, config_now, message))
            else:
                route_message(message, offset, self.live.table, topics, effects, now_ms())
        self.kafka.write(effects.writes, lambda _: None)

    def copies(self):
        return Counter(submit.id for submit in self.sent)

    def history(self, id_):
        log = self.kafka.logs[self.kafka.topics.events, 0]
        for value, _ in log[self._tracked :]:
            self._tracker.add(*decode_events(value).events)
        self._tracked = len(log)
        return self._tracker.histories.get(id_)

    def standing(self, id_):
        message, history = self._accepted[id_][1], self.history(id_)
        fields = {name: getattr(message, name) for name in ("id", "source", "destination", "segments", "accepted_at")}
        return standing._standing(SimpleNamespace(trail=history and encode(history), **fields))

    async def own(self, name, read):
        """As `Lookups.own`."""
        await asyncio.sleep(0.005)
        return read(self, self.kafka, 1, Owner(name=name, generation=0))

    def _heartbeats(self):
        return [node.heartbeat() for node in self.nodes if node.writer.budget >= 0]
