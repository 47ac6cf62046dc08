"""The blocking client's offset look-ups and compacted reads. They are here to share this package's broker."""

import uuid

import pytest

from gateway.kafka.blocking import Kafka
from gateway.kafka.topics import TopicSpec, ensure
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings


@pytest.fixture
def kafka(bootstrap, monkeypatch):
    monkeypatch.setenv("HELIOGRAPH_KAFKA_BOOTSTRAP_SERVERS", bootstrap)
    return Kafka(Settings())


@pytest.fixture
def topic(kafka):
    name = uuid.uuid4().hex
    ensure(kafka.admin, [TopicSpec(name, 1, {})])
    return name


def test_a_compacted_read_gives_each_keys_latest_value_over_several_batches(kafka, topic):
    assert kafka.read_compacted(topic) == kafka.read_compacted("no-such-topic") == {}
    many = {b"%d" % number: b"first" for number in range(25_000)}
    later = [(b"0", b"second"), (b"1", None), (b"2", None), (b"2", b""), (None, b"no key")]
    kafka.write([(topic, 0, value, key) for key, value in (*many.items(), *later)])

    assert list(kafka.read_compacted(topic).items()) == [*list(many.items())[3:], (b"0", b"second"), (b"2", b"")]


def test_only_a_look_up_by_time_may_find_no_offset(kafka, topic):
    kafka.write([(topic, 0, b"x", None)] * 3)
    found = [kafka.offsets([(topic, 0)], at, 20)[topic, 0] for at in ("earliest", "latest", 0, wall_ms() + 3_600_000)]
    assert found == [0, 3, 0, -1]
