"""Delivers from one partition of `customer-deliveries`, which holds the receipts and replies of many customers.

Each customer has subqueues there (see `QueueKey`). One that is absent or slow falls behind alone, and its records are
read again from Kafka when it can take them. A customer with nothing waiting costs nothing.
"""

import asyncio

from confluent_kafka import KafkaException

from gateway.delivery.senders import Batch, DeliveryWorker, MakeSender
from gateway.kafka.rereader import Rereader
from gateway.model.records import Delivery, encode
from gateway.queues.runner import Runner
from gateway.queues.subqueues import SharedPartition, Subqueue
from gateway.routing.live import LiveConfig
from gateway.runtime import metrics
from gateway.runtime.logs import log

_RECORDS_A_TURN = 2000
_REFILL_BELOW = 1000  # records in memory


class ShardWorker(DeliveryWorker):
    """Hands a shared partition's records to their subqueues, drives their senders, and refills any that is behind."""

    def __init__(self, runner: Runner[Delivery], live: LiveConfig, make_sender: MakeSender, rereader: Rereader) -> None:
        super().__init__(runner, live, make_sender)
        (shard,) = runner.backlog.queues
        assert isinstance(shard, SharedPartition)
        self._shard: SharedPartition[Delivery] = shard
        self._rereader = rereader
        self._refills: dict[str, asyncio.Task[None]] = {}
        for key in shard.subqueues:
            self._add_subqueue(key)

    def maintain(self, now: float) -> None:
        super().maintain(now)
        for key in self._shard.forget_idle():
            self.remove(key)
        for key, task in list(self._refills.items()):
            if task.done():  # it would have removed itself, had it not failed
                del self._refills[key]
                task.result()

    def prepare(self, now: float) -> Batch:
        if self._shard.records:
            for key in self._shard.distribute(_RECORDS_A_TURN):
                self._add_subqueue(key)
        batch = super().prepare(now)
        if self._shard.records:
            self.next_at = now
        return batch

    def launched(self, key: str) -> None:
        subqueue = self._shard.subqueues[key]
        if subqueue.is_behind and len(subqueue.records) < _REFILL_BELOW and key not in self._refills:
            self._refills[key] = asyncio.create_task(self._refill(subqueue))

    def close(self) -> None:
        super().close()
        for task in self._refills.values():
            task.cancel()

    def waiting(self) -> dict[str, int]:
        """By customer, as of the last checkpoint."""
        return self._shard.count_by(self._customer_of, lambda subqueue: subqueue.stored_waiting)

    def finished_by(self) -> dict[str, int]:
        """A running count for each customer in `waiting`."""
        return self._shard.count_by(self._customer_of, lambda subqueue: subqueue.finished)

    def _customer_of(self, key: str) -> str | None:
        return self.senders[key].name if key in self.senders else None

    def _add_subqueue(self, key: str) -> None:
        subqueue = self._shard.subqueues[key]
        try:
            self.add(key, subqueue)
        except ValueError:
            while job := subqueue.take():
                subqueue.set_aside(job.offset, encode(job.item), "its key names no customer's queue")
                subqueue.finish(job)

    async def _refill(self, subqueue: Subqueue[Delivery]) -> None:
        topic, key, ranges = subqueue.topic, subqueue.key, subqueue.missing()
        try:
            found = await self._rereader.read(topic, subqueue.partition, key.encode(), ranges)
        except KafkaException as error:
            log.warning("could not read a customer's waiting deliveries", queue=key, reason=error.args[0].str())
            await asyncio.sleep(1)
        else:
            if lost := subqueue.refill(ranges, *found):
                metrics.LOST.labels(topic).inc(lost)
                log.error("records are gone from Kafka", topic=topic, queue=key, count=lost)
        del self._refills[key]
        self.due[key] = None
        self.runner.pump()
