"""Carries deliver_sm from the node that owns a customer's queue to the node where the customer is bound, and back.

A customer may bind at any node, and nodes know only Kafka. So requests and answers go through a short-lived topic, or
by a plain call when both ends are this node. All state stays with the queue's owner.
"""

import asyncio
import itertools
from collections.abc import Callable
from typing import Protocol

from gateway.cluster.agent import Agent
from gateway.cluster.signals import Heartbeat
from gateway.delivery.receivers import Channel, Receivers
from gateway.delivery.relay_records import Address, RelayAnswer, RelayRecall, RelayRecord, RelayRequest, decode_relay
from gateway.kafka.reader import Feed, Reader
from gateway.kafka.writer import Batch, Writer
from gateway.model.records import UNREADABLE, encode
from gateway.routing.live import LiveConfig
from gateway.runtime.logs import log

_GATHER_S = 0.002  # answers for another node wait this long, so that many share a record
_LAST_ANSWERS_S = 1  # a node's last answers may be read after the heartbeat with which it left
_HANDOVER_S = 5


class RelayUser(Protocol):
    """The sender at the owner's end of a channel."""

    name: str  # of its customer
    changed: Callable[[], None]  # is called when the customer may have become reachable

    def answered(self, statuses: list[tuple[int, int]]) -> None: ...

    def lost(self, node: Address) -> None:
        """That node will answer nothing more."""


