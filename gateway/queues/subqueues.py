"""Many independent queues in one Kafka partition, told apart by the record's key. No I/O, no clock.

The partition is read straight through, and each record is handed to its key's subqueue. A subqueue that cannot keep
up holds only a few records in memory. For the rest it notes spans of offsets, and has those read again when it is
ready. So a stalled key delays no other, nothing is copied, and a key with nothing waiting costs nothing.

Each subqueue has a checkpoint of its own, which is stored before the partition's. After a crash between the two, the
partition hands some records over again, and the subqueue ignores them by their offsets.
"""

from collections import deque
from collections.abc import Callable, KeysView, Mapping

from msgspec import field, msgpack

from gateway.model.records import REWOUND, UNREADABLE, Incoming, Record
from gateway.queues.backlog import Checkpoint, Job, PartitionQueue, Progress, T

# Stands between a partition's name and a key, in the name of a subqueue's checkpoint.
SEPARATOR = "#"
MAX_SPANS = 64  # beyond it the closest spans are joined, which keeps a checkpoint small and makes reading slower
_NEAR = 500  # reading past this many records of other keys costs less than seeking
_BUFFERED = 60_000  # records in memory, shared by a partition's subqueues
_MIN_BUFFERED, _MAX_BUFFERED = 20, 20_000  # for one subqueue
_RECORD_BYTES = 1000  # a larger record takes the room of several


class Span(Record):
    """A range of offsets in which every record with the subqueue's key belongs to the subqueue."""

    start: int
    end: int  # one past its last record
    first_at: int  # when its first record was queued
    closed: bool = False  # a repeat followed it and was dropped, so it must never be extended


class SubqueueCheckpoint(Record, tag="subqueue/1"):
    """The stored state of one key's subqueue."""

    seen_to: int = 0  # it was handed all of the key's records below this offset
    frontier: int = 0  # those below this one are finished or open
    open: dict[int, Progress | None] = field(default_factory=dict)
    spans: list[Span] = field(default_factory=list)  # where the others are
    unread: int = 0  # how many those are
    oldest_at: int = 0  # when the oldest unfinished record was queued
    finished: int = 0  # a running count, for rates. It may start again after the subqueue was empty

    @property
    def waiting(self) -> int:
        return self.unread + len(self.open)


decode_subqueue = msgpack.Decoder(SubqueueCheckpoint).decode


