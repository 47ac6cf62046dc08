"""What an owner has read from its partitions and not finished, and the checkpoints that say so. No I/O, no clock.

One offset cannot describe a window, because one slow record would hold it back while thousands pass. A checkpoint
therefore has the frontier (how far reading got), the records below it that are still open, and the replay marks (for
each upstream writer, the highest stamp seen) as they stood at the frontier.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from msgspec import Struct, field, msgpack

from gateway.model.records import (
    REWOUND,
    UNREADABLE,
    DeadLetter,
    Incoming,
    Record,
    Stamp,
)
from gateway.queues.effects import Effects
from gateway.text.rendering import Style


class Queued(Protocol):
    """What a queue needs to know of its records, to drop replays."""

    stamp: Stamp | None

    @property
    def queued_at(self) -> int: ...


T = TypeVar("T", bound=Queued)

# Bounds memory and the size of a checkpoint. A queue that has this many open jobs waits for some to finish.
MAX_OPEN = 2000


class Progress(Record):
    """How far an open record got. The rest of its segments must be cut and numbered like the first."""

    accepted: list[int] = field(default_factory=list)
    resends: int = 0
    style: Style | None = None
    reference: int = 0
    shift_tables: tuple[str, ...] = ()  # the provider's, when the first segment was sent


class Release(Record):
    """The scheduled messages that are leaving together, by their records' keys. They are stamped from `first` on."""

    first: int = 0
    at: int = 0
    keys: list[bytes] = field(default_factory=list)


class Checkpoint(Record, tag="checkpoint/1"):
    """An owner's stored position in one partition, from which a successor carries on."""

    frontier: int = 0
    open: dict[int, Progress | None] = field(default_factory=dict)  # by offset
    marks: dict[str, tuple[int, int]] = field(default_factory=dict)  # a stamp's source -> its number, its time
    rewind: int | None = None  # finished records from here on are read again, for `PartitionQueue.remember`
    at: int = 0  # by the broker's clock: every record below the frontier was appended before this
    release: Release | None = None  # in a partition of the schedule


decode_checkpoint = msgpack.Decoder(Checkpoint).decode


def checkpoint_name(topic: str, partition: int) -> str:
    """The name under which a partition's checkpoint is stored."""
    return f"{topic}/{partition}"


class Job(Struct, Generic[T], eq=False):
    """A record that was read and is not finished. The fields after `progress` belong to whoever sends it."""

    queue: "PartitionQueue[T]"
    offset: int
    item: T
    progress: Progress | None = None
    payloads: Sequence[Any] = ()
    unsent: list[int] | None = None  # indexes of payloads, last first
    in_flight: int = 0
    tries: int = 0
    throttles: int = 0
    verdict: Any = None
    finished: bool = False


