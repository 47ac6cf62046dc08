"""The journal's unit tests again, on real Kafka with topics of their own; and the reading again of ranges."""

import asyncio
import secrets

import pytest
from confluent_kafka import TopicPartition

from gateway.kafka import topics
from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Reader
from gateway.kafka.rereader import Rereader
from gateway.kafka.writer import Writer
from tests.unit.queues.test_journal import *  # noqa: F403 (pytest collects them here too)


class RealKafka:
    def __init__(self, settings):
        self.kafka = Kafka(settings.model_copy(update={"topic_prefix": f"t{secrets.token_hex(4)}."}))
        self.topics, self.opened = self.kafka.topics, []
        names = self.topics
        used = (*names.whole, names.events, names.checkpoints, names.dead_letters)
        self.specs = [spec for spec in names.shared(1) if spec.name in used]
        topics.ensure(self.kafka.admin, self.specs)

    def clients(self):
        reader = Reader(self.kafka.settings, self.topics.group("test"), pytest.fail, **{"fetch.wait.max.ms": 10})
        writer = Writer(self.kafka.settings, None)
        writer.refresh()
        self.opened += [reader, writer]
        return reader, writer

    async def values(self, topic):
        return await asyncio.to_thread(lambda: [record.value() for record in self.kafka.read(topic)])


@pytest.fixture
async def kafka(platform):
    real = RealKafka(platform.settings)
    yield real
    for client in real.opened:
        client.close()
    for deleted in real.kafka.admin.delete_topics([spec.name for spec in real.specs]).values():
        deleted.result()


async def test_ranges_are_read_again_in_turns_for_one_key_even_after_retention_took_their_start(kafka):
    topic, keys = kafka.topics.messages, [b"ours" if offset % 3 == 0 else b"theirs" for offset in range(30_000)]
    await kafka.clients()[1].store([(topic, 0, b"%d" % offset, key) for offset, key in enumerate(keys)])
    for deleted in kafka.kafka.admin.delete_records([TopicPartition(topic, 0, 6)]).values():
        deleted.result()
    rereader = Rereader(kafka.kafka.settings, kafka.topics.group("test"))
    kafka.opened.append(rereader)
    asked, found, turns = [(0, 1), (3, 10), (100, 9001), (20_001, 20_002), (29_990, 29_998)], [], 0
    ranges = asked
    while ranges:
        records, read_to = await rereader.read(topic, 0, b"ours", ranges)
        found, turns = found + records, turns + 1
        ranges = [(max(start, read_to), end) for start, end in ranges if end > read_to]
    wanted = [offset for start, end in asked for offset in range(max(6, start), end) if offset % 3 == 0]
    assert found == [(offset, b"%d" % offset, b"ours") for offset in wanted]
    assert turns > 1
