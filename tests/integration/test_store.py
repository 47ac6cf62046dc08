"""The message store, on SQLite and on PostgreSQL."""

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from gateway.database import schema
from gateway.database.engine import Database
from gateway.kafka.topics import Topics
from gateway.model.errors import OperatorError
from gateway.model.records import ANY_OUTCOME, Events, MessageSummary, Reported, Submitted, encode
from gateway.runtime.settings import Settings
from gateway.tracking import search
from gateway.tracking.store import TrackingStore
from gateway.tracking.store_requests import RecordRange, StoreRequest, decode_outbox_entry
from tests.integration.platform import free_base_port
from tests.integration.postgres import Postgres
from tests.unit.builders import HANDSET, HOUR_MS, NOW_MS, message

TOPICS = Topics()
DAY_MS = 24 * HOUR_MS


@pytest.fixture(scope="module")
def postgres():
    with Postgres(free_base_port() + 99) as server:
        yield server


class Store:
    """Gives each request to a new TrackingStore, as after a restart."""

    def __init__(self, url):
        self.url, self.database = url, Database(url)

    def execute(self, request, **settings):
        return TrackingStore(Settings(database_url=self.url, **settings)).execute(request)

    def read(self, topic, *records, at=NOW_MS, **settings):
        start = self.execute(StoreRequest(0, at, opening=[(topic, 0)])).positions[0][0]
        span = RecordRange(topic, 0, start, start + len(records), list(enumerate(map(encode, records), start)))
        return self.execute(StoreRequest(0, at, ranges=[span]), **settings)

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
        store.sweep(NOW_MS)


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
    store.send("a")
    store.report("a")
    store.sweep(NOW_MS + 29 * DAY_MS)
    assert store.status("a") == "delivered"
    store.sweep(NOW_MS + 31 * DAY_MS)
    with store.database.transaction() as connection:
        tables = (schema.messages, schema.outcomes, schema.submissions)
        assert [connection.scalar(sa.select(sa.func.count()).select_from(table)) for table in tables] == [0, 0, 0]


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