class PartitionQueue(Generic[T]):
    """One partition as a queue: it hands out each record as a job, and jobs may finish in any order.

    The reader appends to `records`. `changed` says that the last checkpoint is out of date. `weight` is the queue's
    share of a window that several queues compete for.
    """

    def __init__(
        self, topic: str, partition: int, saved: Checkpoint, decode: Callable[[bytes], T], weight: int = 1
    ) -> None:
        self.topic, self.partition = topic, partition
        self.records: deque[Incoming] = deque()
        self.jobs: dict[int, Job[T]] = {}
        self.ready: deque[Job[T]] = deque()  # open jobs with a payload to send, ahead of new records
        self.weight = self.credit = weight
        self.max_open = MAX_OPEN
        self.changed = False
        self.repeats = 0
        self.finished = 0  # a running count of jobs
        self.advanced = 0  # likewise of the changes to an open job's progress
        self.dead_letters: list[DeadLetter] = []
        # An owner that needs finished records again sets `rewind`; `remember` gets them after a restart.
        self.rewind = saved.rewind
        self.remember: Callable[[int, T], object] | None = None
        self._decode = decode
        self._frontier, self._marks, self._reopening = saved.frontier, dict(saved.marks), dict(saved.open)

    @property
    def name(self) -> str:
        """Under which its checkpoint is stored."""
        return checkpoint_name(self.topic, self.partition)

    @property
    def position(self) -> int:
        """Every record below this offset is finished."""
        return min((self._frontier, *self.jobs, *self._reopening))

    @property
    def start(self) -> int:
        """The offset from which the partition must be read."""
        return self.position if self.rewind is None else min(self.position, self.rewind)

    @property
    def left_open(self) -> int:
        """How many of the records that an earlier owner left open have not been taken again."""
        return len(self._reopening)

    @property
    def has_work(self) -> bool:
        """Whether `share` may find a job."""
        return bool(self.ready or self.records)

    @property
    def arrivals(self) -> int:
        """A number that changes when new records have been read."""
        return self.records[-1][0] + 1 if self.records else self._frontier

    def progress(self) -> tuple[int, int]:
        """The offset to commit, and how many records after it are finished, as of the last `take_checkpoints`."""
        position = self.position
        return position, max(0, self._frontier - position - self.depth(self._frontier))

    def members(self) -> list["PartitionQueue[T]"]:
        """The queues that hold this partition's jobs."""
        return [self]

    def share(self, limit: int, serve: Callable[["PartitionQueue[T]", int], int]) -> int:
        """Divides `limit` among `members`. `serve` works on one, up to a limit, and returns how much of it it used."""
        return serve(self, limit)

    def expect_wait(self) -> bool:
        """Says that the next jobs will not be finished soon. Returns whether records are on their way to members."""
        return False

    def served(self) -> None:
        """Is called after some jobs were taken, other than through `share`."""

    def put_back(self, job: Job[T]) -> None:
        """Makes an open job the next to be sent."""
        self.ready.appendleft(job)

    def depth(self, end: int) -> int:
        """How many records are unfinished, if the partition ends there."""
        return max(0, end - self._frontier) + len(self.jobs) + len(self._reopening)

    def take(self) -> Job[T] | None:
        """The next record that is neither finished, repeated nor unreadable."""
        while self.records:
            offset, value, key = self.records.popleft()
            if value is None:
                self._jump(offset, rewound=key == REWOUND)
                continue
            fresh = offset >= self._frontier
            if not fresh and offset not in self._reopening:
                self._recall(offset, value)
                continue
            progress = None
            if fresh:
                self._frontier = offset + 1
            else:
                progress = self._reopening.pop(offset)
            try:
                item = self._decode(value)
            except UNREADABLE as error:
                self.set_aside(offset, value, f"unreadable: {error}")
                continue
            if fresh and item.stamp is not None and self._is_repeat(item):
                self.repeats += 1
                self.changed = True
                continue
            job = self.jobs[offset] = Job(self, offset, item, progress)
            return job
        return None

    def advance(self) -> None:
        """An open job's progress has changed, as when a peer has taken one of its segments."""
        self.changed = True
        self.advanced += 1

    def finish(self, job: Job[T]) -> None:
        job.finished = self.changed = True
        self.finished += 1
        if self.jobs.get(job.offset) is job:  # a log that lost its tail uses offsets again
            del self.jobs[job.offset]

    def set_aside(self, offset: int, value: bytes, reason: str) -> None:
        """Makes the record a dead letter."""
        letter = DeadLetter(topic=self.topic, partition=self.partition, offset=offset, value=value, reason=reason, at=0)
        self.dead_letters.append(letter)
        self.changed = True

    def checkpoint(self, read_before_ms: int) -> Checkpoint:
        self.changed = False
        still_open = self._reopening | {offset: job.progress for offset, job in self.jobs.items()}
        return Checkpoint(
            frontier=self._frontier, open=still_open, marks=self._marks, rewind=self.rewind, at=read_before_ms
        )

    def take_checkpoints(self, read_before_ms: int, serial: int) -> list[tuple[str, Record]]:
        """Names and values, to be stored in this order. `confirm` gets the serial number once they are."""
        return [(self.name, self.checkpoint(read_before_ms))]

    def confirm(self, serial: int) -> None:
        """Only a queue with several checkpoints needs to know."""

    def _is_repeat(self, item: T) -> bool:
        assert item.stamp is not None
        source, number = item.stamp.source, item.stamp.number
        at = item.queued_at
        mark = self._marks.get(source)
        if mark is None:
            self._forget_old_versions(source)
            self._marks[source] = number, at
            return False
        # A low number on a newer record is no repeat: its source lost data and is counting again.
        if number <= mark[0] and at <= mark[1]:
            return True
        self._marks[source] = number, at if at > mark[1] else mark[1]
        return False

    def _forget_old_versions(self, source: str) -> None:
        """A source is `writer@configuration version`. Each writer keeps its marks for two versions."""
        stem = source.partition("@")[0]
        for old in [name for name in self._marks if name.partition("@")[0] == stem][:-1]:
            del self._marks[old]

    def _recall(self, offset: int, value: bytes) -> None:
        if self.remember is not None:
            try:
                self.remember(offset, self._decode(value))
            except UNREADABLE:
                return  # it was set aside when it was first read

    def _jump(self, offset: int, *, rewound: bool) -> None:
        """Moves the frontier: forwards past records that retention deleted, or back after a broker lost its tail."""
        self._reopening = {at: p for at, p in self._reopening.items() if at >= offset and not rewound}
        self._frontier = offset if rewound else max(offset, self._frontier)
        self.rewind = None if self.rewind is None else offset
        if rewound:
            # The marks may cover records that were lost before they were finished, whose replays are then first copies.
            self._marks = {}
        self.changed = True


class Backlog(Effects, Generic[T]):
    """An owner's queues, most urgent first, and the effects that must be stored before their next checkpoint."""

    def __init__(self, queues: list[PartitionQueue[T]]) -> None:
        super().__init__()
        self.queues = queues
