"""Releases one partition's scheduled messages to their providers' queues when they are due, each once."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from gateway.cluster.signals import UnitState
from gateway.kafka.reader import Reader
from gateway.kafka.topics import Topics
from gateway.model.bulk_orders import BulkOrder, Hold
from gateway.model.held import ON_HOLD, RELEASED
from gateway.model.last_check import Ending
from gateway.model.records import DUE, SCHEDULED, Message, MessageSummary, Noted, Outgoing, Stamp, decode_message
from gateway.model.replacing import replace_times
from gateway.model.stops import Order, message_name
from gateway.queues.assignment import Assignment
from gateway.queues.backlog import checkpoint_name
from gateway.queues.fair import parse_customer_key
from gateway.queues.journal import QueueStorage, Source
from gateway.queues.runner import Runner, Worker, open_runner
from gateway.routing.live import LiveConfig
from gateway.routing.router import route_message
from gateway.routing.steering import Steering, Steerings
from gateway.runtime import metrics
from gateway.runtime.clock import iso_time, wall_ms
from gateway.scheduling.index import Entry, Index
from gateway.scheduling.schedule import Schedule, entry_of
from gateway.scheduling.stops import Stops

# Messages in one turn of the event loop. One release follows each checkpoint, so this also sets the highest rate.
BATCH = 200
_CHECKPOINT_S = 0.1
_MAX_ORDERED = 10_000  # names in memory. For more, the whole index is searched
_OWNERLESS = Ending("cancelled", "cancelled", "its customer was removed")


class Scheduler(Worker[bool]):
    """Keeps a partition's index current, applies cancellations and new times to it, and releases what is due."""

    awaits_checkpoints = False  # it waits for the one checkpoint that matters

    def __init__(
        self, runner: Runner[Message], schedule: Schedule, topics: Topics, steering: Steering, stops: Stops
    ) -> None:
        self._runner, self._backlog, self._schedule, self._index = runner, runner.backlog, schedule, schedule.index
        self._topics, self._steering, self._stops = topics, steering, stops
        self._storing = False
        self._overdue_ms = 0  # of the earliest message that still waited at the last release
        self._ordered: set[str] = set()  # the names of messages that may have an order
        self._searched_to: bytes | None = None  # the key that a search of the whole index has reached
        # Puts the unit's state and its reason into the heartbeat, where the audit reads how late it is.
        self.report: Callable[[UnitState, str], object] = lambda state, reason: None

    def order_came(self, order: Order) -> None:
        if isinstance(order, Hold) and not order.releases:
            return  # what is scheduled meets a hold at the last check
        if isinstance(order, BulkOrder):
            self._searched_to = b""
        elif self._index.counts:
            self._ordered.add(order.name)
        else:
            return
        self._runner.wake()

    def maintain(self, now: float) -> None:
        if self._schedule.is_complete:
            minutes = self._overdue_ms // 60_000
            self.report(UnitState.RUNNING, f"{minutes:,} min late" if minutes else "")

    def prepare(self, now: float) -> bool:
        schedule = self._schedule
        if self._steering.pauses(may_change=not schedule.release.keys):
            self.next_at = None
            return False
        self._backlog.writes += schedule.read(BATCH, self._added)
        self.next_at = now if schedule.records else None
        if not schedule.is_complete or self._storing:
            return False
        if schedule.release.keys:
            return schedule.is_release_stored
        now_ms = wall_ms()
        if self._ordered or self._searched_to is not None:
            self._obey(self._next_ordered(), now_ms)
            self.next_at = now
        # A message with an order that is released first meets it at the last check.
        keys = self._index.due(now_ms, BATCH)
        self._overdue_ms = max(0, now_ms - (self._index.next_due or now_ms))
        if keys:
            schedule.begin_release(keys, now_ms)
        elif self.next_at is None and self._index.next_due is not None:
            self.next_at = now + min(60, (self._index.next_due - now_ms) / 1000)
        return False

    def send(self, batch: bool, now: float) -> None:
        # 1. A stored checkpoint names the release. A successor that finds it makes the same records with the same
        #    stamps, so the providers' queues drop those that they have.
        schedule, table, release = self._schedule, self._steering.table, self._schedule.release
        source = f"scheduler.{schedule.partition}@{table.config.version}"
        for number, key in enumerate(release.keys, release.first):
            if (entry := self._index.get(key)) is None:
                continue  # a former owner had got as far as step 3
            message = decode_message(entry.value)
            if message.held is None and message.generation < table.config.generation(message.customer):
                self._backlog.events.append(_OWNERLESS.event(message, release.at))
                continue
            message.stamp, message.released_at, message.scheduled_at = Stamp(source, number), release.at, 0
            if (held := message.held) is None:
                self._note(message, release.at, DUE, "")
                metrics.SCHEDULE_LATENESS.observe((release.at - entry.due_at) / 1000)
            elif release.at < message.expires_at:  # else it goes on only to expire
                self._note(message, release.at, RELEASED, f"from hold {held.hold}")
            route_message(message, number, table, self._topics, self._backlog, release.at)
        # 2. The messages are stored.
        self._storing = True
        self._runner.when_stored(self._released)

    def _released(self) -> None:
        # 3. Their tombstones are stored, and after those the checkpoint that no longer names them.
        self._backlog.writes += self._schedule.end_release()
        self._storing = False
        self._runner.pump()

    def _added(self, message: Message, is_new: bool) -> None:
        if is_new and message.held:
            hold = self._stops.bulk.holds.get(message.held.hold)
            self._note(message, max(message.queued_at, hold.at) if hold else wall_ms(), ON_HOLD, message.held.hold)
        elif is_new:
            self._note_scheduled(message, message.queued_at)
        is_released = self._stops.bulk.release_of(message) < message.scheduled_at
        if not (is_released or self._stops.ending_of(message) or self._stops.replacement_of(message)):
            return
        if len(self._ordered) < _MAX_ORDERED:
            self._ordered.add(message_name(message.id, message.accepted_at))
        else:
            self._searched_to = b""

    def _next_ordered(self) -> list[Entry]:
        if self._ordered or self._searched_to is None:
            names = [self._ordered.pop() for _ in range(min(BATCH, len(self._ordered)))]
            return [entry for name in names for entry in self._index.named(name)]
        entries = self._index.after(self._searched_to, BATCH)
        self._searched_to = entries[-1].key if entries else None
        return entries

    def _obey(self, entries: list[Entry], now_ms: int) -> None:
        ended = []
        for entry in entries:
            message = decode_message(entry.value)
            if ending := self._stops.ending_of(message):
                self._backlog.events.append(ending.event(message, now_ms))
                self._index.remove(entry.key)
                ended.append(self._schedule.tombstone(entry.key))
                continue
            if message.held:  # a replacement is left to the last check
                if (released_at := self._stops.bulk.release_of(message)) < entry.due_at:
                    self._index.remove(entry.key)
                    self._index.add(entry._replace(due_at=released_at))
                continue
            # Only the index changes: the order is kept, and a successor applies it again. It does not undo the
            # quiet hours that a message met after its release.
            order = self._stops.replacement_of(message)
            if order and order.at > message.released_at and replace_times(message, order):
                self._index.remove(entry.key)
                self._index.add(entry_of(entry.key, message))
                self._note_scheduled(message, order.at)
        if ended:  # the outcomes first, or a crash could leave a message with none
            self._runner.when_stored(partial(self._write, ended))

    def _write(self, records: list[Outgoing]) -> None:
        self._backlog.writes += records
        self._runner.pump()

    def _note(self, message: Message, at: int, event: str, detail: str) -> None:
        self._backlog.events.append(Noted(summary=MessageSummary.of(message), at=at, event=event, detail=detail))

    def _note_scheduled(self, message: Message, at: int) -> None:
        summary, until = MessageSummary.of(message), message.scheduled_at
        self._backlog.events.append(
            Noted(summary=summary, at=at, event=SCHEDULED, detail=f"until {iso_time(until)}", until=until)
        )


