"""The message store, on SQLite and on PostgreSQL."""

import re
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from gateway.audit.results import check_restores
from gateway.database import rows, schema
from gateway.database.engine import MIGRATIONS, Database, DatabaseDown
from gateway.kafka.topics import Topics
from gateway.model.conversion import text_of
from gateway.model.errors import OperatorError
from gateway.model.ids import keyed_id, smpp_id, submit_ids
from gateway.model.records import (
    ANY_OUTCOME,
    CustomerReceipt,
    Ended,
    Events,
    MessageSummary,
    Noted,
    Reported,
    Submitted,
    encode,
)
from gateway.routing.repeats import WINDOW_MS, WINDOW_RECORDS
from gateway.runtime.settings import Settings
from gateway.tracking import scheduled, search
from gateway.tracking.row_keys import Owner
from gateway.tracking.store import TrackingStore
from gateway.tracking.store_requests import RecordRange, StoreRequest, decode_outbox_entry
from tests.integration.platform import free_base_port
from tests.integration.postgres import Postgres
from tests.unit.builders import HANDSET, HOUR_MS, NOW_MS, message

TOPICS = Topics()
DAY_MS = 24 * HOUR_MS
KEYED_ID = keyed_id("clinic", b"order-1", None)


@pytest.fixture(scope="module")
def postgres():
    with Postgres(free_base_port() + 99) as server:
        yield server


class Store:
    """Gives each request to a new TrackingStore, as after a restart. They share one connection, which is quicker."""

    def __init__(self, url):
        self.url, self.database = url, Database(url)

    def execute(self, request, **settings):
        with patch("gateway.tracking.store.Database", lambda _url: self.database):
            return TrackingStore(Settings(database_url=self.url, **settings)).execute(request)

    def read(self, topic, *records, at=NOW_MS, config_format=2, **settings):
        start = self.execute(StoreRequest(0, at, opening=[(topic, 0)])).positions[0][0]
        span = RecordRange(topic, 0, start, start + len(records), list(enumerate(map(encode, records), start)))
        return self.execute(StoreRequest(0, at, ranges=[span], config_format=config_format), **settings)

    def send(self, id_, **fields):
        m = message(id_, receipt=ANY_OUTCOME, **fields)
        self.read(TOPICS.messages, m)
        self.read(TOPICS.events, Events([Submitted(MessageSummary.of(m), NOW_MS, "acme", "acme", id_, id_, 0, 1, -1)]))

    def report(self, id_, at=NOW_MS):
        return self.read(TOPICS.events, Events([Reported(at, "acme", id_, "delivered", "", "stat:DELIVRD")]), at=at)

    def sweep(self, at):
        return self.execute(StoreRequest(0, at, sweep=[0]))

    def status(self, id_):
        found = search.get(self.database, id_)
        return found and found.status


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return Store(f"sqlite:///{tmp_path / 'heliograph.db'}")
    store = Store(request.getfixturevalue("postgres").url)
    with store.database.engine.begin() as connection:
        connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return store


def published(result):
    return [(m.receipt.id, m.receipt.status) for _, entry in result.outbox for m in decode_outbox_entry(entry).receipts]


def test_the_migrations_build_the_schema(store):
    with store.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_database_of_a_newer_release_is_left_alone(store):
    with store.database.transaction(write=True) as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(OperatorError, match="newer Heliograph"):
        Store(store.url).sweep(NOW_MS)


def test_a_receipt_matches_days_later_and_its_receipt_stays_until_published(store):
    store.send("a", expires_at=NOW_MS + 3 * DAY_MS)
    store.sweep(NOW_MS + 2 * DAY_MS)
    result = store.report("a", NOW_MS + 2 * DAY_MS)
    assert published(result) == published(store.report("a", NOW_MS + 2 * DAY_MS)) == [("a", "delivered")]
    assert published(store.execute(StoreRequest(0, NOW_MS, published=result.outbox[-1][0]))) == []


def test_a_receipt_that_comes_first_is_held_and_an_orphan_expires_with_a_count(store):
    store.report("early")
    store.report("nobodys")
    store.send("early")
    assert store.status("early") == "delivered"
    assert [store.sweep(NOW_MS + after_ms).orphans_expired for after_ms in (HOUR_MS, HOUR_MS + 1)] == [0, 1]


def test_no_receipt_ends_as_unknown_and_a_later_one_changes_nothing(store):
    store.send("a")
    assert published(store.sweep(NOW_MS + 2 * HOUR_MS)) == []
    store.sweep(NOW_MS + 2 * HOUR_MS + 1)
    assert (published(store.report("a")), store.status("a")) == ([("a", "unknown")], "unknown")


