"""A provider's queue, which its customers share fairly. No I/O, no clock.

While messages leave as they come, the partition is a plain queue. Once they would wait, it *splits*: it reads ahead to
its end, hands each record to its customer's subqueue, and the subqueues take turns. It is a plain queue again when no
customer has anything unread, so traffic that does not wait never pays for subqueues.

Turns go as in FQ-CoDel (RFC 8290): a subqueue that was idle goes first, once, and after that it waits like the others.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum, auto
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

from gateway.model.records import UNREADABLE, Incoming, Message, Record, decode_message
from gateway.queues.backlog import MAX_OPEN, Checkpoint, Job, PartitionQueue
from gateway.queues.subqueues import SharedPartition, Subqueue, SubqueueCheckpoint, room_for

_PATIENCE_S = 0.75  # the partition splits when a new message would wait for longer
WATCH_S = 0.2  # the time over which its pace is measured
_FAST = 2000  # records a second from which a lone burst is left unsplit
_STILL_FAST_S = 2  # a pause of the node or the provider must not split the rest of a burst
_TIDY_S = 1
_BUFFERED, _MIN_BUFFERED = 8000, 20  # records in memory: for all of a partition's subqueues, and at least for each
_OPEN, _MIN_OPEN = 10_000, 50  # the same for open jobs
_MIN_READ, _MAX_READ = 50, 2000  # records that are read again at once
_NEAR = 5000  # a span takes in records this far apart, since one reading serves many subqueues
_MAX_TURN = 16
_COMPANIONS = 200  # how many subqueues that want records are told that a read had none of theirs
# An open record this far below the frontier is fetched apart, so that a new owner need not read all that passed it.
_DISTANT = 20_000
LATE = "/late"  # follows a `customer_key`: see `subqueue_key`
_LATE_MS = 5000
_OFFSET, _KEY = itemgetter(0), itemgetter(2)


def customer_key(message: Message) -> str:
    """The key of a message in a provider's queue. A removed customer and its namesake have different keys."""
    return f"{message.customer}/{message.generation}" if message.generation else message.customer


def subqueue_key(message: Message, now_ms: int) -> str:
    """The key under which the router queues a message.

    What assembly joins late, as after an outage, comes all at once. In a subqueue of its own, it takes turns with the
    messages that its customer sends meanwhile, and does not make them wait.
    """
    is_late = len(message.parts) > 1 and now_ms - message.queued_at > _LATE_MS
    return customer_key(message) + LATE if is_late else customer_key(message)


def parse_customer_key(key: str) -> tuple[str, int]:
    """The customer's name and generation."""
    name, _, generation = key.removesuffix(LATE).partition("/")
    return name, int(generation) if generation.isdecimal() else 0


class Reading(NamedTuple):
    """A range of offsets that a partition wants read again."""

    start: int
    end: int
    rewinds: int  # how often the log had lost its tail when this was asked


class _Phase(Enum):
    """Who takes a partition's new records."""

    PLAIN = auto()  # the partition itself
    # Nobody, until a checkpoint has all that the partition took. A successor gives each record after the stored
    # frontier to its subqueue, and one whose own checkpoint is further on would ignore it.
    SPLITTING = auto()
    SPLIT = auto()  # the subqueues