class Relay:
    """This node's end of the relay, in both roles: it routes its senders' requests, and serves its own `receivers`."""

    def __init__(self, topic: str, reader: Reader, writer: Writer, agent: Agent, live: LiveConfig) -> None:
        self.receivers = Receivers(
            live, lambda: agent.connected, answered=self._answered, returned=self._report, changed=self._bind_changed
        )
        self._topic, self._reader, self._writer, self._agent = topic, reader, writer, agent
        self._instance = agent.member.instance
        self._loop = asyncio.get_running_loop()
        self._numbers = itertools.count()
        self._users: dict[int, RelayUser] = {}  # by channel
        self._channels: dict[str, set[int]] = {}  # by customer
        self._nodes: dict[Address, Heartbeat] = {}  # the live ones that can relay, this one included
        self._bound: dict[Address, frozenset[str]] = {}  # on the others: the customers that have a receiver there
        self._statuses: dict[Channel, list[tuple[int, int]]] = {}  # to be reported
        self._writing = 0
        self._address: Address | None = None

    @property
    def address(self) -> Address | None:
        joined = self._agent.member.joined
        if joined != (self._address and self._address.term):
            self._address = None if joined is None else Address(self._instance, joined)
        return self._address

    def start(self, offset: int) -> None:
        """`offset` is the topic's end from before this node's first heartbeat, so that no request is missed."""
        feed: Feed = Feed(self._topic, 0, offset, lambda: self._read(feed))
        self._reader.open(feed)

    def open(self, user: RelayUser) -> int:
        """Returns the user's channel."""
        channel = next(self._numbers)
        self._users[channel] = user
        self._channels.setdefault(user.name, set()).add(channel)
        return channel

    def close(self, channel: int) -> None:
        name = self._users.pop(channel).name
        self._channels[name].remove(channel)
        if not self._channels[name]:
            del self._channels[name]

    def locate(self, customer: str, avoided: Address | None = None) -> tuple[Address, int] | None:
        """A node where the customer can receive, and its binds there: this one for choice, and `avoided` last."""
        last = None
        if (count := self.receivers.count(customer)) and (here := self.address):
            if here != avoided:
                return here, count
            last = here, count
        for node, customers in self._bound.items():
            if customer in customers:
                last = node, self._nodes[node].about.binds.get(customer, 1)
                if node != avoided:
                    break
        return last

    def send(self, node: Address, record: RelayRecord) -> None:
        if node.instance == self._instance:
            self._handle(record)
        else:
            self._writing += 1
            self._writer.write([(self._topic, 0, encode(record), node.instance.encode())], self._written)

    def follow_cluster(self) -> None:
        """Call whenever heartbeats may have been read."""
        before, arrived = self._nodes, set[str]()
        self._nodes = {
            Address(beat.instance, beat.joined): beat
            for beat in self._agent.member.live()
            if beat.joined is not None and beat.about.config_format >= 2  # an older node has no relay
        }
        for node, beat in self._nodes.items():
            known = before.get(node)
            same = known is not None and (beat is known or beat.about.receivers == known.about.receivers)
            if node.instance != self._instance and not same:
                customers = frozenset(beat.about.receivers)
                arrived |= customers - self._bound.get(node, frozenset())
                self._bound[node] = customers
        for node in before.keys() - self._nodes.keys():
            self._forget(node)
        for customer in arrived:
            self._wake(customer)

    async def hand_over(self) -> None:
        """Stops delivering through this node's binds, and returns once the answers to what was sent are stored."""
        self.receivers.stop()
        self._agent.announce()
        deadline = self._loop.time() + _HANDOVER_S
        while (self.receivers.awaiting or self._statuses or self._writing) and self._loop.time() < deadline:
            await asyncio.sleep(0.02)

    def _read(self, feed: Feed) -> None:
        key = self._instance.encode()
        while feed.records:
            offset, value, addressee = feed.records.popleft()
            if value is not None and addressee == key:
                try:
                    record = decode_relay(value)
                except UNREADABLE:
                    log.warning("ignored an unreadable record", topic=feed.topic, offset=offset)
                else:
                    self._handle(record)

    def _handle(self, record: RelayRecord) -> None:
        if isinstance(record, RelayRequest):
            # After a break in either node's lease, the owner has sent these PDUs another way.
            self.receivers.take(record, valid=record.target == self.address and record.origin in self._nodes)
        elif isinstance(record, RelayRecall):
            recalled = Channel(record.origin, record.channel)
            self.receivers.give_back(lambda channel: channel == recalled, record.customer)
        elif user := self._users.get(record.channel):
            user.answered(record.statuses)

    def _answered(self, channel: Channel, statuses: list[tuple[int, int]]) -> None:
        """A sender on this node hears at once, so that its next PDUs leave in this turn of the loop."""
        if channel.origin.instance != self._instance:
            self._report(channel, statuses)
        elif user := self._users.get(channel.number):
            user.answered(statuses)

    def _report(self, channel: Channel, statuses: list[tuple[int, int]]) -> None:
        """Never at once: the sender may be in the middle of sending."""
        if channel not in self._statuses:
            self._statuses[channel] = []
            self._loop.call_later(0 if channel.origin.instance == self._instance else _GATHER_S, self._flush, channel)
        self._statuses[channel] += statuses

    def _flush(self, channel: Channel) -> None:
        self.send(channel.origin, RelayAnswer(channel.number, self._statuses.pop(channel)))

    def _written(self, batch: Batch) -> None:
        self._writing -= 1
        if batch.error:  # the sender's own timeout makes up for it
            log.warning("a relay record was not stored", reason=batch.error)

    def _bind_changed(self, customer: str) -> None:
        self._agent.announce()
        self._loop.call_soon(self._wake, customer)  # a bind can end while a sender is writing to it

    def _wake(self, customer: str) -> None:
        for channel in list(self._channels.get(customer, ())):
            self._users[channel].changed()

    def _forget(self, node: Address) -> None:
        """Its lease has broken, so neither its requests nor ours to it count any more."""
        self._bound.pop(node, None)
        self.receivers.give_back(lambda channel: node.instance == self._instance or channel.origin == node)
        self._loop.call_later(_LAST_ANSWERS_S, self._lost, node)

    def _lost(self, node: Address) -> None:
        for user in list(self._users.values()):
            user.lost(node)
