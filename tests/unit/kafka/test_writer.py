"""When the writer gives records to Kafka's client, which is a stand-in here. The clock moves only by hand."""

from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException

from gateway.kafka import clients, writer
from gateway.kafka.writer import Writer
from tests.unit.queues.nodes import until


class Client:
    """Keeps what it is given, and reports on a partition once that is `answered`."""

    def __init__(self):
        self.given, self.answered, self.refused, self.is_broken = [], set(), set(), False
        self._unanswered = []

    def produce(self, topic, value, _key, partition, report):
        if value in self.refused:
            raise BufferError("the queue is full")
        offset = len(self.given)
        message = SimpleNamespace(offset=lambda: offset, value=lambda: value, topic=lambda: topic)
        self.given.append(value)
        self._unanswered.append((partition, report, message))

    def poll(self, _):
        if self.is_broken:
            self.is_broken = False
            self._unanswered.clear()
            raise KafkaException(KafkaError(KafkaError._FATAL))
        for _, report, message in [entry for entry in self._unanswered if entry[0] in self.answered]:
            report(None, message)
        self._unanswered = [entry for entry in self._unanswered if entry[0] not in self.answered]

    def list_topics(self, *_):
        pass


@pytest.fixture
async def rig(monkeypatch):
    def write(*values, after_s=0.002):
        """A value's first character is its partition."""
        made.now += after_s
        made.writer.write([("topic", int(value[:1]), value, None) for value in values], made.done.append)

    made = SimpleNamespace(client=Client(), now=0, done=[], write=write)
    monkeypatch.setattr(clients, "producer", lambda *_, **__: made.client)
    monkeypatch.setattr(writer, "monotonic", lambda: made.now)
    made.writer = Writer({}, None)
    return made


async def test_records_wait_for_their_own_partitions_answer_and_then_go_together_in_order(rig):
    rig.write(b"0a")
    rig.write(b"0b", b"1a", b"0c")
    rig.write(b"0d")
    assert rig.client.given == [b"0a", b"1a"]
    rig.client.answered = {0}
    await until(lambda: len(rig.done) == 2)
    assert rig.client.given == [b"0a", b"1a", b"0b", b"0c", b"0d"]
    assert [(batch.records[0][2], batch.last_offset) for batch in rig.done] == [(b"0a", 0), (b"0d", 4)]
    rig.client.answered = {1}
    await until(lambda: len(rig.done) == 3)
    assert not any(batch.error for batch in rig.done)


async def test_records_that_come_while_the_client_lingers_join_the_request(rig):
    rig.write(b"0a")
    rig.write(b"0b", after_s=0.0005)
    rig.write(b"0c", after_s=0.0005)
    assert rig.client.given == [b"0a", b"0b"]


async def test_heartbeats_never_wait(rig):
    rig.writer = Writer({}, 3, may_repeat=True)
    rig.write(b"0a")
    rig.write(b"0b")
    assert rig.client.given == [b"0a", b"0b"]


async def test_too_many_to_hold_go_to_the_client(rig, monkeypatch):
    monkeypatch.setattr(writer, "_MAX_HELD", 2)
    for value in (b"0a", b"0b", b"0c"):
        rig.write(value)
    assert rig.client.given == [b"0a"]
    rig.write(b"0d")
    assert rig.client.given == [b"0a", b"0b", b"0c", b"0d"]


async def test_after_a_refused_record_none_of_its_batch_and_partition_is_tried(rig):
    rig.client.refused, rig.client.answered = {b"0b"}, {0, 1}
    rig.write(b"0a", b"0b", b"1a", b"0c")
    (batch,) = await until(lambda: rig.done)
    assert (rig.client.given, batch.failed, batch.error) == ([b"0a", b"1a"], {b"0b", b"0c"}, "topic: the queue is full")


async def test_when_the_producer_fails_held_records_fail_too_and_are_never_written(rig):
    rig.write(b"0a")
    rig.write(b"0b")
    rig.client.is_broken = True
    await until(lambda: len(rig.done) == 2)
    assert [batch.failed for batch in rig.done] == [{b"0a"}, {b"0b"}]
    rig.write(b"0c")
    assert rig.client.given == [b"0a", b"0c"]