class CustomerQueue(Subqueue[Message]):
    """One customer's messages in a provider's queue. It tells its partition when it has work, or wants records."""

    _parent: "FairPartition"

    def __init__(self, parent: "FairPartition", key: str, saved: SubqueueCheckpoint) -> None:
        super().__init__(parent, key, saved)
        self._near = _NEAR
        self._record_bytes = 0  # the largest in the last refill

    @property
    def capacity(self) -> int:
        return room_for(self._record_bytes, self._parent.shared_room)

    @property
    def wants_refill(self) -> bool:
        return self._buffered_to < self.seen_to and len(self.records) < self.capacity // 2

    @property
    def oldest(self) -> int | None:
        """The offset of its oldest unfinished record, or one shortly before."""
        unread = [self.records[0][0]] if self.records else [start for start, _ in self.missing()[:1]]
        return min((*self.jobs, *self._reopening, *unread), default=None)

    def served(self) -> None:
        if self._buffered_to < self.seen_to and self.key not in self._parent.wanting and self.wants_refill:
            self._parent.want_refill(self)

    def put_back(self, job: Job[Message]) -> None:
        self.ready.appendleft(job)
        self._parent.give_turn(self)

    def next_read(self) -> tuple[int, int]:
        """The range that is likely to hold as many of its missing records as it has room for."""
        missing = self.missing()
        start, spread = missing[0][0], sum(end - start for start, end in missing)
        length = (self.capacity - len(self.records)) * spread // max(1, self._unbuffered + len(self._reopening))
        return start, min(missing[-1][1], start + max(_MIN_READ, min(_MAX_READ, length)))

    def absorb(self, start: int, end: int, records: list[Incoming]) -> int:
        """Takes what it lacks of `records`, which are all of its key in that range. Returns how many Kafka had lost."""
        free = self.capacity - len(self.records)
        missing = self.missing() if free > 0 and self._buffered_to < end else []
        if not missing or not start <= missing[0][0] < end:
            return 0
        wanted: list[Incoming] = []
        for first, last in missing:
            if first >= end:
                break
            wanted += records[bisect_left(records, first, key=_OFFSET) : bisect_left(records, last, key=_OFFSET)]
        self._record_bytes = max([len(record[1] or b"") for record in wanted], default=self._record_bytes)
        if len(wanted) > (free := max(0, self.capacity - len(self.records))):
            end, wanted = wanted[free][0], wanted[:free]
        return self.refill(missing, wanted, min(end, missing[-1][1]))

    def _may_open_again(self) -> None:
        self._parent.give_turn(self)


