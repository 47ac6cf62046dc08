"""The units that deliver to customers, and the senders that they are made of."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial

from gateway.cluster.signals import UnitState
from gateway.delivery.binds import BindSender
from gateway.delivery.own_topics import UNIT_WAYS, OwnTopicWorker
from gateway.delivery.relay import Relay
from gateway.delivery.senders import MakeSender, Sender, SenderParts
from gateway.delivery.shards import ShardWorker
from gateway.delivery.webhooks import Webhooks, WebhookSender
from gateway.kafka.reader import Reader
from gateway.kafka.rereader import Rereader
from gateway.model.records import Delivery, decode_delivery
from gateway.queues.assignment import Assignment
from gateway.queues.journal import QueueStorage, Source
from gateway.queues.runner import Runner, open_runner
from gateway.routing.live import LiveConfig
from gateway.routing.return_path import OWN_PARTITIONS, QueueKey, Way, events_partition


@dataclass(frozen=True)
class Deliveries:
    """What all of a node's delivery units share."""

    storage: QueueStorage
    reader: Reader
    rereader: Rereader
    live: LiveConfig
    relay: Relay
    webhooks: Webhooks

    async def run_shard(self, assignment: Assignment) -> None:
        """A partition of `customer-deliveries`."""
        partition = assignment.unit.slot
        source = Source(self.reader, self.storage.topics.deliveries, partition, shared=True)
        async with self._opened(assignment, source, partition) as (runner, make_sender):
            if assignment.leased:
                with closing(ShardWorker(runner, self.live, make_sender, self.rereader)) as worker:
                    assignment.waiting, assignment.finished_by = worker.waiting, worker.finished_by
                    await runner.run(worker)

    async def run_own_topic(self, assignment: Assignment) -> None:
        """A partition of one customer's own topic, in configuration format 1."""
        name, way = assignment.unit.name, UNIT_WAYS[assignment.unit.kind]
        source = Source(self.reader, self.storage.topics.customer(name), OWN_PARTITIONS[way])
        partition = events_partition(name, self.live.config.hashed_partitions)
        async with self._opened(assignment, source, partition) as (runner, make_sender):
            with closing(OwnTopicWorker(runner, self.live, make_sender)) as worker:
                for queue in runner.backlog.queues:
                    worker.add(str(QueueKey(customer=name, way=way)), queue)
                await runner.run(worker)

    @asynccontextmanager
    async def _opened(
        self, assignment: Assignment, source: Source, partition_for_events: int
    ) -> AsyncIterator[tuple[Runner[Delivery], MakeSender]]:
        # The task group ends first, so the last checkpoint has the result of every webhook call.
        async with (
            open_runner(self.storage, assignment, [source], decode_delivery) as runner,
            asyncio.TaskGroup() as calls,
        ):
            runner.backlog.events_partition = partition_for_events
            assignment.report(UnitState.RUNNING)
            yield runner, partial(self._sender, calls)

    def _sender(self, calls: asyncio.TaskGroup, parts: SenderParts) -> Sender:
        if parts.key.way is Way.SMPP:
            return BindSender(parts, self.relay)
        return WebhookSender(parts, self.webhooks, calls)
