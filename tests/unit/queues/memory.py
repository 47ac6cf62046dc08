"""Kafka in memory, behind the interfaces of `Reader` and `Writer`.

tests/integration/flow/test_journal.py runs the journal's tests on the real thing, which keeps this honest.
"""

import asyncio
from collections import defaultdict

from gateway.kafka.topics import Topics
from gateway.kafka.writer import Batch, Writer


class MemoryKafka:
    def __init__(self):
        self.topics, self.logs, self._feeds = Topics(), defaultdict(list), set()

    def clients(self):
        """A reader and a writer, as a node has."""
        return self, self

    async def values(self, topic):
        return [value for value, _ in self.logs[topic, 0]]

    def open(self, feed):
        feed.next_offset = max(0, feed.next_offset)
        self._feeds.add(feed)
        asyncio.get_running_loop().call_soon(self._deliver)
        return feed

    def drop(self, feed):
        self._feeds.discard(feed)

    def write(self, records, done):
        batch = Batch(records, done)
        for topic, partition, value, key in records:
            batch.last_offset = len(self.logs[topic, partition])
            self.logs[topic, partition].append((value, key))
        asyncio.get_running_loop().call_soon(self._deliver)
        asyncio.get_running_loop().call_soon(done, batch)

    async def store(self, records):
        self._loop = asyncio.get_running_loop()
        return await Writer.store(self, records)

    async def read(self, topic, partition, key, ranges):
        """As `Rereader.read`."""
        log = self.logs[topic, partition]
        found = [(at, *log[at]) for start, end in ranges for at in range(start, end) if key in (None, log[at][1])]
        return found, ranges[-1][1]

    def _deliver(self):
        for feed in list(self._feeds):
            log = self.logs[feed.topic, feed.partition]
            if fresh := [(at, log[at][0] or b"", log[at][1]) for at in range(feed.next_offset, len(log))]:
                feed.records.extend(fresh)
                feed.next_offset = feed.end = len(log)
                feed.wake()
