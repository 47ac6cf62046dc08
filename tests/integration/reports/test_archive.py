import shutil
from collections import Counter
from datetime import timedelta

import pytest
from confluent_kafka import TopicPartition
from pyspark.errors import StreamingQueryException

from gateway.model.records import Events
from gateway.reports.figures import DAY_MS, day_of
from tests.integration.reports.books import NOW, TODAY, YESTERDAY, accepted
from tests.unit.reports.events import receipt, submitted


def deliver(office, *messages):
    submits = [submitted(message) for message in messages]
    office.write(office.topics.messages, messages)
    office.write(office.topics.events, [Events([*submits, *map(receipt, submits)])])


def test_replays_and_crashes_archive_each_record_once_and_without_text(office):
    deliver(office, accepted("old", NOW - DAY_MS, data=b"your code is 4711"))
    office.write(office.topics.messages, [b"no record"])
    office.run_archive()

    # A manifest that cannot be written stops the batch after its files were moved into place.
    deliver(office, accepted("new"))
    obstacle = office.folder / "_manifests" / "next"
    obstacle.mkdir()
    with pytest.raises(StreamingQueryException):
        office.run_archive()
    obstacle.rmdir()
    # Without its checkpoint, Spark reads everything again.
    shutil.rmtree(office.settings.home / "checkpoint")
    office.run_archive()

    rows = office.archived()
    assert Counter((row["day"], row["kind"]) for row in rows) == {
        **{(str(day), kind): 1 for day in (YESTERDAY, TODAY) for kind in ("accepted", "submitted", "receipt")},
        (str(TODAY), "unreadable"): 1,
    }
    assert "your code" not in str(rows)


@pytest.mark.parametrize("mounted", [True, False])
def test_small_files_merge_and_old_days_expire_but_not_under_a_reader(mounted, request):
    if not mounted:
        request.getfixturevalue("other_file_system")
    office = request.getfixturevalue("office")
    old = NOW - 5 * DAY_MS
    deliver(office, accepted("first", old), accepted("recent"))
    office.run_archive()
    before = office.report(day_of(old), day_of(old))

    with office.archive.reading():
        deliver(office, accepted("second", old))
        office.run_archive()
        assert len(office.files()) == 3
    rows = office.archived()
    office.archive.tidy(TODAY, TODAY - timedelta(days=30))
    assert len(office.files()) == 2
    assert sorted(map(str, office.archived())) == sorted(map(str, rows))

    with office.archive.reading():
        office.archive.tidy(TODAY, YESTERDAY)
        assert len(office.files()) == 2
    office.archive.tidy(TODAY, YESTERDAY)
    assert {row["day"] for row in office.archived()} == {str(TODAY)}
    assert office.report(day_of(old), day_of(old)) == before, "an expired day keeps its stored report"


def test_a_report_says_what_it_could_not_read(office, monkeypatch):
    deliver(office, accepted("lost"), accepted("kept"))
    for deletion in office.kafka.admin.delete_records([TopicPartition(office.topics.messages, 0, 1)]).values():
        deletion.result()
    office.run_archive()

    report = office.report(TODAY)
    assert not report.complete
    assert "Kafka deleted 1 records" in report.warnings[0]
    assert [(e.id, e.problem) for e in report.reconciliation.exceptions] == [("lost", "not_archived")]

    monkeypatch.delenv("HELIOGRAPH_KAFKA_BOOTSTRAP_SERVERS")
    offline = office.report(YESTERDAY, YESTERDAY)
    assert any("Kafka did not answer" in warning for warning in offline.warnings)
