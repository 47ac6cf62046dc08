"""Moves whole messages to their provider's queue, and replies to their customer's.

Each output is stamped with its input's offset and the configuration's version. One batch is stored before
the next is begun, so within a version a queue gets them in order and without gaps, and can drop a replay.

A message with a price is routed from the account log, once the ledger has charged it.
"""

from contextlib import closing
from functools import partial
from typing import Any

from gateway.billing.account_log import AccountLog
from gateway.billing.ledger import Ledger
from gateway.billing.records import account_partition
from gateway.cluster.signals import UnitState
from gateway.kafka.reader import Reader
from gateway.kafka.topics import Topics
from gateway.model.config import Config
from gateway.model.records import CustomerReceipt, Ended, Message, MessageSummary, Stamp, decode_message, encode
from gateway.model.transliterating import transliterated_event
from gateway.queues.assignment import Assignment
from gateway.queues.backlog import Backlog, PartitionQueue
from gateway.queues.effects import Effects
from gateway.queues.fair import subqueue_key
from gateway.queues.journal import QueueStorage, Source
from gateway.queues.runner import Runner, Worker, open_runner
from gateway.routing.postponing import schedule_record
from gateway.routing.repeats import RecentKeys
from gateway.routing.replies import REPLIES_A_BATCH, route_reply
from gateway.routing.return_path import Way, delivery_record
from gateway.routing.steering import Steering, Steerings
from gateway.routing.table import Table
from gateway.runtime import metrics
from gateway.runtime.clock import wall_ms

_BATCH = 2000
_CHARGED_A_BATCH = 1000  # which hold the event loop as long


def route_message(message: Message, offset: int, table: Table, topics: Topics, effects: Effects, now_ms: int) -> None:
    """Writes a message that has its stamp to its provider's queue, or ends it. `offset` decides the connection."""
    if providers := table.assign(message, effects.events):
        topic = topics.provider(providers[0].name, message.traffic_class)
        # A hash of the offset: the offset itself would load one bind alone if the provider got every nth message.
        slot = (offset * 0x9E3779B1 & 0xFFFFFFFF) * providers[0].binds >> 32
        effects.writes.append((topic, slot, encode(message), subqueue_key(message, now_ms).encode()))
    else:
        summary = MessageSummary.of(message)
        effects.events.append(
            Ended(summary, at=now_ms, status="rejected", error="no_route", detail="no route takes it")
        )


class Router:
    """Routes the messages of one partition number, into the backlog's writes and events. No I/O, no clock."""

    def __init__(self, topics: Topics, backlog: Backlog[Any]) -> None:
        self._topics, self._backlog = topics, backlog
        self._keys = RecentKeys()
        self._ledger: Ledger | None = None
        for queue in backlog.queues:
            if queue.topic == topics.keyed_messages:
                queue.remember = self._keys.is_repeat
            elif isinstance(queue, AccountLog):
                self._ledger = Ledger(queue, backlog, topics.entries)

    def route_batch(self, table: Table, now_ms: int) -> int:
        """Returns how many records it finished."""
        return sum(self._route_queue(queue, table, now_ms) for queue in self._backlog.queues if queue.records)

    def _route_queue(self, queue: PartitionQueue[Any], table: Table, now_ms: int) -> int:
        topics = self._topics
        writer = f"router{topics.whole.index(queue.topic)}.{queue.partition}"
        source = f"{writer}@{table.config.version}"
        if self._ledger and queue.topic == topics.accounts:
            send_on = partial(self._to_provider, source, table, now_ms)
            return self._ledger.apply_batch(_CHARGED_A_BATCH, send_on, partial(self._notify, table.config))
        keyed, is_replies = queue.topic == topics.keyed_messages, queue.topic == topics.replies
        count, limit = 0, REPLIES_A_BATCH if is_replies else _BATCH
        while count < limit and (job := queue.take()) is not None:
            count += 1
            message: Message = job.item
            if keyed and self._keys.is_repeat(job.offset, message):
                queue.repeats += 1
            elif is_replies:
                message.stamp = Stamp(source, job.offset)
                route_reply(job, table, topics, self._backlog, now_ms)
            elif message.charge is None:
                self._to_provider(source, table, now_ms, job.offset, message)
            else:
                # No version in this stamp: a replay under another configuration must not be charged again.
                message.stamp = Stamp(f"{writer}/unpaid", job.offset)
                partition = account_partition(message.customer, table.config)
                self._backlog.writes.append((topics.accounts, partition, encode(message), None))
            queue.finish(job)
        if keyed and count:
            queue.rewind = self._keys.oldest_offset
        return count

    def _to_provider(self, source: str, table: Table, now_ms: int, offset: int, message: Message) -> None:
        message.stamp = Stamp(source, offset)
        if message.replaced:
            self._backlog.events.append(transliterated_event(message))
            metrics.TRANSLITERATED.labels(message.customer).inc()
        if message.scheduled_at and table.config.format > 1:
            self._backlog.writes.append(schedule_record(self._topics, table.config, message))
        else:
            route_message(message, offset, table, self._topics, self._backlog, now_ms)

    def _notify(self, config: Config, customer: str, notice: CustomerReceipt) -> None:
        self._backlog.writes.append(delivery_record(self._topics, config, customer, Way.WEBHOOK, notice))


class _RouterWorker(Worker[int]):
    """Routes one batch, and the next once Kafka has that one."""

    awaits_checkpoints = False  # what it repeats after a crash is stamped, and so is dropped

    def __init__(self, runner: Runner[Message], router: Router, steering: Steering) -> None:
        self._runner, self._router, self._steering = runner, router, steering
        self._storing = False

    def prepare(self, now: float) -> int:
        if self._storing or self._steering.pauses():
            return 0
        return self._router.route_batch(self._steering.table, wall_ms())

    def send(self, batch: int, now: float) -> None:
        self._storing = True
        self._runner.when_stored(self._stored)

    def _stored(self) -> None:
        self._storing = False
        self._runner.wake()


async def run_router(storage: QueueStorage, reader: Reader, steerings: Steerings, assignment: Assignment) -> None:
    partition, topics = assignment.unit.slot, storage.topics
    account_log = partial(AccountLog, topics.accounts, partition, storage.checkpoints)
    sources = [
        Source(reader, topic, partition, own_queue=account_log if topic == topics.accounts else None)
        for topic in topics.whole
    ]
    async with open_runner(storage, assignment, sources, decode_message, checkpoint_s=0.08) as runner:
        runner.backlog.events_partition = partition
        assignment.report(UnitState.RUNNING)
        with closing(Steering(steerings, assignment, runner, repeats_log=True)) as steering:
            await runner.run(_RouterWorker(runner, Router(storage.topics, runner.backlog), steering))
