"""Moves whole messages to their provider's queue, and replies to their customer's.

Each output is stamped with its input's offset and the configuration's version. One batch is stored before
the next is begun, so within a version a queue gets them in order and without gaps, and can drop a replay.
"""

import zlib

from gateway.cluster.signals import UnitState, UnitStatus
from gateway.kafka.topics import BY_SMPP, BY_WEBHOOK, Topics
from gateway.model.config import Customer
from gateway.model.records import Ended, Message, MessageSummary, Noted, Stamp, decode_message, encode
from gateway.queues.backlog import Backlog, Job, PartitionQueue
from gateway.queues.context import Assignment, Context
from gateway.queues.journal import Source, open_journal
from gateway.routing.repeats import RecentKeys
from gateway.routing.table import Table
from gateway.runtime.clock import monotonic, wall_ms

_BATCH = 2000


def reply_partition(customer: Customer) -> int:
    return BY_WEBHOOK if customer.webhook and customer.deliver_by != "smpp" else BY_SMPP


def events_partition(account: str, partitions: int) -> int:
    """Answers and receipts of one account must meet in one tracker."""
    return zlib.crc32(account.encode()) % partitions


class Router:
    def __init__(self, topics: Topics, backlog: Backlog[Message]) -> None:
        self._topics, self._backlog = topics, backlog
        self._keys = RecentKeys()
        for queue in backlog.queues:
            if queue.topic == topics.keyed_messages:
                queue.remember = self._keys.is_repeat

    def route_batch(self, table: Table, now_ms: int) -> int:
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
        if providers := table.providers(message):
            topic = self._topics.provider(providers[0].name, message.traffic_class)
            # Scrambled, because the offsets of one provider's messages may share a stride with its binds.
            slot = (job.offset * 0x9E3779B1 & 0xFFFFFFFF) * providers[0].binds >> 32
            self._backlog.writes.append((topic, slot, encode(message), None))
        else:
            ended = Ended(MessageSummary.of(message), now_ms, "rejected", "no_route", "its route was removed")
            self._backlog.events.append(ended)

    def _to_customer(self, job: Job[Message], table: Table, now_ms: int) -> None:
        message = job.item
        if owner := table.owner(message.destination):
            message.customer = owner
            partition = reply_partition(table.config.customers[owner])
            self._backlog.writes.append((self._topics.customer(owner), partition, encode(message), None))
        else:
            reason = f"no customer has the number {message.destination}"
            job.queue.set_aside(job.offset, encode(message), reason)
            self._backlog.events.append(Noted(MessageSummary.of(message), now_ms, "set aside", reason))


async def run_router(context: Context, assignment: Assignment) -> None:
    partition = assignment.grant.unit.slot
    sources = [Source("router", topic, partition) for topic in context.topics.whole]
    async with open_journal(context, assignment, sources, decode_message, interval_s=0.08) as journal:
        journal.events_partition = partition
        router = Router(context.topics, journal.backlog)
        assignment.grant.status = UnitStatus(UnitState.RUNNING)
        while not assignment.ending and assignment.grant.valid(monotonic()):
            routed = router.route_batch(context.live.table, wall_ms())
            journal.touch()
            await (journal.stored() if routed else assignment.wait())
