"""Brings the quality picture to a node, and to its routers and schedulers without making a replay choose otherwise."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaException

from gateway.kafka.blocking import Kafka, TopicAndPartition
from gateway.kafka.reader import Feed, Reader
from gateway.kafka.writer import WriteFailed
from gateway.model.quality import Adopted, Picture, decode_adopted, decode_picture
from gateway.model.records import UNREADABLE, Outgoing, encode
from gateway.queues import checkpoints
from gateway.queues.assignment import Assignment
from gateway.queues.journal import QueueStorage
from gateway.queues.runner import Runner
from gateway.routing.demotions import Demotions
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table
from gateway.runtime import metrics
from gateway.runtime.clock import wall_ms
from gateway.runtime.logs import log

_RETRY_S = 0.25
_EXPIRY_S = 5  # between two looks at a picture's age


class Steering:
    """The demotions by which one unit routes. They change only where all that was routed before is in a checkpoint.

    A successor repeats what came after the last checkpoint. Under other demotions it could give a message to a second
    provider, or skip one that falls below a queue's mark. So it starts with the stored ones, and keeps them until it
    has passed all that its predecessor can have routed.
    """

    def __init__(self, source: "Steerings", assignment: Assignment, runner: Runner[Any], *, repeats_log: bool) -> None:
        """`repeats_log` says that the unit's checkpoint does not tell how far its predecessor got."""
        self._kafka, self._storage, self._live = source.kafka, source.storage, source.live
        self._assignment, self._runner = assignment, runner
        self._name = f"steering/{assignment.unit.kind}.{assignment.unit.slot}"
        saved = self._storage.checkpoints
        stored = saved.newest(self._name)
        self._demotions = Demotions(decode_adopted(stored).demotions if stored else ())
        self._epoch = max(assignment.grant.epoch, saved.next_epoch(self._name))
        self._has_stored = False
        self._needs_ends = repeats_log
        self._ends: dict[TopicAndPartition, int] = {}
        self._tables: tuple[Table, Table] | None = None  # the live one, and the same with our demotions
        self._task: asyncio.Task[None] | None = None
        self._is_storing = False

    @property
    def table(self) -> Table:
        """The node's table, with this unit's demotions."""
        live = self._live.table
        if self._tables is None or self._tables[0] is not live:
            self._tables = live, live.with_demotions(self._demotions)
        return self._tables[1]

    def pauses(self, *, may_change: bool = True) -> bool:
        """Whether the unit must route nothing now. Ask before each batch; the runner is pumped when the pause ends."""
        if not self._live.table.is_steered or self._is_storing:
            return self._is_storing
        if self._task is not None and self._task.done():
            self._task.result()
            self._task = None
        wanted = self._live.table.demotions
        if self._task is not None:
            return False
        if not self._has_stored:
            # Under our epoch, so that a former owner's late write counts for nothing.
            self._begin_storing(self._demotions)
        elif wanted is self._demotions or not may_change:
            pass
        elif wanted.all == self._demotions.all:
            self._demotions = wanted
        elif self._needs_ends:
            self._task = asyncio.create_task(self._learn_ends())
        elif all(q.position >= self._ends.get((q.topic, q.partition), 0) for q in self._runner.backlog.queues):
            self._begin_storing(wanted)
        return self._is_storing

    def close(self) -> None:
        if self._task is not None:
            self._task.cancel()

    def _begin_storing(self, demotions: Demotions) -> None:
        self._is_storing, self._task = True, asyncio.create_task(self._adopt(demotions))

    async def _learn_ends(self) -> None:
        """The predecessor cannot have routed a record that is beyond where the logs end now."""
        partitions = [(queue.topic, queue.partition) for queue in self._runner.backlog.queues]
        try:
            self._ends = await asyncio.to_thread(self._kafka.end_offsets, partitions, 2)
            self._needs_ends = False
        except KafkaException:
            await asyncio.sleep(_RETRY_S)

    async def _adopt(self, demotions: Demotions) -> None:
        try:
            # 1. Store the effects and the checkpoints of all that was routed. After a crash, the old demotions stand.
            await self._runner.settle()
            # 2. Store the new demotions. After a crash from here on, a successor starts with them at the same place.
            await self._store(demotions)
            # 3. Route by them.
            self._demotions, self._tables, self._has_stored = demotions, None, True
            self._ends = {}
        finally:
            self._is_storing = False
        self._runner.pump()

    async def _store(self, demotions: Demotions) -> None:
        saved, name = self._storage.checkpoints, self._name
        records: list[Outgoing] = [(saved.topic, 0, encode(Adopted(demotions.all)), checkpoints.key(name, self._epoch))]
        records += [(saved.topic, 0, None, checkpoints.key(name, e)) for e in saved.epochs(name) if e < self._epoch]
        while True:
            try:
                await saved.writer.store(records)
                return
            except WriteFailed as error:
                log.warning("a write failed", unit=str(self._assignment.unit), reason=str(error))
                await asyncio.sleep(_RETRY_S)


class Steerings:
    """What a node's `Steering`s share. It follows `quality-picture` into the live table, from which they take it."""

    def __init__(self, kafka: Kafka, storage: QueueStorage, live: LiveConfig) -> None:
        self.kafka, self.storage, self.live = kafka, storage, live

    async def follow(self, reader: Reader, loaded: Callable[[], None]) -> None:
        """Calls `loaded` once it has the latest picture. Routing sooner would undo its demotions for a moment."""
        partition, arrived = (self.storage.topics.picture, 0), asyncio.Event()
        end = (await asyncio.to_thread(self.kafka.end_offsets, [partition], 20))[partition]
        records = reader.open(Feed(*partition, max(0, end - 1), arrived.set)).records
        picture, shown, is_loaded = Picture(), Picture(), False
        while True:
            arrived.clear()
            if records:
                offset, value, _ = records[-1]
                records.clear()
                end = 0 if offset + 1 >= end else end
                try:
                    picture = decode_picture(value) if value else picture
                except UNREADABLE:
                    log.error("ignored an unreadable quality picture", offset=offset)
            if not picture.is_current(wall_ms()):
                if picture.demotions:
                    log.warning("the quality picture is out of date, so routes keep their plain order")
                picture = Picture()
            self._show(picture, shown)
            shown = picture
            if not (end or is_loaded):
                loaded()
                is_loaded = True
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(arrived.wait(), _EXPIRY_S if picture.at else None)

    def _show(self, picture: Picture, former: Picture) -> None:
        if picture.demotions != former.demotions:
            self.live.steer(Demotions(picture.demotions))
            metrics.DEMOTED.clear()
            for demotion in picture.demotions:
                metrics.DEMOTED.labels(demotion.provider, demotion.country, demotion.customer).set(1)
        if picture.alarms != former.alarms:
            metrics.PUMPING.clear()
            for alarm in picture.alarms:
                metrics.PUMPING.labels(alarm.customer, alarm.country, alarm.kind).set(alarm.messages)