def room_for(record_bytes: int, room: int) -> int:
    """How many records of this size fit in the room for so many ordinary ones."""
    return room if record_bytes <= _RECORD_BYTES else max(2, room * _RECORD_BYTES // record_bytes)


class Subqueue(PartitionQueue[T]):
    """The records of one key in a shared partition."""

    def __init__(self, parent: "SharedPartition[T]", key: str, saved: SubqueueCheckpoint) -> None:
        self.key, self._parent = key, parent
        position = Checkpoint(frontier=saved.frontier, open=saved.open)
        super().__init__(parent.topic, parent.partition, position, parent.decode)
        self.seen_to, self.stored_waiting = saved.seen_to, saved.waiting
        self.finished = saved.finished
        self._spans, self._unbuffered, self._oldest_at = saved.spans, saved.unread, saved.oldest_at
        # Each wanted record below this offset is in `records`, or was taken from there.
        self._buffered_to = self.position if saved.waiting else saved.seen_to
        self._near = _NEAR
        self._decoded: deque[tuple[int, T]] = deque()  # some of `records` by offset, as the partition decoded them

    @property
    def changed(self) -> bool:
        return self.key in self._parent.changed_keys

    @changed.setter
    def changed(self, changed: bool) -> None:
        if changed:
            self._parent.changed_keys.add(self.key)
            self._parent.changed = True

    @property
    def is_behind(self) -> bool:
        """Whether some of its records are only in Kafka."""
        return self._buffered_to < self.seen_to

    @property
    def is_empty(self) -> bool:
        return not (self.records or self.jobs or self.is_behind)

    def add(self, record: Incoming, item: T, room: int) -> None:
        """Takes the key's next record, and keeps it in memory if fewer than `room` are. The caller sets `changed`."""
        offset, buffered = record[0], len(self.records)
        if offset < self.seen_to:
            return
        is_behind = self._buffered_to < self.seen_to
        if not (buffered or is_behind):
            self._spans, self._frontier = [], offset
            if not self.jobs:
                self._oldest_at = item.queued_at
        spans = self._spans
        if spans and offset - spans[-1].end < self._near and not spans[-1].closed:
            spans[-1].end = offset + 1
        else:
            spans.append(Span(start=offset, end=offset + 1, first_at=item.queued_at))
            if len(spans) > MAX_SPANS:
                self._join_closest_spans()
        self.seen_to = offset + 1
        if is_behind or buffered >= room:
            self._unbuffered += 1
            return
        self.records.append(record)
        self._buffered_to = offset + 1
        # Decoded, a record takes several times the memory, so only those that are about to be taken are kept so.
        if buffered <= room // 8:
            self._decoded.append((offset, item))

    def take(self) -> Job[T] | None:
        if not self.records:
            return None
        if self.records[0][0] < self._frontier:
            return super().take()  # an earlier owner left it open
        offset, value, _ = self.records.popleft()
        decoded = self._decoded
        self._frontier = offset + 1
        try:
            item = decoded.popleft()[1] if decoded and decoded[0][0] == offset else self._decode(value or b"")
        except UNREADABLE as error:  # its offset was used again, after a loss that went unnoticed
            self.set_aside(offset, value or b"", f"unreadable: {error}")
            return super().take()
        job = self.jobs[offset] = Job(self, offset, item)
        return job

    def skip_repeat(self, offset: int) -> None:
        """The key's record at this offset is a replayed one, so no span may come to cover it."""
        if self._spans and offset >= self.seen_to:
            self._spans[-1].closed = self.changed = True

    def missing(self) -> list[tuple[int, int]]:
        """The ranges of offsets to read again, in order. Give what they hold for this key to `refill`."""
        start = self._buffered_to
        ranges = [(offset, offset + 1) for offset in sorted(self._reopening) if offset >= start]
        start = max(start, self._frontier)
        return ranges + [(max(span.start, start), span.end) for span in self._spans if span.end > start]

    def refill(self, asked: list[tuple[int, int]], records: list[Incoming], read_to: int) -> int:
        """Takes the records found in the ranges `asked`, up to `read_to`. Returns how many Kafka no longer had."""
        missing = self.missing()
        if not missing or missing[0][0] != asked[0][0] or read_to > self.seen_to:
            return 0  # the log lost its tail meanwhile
        found = {record[0] for record in records} if self._reopening else set()
        gone = [offset for offset in self._reopening if self._buffered_to <= offset < read_to and offset not in found]
        for offset in gone:
            del self._reopening[offset]
        self.records.extend(records)
        self._unbuffered -= len(records) - sum(offset < self._frontier for offset in found)
        self._buffered_to, lost = read_to, len(gone)
        if not self.missing():
            lost += max(0, self._unbuffered)
            self._buffered_to, self._unbuffered = self.seen_to, 0
        self.changed = bool(lost) or not self.is_behind  # otherwise its checkpoint is as true as it was
        return lost

    def truncate(self, offset: int) -> None:
        """A broker lost the log from this offset on, and will give those offsets to new records."""
        kept = [record for record in self.records if record[0] < offset]
        self.records.clear()
        self._decoded.clear()
        self.records.extend(kept)
        self._spans = [Span(s.start, min(s.end, offset), s.first_at, s.closed) for s in self._spans if s.start < offset]
        self._reopening = {at: progress for at, progress in self._reopening.items() if at < offset}
        self._frontier, self.seen_to = min(self._frontier, offset), min(self.seen_to, offset)
        self._buffered_to = min(self._buffered_to, offset)
        if not self.missing():
            self._buffered_to, self._unbuffered = self.seen_to, 0
        self.changed = True

    def advance(self) -> None:
        self.changed = True
        self._parent.advanced += 1

    def finish(self, job: Job[T]) -> None:
        parent = self._parent
        job.finished = parent.changed = True
        parent.changed_keys.add(self.key)
        parent.finished += 1
        self.finished += 1
        if len(self.jobs) >= self.max_open:
            self._may_open_again()
        if self.jobs.get(job.offset) is job:  # a log that lost its tail uses offsets again
            del self.jobs[job.offset]

    def set_aside(self, offset: int, value: bytes, reason: str) -> None:
        self._parent.set_aside(offset, value, reason)
        self._parent.dead_letters[-1].key = self.key.encode()
        self.changed = True

    def state(self) -> SubqueueCheckpoint:
        if not self.records:
            self._frontier = max(self._frontier, self._buffered_to)
        self._spans = [span for span in self._spans if span.end > self._frontier]
        if self.jobs and not self._reopening:
            self._oldest_at = self.jobs[min(self.jobs)].item.queued_at
        elif self._spans and not self._reopening:
            self._oldest_at = max(self._oldest_at, self._spans[0].first_at)
        unread = self._unbuffered + len(self.records) - sum(offset < self._buffered_to for offset in self._reopening)
        return SubqueueCheckpoint(
            seen_to=self.seen_to,
            frontier=self._frontier,
            open=self._reopening
            | {offset: job.progress for offset, job in self.jobs.items() if offset < self._frontier},
            spans=self._spans,
            unread=max(1, unread) if self._spans else 0,
            oldest_at=self._oldest_at,
            finished=self.finished,
        )

    def _may_open_again(self) -> None:
        """One of `max_open` open jobs is being finished."""

    def _is_repeat(self, item: T) -> bool:
        return False  # the partition has dropped those

    def _join_closest_spans(self) -> None:
        spans = self._spans
        gaps = [(spans[at + 1].start - spans[at].end, at) for at in range(len(spans) - 1) if not spans[at].closed]
        if gaps:
            _, at = min(gaps)
            later = spans.pop(at + 1)
            spans[at].end, spans[at].closed = later.end, later.closed


class SharedPartition(PartitionQueue[T]):
    """A partition that hands its records to subqueues, and has no jobs of its own."""

    def __init__(
        self,
        topic: str,
        partition: int,
        saved: Checkpoint,
        decode: Callable[[bytes], T],
        subqueues: Mapping[str, SubqueueCheckpoint],
        weight: int = 1,
    ) -> None:
        super().__init__(topic, partition, saved, decode, weight)
        self.decode = decode
        self.changed_keys: set[str] = set()
        self.subqueues = {
            key: self._make_subqueue(key, state)
            for key, state in subqueues.items()
            if state.waiting or state.seen_to > saved.frontier
        }
        self._waiting = sum(state.waiting for state in subqueues.values())
        self._unconfirmed: dict[str, int] = {}  # key -> the serial number of the checkpoint with its last change

    def depth(self, end: int) -> int:
        return super().depth(end) + self._waiting

    @property
    def room(self) -> int:
        """How many records each subqueue may hold in memory."""
        return max(_MIN_BUFFERED, min(_MAX_BUFFERED, _BUFFERED // (len(self.subqueues) or 1)))

    def progress(self) -> tuple[int, int]:
        """A record counts as finished here once its subqueue has it."""
        return self.position, 0

    def count_by(self, group_of: Callable[[str], str | None], count: Callable[[Subqueue[T]], int]) -> dict[str, int]:
        """Adds up a figure of the subqueues that have records waiting, by the group of each key, if it has one."""
        totals: dict[str, int] = {}
        for key, subqueue in self.subqueues.items():
            if subqueue.stored_waiting and (group := group_of(key)) is not None:
                totals[group] = totals.get(group, 0) + count(subqueue)
        return totals

    def distribute(self, limit: int) -> KeysView[str]:
        """Hands up to `limit` records to their subqueues. Returns the keys that got any, in the order of the log."""
        records, subqueues, keys, room = self.records, self.subqueues, dict[str, None](), self.room
        for _ in range(min(limit, len(records))):
            offset, value, raw_key = record = records.popleft()
            self.changed = True
            if value is None:
                self._jump(offset, rewound=raw_key == REWOUND)
                continue
            self._frontier = offset + 1
            try:
                item = self.decode(value)
            except UNREADABLE as error:
                subqueue = self._subqueue((raw_key or b"").decode(errors="replace"))
                subqueue.set_aside(offset, value, f"unreadable: {error}")
                subqueue.skip_repeat(offset)
                continue
            key = raw_key.decode(errors="replace") if raw_key else self._key_of(item)
            subqueue = subqueues.get(key) or self._subqueue(key)
            if item.stamp is not None and self._is_repeat(item):
                self.repeats += 1
                subqueue.skip_repeat(offset)
            else:
                subqueue.add(record, item, room if len(value) <= _RECORD_BYTES else room_for(len(value), room))
                keys[key] = None
        self.changed_keys.update(keys)
        return keys.keys()

    def forget_idle(self) -> list[str]:
        """Drops the subqueues that have nothing waiting and nothing left to store. Returns their keys."""
        idle = [
            key
            for key, subqueue in self.subqueues.items()
            if not subqueue.stored_waiting
            and subqueue.is_empty
            and subqueue.seen_to <= self._frontier
            and key not in self.changed_keys
            and key not in self._unconfirmed
        ]
        for key in idle:
            del self.subqueues[key]
        return idle

    def take_checkpoints(self, read_before_ms: int, serial: int) -> list[tuple[str, Record]]:
        """A change is repeated until it is confirmed, or a later checkpoint of the partition could pass a lost one."""
        checkpoints: list[tuple[str, Record]] = []
        for key in self.changed_keys | self._unconfirmed.keys():
            if (subqueue := self.subqueues.get(key)) is None:
                continue
            state = subqueue.state()
            # What came and was finished between two checkpoints needs no record of its own.
            if state.waiting or subqueue.stored_waiting or key in self._unconfirmed:
                checkpoints.append((f"{self.name}{SEPARATOR}{key}", state))
                if key in self.changed_keys:
                    self._unconfirmed[key] = serial
            self._waiting += state.waiting - subqueue.stored_waiting
            subqueue.stored_waiting = state.waiting
        self.changed_keys.clear()
        return checkpoints + super().take_checkpoints(read_before_ms, serial)

    def confirm(self, serial: int) -> None:
        self._unconfirmed = {key: since for key, since in self._unconfirmed.items() if since > serial}

    def _key_of(self, item: T) -> str:
        """For a record that was written without a key."""
        return ""

    def _make_subqueue(self, key: str, saved: SubqueueCheckpoint) -> Subqueue[T]:
        return Subqueue(self, key, saved)

    def _subqueue(self, key: str) -> Subqueue[T]:
        if key not in self.subqueues:
            self.subqueues[key] = self._make_subqueue(key, SubqueueCheckpoint())
        return self.subqueues[key]

    def _jump(self, offset: int, *, rewound: bool) -> None:
        super()._jump(offset, rewound=rewound)
        for subqueue in self.subqueues.values() if rewound else ():
            subqueue.truncate(offset)
