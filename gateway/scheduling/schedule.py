"""One partition of `scheduled-messages`, which is both a queue and the store of what waits in it."""

import math
from collections.abc import Callable

from confluent_kafka import OFFSET_BEGINNING

from gateway.model.records import REWOUND, UNREADABLE, Message, Outgoing, Record, decode_message, encode
from gateway.model.stops import message_name
from gateway.queues.backlog import Checkpoint, PartitionQueue, Release
from gateway.queues.fair import customer_key
from gateway.scheduling.index import Entry, Index


def entry_of(key: bytes, message: Message, value: bytes | None = None) -> Entry:
    name = message_name(message.id, message.accepted_at)
    return Entry(key, name, customer_key(message), message.scheduled_at, value or encode(message))


class Schedule(PartitionQueue[Message]):
    """Reads the whole partition into an index. A message waits from its record until that key's tombstone.

    Records from the checkpoint's frontier on are new, and replays among them are told by their stamps, as in any
    queue. A replay is deleted before the frontier passes it, so all that is below the frontier and not deleted counts.
    """

    def __init__(self, topic: str, partition: int, saved: Checkpoint, index: Index) -> None:
        super().__init__(topic, partition, saved, decode_message)
        self.index = index
        self.release = saved.release or Release()
        self.is_release_stored = True
        self.complete_at: float = math.inf  # once this offset is read, so are all of the former owners' tombstones
        self._read_to = -1
        self._serial: int | None = None  # of the first checkpoint that has the release

    @property
    def start(self) -> int:
        return OFFSET_BEGINNING

    @property
    def is_complete(self) -> bool:
        """Whether the index holds only what still waits."""
        return self._read_to >= self.complete_at

    def tombstone(self, key: bytes) -> Outgoing:
        return self.topic, self.partition, None, key

    def read(self, limit: int, added: Callable[[Message, bool], None]) -> list[Outgoing]:
        """Calls `added` with each message, and whether it is new. Returns the tombstones of the replays."""
        tombstones = []
        for _ in range(min(limit, len(self.records))):
            offset, value, key = self.records.popleft()
            if value is None:
                self._jump(offset, rewound=key == REWOUND)
                continue
            self._read_to = max(self._read_to, offset)
            if is_new := offset >= self._frontier:
                self._frontier, self.changed = offset + 1, True
            if not value:
                self.index.remove(key or b"")
            elif (message := self._decoded(offset, value, key, is_new=is_new)) and key:
                is_replay = is_new and message.stamp is not None and self._is_repeat(message)
                if not (is_replay or self._is_held_twice(message, key) or (is_new and self._waits_already(message))):
                    self.index.add(entry_of(key, message, value))
                    added(message, is_new)
                elif self.index.get(key) is None:  # else it is the very same record, from a write that was retried
                    self.repeats += 1
                    tombstones.append(self.tombstone(key))
        return tombstones

    def begin_release(self, keys: list[bytes], now_ms: int) -> None:
        """The next checkpoint names these messages and numbers them, so that a successor releases them alike."""
        self.release = Release(first=self.release.first, at=now_ms, keys=keys)
        self.is_release_stored, self._serial, self.changed = False, None, True

    def end_release(self) -> list[Outgoing]:
        """Call once its messages are in their providers' queues. Store the result before the next checkpoint."""
        keys = self.release.keys
        self.release, self.changed = Release(first=self.release.first + len(keys)), True
        self.finished += len(keys)
        for key in keys:
            self.index.remove(key)
        return [self.tombstone(key) for key in keys]

    def take_checkpoints(self, read_before_ms: int, serial: int) -> list[tuple[str, Record]]:
        checkpoint = self.checkpoint(read_before_ms)
        checkpoint.release = self.release
        if self._serial is None:
            self._serial = serial
        return [(self.name, checkpoint)]

    def confirm(self, serial: int) -> None:
        if self._serial is not None and serial >= self._serial:
            self.is_release_stored = True

    def _is_held_twice(self, message: Message, key: bytes) -> bool:
        """A connection's successor holds again, under other stamps, the thousands that no checkpoint had."""
        if message.held is None:
            return False
        identity = f"{message_name(message.id, message.accepted_at)}/{message.released_at}"
        return self.index.first_holding(identity, key) != key

    def _waits_already(self, message: Message) -> bool:
        """A replay has another stamp if the configuration has changed, or if a connection's successor made it.

        A message that was released and has come back is no copy, although its first record may not be deleted yet.
        """
        others = [] if message.held else self.index.named(message_name(message.id, message.accepted_at))
        return any(decode_message(other.value).released_at == message.released_at for other in others)

    def _decoded(self, offset: int, value: bytes, key: bytes | None, *, is_new: bool) -> Message | None:
        try:
            if not key:
                raise ValueError("it has no key")
            return decode_message(value)
        except UNREADABLE as error:
            if is_new:
                self.set_aside(offset, value, f"unreadable: {error}")
            return None
