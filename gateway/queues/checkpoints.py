"""The compacted topic of checkpoints, which every node follows so that it can take over any queue at once.

A key is `name@epoch`, and the highest epoch wins. With one key for each queue, compaction would let a former owner's
late write replace its successor's.
"""

import asyncio

from confluent_kafka import OFFSET_BEGINNING

from gateway.kafka.reader import Feed, Reader
from gateway.kafka.writer import Writer
from gateway.queues.backlog import Checkpoint, decode_checkpoint
from gateway.queues.subqueues import SEPARATOR, SubqueueCheckpoint, decode_subqueue


def key(name: str, epoch: int) -> bytes:
    return f"{name}@{epoch}".encode()


class StoredCheckpoints:
    """The contents of `queue-checkpoints`, by queue. Decoding raises for an unreadable checkpoint.

    Taking that for an absent one would send the partition's whole history again.
    """

    def __init__(self) -> None:
        self._saved: dict[str, dict[int, bytes]] = {}  # name -> epoch -> value
        self._subqueues: dict[str, set[str]] = {}  # a shared partition's name -> its keys

    def add(self, record_key: bytes | None, value: bytes | None) -> None:
        name, _, epoch = (record_key or b"").decode(errors="replace").rpartition("@")
        if not epoch.isdecimal():
            return
        if not value:
            self._saved.get(name, {}).pop(int(epoch), None)
        elif name in self._saved:
            self._saved[name][int(epoch)] = value
        else:
            self._saved[name] = {int(epoch): value}
            partition, shared, subqueue = name.partition(SEPARATOR)
            if shared:
                self._subqueues.setdefault(partition, set()).add(subqueue)

    def epochs(self, name: str) -> list[int]:
        return sorted(self._saved.get(name, ()))

    def next_epoch(self, name: str) -> int:
        """The lowest epoch that outranks all that is stored for the partition and its subqueues."""
        names = [name, *(f"{name}{SEPARATOR}{subqueue}" for subqueue in self._subqueues.get(name, ()))]
        return 1 + max((epoch for one in names for epoch in self._saved.get(one, ())), default=-1)

    def latest(self, name: str) -> Checkpoint:
        return decode_checkpoint(value) if (value := self.newest(name)) else Checkpoint()

    def subqueues(self, name: str) -> dict[str, SubqueueCheckpoint]:
        values = {subqueue: self.newest(f"{name}{SEPARATOR}{subqueue}") for subqueue in self._subqueues.get(name, ())}
        return {subqueue: decode_subqueue(value) for subqueue, value in values.items() if value}

    def keys_in(self, name: str) -> set[str]:
        """What has checkpoints of its own within the partition."""
        return self._subqueues.get(name, set())

    def newest(self, name: str) -> bytes | None:
        by_epoch = self._saved.get(name)
        return by_epoch[max(by_epoch)] if by_epoch else None


class Checkpoints(StoredCheckpoints):
    """The stored checkpoints, kept current from Kafka.

    All of a node's checkpoints are written with `writer`, which has no timeout, so that they are stored in order.
    """

    def __init__(self, topic: str, reader: Reader, writer: Writer) -> None:
        super().__init__()
        self.topic, self.writer = topic, writer
        self._read_to = -1
        self._moved = asyncio.Event()
        self._feed = reader.open(Feed(topic, 0, OFFSET_BEGINNING, self._take))

    async def catch_up(self) -> None:
        """Returns once everything that was stored before the call has been read."""
        barrier = await self.writer.store([(self.topic, 0, None, b"barrier")])
        while self._read_to < barrier:
            self._moved.clear()
            await self._moved.wait()

    def _take(self) -> None:
        while self._feed.records:
            self._read_to, value, record_key = self._feed.records.popleft()
            self.add(record_key, value)
        self._moved.set()
