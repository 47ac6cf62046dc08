"""The reader against a log that is not as its last owner left it."""

import secrets

import pytest
from confluent_kafka import TopicPartition

from gateway.kafka import topics
from gateway.kafka.reader import Feed, Reader
from gateway.model.records import REWOUND
from tests.integration.platform import until, wait_until


class Log:
    def __init__(self, kafka):
        self.kafka, self.topic = kafka, f"reader-{secrets.token_hex(4)}"
        topics.ensure(kafka.admin, [topics.TopicSpec(self.topic, 1, {"message.timestamp.type": "LogAppendTime"})])

    def append(self, *values):
        """Returns a time after these records, and before any later one."""
        self.kafka.write([(self.topic, 0, value, None) for value in values])
        return max(record.timestamp()[1] for record in self.kafka.read(self.topic)) + 1

    async def read(self, count, start, *seen):
        reader = Reader(self.kafka.settings, "reader-test", pytest.fail)
        feed = reader.open(Feed(self.topic, 0, start, lambda: None, *seen))
        try:
            await until(lambda: len(feed.records) >= count)
        finally:
            reader.close()
            reader.join(5)
        return list(feed.records)


@pytest.fixture
def log(platform):
    log = Log(platform.kafka())
    yield log
    log.kafka.admin.delete_topics([log.topic])[log.topic].result()


async def test_a_successor_goes_on_where_the_last_owner_stopped(log):
    seen = 2, log.append(b"a", b"b")
    log.append(b"c")
    assert await log.read(1, 2, *seen) == [(2, b"c", None)]


@pytest.mark.parametrize("lost", [1, 5], ids=["regrown past it", "still shorter"])
async def test_new_records_in_the_offsets_of_a_lost_tail_are_read(log, lost):
    seen = 2 + lost, log.append(b"a", b"b")
    log.append(b"c", b"d")
    assert await log.read(3, 2 + lost, *seen) == [(2, None, REWOUND), (2, b"c", None), (3, b"d", None)]


@pytest.mark.parametrize(("start", "jump"), [(1, [(2, None, None)]), (2, [])], ids=["unread", "read"])
async def test_only_unread_records_that_retention_took_are_a_loss(log, start, jump):
    seen = start, log.append(b"a", b"b")
    log.append(b"c")
    wait_until(lambda: [f.result() for f in log.kafka.admin.delete_records([TopicPartition(log.topic, 0, 2)]).values()])
    assert await log.read(len(jump) + 1, start, *seen) == [*jump, (2, b"c", None)]


async def test_a_full_buffer_pauses_and_reading_goes_on_with_no_gap_or_repeat(log):
    values = [b"%d" % number for number in range(60_000)]
    log.kafka.write([(log.topic, 0, value, None) for value in values])
    reader, taken = Reader(log.kafka.settings, "reader-test", pytest.fail), []
    feed = reader.open(Feed(log.topic, 0, 0, lambda: None))

    def take_all():
        taken.extend(feed.records.popleft()[1] for _ in range(len(feed.records)))
        return len(taken) >= len(values)

    try:
        await until(reader.paused)
        assert len(feed.records) < 25_000
        await until(take_all)
    finally:
        reader.close()
        reader.join(5)
    assert taken == values
