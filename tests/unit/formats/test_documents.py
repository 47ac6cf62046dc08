"""JSON and Parquet as a release wrote them. Installations hold such files: add cases, and never edit one."""

from datetime import date

import msgspec
import pytest

from gateway.local.layout import Layout
from gateway.reports.figures import Day, Discrepancy, Results
from spark_apps.archive.manifest import Gap, Manifest, Position
from spark_apps.archive.rows import COLUMNS

DAY = date(2026, 3, 1)
DOCUMENTS = {
    "stack/1": (
        '{"type":"stack/1","base_port":3000,"nodes":3,"airflow":false}',
        Layout(base_port=3000, nodes=3, airflow=False),
    ),
    "archive/1": (
        '{"type":"archive/1","generation":42,"positions":{"events/0":{"next_offset":7,"logged_at":8}},'
        '"files":{"2026-03-01":{"0000000042-0.parquet":900}},"obsolete":["day=2025-01-01"],'
        '"expired_before":"2025-01-02","gaps":[{"source":"events/0","records":1,"after":2,"before":3}]}',
        Manifest(
            generation=42,
            positions={"events/0": Position(next_offset=7, logged_at=8)},
            files={DAY: {"0000000042-0.parquet": 900}},
            obsolete=["day=2025-01-01"],
            expired_before=date(2025, 1, 2),
            gaps=[Gap(source="events/0", records=1, after=2, before=3)],
        ),
    ),
    "report-day/1": (
        '{"type":"report-day/1","day":"2026-03-01","as_of":9,"warnings":["why"],"usage":[],'
        '"results":[{"provider":"acme","country":"GB","statuses":{"delivered":2},"errors":{"barred":1},'
        '"delivery_ms":{"1200":2}}],"exception_count":3,"exceptions":[{"id":"m1","problem":"no_outcome","detail":"d"}]}',
        Day(
            day=DAY,
            as_of=9,
            warnings=["why"],
            results=[Results("acme", "GB", statuses={"delivered": 2}, errors={"barred": 1}, delivery_ms={1200: 2})],
            exception_count=3,
            exceptions=[Discrepancy(id="m1", problem="no_outcome", detail="d")],
        ),
    ),
}
ARCHIVE_COLUMNS = {
    "string": "kind id customer source destination text provider account provider_id key status error detail topic",
    "list<item: string>": "other_ids",
    "bool": "inbound",
    "int32": "segments segment decisive partition place",
    "int64": "accepted_at expires_at at offset logged_at",
}


@pytest.mark.parametrize("tag", DOCUMENTS)
def test_what_an_earlier_release_wrote_is_read_with_the_same_meaning(tag):
    text, value = DOCUMENTS[tag]
    assert msgspec.json.decode(text, type=type(value)) == value


@pytest.mark.parametrize("tag", DOCUMENTS)
def test_another_version_is_unreadable_and_never_misread(tag):
    text, value = DOCUMENTS[tag]
    with pytest.raises(msgspec.ValidationError):
        msgspec.json.decode(text.replace(tag, tag[:-1] + "9"), type=type(value))


def test_the_archive_keeps_its_columns_and_their_types():
    released = {(name, kind) for kind, names in ARCHIVE_COLUMNS.items() for name in names.split()}
    assert released <= {(column.name, str(column.type)) for column in COLUMNS}