@dataclass(frozen=True)
class Scheduling:
    """What all of a node's schedulers share."""

    storage: QueueStorage
    reader: Reader
    live: LiveConfig
    stops: Stops
    steerings: Steerings

    async def run(self, assignment: Assignment) -> None:
        with closing(Index()) as index:
            await self._run(assignment, index)

    async def _run(self, assignment: Assignment, index: Index) -> None:
        storage, topic, partition = self.storage, self.storage.topics.scheduled, assignment.unit.slot

        def make() -> Schedule:
            return Schedule(topic, partition, storage.checkpoints.latest(checkpoint_name(topic, partition)), index)

        sources = [Source(self.reader, topic, partition, own_queue=make)]
        async with open_runner(storage, assignment, sources, decode_message, _CHECKPOINT_S) as runner:
            for schedule in runner.backlog.queues:  # none, if the lease ran out meanwhile
                assert isinstance(schedule, Schedule)
                runner.backlog.events_partition = partition
                steering = Steering(self.steerings, assignment, runner, repeats_log=False)
                scheduler = Scheduler(runner, schedule, storage.topics, steering, self.stops)
                scheduler.report = assignment.report
                assignment.waiting = partial(self._waiting, index)
                runner.watch_queues(runner.pump)
                self.stops.listeners.add(scheduler.order_came)
                try:
                    schedule.complete_at = await storage.writer.store([schedule.tombstone(b"barrier")])
                    await runner.run(scheduler)
                finally:
                    steering.close()
                    self.stops.listeners.remove(scheduler.order_came)

    def _waiting(self, index: Index) -> dict[str, int]:
        """By customer, without what a removed one has left."""
        counts, config = Counter[str](), self.live.config
        for owner, count in index.counts.items():
            name, generation = parse_customer_key(owner)
            if generation >= config.generation(name):
                counts[name] += count
        return counts
