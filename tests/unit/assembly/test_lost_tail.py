"""Which records a reader has missed, by the append times in the log. tests/integration/managed has the real broker."""

from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, TopicPartition

from gateway.kafka import clients
from gateway.model.records import Tick, encode
from spark_apps.assembly.assembler import Assembler
from spark_apps.assembly.catching_up import feed_batch
from spark_apps.lost_tail import Lookout

PARTS = ("parts", 0)


class LogConsumer:
    """A consumer of one partition, whose records have these append times."""

    def __init__(self, times):
        self._times, self._at = times, None

    def list_topics(self, name, _timeout):
        return SimpleNamespace(topics={name: SimpleNamespace(partitions={0: None})})

    def offsets_for_times(self, wanted, _timeout):
        firsts = [next((n for n, at in enumerate(self._times) if at >= p.offset), -1) for p in wanted]
        return [TopicPartition(p.topic, p.partition, first) for p, first in zip(wanted, firsts, strict=True)]

    def get_watermark_offsets(self, _partition, _timeout):
        return 0, len(self._times)

    def assign(self, partitions):
        self._at = partitions[0].offset

    def unassign(self):
        self._at = None

    def poll(self, _timeout):
        offset, self._at = self._at, self._at + 1
        error = KafkaError(KafkaError._PARTITION_EOF) if offset >= len(self._times) else None
        return SimpleNamespace(error=lambda: error, offset=lambda: offset, timestamp=lambda: (2, self._times[offset]))


@pytest.mark.parametrize(
    ("times", "missed"),
    [
        ([10, 20, 30, 40], []),
        ([10, 20, 30, 40, 90], []),
        ([10, 20], []),
        ([10, 20, 90], [2]),
        ([10, 90, 91, 92, 93], [1, 2, 3]),
        ([10, 70, 30, 40, 50], []),
    ],
    ids=["idle", "grown", "cut", "cut and shorter", "cut and longer", "a clock that stepped back"],
)
def test_only_new_records_below_a_readers_position_were_skipped(monkeypatch, times, missed):
    monkeypatch.setattr(clients, "consumer", lambda *_, **__: LogConsumer(times))
    lookout = Lookout({}, "group")
    skipped = lookout.skipped({PARTS: (4, 40), ("parts", 1): (9, 1)})
    assert [record.offset() for where, offsets in skipped.items() for record in lookout.read(where, offsets)] == missed


@pytest.mark.parametrize(
    "batches",
    [
        [[(0, 1000), (1, 1010), (2, 3000)], [(3, 20_003), (4, 20_004)]],
        [[(0, 1000), (1, 1010)], [(2, 3000)], [(3, 20_003), (4, 20_004)]],
        [[(0, 1000), (1, 1010)], [(2, 3000), (3, 20_003), (4, 20_004)]],
    ],
    ids=["between two batches", "while a batch with an old record is under way", "within a batch"],
)
def test_assembly_reads_each_new_record_once_whenever_the_tail_is_lost(monkeypatch, batches):
    times, read, tick = [20_000 + offset for offset in range(5)], [], encode(Tick())
    monkeypatch.setattr(clients, "consumer", lambda *_, **__: LogConsumer(times))
    assembler = Assembler(*PARTS)
    monkeypatch.setattr(assembler, "_read", lambda offset, _: read.append((offset, assembler._state.clock)))

    def find_skipped(position, before):
        offsets = Lookout({}, "group").skipped({PARTS: position}).get(PARTS)
        return [(n, times[n], tick) for n in range(offsets.start, before)] if offsets and batch != batches[0] else []

    for batch in batches:
        feed_batch(assembler, [(offset, at, tick) for offset, at in batch], find_skipped)
    assert read == [(0, 1000), (1, 1010), (2, 3000), *enumerate(times)]