def test_a_tracker_that_was_superseded_writes_nothing(store):
    store.send("a")
    stale = RecordRange(TOPICS.messages, 0, 0, 1, [(0, encode(message("b")))])
    assert store.execute(StoreRequest(0, NOW_MS, ranges=[stale])).superseded
    assert store.status("b") is None


def test_retention_deletes_every_trace(store):
    store.read(TOPICS.keyed_messages, message(KEYED_ID))
    store.send("a")
    store.report("a")
    store.sweep(NOW_MS + 29 * DAY_MS)
    assert store.status("a") == "delivered"
    store.sweep(NOW_MS + 31 * DAY_MS)
    with store.database.transaction() as connection:
        tables = (schema.messages, schema.outcomes, schema.provider_ids, schema.key_uses)
        assert [table.name for table in tables if not rows.is_empty(connection, table)] == []


def test_a_scheduled_message_is_listed_and_its_retention_counts_from_its_time(store):
    for id_, days in (("far", 34), ("near", 33)):
        store.read(TOPICS.messages, m := message(id_))
        noted = Noted(MessageSummary.of(m), NOW_MS, "scheduled", "", until=NOW_MS + days * DAY_MS)
        store.read(TOPICS.events, Events([noted]))
    store.read(TOPICS.messages, message("plain"))
    store.sweep(NOW_MS + 31 * DAY_MS)
    found = scheduled.listing(store.database, "clinic", 1)
    assert (found.total, [m.id for m in found.messages], store.status("plain")) == (2, ["near"], None)
    assert scheduled.first_accepted(store.database, NOW_MS + 34 * DAY_MS, NOW_MS + 35 * DAY_MS) == NOW_MS
    spans = [(NOW_MS, NOW_MS + 1, 0), (NOW_MS + 1, NOW_MS + 2, 0), (0, 1, NOW_MS)]
    due = [scheduled.last_due(store.database, *span) for span in spans]
    assert due == [NOW_MS + 34 * DAY_MS, NOW_MS + 2, 1 + 35 * DAY_MS]
    store.sweep(NOW_MS + 64 * DAY_MS)
    assert (store.status("near"), store.status("far")) == (None, "scheduled")


def test_text_is_stored_only_when_switched_on(store):
    store.read(TOPICS.messages, message("a"))
    store.read(TOPICS.messages, message("b"), store_text=True)
    assert [search.get(store.database, id_).text for id_ in "ab"] == [None, "hello"]


