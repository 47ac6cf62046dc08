"""Nobody's incomplete messages can outgrow assembly's state, or a Kafka record."""

from gateway.kafka.topics import Topics
from gateway.model.records import Part, decode_events
from gateway.routing.parts import fragment_record
from gateway.runtime.settings import Settings
from gateway.text.udh import Concatenation
from spark_apps.assembly import assembler as assembly
from spark_apps.assembly.outputs import MAX_EVENTS_BYTES, outputs
from tests.unit.assembly.logs import TICK, TIMEOUT_MS, assemble, bodies, expired_ids, log, part
from tests.unit.builders import config, message

TOPICS = Topics()


def flood(count, **fields):
    return [part(f"f{n}", b"x" * 1000, 1 + n % 10, 11, str(n // 10), **fields) for n in range(count)]


def test_one_customers_waiting_parts_are_bounded_in_bytes_and_only_its_own_expire():
    records = log(part("a", b"1", 1, customer="bank"), *flood(300, limits={"max_bytes": 50_000}))
    saved, expired = None, []
    for start in range(0, len(records), 70):
        batch = assembly.Assembler("parts", 0, saved)
        batch.feed(records[start : start + 70])
        saved, expired = batch.save(), expired + batch.expired
        assert len(saved) < 51_000
    assert [ended.summary.id for ended in expired] == [f"f{n}" for n in range(0, 260, 10)]
    assert expired[0].detail.endswith("took too much room")
    batch.feed([(len(records), records[0][1], part("b", b"2", 2, customer="bank"))])
    assert bodies(batch) == [b"12"]


def test_when_many_customers_fill_a_partition_the_one_that_holds_most_gives_way(monkeypatch):
    monkeypatch.setattr(assembly, "MAX_WAITING_BYTES", 100_000)
    limits = {"max_bytes": 50_000}
    small = [record for n in range(7) for record in flood(10, customer=f"small{n}", limits=limits)]
    done = assemble(*flood(40, customer="large", limits=limits), *small)
    assert {ended.summary.customer for ended in done.expired} == {"large"}
    assert len(done.save()) < 101_000


def test_the_largest_message_that_is_admitted_fits_the_smallest_share():
    settings, cluster = Settings(assembly_max_megabytes=1), config(hashed_partitions=256)
    largest = {"tlvs": ((0x1400, bytes(2044)),), "source": "1" * 20, "destination": "1" * 20, "customer": "c" * 64}
    pieces = [message(parts=(Part((f"{n:032}",), bytes(1024), bytes(250)),), **largest) for n in range(255)]
    records = [
        fragment_record("parts", piece, Concatenation("2a", 255, number), settings, cluster)[2]
        for number, piece in enumerate(pieces, 1)
    ]
    assert [len(whole.parts) for whole in assemble(*records).joined] == [255]


def test_events_are_cut_into_records_by_their_bytes():
    many_ids = tuple(f"{n:032}" for n in range(255 * 16))
    parts = [part("a", b"", 1, reference=str(n), parts=(Part(many_ids, b"x"),)) for n in range(10)]
    done = assemble(*parts, (TIMEOUT_MS, TICK))
    values = [value for _, _, value, _ in outputs(done, TOPICS, TOPICS.parts, 0)]
    assert max(map(len, values)) <= MAX_EVENTS_BYTES < sum(map(len, values))
    assert [event.summary.ids for value in values for event in decode_events(value).events] == expired_ids(done)


def test_an_unreadable_record_near_kafkas_limit_does_not_make_a_dead_letter_beyond_it():
    ((_, _, value, _),) = outputs(assemble(b"\xc1" * 1_000_000), TOPICS, TOPICS.parts, 0)
    assert (len(value) < 1000, b"1000000 bytes are too many" in value) == (True, True)
