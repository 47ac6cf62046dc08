"""The reader's own logic, on a consumer that holds a log in memory."""

from types import SimpleNamespace

import pytest

from gateway.kafka import clients
from gateway.kafka import reader as reading
from gateway.kafka.reader import Feed, Reader
from tests.unit.queues.nodes import until


def record(offset, at_ms):
    fields = {"offset": offset, "value": b"v", "key": None, "error": None, "topic": "queue", "partition": 0}
    return SimpleNamespace(timestamp=lambda: (2, at_ms), **{name: lambda v=v: v for name, v in fields.items()})


class LogConsumer:
    """Has one partition, whose records were appended at these times."""

    def __init__(self, times):
        self._log, self._left = [record(offset, at_ms) for offset, at_ms in enumerate(times)], []
        self.looked_up = []  # a topic, or None for all of them

    def incremental_assign(self, places):
        self._left = self._log[places[0].offset :]

    def poll(self, timeout):
        return self._left.pop(0) if self._left else None

    def consume(self, count, timeout):
        rest, self._left = self._left, []
        return rest

    def list_topics(self, topic=None, timeout=-1):
        self.looked_up.append(topic)
        return SimpleNamespace(topics={"queue": SimpleNamespace(partitions=[0])})

    def get_watermark_offsets(self, place, **options):
        return 0, len(self._log)

    def offsets_for_times(self, places, timeout):
        return [SimpleNamespace(offset=next(r.offset() for r in self._log if r.timestamp()[1] >= places[0].offset))]

    def __getattr__(self, name):
        return lambda *arguments, **options: None


async def read(count, *seen):
    reader = Reader({}, "test", pytest.fail)
    feed = reader.open(Feed("queue", 0, 0, lambda: None, *seen))
    try:
        await until(lambda: len(feed.records) >= count)
    finally:
        reader.close()
        reader.join(5)
    return feed


async def test_a_brokers_clock_that_stepped_back_is_not_taken_for_a_lost_tail(monkeypatch):
    monkeypatch.setattr(clients, "consumer", lambda *_: LogConsumer([5000, 9000, 1000, 1001]))
    first = await read(4)
    successor = await read(4, 4, first.since_ms)
    assert list(successor.records) == list(first.records)


async def test_leaders_are_looked_up_at_an_open_and_for_the_read_topics_alone_on_request(monkeypatch):
    consumer, clock = LogConsumer([5000]), SimpleNamespace(now=0)
    monkeypatch.setattr(clients, "consumer", lambda *_: consumer)
    monkeypatch.setattr(reading, "monotonic", lambda: clock.now)
    reader = Reader({}, "test", pytest.fail)
    try:
        first = reader.open(Feed("queue", 0, 0, lambda: None))
        await until(lambda: first.records)
        reader.refresh()
        reader.drop(first)
        second = reader.open(Feed("queue", 0, 0, lambda: None))
        await until(lambda: second.records)
        assert consumer.looked_up == [None]  # the first answer is still fresh
        clock.now = 1
        await until(lambda: consumer.looked_up == [None, "queue"])
        reader.drop(second)
        third = reader.open(Feed("queue", 0, 0, lambda: None))
        await until(lambda: third.records)
        assert consumer.looked_up == [None, "queue", None]
    finally:
        reader.close()
        reader.join(5)