def test_search_filters_by_each_field_and_pages_without_gaps(store):
    for number, id_ in enumerate("abcde"):
        store.send(id_, accepted_at=NOW_MS + number // 2, customer="bank" if id_ == "e" else "clinic")
    store.read(TOPICS.messages, message("f", destination="+33612345678", accepted_at=NOW_MS + 9))
    store.report("b")

    def found(**query):
        page = search.search(store.database, search.Query(limit=2, **query))
        return "".join(m.id for m in page.messages) + (found(**query | {"cursor": page.next}) if page.next else "")

    assert found() == "fedcba"
    assert (found(customer="clinic", number=HANDSET), found(number="33612345678")) == ("dcba", "f")
    assert (found(status="sent"), found(status="delivered"), found(status="accepted")) == ("edca", "b", "f")
    assert found(since_ms=NOW_MS + 1, until_ms=NOW_MS + 2) == "dc"


def answer(m, key):
    return Submitted(MessageSummary.of(m), m.accepted_at, "acme", "acme", key, key, 0, 1, -1)


def receipt(key, status="delivered", at=NOW_MS, recipient=""):
    return Reported(at, "acme", key, status, "", f"stat:{status}", recipient)


def listed(store, **query):
    page = search.search(store.database, search.Query(limit=1, **query))
    rest = listed(store, **query | {"cursor": page.next}) if page.next else []
    return [(m.id, m.status) for m in page.messages] + rest


def test_a_database_from_before_the_additions_gains_them_and_keeps_its_revision(store):
    store.read(TOPICS.events, Events([answer(message("a", receipt=ANY_OUTCOME), "A1"), receipt("B2")]), config_format=1)
    migrations = "".join(path.read_text() for path in (MIGRATIONS / "additions").glob("*.py"))
    created = {"alembic_additions", *re.findall(r'_table\(\s*"(\w+)"', migrations)}
    added = [schema.metadata.tables[name] for name in created]
    with store.database.transaction(write=True) as connection:
        schema.metadata.drop_all(connection, added)
        connection.execute(schema.orphans.delete().filter_by(key="acme/b2"))  # an older tracker has only exact keys
    store = Store(store.url)
    result = store.read(TOPICS.events, Events([receipt("A1"), answer(message("b", receipt=ANY_OUTCOME), "B2")]))
    assert published(result) == [("a", "delivered"), ("b", "delivered")]
    with store.database.transaction(write=True) as connection:
        assert connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == "2"
        connection.execute(schema.alembic_additions.update().values(version_num="9999"))
    assert published(Store(store.url).sweep(NOW_MS)) == published(result)  # later additions do not stop it


def test_a_customer_finds_nothing_of_a_removed_namesake_and_an_operator_finds_both(store):
    for generation, id_ in enumerate("abc"):
        store.send(id_, generation=generation)
    store.send("d", customer="clinic-2")
    assert [id_ for id_ in "abcd" if search.get(store.database, id_, Owner("clinic", 1))] == ["b"]
    assert {search.get(store.database, id_).customer for id_ in "abc"} == {"clinic"}
    for query in ({}, {"number": HANDSET}, {"status": "sent"}):
        assert listed(store, customer="clinic", generation=1, **query) == [("b", "sent")]
        assert [id_ for id_, _ in listed(store, customer="clinic", **query)] == ["c", "b", "a"]


def test_a_short_id_finds_the_customers_own_newest_message(store):
    (id_,) = submit_ids(NOW_MS, 1, short=True)
    store.send(id_)
    store.send(id_[:9] + "f" * 23, customer="bank", destination="33612345678")
    assert search.get(store.database, smpp_id(id_), Owner("clinic", 0)).destination == HANDSET


@pytest.mark.parametrize(("later_ms", "later_records"), [(WINDOW_MS + 1, 1), (10, WINDOW_RECORDS + 1)])
def test_a_key_that_is_used_again_after_its_window_makes_a_message_with_its_own_outcome(store, later_ms, later_records):
    times = NOW_MS, NOW_MS + 1, NOW_MS + 1 + later_ms
    first, repeat, again = (message(KEYED_ID, receipt=1, accepted_at=at, expires_at=at + HOUR_MS) for at in times)
    store.read(TOPICS.keyed_messages, first, repeat)
    store.read(TOPICS.events, Events([answer(first, "1"), receipt("1")]))
    assert listed(store) == [(KEYED_ID, "delivered")]
    span = RecordRange(TOPICS.keyed_messages, 0, 2, 2 + later_records, [(1 + later_records, encode(again))])
    store.execute(StoreRequest(0, NOW_MS, ranges=[span]))
    assert store.status(KEYED_ID) == "accepted"
    result = store.read(TOPICS.events, Events([answer(again, "2"), receipt("2", "undelivered", again.accepted_at)]))
    assert published(result) == [(KEYED_ID, "delivered"), (KEYED_ID, "undelivered")]
    assert store.status(KEYED_ID) == "undelivered"
    assert listed(store, customer="clinic") == [(KEYED_ID, "undelivered"), (KEYED_ID, "delivered")]


def test_two_uses_of_a_key_keep_their_outcomes_when_the_later_ones_events_are_read_first(store):
    first, again = message(KEYED_ID), message(KEYED_ID, accepted_at=NOW_MS + 2 * DAY_MS)
    store.read(TOPICS.events, Events([Ended(MessageSummary.of(again), NOW_MS, "rejected")]))
    store.read(TOPICS.keyed_messages, first, again)
    store.read(TOPICS.events, Events([answer(first, "1")]))
    assert listed(store) == [(KEYED_ID, "rejected"), (KEYED_ID, "sent")]


@pytest.mark.parametrize(("named", "reworded"), [("447700900999", 0), ("447700900888", 1)])
def test_a_receipt_is_kept_from_its_only_message_if_we_have_another_to_the_recipient_it_names(store, named, reworded):
    store.send("a")
    store.read(TOPICS.messages, message("b", destination="447700900999"))
    assert store.read(TOPICS.events, Events([receipt("a", recipient=named)])).sweep_in_ms == 1500
    assert (store.sweep(NOW_MS + 1000).sweep_in_ms, store.status("a")) == (500, "sent")
    entries = [decode_outbox_entry(entry) for _, entry in store.sweep(NOW_MS + 1500).outbox]
    assert [item for entry in entries for item in entry.reworded] == [(0, receipt("a"))] * reworded


def test_a_replay_after_a_restore_keeps_to_what_the_customer_was_told(store):
    store.send("a")
    opening = StoreRequest(0, NOW_MS, opening=[(TOPICS.events, 0)], finished=[1])
    assert store.execute(opening).recall_since is None
    opening.finished = [3]
    assert (store.execute(opening).restored_by, len(check_restores(store.database, NOW_MS))) == (2, 1)
    opening.finished = []
    assert store.execute(opening).recall_since == 0
    told = CustomerReceipt("a", "Clinic", HANDSET, "unknown", "no_receipt", "", NOW_MS, NOW_MS + 1)
    store.execute(StoreRequest(0, NOW_MS, deliveries=[encode(told), encode(message("reply")), b"?"], recalled_since=0))
    assert store.execute(opening).recall_since is None
    assert (published(store.report("a")), store.status("a")) == ([], "unknown")


@pytest.mark.parametrize("key", ["a\0b", "".join(map(chr, range(0x4E00, 0x6000)))], ids=["nul", "long"])
def test_no_id_or_address_from_a_provider_stops_the_tracker(store, key):
    m = message("a", source="x\0y", receipt=ANY_OUTCOME)
    store.read(TOPICS.messages, m)
    store.read(TOPICS.events, Events([receipt(key)]), config_format=1)
    assert published(store.read(TOPICS.events, Events([answer(m, key)]), config_format=1)) == [("a", "delivered")]


def test_a_search_that_would_read_every_row_is_stopped(store, monkeypatch):
    store.read(TOPICS.messages, *(message(f"m{number}") for number in range(10_000)))
    query = search.Query(customer="bank", number=HANDSET)
    with monkeypatch.context() as patched:
        patched.setattr(search, "MAX_SEARCH_S", 1e-6)
        patched.setattr(search, "WITH_HISTORY", search.WITH_HISTORY.join(schema.messages.alias(), sa.true()))
        with pytest.raises(search.SearchTooSlow, match="since"):
            search.search(store.database, search.Query(number=HANDSET))
    assert search.search(store.database, query).messages == []


def test_trackers_that_share_the_segments_of_messages_end_each_once_and_never_begin_again(store):
    summaries = [MessageSummary.of(message(f"m{number}", receipt=ANY_OUTCOME)) for number in range(600)]
    store.execute(StoreRequest(0, NOW_MS, opening=[(TOPICS.events, partition) for partition in range(3)]))

    def track(segment):
        tracking, told = TrackingStore(Settings(database_url=store.url)), []
        for offset in range(6):
            events = []
            for summary in summaries[100 * offset : 100 * offset + 100]:
                key = f"{summary.id}p{segment}"
                events.append(Submitted(summary, NOW_MS, "acme", "acme", key, key, segment, 3, -1))
                events.append(Reported(NOW_MS, "acme", key, "delivered", "", "stat:DELIVRD"))
            span = RecordRange(TOPICS.events, segment, offset, offset + 1, [(offset, encode(Events(events)))])
            told = published(tracking.execute(StoreRequest(segment, NOW_MS, ranges=[span], is_spread=True)))
        tracking._database.engine.dispose()
        return told

    with ThreadPoolExecutor(3) as pool:
        told = [receipt for receipts in pool.map(track, range(3)) for receipt in receipts]
    assert sorted(told) == sorted((summary.id, "delivered") for summary in summaries)


def test_many_rows_at_once_are_stored_whole_and_one_that_is_there_stays(store):
    many = [message(f"m{number}", f"\\ {number}\t\n".encode()) for number in range(400)]
    store.read(TOPICS.messages, *many[:200], store_text=True)
    store.read(TOPICS.messages, message("m7", b"again"), *many[200:], store_text=True)
    with store.database.transaction() as connection:
        stored = dict(connection.execute(sa.select(schema.messages.c.id, schema.messages.c.text)).all())
    assert stored == {m.id: text_of(m) for m in many}


def test_a_failure_among_many_rows_is_a_database_that_is_down_and_stores_nothing(store):
    store.send("first")
    many = [(f"m{number}", "m", NOW_MS if number < 199 else None) for number in range(200)]
    with pytest.raises(DatabaseDown, match=r"(?i)null"), store.database.transaction(write=True) as connection:
        rows.put_new(connection, schema.aliases, many, "fail")
    with store.database.transaction() as connection:
        assert rows.is_empty(connection, schema.aliases)
