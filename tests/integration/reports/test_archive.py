import shutil
from collections import Counter
from datetime import timedelta

import pytest
from confluent_kafka import TopicPartition
from pyspark.errors import StreamingQueryException

from gateway.model.records import Events
from gateway.reports.figures import DAY_MS, day_of
from tests.integration.reports.pipeline import NOW, TODAY, YESTERDAY, accepted
from tests.unit.reports.events import receipt, submitted


def deliver(pipeline, *messages):
    submits = [submitted(message) for message in messages]
    pipeline.write(pipeline.topics.messages, messages)
    pipeline.write(pipeline.topics.events, [Events([*submits, *map(receipt, submits)])])


def test_replays_and_crashes_archive_each_record_once_and_without_text(pipeline):
    deliver(pipeline, accepted("old", NOW - DAY_MS, data=b"your code is 4711"))
    pipeline.write(pipeline.topics.messages, [b"no record"])
    pipeline.run_archive()

    # A manifest that cannot be written stops the batch after its files were moved into place.
    deliver(pipeline, accepted("new"))
    obstacle = pipeline.folder / "_manifests" / "next"
    obstacle.mkdir()
    with pytest.raises(StreamingQueryException):
        pipeline.run_archive()
    obstacle.rmdir()
    # Without its checkpoint, Spark reads everything again.
    shutil.rmtree(pipeline.settings.home / "checkpoint")
    pipeline.run_archive()

    rows = pipeline.archived()
    # An unreadable record has only the broker's time, and midnight may have passed since TODAY was read.
    logged_on = next(day_of(row["logged_at"]) for row in rows if row["kind"] == "unreadable")
    assert Counter((row["day"], row["kind"]) for row in rows) == {
        **{(str(day), kind): 1 for day in (YESTERDAY, TODAY) for kind in ("accepted", "submitted", "receipt")},
        (str(logged_on), "unreadable"): 1,
    }
    assert "your code" not in str(rows)


@pytest.mark.parametrize("mounted", [True, False])
def test_small_files_merge_and_old_days_expire_but_not_under_a_reader(mounted, request):
    if not mounted:
        request.getfixturevalue("other_file_system")
    pipeline = request.getfixturevalue("pipeline")
    old = NOW - 5 * DAY_MS
    deliver(pipeline, accepted("first", old), accepted("recent"))
    pipeline.run_archive()
    before = pipeline.report(day_of(old), day_of(old))

    with pipeline.archive.reading():
        deliver(pipeline, accepted("second", old))
        pipeline.run_archive()
        assert len(pipeline.files()) == 3
    rows = pipeline.archived()
    pipeline.archive.maintain(TODAY, TODAY - timedelta(days=30))
    assert len(pipeline.files()) == 2
    assert sorted(map(str, pipeline.archived())) == sorted(map(str, rows))

    with pipeline.archive.reading():
        pipeline.archive.maintain(TODAY, YESTERDAY)
        assert len(pipeline.files()) == 2
    pipeline.archive.maintain(TODAY, YESTERDAY)
    assert {row["day"] for row in pipeline.archived()} == {str(TODAY)}
    assert pipeline.report(day_of(old), day_of(old)) == before, "an expired day keeps its stored report"


def test_a_report_says_what_it_could_not_read(pipeline, monkeypatch):
    deliver(pipeline, accepted("lost"), accepted("kept"))
    for deletion in pipeline.kafka.admin.delete_records([TopicPartition(pipeline.topics.messages, 0, 1)]).values():
        deletion.result()
    pipeline.run_archive()

    report = pipeline.report(TODAY)
    assert not report.complete
    assert "Kafka deleted 1 records" in report.warnings[0]
    assert [(e.id, e.problem) for e in report.reconciliation.exceptions] == [("lost", "not_archived")]

    monkeypatch.delenv("HELIOGRAPH_KAFKA_BOOTSTRAP_SERVERS")
    offline = pipeline.report(YESTERDAY, YESTERDAY)
    assert any("Kafka did not answer" in warning for warning in offline.warnings)
