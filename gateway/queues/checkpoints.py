"""The compacted topic of checkpoints, which every node follows.

A key is `topic/partition@epoch`, and the highest epoch wins. With one key a partition, compaction would
let a former owner's late write replace its successor's.
"""

import asyncio

from confluent_kafka import OFFSET_BEGINNING

from gateway.kafka.reader import Feed, Reader
from gateway.kafka.writer import Writer
from gateway.queues.backlog import Checkpoint, decode_checkpoint


def key(queue: str, epoch: int) -> bytes:
    return f"{queue}@{epoch}".encode()


class Checkpoints:
    def __init__(self, topic: str, reader: Reader, writer: Writer) -> None:
        self.topic = topic
        self._writer = writer
        self._saved: dict[str, dict[int, bytes]] = {}
        self._read_to = -1
        self._moved = asyncio.Event()
        self._feed = reader.open(Feed(topic, 0, OFFSET_BEGINNING, self._take))

    async def catch_up(self) -> None:
        """Returns once everything that was stored before the call has been read."""
        barrier = await self._writer.store([(self.topic, 0, None, b"barrier")])
        while self._read_to < barrier:
            self._moved.clear()
            await self._moved.wait()

    def epochs(self, queue: str) -> list[int]:
        return sorted(self._saved.get(queue, ()))

    def latest(self, queue: str) -> Checkpoint:
        """Raises if it is unreadable: starting from nothing would send the partition's history again."""
        epochs = self.epochs(queue)
        return decode_checkpoint(self._saved[queue][epochs[-1]]) if epochs else Checkpoint()

    def _take(self) -> None:
        while self._feed.records:
            offset, value, name = self._feed.records.popleft()
            queue, _, epoch = (name or b"").decode(errors="replace").rpartition("@")
            if epoch.isdecimal() and value:
                self._saved.setdefault(queue, {})[int(epoch)] = value
            elif epoch.isdecimal():
                self._saved.get(queue, {}).pop(int(epoch), None)
            self._read_to = offset
        self._moved.set()