class FairPartition(SharedPartition[Message]):
    """A partition of a provider's queue, with jobs of its own while it is plain, and a subqueue for each customer.

    Its owner calls `read_ahead` when records arrive, when a checkpoint is stored and when it says to. It gives what
    `next_reading` asks for to `absorb`. `on_want` is called when there is something new to ask for.
    """

    subqueues: dict[str, CustomerQueue]  # type: ignore[assignment]  # `_make_subqueue` makes them all

    def __init__(
        self,
        topic: str,
        partition: int,
        saved: Checkpoint,
        subqueues: Mapping[str, SubqueueCheckpoint],
        weight: int,
        may_split: Callable[[], bool],
    ) -> None:
        super().__init__(topic, partition, saved, decode_message, subqueues, weight)
        self.on_want: Callable[[], None] = lambda: None
        self.is_lone_burst: Callable[[], bool] = bool  # whether only one customer is sending in the whole cluster
        self.log_end: Callable[[], int] = int  # as last heard
        self.shared_room = self.room
        self.wanting = dict.fromkeys(key for key, queue in self.subqueues.items() if queue.is_behind)  # in turn
        self._may_split = may_split
        self._phase = _Phase.SPLIT if self.subqueues else _Phase.PLAIN
        self._split_serial: int | None = None  # of the checkpoint that SPLITTING waits for
        self._watched: tuple[int, float] | None = None  # the first unread offset at some time, and that time
        self._fast_until = 0.0
        self._tidy_at, self._was_calm, self._rewinds = 0.0, False, 0
        self._start = min((at for at in saved.open if at >= saved.frontier - _DISTANT), default=saved.frontier)
        self._read_distant = False  # whether the last reading was for distant open records
        self._oldest = {key: at for key, queue in self.subqueues.items() if (at := queue.oldest) is not None}
        self._first_turns: deque[PartitionQueue[Message]] = deque()
        self._turns: deque[PartitionQueue[Message]] = deque()
        self._in_turn: set[PartitionQueue[Message]] = set()
        self._turn_length = self._turn_left = 1  # in attempts; what is left is of the first in `_turns`
        self._finished_at_tidy = 0

    @property
    def start(self) -> int:
        return self._start

    @property
    def room(self) -> int:
        return max(_MIN_BUFFERED, _BUFFERED // (len(self.subqueues) or 1))

    @property
    def has_work(self) -> bool:
        return bool(self.ready or self.records or self._in_turn)

    def progress(self) -> tuple[int, int]:
        position = min(self.position, min(self._oldest.values(), default=self._frontier))
        return position, max(0, self._frontier - position - self.depth(self._frontier))

    def waiting(self) -> dict[str, int]:
        """Unfinished messages by key, without those that came in the last moments and are not read yet."""
        counts = {key: queue.stored_waiting for key, queue in self.subqueues.items() if queue.stored_waiting}
        for job in self.jobs.values():
            key = customer_key(job.item)
            counts[key] = counts.get(key, 0) + 1
        return counts

    def members(self) -> list[PartitionQueue[Message]]:
        return [self, *self.subqueues.values()]

    def take(self) -> Job[Message] | None:
        return super().take() if self._phase is _Phase.PLAIN else None

    def share(self, limit: int, serve: Callable[[PartitionQueue[Message], int], int]) -> int:
        if not self._in_turn:
            return serve(self, limit)
        if self._can_send(self):
            self.give_turn(self)
        used = 0
        while used < limit and self._in_turn:
            is_first = bool(self._first_turns)
            queue = self._first_turns.popleft() if is_first else self._turns.popleft()
            offered = max(
                1, (limit - used) // len(self._in_turn), 0 if is_first else min(limit - used, self._turn_left)
            )
            used += (got := serve(queue, offered))
            queue.served()
            interrupted = got < offered and self._can_send(queue)
            if not is_first and got == offered < self._turn_left:
                self._turn_left -= got
                self._turns.appendleft(queue)
                continue
            self._turn_left = self._turn_left if is_first else self._turn_length
            # Even if it is empty now, or a customer could go first with every message by sending one at a time.
            if got == offered or is_first or interrupted:
                self._turns.append(queue)
            else:
                self._in_turn.remove(queue)
            if interrupted:
                break
        return used

    def give_turn(self, queue: PartitionQueue[Message]) -> None:
        """The queue may have something to send."""
        if queue not in self._in_turn:
            self._in_turn.add(queue)
            self._first_turns.append(queue)

    def expect_wait(self) -> bool:
        if self._phase is _Phase.PLAIN and self.records and self._may_split():
            self._phase, self._split_serial, self._watched, self.changed = _Phase.SPLITTING, None, None, True
        return self._phase is not _Phase.PLAIN and bool(self.records)

    def read_ahead(self, now: float, limit: int) -> float | None:
        """Splits if messages wait, and then hands out up to `limit` records. Returns when to be called again."""
        if self._phase is _Phase.PLAIN:
            self._watch(now)
        elif self._phase is _Phase.SPLIT and self.records:
            self._hand_out(limit)
            if self.records:
                return now
        if (self.subqueues or self._phase is _Phase.SPLIT) and now >= self._tidy_at:
            self._tidy_at = now + _TIDY_S
            self._tidy()
        if self._watched is not None:
            return self._watched[1] + WATCH_S
        if self.subqueues or self._phase is _Phase.SPLIT:
            return self._tidy_at
        return now + _TIDY_S if self.records else None

    def want_refill(self, queue: CustomerQueue) -> None:
        self.wanting[queue.key] = None
        self.on_want()

    def next_reading(self) -> Reading | None:
        if distant := [offset for offset in self._reopening if offset < self._start]:
            start = min(distant)
            end = 1 + max(offset for offset in distant if offset < start + _MAX_READ)
            # They alternate with the subqueues, which must not wait for a long list of them.
            self._read_distant = not (self._read_distant and self.wanting)
            if self._read_distant:
                return Reading(start=start, end=end, rewinds=self._rewinds)
        while self.wanting:
            del self.wanting[key := next(iter(self.wanting))]
            if (queue := self.subqueues.get(key)) is not None and queue.wants_refill:
                self.wanting[key] = None
                return Reading(*queue.next_read(), rewinds=self._rewinds)
        return self.next_reading() if distant else None

    def absorb(self, reading: Reading, records: list[Incoming], read_to: int) -> int:
        """Takes all the records that were found up to `read_to`. Returns how many that it wanted Kafka no longer had.

        Every subqueue that has got as far as this range takes its own, so that customers whose messages are mingled
        do not each read them all.
        """
        if reading.rewinds != self._rewinds:
            return 0
        lost = self._reopen_distant(reading.start, read_to, records)
        by_key: dict[str, list[Incoming]] = {key: [] for key in islice(reversed(self.wanting), _COMPANIONS)}
        for raw_key, run in groupby(records, _KEY):
            if raw_key:
                by_key.setdefault(raw_key.decode(errors="replace"), []).extend(run)
            else:
                for record in run:
                    by_key.setdefault(self._key_in(record[1] or b""), []).append(record)
        for key, found in by_key.items():
            if (queue := self.subqueues.get(key)) is not None and queue.is_behind:
                lost += queue.absorb(reading.start, read_to, found)
                if queue.records:
                    self.give_turn(queue)
        return lost

    def take_checkpoints(self, read_before_ms: int, serial: int) -> list[tuple[str, Record]]:
        if self._split_serial is None:
            self._split_serial = serial
        for key in self.changed_keys:
            if (queue := self.subqueues.get(key)) is None or (oldest := queue.oldest) is None:
                self._oldest.pop(key, None)
            else:
                self._oldest[key] = oldest
        return super().take_checkpoints(read_before_ms, serial)

    def confirm(self, serial: int) -> None:
        super().confirm(serial)
        if self._phase is _Phase.SPLITTING and self._split_serial is not None and serial >= self._split_serial:
            self._phase, self._was_calm = _Phase.SPLIT, False

    def _can_send(self, queue: PartitionQueue[Message]) -> bool:
        may_take = queue is not self or self._phase is _Phase.PLAIN
        return bool(queue.ready or (may_take and queue.records and len(queue.jobs) < queue.max_open))

    def _watch(self, now: float) -> None:
        """Splits if the last record would wait too long, at the pace at which records were taken lately."""
        if not self.records or not self._may_split():
            self._watched = None
            return
        offset = self.records[0][0]
        if self._watched is not None:
            then, then_at = self._watched
            if now - then_at < WATCH_S:
                return
            unread = max(self.log_end(), self.arrivals) - offset
            if offset - then >= _FAST * (now - then_at):
                self._fast_until = now + _STILL_FAST_S
            # A split costs CPU, which is what limits a queue this fast, and with one sender it would help nobody.
            is_spared = now < self._fast_until and self.is_lone_burst()
            if unread * (now - then_at) > (offset - then) * _PATIENCE_S and not is_spared:
                self.expect_wait()
                return
        self._watched = offset, now

    def _hand_out(self, limit: int) -> None:
        records = self.records
        while limit and records and (records[0][1] is None or records[0][0] < self._frontier):
            limit -= 1
            if records[0][1] is None:
                self.distribute(1)
            elif (record := records.popleft())[0] in self._reopening:
                self._reopen(record)
        for key in self.distribute(limit):
            self.give_turn(queue := self.subqueues[key])
            queue.served()
        self.shared_room = self.room

    def _tidy(self) -> None:
        """Forgets idle subqueues, divides the limits among the rest, and ends a split that is no longer needed."""
        self.forget_idle()
        self.shared_room = self.room
        max_open = max(_MIN_OPEN, min(MAX_OPEN, _OPEN // (len(self.subqueues) or 1)))
        # Each subqueue that sends needs a checkpoint. So among many, turns are as long as two rounds a second allow.
        count, finished = len(self._in_turn) or 1, self.finished - self._finished_at_tidy
        self._turn_length = max(1, min(_MAX_TURN, count // 4, finished // (2 * count)))
        self._finished_at_tidy, is_calm = self.finished, not self.records
        for queue in self.subqueues.values():
            queue.max_open = max_open
            if queue.records or queue.is_behind or queue.seen_to > self._frontier:
                is_calm = False
            if queue.records or queue.ready:
                self.give_turn(queue)
            queue.served()
        if self._phase is _Phase.SPLIT and is_calm and self._was_calm:
            self._phase = _Phase.PLAIN
        self._was_calm = is_calm

    def _reopen_distant(self, start: int, end: int, records: list[Incoming]) -> int:
        wanted = {offset for offset in self._reopening if start <= offset < min(end, self._start)}
        for record in records if wanted else ():
            if record[0] in wanted:
                wanted.remove(record[0])
                self._reopen(record)
        for offset in wanted:
            del self._reopening[offset]
            self.changed = True
        return len(wanted)

    def _reopen(self, record: Incoming) -> None:
        """Makes a job of a record that an earlier owner left open."""
        offset, value = record[0], record[1] or b""
        progress = self._reopening.pop(offset)
        try:
            job = self.jobs[offset] = Job(self, offset, decode_message(value), progress)
        except UNREADABLE as error:
            self.set_aside(offset, value, f"unreadable: {error}")
        else:
            self.ready.append(job)

    def _key_of(self, item: Message) -> str:
        return customer_key(item)

    def _key_in(self, value: bytes) -> str:
        try:
            return customer_key(decode_message(value))
        except UNREADABLE:
            return ""

    def _make_subqueue(self, key: str, saved: SubqueueCheckpoint) -> CustomerQueue:
        return CustomerQueue(self, key, saved)

    def _jump(self, offset: int, *, rewound: bool) -> None:
        distant = {at: progress for at, progress in self._reopening.items() if at < min(offset, self._start)}
        super()._jump(offset, rewound=rewound)
        if rewound:
            self._reopening |= distant
            self._rewinds += 1
