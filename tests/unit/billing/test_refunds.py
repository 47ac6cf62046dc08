"""Refunds, from the tracker's store on SQLite to the ledger."""

import pytest

from gateway.model.money import format_amount
from gateway.model.records import Ended, Events, MessageSummary, Stamp, Submitted, encode
from gateway.runtime.settings import Settings
from gateway.tracking import search
from gateway.tracking.outbox import records_of
from gateway.tracking.store import TrackingStore
from gateway.tracking.store_requests import RecordRange, StoreRequest, decode_outbox_entry
from tests.unit.billing.books import CONFIG, TOPICS, Books, priced, top_up
from tests.unit.builders import NOW_MS
from tests.unit.tracking.ledger import Ledger


def charged(segments=3):
    books = Books().add(top_up("1"), priced(segments=segments)).settle()
    return books, MessageSummary.of(books.sent()[0])


def submitted(summary, segment):
    return Submitted(summary, NOW_MS, "acme", "acme", f"p{segment}", f"p{segment}", segment, 3, -1)


def track(books, path, *batches):
    """A tracker with a new database reads all that there is. Returns its view of the message."""
    settings = Settings(database_url=f"sqlite:///{path}")
    store = TrackingStore(settings)
    logs = {TOPICS.accounts: books.logs[TOPICS.accounts], TOPICS.events: [encode(Events(e)) for e in batches]}
    store.execute(StoreRequest(0, NOW_MS, opening=[(topic, 0) for topic in logs]))
    ranges = [RecordRange(topic, 0, 0, len(log), list(enumerate(log))) for topic, log in logs.items()]
    for number, entry in store.execute(StoreRequest(0, NOW_MS, ranges=ranges, origin=Stamp(path.name, 1))).outbox:
        for topic, _, value, key in records_of(decode_outbox_entry(entry), number, 0, TOPICS, CONFIG):
            books.write(topic, value, key)
    books.settle()
    return search.get(store._database, "m1")


def test_a_message_is_refunded_once_though_it_ends_twice_and_the_database_is_restored(tmp_path):
    books, summary = charged()
    ends = [[Ended(summary, NOW_MS + late, "expired", "validity_expired")] for late in (1, 2)]
    for name in ("first.db", "restored.db"):
        view = track(books, tmp_path / name, *ends)
        assert [(e.kind, format_amount(e.balance), e.reference) for e in books.entries()[1:]] == [
            ("charge", "0.79", ""),
            ("refund", "1.00", "validity_expired"),
        ]
        steps = [(step.event, step.detail) for step in view.timeline[1:3]]
        assert steps == [("charged", "0.21 EUR for 3 segments"), ("refunded", "0.21 EUR for 3 segments")]
        assert (view.price, view.currency) == ("0.00", "EUR")


@pytest.mark.parametrize(
    ("left", "status", "refunded"),
    [(0, "rejected", 3), (0, "cancelled", 3), (1, "rejected", 2), (3, "expired", 0), (0, "unknown", 0)],
)
def test_only_the_segments_that_surely_never_left_are_refunded(left, status, refunded):
    summary = charged()[1]
    tracked = Ledger(*(submitted(summary, segment) for segment in range(left)), Ended(summary, NOW_MS, status))
    assert tracked.histories["m1"].refunded == refunded


def test_parts_that_were_never_joined_were_not_charged_and_get_nothing_back():
    tracked = Ledger(Ended(MessageSummary.of(priced()), NOW_MS, "expired", "incomplete"))
    assert (tracked.histories["m1"].refunded, tracked.steps("m1")) == (0, [])


def test_a_segment_that_left_stays_charged_though_another_tracker_has_yet_to_read_its_answer():
    summary = charged()[1]
    tracked = Ledger(Ended(summary, NOW_MS, "rejected", sent=1), submitted(summary, 0))
    assert tracked.histories["m1"].refunded == 2
