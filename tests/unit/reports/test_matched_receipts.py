"""The report's matching, from the archive's own rows, against the tracker's."""

import random

import pyarrow as pa
import pytest

from gateway.kafka.topics import Topics
from gateway.model.records import Events, encode
from gateway.tracking.matching import id_key
from spark_apps.archive.rows import Decoder
from spark_apps.report.receipts import KeyedRow, match_receipts
from tests.unit.builders import HOUR_MS, NOW_MS
from tests.unit.tracking.ledger import Ledger
from tests.unit.tracking.test_matching import answer, receipt, rough_traffic


def reported(events, grace_ms=HOUR_MS):
    """Each message's first final status, by the report's matching."""
    records = [
        {"topic": Topics().events, "partition": 0, "offset": n, "logged_at": e.at, "value": encode(Events([e]))}
        for n, e in enumerate(events)
    ]
    batches = Decoder(Topics(), {}, with_text=False).decode(pa.RecordBatch.from_pylist(records))
    rows = [row | {"group": id_key(events[row["offset"]])} for batch in batches for row in batch.to_pylist()]
    rows = [row for row in rows if row["kind"] == "submitted" or row["status"]]
    rows.sort(key=lambda row: (row["group"], row["offset"]))
    statuses = {}
    for row in match_receipts((KeyedRow(*map(row.get, KeyedRow.__struct_fields__)) for row in rows), grace_ms):
        statuses.setdefault(row.id, row.status if row.kind == "receipt" else "unknown")
    return statuses


@pytest.mark.parametrize("named", [True, False])
def test_the_report_gives_each_message_the_receipt_that_the_tracker_gave_it(named):
    for seed in range(20):
        ledger = Ledger()
        for event in rough_traffic(random.Random(seed), named=named, distinct=bool(seed % 2))[0]:
            ledger.add(event).review()
        ended = {id_: status for id_, status in ledger.statuses.items() if status != "sent"}
        assert reported(ledger.log) == ended, f"seed {seed}"


def test_a_receipt_that_the_tracker_has_swept_away_is_not_matched():
    events = [receipt("7", at=0), answer("a", "7", at=HOUR_MS // 2, waited=NOW_MS)]
    assert (reported(events), reported(events, grace_ms=0)) == ({"a": "delivered"}, {})
