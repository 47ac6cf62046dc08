"""Moves whole messages to their provider's queue, and replies to their customer's.

Each output is stamped with its input's offset and the configuration's version. One batch is stored before
the next is begun, so within a version a queue gets them in order and without gaps, and can drop a replay.
"""

from gateway.cluster.signals import UnitState
from gateway.kafka.reader import Reader
from gateway.kafka.topics import Topics
from gateway.model.records import Ended, Message, MessageSummary, Stamp, decode_message, encode
from gateway.model.transliterating import transliterated_event
from gateway.queues.assignment import Assignment
from gateway.queues.backlog import Backlog, Job, PartitionQueue
from gateway.queues.fair import customer_key
from gateway.queues.journal import QueueStorage, Source
from gateway.queues.runner import Runner, Worker, open_runner
from gateway.routing.live import LiveConfig
from gateway.routing.repeats import RecentKeys
from gateway.routing.return_path import delivery_record, reply_way
from gateway.routing.table import Table
from gateway.runtime import metrics
from gateway.runtime.clock import wall_ms

_BATCH = 2000


class Router:
    """Routes the messages of one partition number, into the backlog's writes and events. No I/O, no clock."""

    def __init__(self, topics: Topics, backlog: Backlog[Message]) -> None:
        self._topics, self._backlog = topics, backlog
        self._keys = RecentKeys()
        for queue in backlog.queues:
            if queue.topic == topics.keyed_messages:
                queue.remember = self._keys.is_repeat

    def route_batch(self, table: Table, now_ms: int) -> int:
        """Returns how many records it finished."""
        return sum(self._route_queue(queue, table, now_ms) for queue in self._backlog.queues if queue.records)

    def _route_queue(self, queue: PartitionQueue[Message], table: Table, now_ms: int) -> int:
        topics = self._topics
        keyed = queue.topic == topics.keyed_messages
        forward = self._to_customer if queue.topic == topics.replies else self._to_provider
        source = f"router{topics.whole.index(queue.topic)}.{queue.partition}@{table.config.version}"
        count = 0
        while count < _BATCH and (job := queue.take()) is not None:
            count += 1
            if keyed and self._keys.is_repeat(job.offset, job.item):
                queue.repeats += 1
            else:
                job.item.stamp = Stamp(source, job.offset)
                forward(job, table, now_ms)
            queue.finish(job)
        if keyed and count:
            queue.rewind = self._keys.oldest_offset
        return count

    def _to_provider(self, job: Job[Message], table: Table, now_ms: int) -> None:
        message = job.item
        if message.replaced:
            self._backlog.events.append(transliterated_event(message))
            metrics.TRANSLITERATED.labels(message.customer).inc()
        if providers := table.providers(message):
            topic = self._topics.provider(providers[0].name, message.traffic_class)
            # A hash of the offset: the offset itself would load one bind alone if the provider got every nth message.
            slot = (job.offset * 0x9E3779B1 & 0xFFFFFFFF) * providers[0].binds >> 32
            self._backlog.writes.append((topic, slot, encode(message), customer_key(message).encode()))
        else:
            summary = MessageSummary.of(message)
            self._backlog.events.append(
                Ended(summary, at=now_ms, status="rejected", error="no_route", detail="its route was removed")
            )

    def _to_customer(self, job: Job[Message], table: Table, now_ms: int) -> None:
        message, config = job.item, table.config
        if message.missing_parts:
            metrics.PARTIAL_REPLIES.labels(message.provider).inc()
        if owner := table.reply_owner(message):
            message.customer, way = owner, reply_way(config.customers[owner])
            message.generation = config.generation(owner)
            self._backlog.writes.append(delivery_record(self._topics, config, owner, way, message))
        else:
            reason = f"no customer has the number {message.destination}"
            job.queue.set_aside(job.offset, encode(message), reason)
            self._backlog.events.append(
                Ended(MessageSummary.of(message), at=now_ms, status="rejected", error="no_route", detail=reason)
            )


class _RouterWorker(Worker[int]):
    """Routes one batch, and the next once Kafka has that one."""

    awaits_checkpoints = False  # what it repeats after a crash is stamped, and so is dropped

    def __init__(self, runner: Runner[Message], router: Router, live: LiveConfig) -> None:
        self._runner, self._router, self._live = runner, router, live
        self._storing = False

    def prepare(self, now: float) -> int:
        return 0 if self._storing else self._router.route_batch(self._live.table, wall_ms())

    def send(self, batch: int, now: float) -> None:
        self._storing = True
        self._runner.when_stored(self._stored)

    def _stored(self) -> None:
        self._storing = False
        self._runner.wake()


async def run_router(storage: QueueStorage, reader: Reader, live: LiveConfig, assignment: Assignment) -> None:
    partition = assignment.unit.slot
    sources = [Source(reader, topic, partition) for topic in storage.topics.whole]
    async with open_runner(storage, assignment, sources, decode_message, checkpoint_s=0.08) as runner:
        runner.backlog.events_partition = partition
        assignment.report(UnitState.RUNNING)
        await runner.run(_RouterWorker(runner, Router(storage.topics, runner.backlog), live))
