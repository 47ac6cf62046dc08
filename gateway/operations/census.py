"""Counts the messages that have not left, by reading the queues themselves. It needs Kafka, and not the database.

Messages move while they are counted, so a figure can be off by those of a few moments.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeVar

from gateway.kafka.blocking import Kafka, TopicAndPartition
from gateway.kafka.ranges import Stored, read_ranges
from gateway.kafka.topics import QUEUE_CLASSES
from gateway.model.config import CANARY, Config
from gateway.model.records import UNREADABLE, Message, decode_message
from gateway.model.selections import Selection
from gateway.queues.backlog import checkpoint_name
from gateway.queues.checkpoints import StoredCheckpoints
from gateway.runtime.clock import monotonic

K = TypeVar("K", bound=Hashable)
Stage = Literal["router", "provider", "schedule", "hold"]

PATIENCE_S = 30
_TIMEOUT_S = 10


class Place(NamedTuple):
    """Where a message waits."""

    stage: Stage
    provider: str = ""  # that it waits for, or did when it was held
    queue_class: str = ""  # of a provider's queue


@dataclass
class Tally:
    """Some waiting messages."""

    count: int = 0
    oldest_at: int = 2**62  # when the first of them was queued


@dataclass
class Census(Generic[K]):
    """Waiting messages in groups. If it is not complete, the time ran out before all had been read."""

    groups: dict[K, Tally] = field(default_factory=dict)
    is_complete: bool = True

    def add(self, group: K | None, count: int, oldest_at: int) -> None:
        if group is not None and count:
            tally = self.groups.setdefault(group, Tally())
            tally.count, tally.oldest_at = tally.count + count, min(tally.oldest_at, oldest_at)

    def count(self, *groups: K) -> int:
        return sum(self.groups[group].count for group in groups if group in self.groups)


def read_checkpoints(kafka: Kafka) -> StoredCheckpoints:
    stored = StoredCheckpoints()
    for record in kafka.read_compacted(kafka.topics.checkpoints).items():
        stored.add(*record)
    return stored


def count_selection(
    kafka: Kafka, config: Config, selection: Selection, patience_s: float = PATIENCE_S
) -> Census[Stage]:
    """What a hold or a cancellation of this selection would touch now."""
    return take_census(
        kafka,
        config,
        lambda place, message: place.stage if selection.has(message, place.provider) else None,
        patience_s,
    )


def describe_count(found: Census[Stage]) -> str:
    queued, held, scheduled = found.count("router", "provider"), found.count("hold"), found.count("schedule")
    partial = "" if found.is_complete else ", among those that there was time to read"
    return f"{queued:,} queued, {held:,} held and {scheduled:,} scheduled messages match{partial}."


def take_census(
    kafka: Kafka,
    config: Config,
    group_of: Callable[[Place, Message], K | None],
    patience_s: float = PATIENCE_S,
    group_of_subqueue: Callable[[Place, str], K | None] | None = None,
) -> Census[K]:
    """`group_of` gives None for a message that does not count.

    `group_of_subqueue` is given a `customer_key`. With it, providers' long queues are counted by their checkpoints.
    """
    census, deadline = Census[K](), monotonic() + patience_s
    queues = _open_queues(kafka, config)
    if group_of_subqueue is not None:
        _count_subqueues(census, queues.values(), group_of_subqueue)
    schedule = [(kafka.topics.scheduled, p) for p in range(config.hashed_partitions if config.format > 1 else 0)]
    ends = kafka.end_offsets([*queues, *schedule], _TIMEOUT_S)
    ranges = {place: range(queues[place].start if place in queues else 0, end) for place, end in ends.items()}
    scheduled: dict[bytes, tuple[K, int]] = {}  # by the record's key, until its tombstone
    for record in read_ranges(kafka, ranges):
        if monotonic() > deadline:
            census.is_complete = False
            break
        if (queue := queues.get(record.place)) is not None:
            if queue.has(record) and (message := message_in(record)):
                census.add(group_of(queue.place, message), 1, message.queued_at)
            continue
        scheduled.pop(record.key, None)
        if message := message_in(record):
            place = Place("hold", message.held.provider) if message.held else Place("schedule")
            if (group := group_of(place, message)) is not None:
                scheduled[record.key] = group, message.queued_at
    for group, queued_at in scheduled.values():
        census.add(group, 1, queued_at)
    return census


class Unfinished:
    """Tells by a partition's checkpoints which of its records are unfinished."""

    def __init__(self, place: Place, stored: StoredCheckpoints, name: str) -> None:
        self.place, self._own = place, stored.latest(name)
        self.subqueues = stored.subqueues(name) if place.stage == "provider" else {}
        self.skips_subqueues = False

    @property
    def start(self) -> int:
        states = () if self.skips_subqueues else self.subqueues.values()
        firsts = (min((state.frontier, *state.open)) for state in states if state.waiting)
        return min((self._own.frontier, *self._own.open, *firsts))

    def has(self, record: Stored) -> bool:
        offset, state = record.offset, self.subqueues.get(record.key.decode(errors="replace"))
        if offset in self._own.open or offset >= max(self._own.frontier, state.seen_to if state else 0):
            return True
        if state is None or self.skips_subqueues:
            return False
        return offset in state.open or (
            offset >= state.frontier and any(s.start <= offset < s.end for s in state.spans)
        )


def _count_subqueues(
    census: Census[K], queues: Iterable[Unfinished], group_of: Callable[[Place, str], K | None]
) -> None:
    for queue in queues:
        queue.skips_subqueues = True
        for key, state in queue.subqueues.items():
            census.add(group_of(queue.place, key), state.waiting, state.oldest_at)


def _open_queues(kafka: Kafka, config: Config) -> dict[TopicAndPartition, Unfinished]:
    topics, stored = kafka.topics, read_checkpoints(kafka)
    routed = (topics.messages, topics.keyed_messages, *([topics.accounts] if config.format > 1 else []))
    places = {(topic, p): Place("router") for topic in routed for p in range(config.partitions)}
    for name in config.providers.keys() - {CANARY}:
        for queue_class in QUEUE_CLASSES:
            topic, place = topics.provider(name, queue_class), Place("provider", name, queue_class)
            places |= {(topic, p): place for p in range(config.queue_partitions[name])}
    return {where: Unfinished(place, stored, checkpoint_name(*where)) for where, place in places.items()}


def message_in(record: Stored) -> Message | None:
    """None for a tombstone, the canary, or another kind of record, such as a top-up."""
    try:
        message = decode_message(record.value) if record.value else None
    except UNREADABLE:
        return None
    return message if message and message.customer != CANARY else None
