"""Connects a `Member` to Kafka and the clock."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable

from confluent_kafka import OFFSET_END

from gateway.cluster.member import LEASE_S, Member
from gateway.cluster.signals import About, Deployment, Heartbeat, decode_signal
from gateway.kafka.reader import Feed, Reader
from gateway.kafka.topics import Topics
from gateway.kafka.writer import WriteFailed, Writer
from gateway.model.activity import ActivityRequest
from gateway.model.records import UNREADABLE, encode
from gateway.model.traces import TraceRequest
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log
from gateway.runtime.stalls import StallWatch

_STEP_S = 0.05


class Agent:
    """Sends this node's heartbeats and plans, and passes everyone's to its `member`."""

    def __init__(self, node: str, kafka: dict[str, str], topics: Topics, reader: Reader) -> None:
        self.member = Member(node, f"{node}:{secrets.token_hex(4)}")
        self.drain_requested = asyncio.Event()
        self.stalls = StallWatch()
        self.on_trace_request: Callable[[TraceRequest], None] = lambda _: None
        self.on_activity_request: Callable[[ActivityRequest], None] = lambda _: None
        self._topics = topics
        self._reader = reader
        self._writer = Writer(kafka, LEASE_S, may_repeat=True)  # readers drop a heartbeat that they have seen
        self._wake = asyncio.Event()
        self._confirmed = asyncio.Event()
        self._open: dict[str, list[int]] | None = None

    @property
    def connected(self) -> bool:
        """Whether our heartbeats are coming back, which shows that Kafka both stores and returns our writes."""
        return monotonic() < self.member.lease_until

    def why_disconnected(self) -> str:
        if stall := self.stalls.explains(LEASE_S):
            return f"this node's {stall}"
        return "this node's heartbeats are not coming back from Kafka, so its consumers are stalled"

    def announce(self) -> None:
        """Sends the next heartbeat now."""
        self.member.announce()
        self._wake.set()

    def others(self) -> list[Heartbeat]:
        return [beat for beat in self.member.live() if beat.instance != self.member.instance]

    def open_slots(self, provider: str) -> list[int]:
        """The provider's slots whose connection is up, anywhere in the cluster."""
        if self._open is None:
            self._open = {}
            for beat in self.member.live():
                for unit in (unit for unit, status in beat.units().items() if status.state.is_up):
                    self._open.setdefault(unit.name, []).append(unit.slot)
        return self._open.get(provider, [])

    async def exchange(self) -> None:
        """Returns once a heartbeat sent after this call has come back, or after a second without Kafka."""
        awaited = self.member.sequence + 1
        self.announce()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1):
                while self.member.read_back < awaited:
                    self._confirmed.clear()
                    await self._confirmed.wait()

    async def run(self, heartbeats_from: int, about: Callable[[], About], stepped: Callable[[], None]) -> None:
        """Calls `stepped` after each reading of heartbeats, and at least every 50 ms."""
        member, topics, loop = self.member, self._topics, asyncio.get_running_loop()
        feeds = [
            self._reader.open(Feed(topics.deployment, 0, OFFSET_END, self._wake.set)),
            self._reader.open(Feed(topics.heartbeats, 0, heartbeats_from, self._wake.set)),
        ]
        joined = False
        while True:
            self._wake.clear()
            for feed in feeds:
                self._take(feed)
            if deployment := member.step(monotonic()):
                self._writer.write([(topics.deployment, 0, encode(deployment), None)], lambda _: None)
            if joined != (member.joined is not None):
                joined = not joined
                if joined:
                    log.info("joined the cluster")
                else:
                    metrics.FENCED.inc()
                    log.error(f"the lease ran out: {self.why_disconnected()}")
            if not self.connected:
                self._reader.refresh()
            stepped()
            if member.beat_due(monotonic()):
                beat = member.beat(monotonic(), about())
                self._writer.write([(topics.heartbeats, 0, encode(beat), None)], lambda _: None)
            timer = loop.call_later(_STEP_S, self._wake.set)
            await self._wake.wait()
            timer.cancel()

    async def leave(self, about: About) -> None:
        """Call after `run` has ended."""
        beat = self.member.beat(monotonic(), about, last=True)
        with contextlib.suppress(WriteFailed):
            await self._writer.store([(self._topics.heartbeats, 0, encode(beat), None)])
        self._writer.close()

    def _take(self, feed: Feed) -> None:
        while feed.records:
            offset, value, _ = feed.records.popleft()
            if value is None:
                raise RuntimeError(f"{feed.topic} skipped records, so this node cannot tell who owns what")
            try:
                signal = decode_signal(value)
            except UNREADABLE:
                log.warning("ignored an unreadable record", topic=feed.topic, offset=offset)
                continue
            if isinstance(signal, Heartbeat):
                self.member.observe(offset, signal, monotonic())
                self._open = None
                self._confirmed.set()
            elif isinstance(signal, Deployment):
                self.member.advise(signal)
            elif isinstance(signal, TraceRequest):
                self.on_trace_request(signal)
            elif isinstance(signal, ActivityRequest):
                self.on_activity_request(signal)
            elif signal.instance == self.member.instance:
                self.drain_requested.set()
