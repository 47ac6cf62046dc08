"""Opens a connection's queues, and does the reading that lets customers share them."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial

from confluent_kafka import KafkaException

from gateway.kafka.reader import Reader
from gateway.kafka.rereader import Rereader
from gateway.model.records import Message, decode_message
from gateway.queues.assignment import Assignment
from gateway.queues.fair import FairPartition, Reading, parse_customer_key
from gateway.queues.journal import QueueStorage, Source
from gateway.queues.runner import Runner, open_runner
from gateway.routing.live import LiveConfig
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

# queue class -> (the reader that serves it, its share of a busy connection)
QUEUES = {"priority": ("priority", 16), "normal": ("normal", 4), "bulk": ("bulk", 1), "held": ("bulk", 1)}
_RECORDS_A_TURN = 2000  # as many as the router writes in one, so that reading ahead keeps up with it on a busy node
_RETRY_READ_S, _RETRY_LEASE_S = 1, 0.1


@asynccontextmanager
async def open_queues(
    storage: QueueStorage,
    readers: Mapping[str, Reader],
    live: LiveConfig,
    assignment: Assignment,
    is_lone_burst: Callable[[], bool] = bool,
) -> AsyncIterator[Runner[Message]]:
    """A runner on all the queues of a provider's unit. `readers` has those that QUEUES names."""
    unit = assignment.unit
    sources = [
        Source(
            reader=readers[reader],
            topic=storage.topics.provider(unit.name, queue_class),
            partition=partition,
            weight=weight,
            may_split=lambda: live.config.format >= 2,
        )
        for queue_class, (reader, weight) in QUEUES.items()
        for partition in unit.partitions(live.config.queue_partitions[unit.name])
    ]
    async with open_runner(storage, assignment, sources, decode_message) as runner, asyncio.TaskGroup() as group:
        reading = _ReadAhead(runner, assignment, storage.rereader)
        for partition in reading.partitions:
            partition.is_lone_burst = is_lone_burst
        assignment.waiting = partial(_waiting_by_customer, reading.partitions, live)
        tasks = group.create_task(reading.hand_out_forever()), group.create_task(reading.refill_forever())
        yield runner
        for task in tasks:
            task.cancel()


def _waiting_by_customer(partitions: list[FairPartition], live: LiveConfig) -> dict[str, int]:
    """Leaves out what a removed customer has left, which is not its namesake's."""
    counts, config = Counter[str](), live.config
    for partition in partitions:
        for key, count in partition.waiting().items():
            name, generation = parse_customer_key(key)
            if generation >= config.generation(name):
                counts[name] += count
    return counts


class _ReadAhead:
    """The two tasks that keep a connection's subqueues supplied, whether it is up or down. Idle, they cost nothing."""

    def __init__(self, runner: Runner[Message], assignment: Assignment, rereader: Rereader) -> None:
        self.partitions = [queue for queue in runner.backlog.queues if isinstance(queue, FairPartition)]
        self._runner, self._assignment, self._rereader = runner, assignment, rereader
        self._due, self._wanted = asyncio.Event(), asyncio.Event()
        runner.watch_queues(self._queues_changed)
        for partition in self.partitions:
            partition.on_want = self._wanted.set

    async def hand_out_forever(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            if not self._assignment.leased:  # a successor may have begun, and would not know of our subqueues
                await asyncio.sleep(_RETRY_LEASE_S)
                continue
            now, has_records = monotonic(), any(partition.records for partition in self.partitions)
            times = [at for partition in self.partitions if (at := partition.read_ahead(now, _RECORDS_A_TURN))]
            if has_records or any(partition.subqueues for partition in self.partitions):
                self._runner.pump()
            if times and min(times) <= now:
                await asyncio.sleep(0)
                continue
            timer = loop.call_later(min(times) - now, self._due.set) if times else None
            self._due.clear()
            await self._due.wait()
            if timer:
                timer.cancel()

    async def refill_forever(self) -> None:
        while True:
            self._wanted.clear()
            for partition in self.partitions:
                if reading := partition.next_reading():
                    self._wanted.set()
                    await self._refill(partition, reading)
            await self._wanted.wait()

    def _queues_changed(self) -> None:
        if any(partition.records for partition in self.partitions):
            self._due.set()

    async def _refill(self, partition: FairPartition, reading: Reading) -> None:
        topic = partition.topic
        try:
            found = await self._rereader.read(topic, partition.partition, None, [(reading.start, reading.end)])
        except KafkaException as error:
            log.warning("could not read waiting messages", topic=topic, reason=error.args[0].str())
            await asyncio.sleep(_RETRY_READ_S)
            return
        if lost := partition.absorb(reading, *found):
            metrics.LOST.labels(topic).inc(lost)
            log.error("records are gone from Kafka", topic=topic, partition=partition.partition, count=lost)
        self._runner.pump()
