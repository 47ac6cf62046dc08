"""Nodes that have only their delivery stage, around Kafka in memory and a membership that the test sets."""

import asyncio
from ipaddress import ip_network
from types import SimpleNamespace

from gateway.cluster.signals import About, Heartbeat
from gateway.delivery.relay import Relay
from gateway.delivery.units import Deliveries
from gateway.delivery.webhooks import Webhooks
from gateway.model.records import CustomerReceipt, decode_dead_letter, decode_events
from gateway.routing.live import LiveConfig
from gateway.routing.return_path import Way, delivery_record
from gateway.routing.table import Table
from gateway.runtime.clock import wall_ms
from gateway.smpp.codec import Pdu, decode_short_message
from gateway.smpp.receipts import parse_receipt
from tests.unit.builders import HANDSET, config
from tests.unit.queues.memory import MemoryKafka
from tests.unit.queues.nodes import Node, assignment, end


def receipt(id_, age_ms=0, **fields):
    at = wall_ms() - age_ms
    return CustomerReceipt(id_, "Clinic", HANDSET, "delivered", "", "", at, at, **fields)


class Bind:
    """A customer's receiver bind. It answers each deliver_sm with `status`, or not at all while that is None."""

    usable = True

    def __init__(self, node, customer, status=0):
        self.session, self.ids, self.unanswered, self.status = self, [], [], status
        self._receivers, self._customer = node.relay.receivers, customer
        self._receivers.add(customer, self)

    def request(self, _command, body, _now, context):
        self.ids.append(parse_receipt(decode_short_message(body)).message_id)
        self.unanswered.append(context)

    def flush(self):
        if self.status is not None:
            asyncio.get_running_loop().call_soon(self.answer, self.status)

    def answer(self, status=0):
        contexts, self.unanswered = self.unanswered, []
        self._receivers.answered(self._customer, self, [(Pdu(0, status, 0, b""), context) for context in contexts])

    def time_out(self):
        self._receivers.overdue(self._customer, self, self.unanswered)

    def unbind(self):
        self._receivers.remove(self._customer, self)


class DeliveryNode(Node):
    def __init__(self, cluster, name):
        super().__init__(cluster.kafka)
        self.name, self.task = name, None
        member = SimpleNamespace(instance=name, joined=1, live=cluster.heartbeats)
        self.agent = SimpleNamespace(member=member, connected=True, announce=cluster.exchange_soon)
        self.relay = Relay(cluster.kafka.topics.relay, self.reader, self.writer, self.agent, cluster.live)
        self.relay.start(0)
        self.webhooks = Webhooks([ip_network("127.0.0.0/8")], lambda *_: "secret", str)
        self.deliveries = Deliveries(self.storage, self.reader, cluster.kafka, cluster.live, self.relay, self.webhooks)

    def own_shard(self, epoch=1):
        self.assignment = assignment("delivery", epoch)
        self.task = asyncio.create_task(self.deliveries.run_shard(self.assignment))

    async def hand_over(self):
        end(self.assignment)
        await self.task


class Cluster:
    """Two nodes and one shard."""

    def __init__(self, *customers):
        self.kafka, self.live = MemoryKafka(), LiveConfig()
        self.configure(*customers)
        self.one, self.two = self.all = [DeliveryNode(self, name) for name in ("one", "two")]
        self.nodes = list(self.all)
        self.exchange()

    def configure(self, *customers, **fields):
        self.live.adopt(Table(config(*customers, format=2, partitions=1, hashed_partitions=1, **fields)))

    def heartbeats(self):
        def beat(node):
            about = About(config_format=2, receivers=node.relay.receivers.customers)
            return Heartbeat(node.name, node.name, 1, node.agent.member.joined, "ready", {}, about)

        return list(map(beat, self.nodes))

    def exchange(self):
        for node in self.nodes:
            node.relay.follow_cluster()

    def exchange_soon(self):
        asyncio.get_running_loop().call_soon(self.exchange)

    async def queue(self, customer, items, way=Way.SMPP):
        await self.kafka.store([delivery_record(self.kafka.topics, self.live.config, customer, way, i) for i in items])

    def queue_keys(self):
        return {key.decode() for _, key in self.kafka.logs[self.kafka.topics.deliveries, 0]}

    def events(self):
        return [e for value, _ in self.kafka.logs[self.kafka.topics.events, 0] for e in decode_events(value).events]

    def dead_letters(self):
        return [decode_dead_letter(value) for value, _ in self.kafka.logs[self.kafka.topics.dead_letters, 0]]

    async def close(self):
        for node in self.all:
            if node.task:
                node.task.cancel()
                await asyncio.wait([node.task])
            await node.webhooks.close()
