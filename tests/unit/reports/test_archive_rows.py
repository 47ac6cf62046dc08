from datetime import date, timedelta

import pyarrow as pa

from gateway.kafka.topics import Topics
from gateway.model.records import Events, Fragment, MessageSummary, Noted, Part, Tick, encode
from gateway.reports.figures import DAY_MS
from gateway.text.udh import Concatenation
from spark_apps.archive.manifest import Gap, Manifest, OffsetRange, Position
from spark_apps.archive.rows import Decoder
from tests.unit.builders import NOW_MS, message
from tests.unit.reports.events import ended, receipt, submitted

TOPICS, DAY = Topics(), date(2026, 1, 1)


def decode(topic, records, archived=None, logged_at=NOW_MS, with_text=False):
    values = [record if isinstance(record, bytes | None) else encode(record) for record in records]
    rows = [{"topic": topic, "offset": n, "logged_at": logged_at, "value": value} for n, value in enumerate(values)]
    batch = pa.RecordBatch.from_pylist(rows).append_column("partition", pa.array([0] * len(rows), pa.int32()))
    decoder = Decoder(TOPICS, archived or {}, with_text=with_text)
    return [row for decoded in decoder.decode(batch) for row in decoded.to_pylist()], decoder.read


def test_text_is_kept_only_on_request():
    assert [decode(TOPICS.messages, [message()], with_text=on)[0][0]["text"] for on in (False, True)] == [None, "hello"]


def test_a_whole_message_names_its_other_parts_and_a_tick_is_no_row():
    whole = message("a", parts=(Part(("a", "a2"), b"x"), Part(("b",), b"y")))
    assert decode(TOPICS.messages, [whole])[0][0]["other_ids"] == ["a2", "b"]
    rows, read = decode(TOPICS.parts, [Tick(), Fragment(message("a"), Concatenation("1", 2, 1), 1, 1), Tick()])
    assert [(row["kind"], row["id"], row["offset"]) for row in rows] == [("part", "a", 1)]
    assert read[f"{TOPICS.parts}/0"].last_offset == 2
    assert decode(TOPICS.parts, [Tick()])[0] == []


def test_an_event_goes_to_its_messages_day_and_a_receipt_to_its_own():
    submit = submitted(message(), after=DAY_MS)
    events = [submit, receipt(submit), ended(message()), Noted(MessageSummary.of(message()), NOW_MS, "rerouted", "")]
    rows, _ = decode(TOPICS.events, [Events([]), Events(events)])
    assert sorted((row["offset"], row["place"], row["kind"], row["day"].day) for row in rows) == [
        (1, 0, "submitted", 1), (1, 1, "receipt", 2), (1, 2, "ended", 1), (1, 3, "noted", 1),
    ]  # fmt: skip


def test_a_record_that_cannot_be_read_is_noted_and_stops_nothing():
    odd = [b"\xc1", None, message(accepted_at=-1), message(expires_at=2**64 - 1), message(segments=2**40)]
    rows, _ = decode(TOPICS.messages, [message("a"), *odd, message("b")])
    assert [row["id"] or row["kind"] for row in rows] == ["a", *["unreadable"] * 5, "b"]


def test_archived_records_are_dropped_unless_their_topic_was_made_anew():
    archived, records = {f"{TOPICS.messages}/0": Position(2, NOW_MS)}, [message(name) for name in "abc"]
    assert [row["id"] for row in decode(TOPICS.messages, records, archived)[0]] == ["c"]
    assert len(decode(TOPICS.messages, records, archived, logged_at=NOW_MS + 1)[0]) == 3


def test_a_jump_in_the_offsets_is_remembered_as_a_gap():
    manifest = Manifest()
    for stretch in (OffsetRange(0, 10, 4, 20), OffsetRange(5, 30, 6, 40), OffsetRange(9, 50, 9, 50)):
        manifest.advance({"topic/0": stretch})
    assert manifest.gaps == [Gap("topic/0", 2, 40, 50)]


def test_a_growing_day_merges_files_of_like_size_and_a_closed_day_all_small_ones():
    files = {"full": 2**26, "merged": 2**20} | {f"tiny{n:02}": 5000 for n in range(29)}
    manifest = Manifest(files={DAY: files})
    assert manifest.mergeable(DAY, DAY) == []
    assert set(manifest.mergeable(DAY, DAY + timedelta(days=4))) == files.keys() - {"full"}
    files["tiny29"] = 5000
    assert set(manifest.mergeable(DAY, DAY)) == files.keys() - {"full", "merged"}
