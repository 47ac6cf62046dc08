"""Customers' own delivery topics, which configuration format 1 has and format 2 replaces by shared partitions.

In format 1, each of a topic's two partitions is a unit, as the nodes of that format expect. In format 2, one unit
forwards what is left in them. This module can go once no cluster is upgraded from format 1 any more.
"""

import asyncio
import secrets
from collections.abc import Callable

from confluent_kafka import KafkaException

from gateway.cluster.signals import Heartbeat, UnitState
from gateway.delivery.senders import Batch, DeliveryWorker
from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Reader
from gateway.model.records import Delivery, decode_delivery
from gateway.queues.assignment import Assignment
from gateway.queues.backlog import Backlog, checkpoint_name
from gateway.queues.effects import Stamper
from gateway.queues.journal import QueueStorage, Source
from gateway.queues.runner import Worker, open_runner
from gateway.routing.live import LiveConfig
from gateway.routing.return_path import OWN_PARTITIONS, Way, delivery_record

# A unit's kind in format 1 -> how it delivers.
UNIT_WAYS = {"receiver": Way.SMPP, "webhook": Way.WEBHOOK}

_WAYS = {partition: way for way, partition in OWN_PARTITIONS.items()}
_CHECK_S = 5
_PARTITIONS_AT_ONCE = 100
_RECORDS_A_TURN = 500


class OwnTopicWorker(DeliveryWorker):
    """Drives the one sender of a customer's own partition."""

    def prepare(self, now: float) -> Batch:
        self.due |= dict.fromkeys(self.senders)
        return super().prepare(now)


class Forwarder:
    """Moves the unfinished records of customers' own topics to `customer-deliveries`.

    It keeps looking, because a dead letter is replayed to the topic that it came from.
    """

    def __init__(
        self,
        storage: QueueStorage,
        reader: Reader,
        live: LiveConfig,
        kafka: Kafka,
        nodes: Callable[[], list[Heartbeat]],
    ) -> None:
        self._storage, self._reader, self._live, self._kafka, self._nodes = storage, reader, live, kafka, nodes

    async def run(self, assignment: Assignment) -> None:
        assignment.report(UnitState.RUNNING)
        version = self._live.config.version
        while assignment.active and not self._are_released(version):
            await assignment.wait(0.1)
        while assignment.active:
            try:
                ends = await asyncio.to_thread(self._ends)
            except KafkaException:
                await assignment.wait(_CHECK_S)
                continue
            unfinished = [place for place, end in ends.items() if self._is_unfinished(place, end)]
            if unfinished:
                await self._forward(assignment, {place: ends[place] for place in unfinished[:_PARTITIONS_AT_ONCE]})
            await assignment.wait(0.2 if unfinished else _CHECK_S if ends else None)

    def _are_released(self, version: int) -> bool:
        """Whether every node has left format 1, and has stored its last checkpoint of these topics."""
        return all(
            beat.about.config_version >= version and not any(unit.kind in UNIT_WAYS for unit in beat.units())
            for beat in self._nodes()
            if beat.holds
        )

    def _ends(self) -> dict[tuple[str, int], int]:
        prefix = self._storage.topics.customer("")
        topics = [topic for topic in self._kafka.admin.list_topics(timeout=10).topics if topic.startswith(prefix)]
        return self._kafka.end_offsets([(t, partition) for t in topics for partition in _WAYS], 10) if topics else {}

    def _is_unfinished(self, place: tuple[str, int], end: int) -> bool:
        checkpoint = self._storage.checkpoints.latest(checkpoint_name(*place))
        return bool(checkpoint.open) or checkpoint.frontier < end

    async def _forward(self, assignment: Assignment, ends: dict[tuple[str, int], int]) -> None:
        sources = [Source(self._reader, *place) for place in ends]
        async with open_runner(self._storage, assignment, sources, decode_delivery) as runner:
            queues = runner.backlog.queues
            await runner.run(
                _ForwardWorker(runner.backlog, self._storage, self._live),
                until=lambda: not any(queue.depth(ends[queue.topic, queue.partition]) for queue in queues),
            )


class _ForwardWorker(Worker[None]):
    """Copies records into the backlog's writes. It writes to no peer."""

    def __init__(self, backlog: Backlog[Delivery], storage: QueueStorage, live: LiveConfig) -> None:
        self._backlog, self._topics, self._live = backlog, storage.topics, live
        self._stamper = Stamper("forwarder", tenure=secrets.token_hex(4))

    def prepare(self, now: float) -> None:
        count, config = 0, self._live.config
        for queue in self._backlog.queues:
            customer, way = queue.topic.removeprefix(self._topics.customer("")), _WAYS[queue.partition]
            while count < _RECORDS_A_TURN and (job := queue.take()):
                # Not its own stamp: that writer's later records are already ahead of it in the shared partition.
                job.item.stamp = self._stamper.next()
                self._backlog.writes.append(delivery_record(self._topics, config, customer, way, job.item))
                queue.finish(job)
                count += 1
        self.next_at = now + 0.01 if count else None
