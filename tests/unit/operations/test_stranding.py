import pytest

from gateway.database import rows, schema
from gateway.database.engine import Database
from gateway.operations.stranding import USED_MS, route_warnings
from gateway.registry.changes import differences
from tests.unit.builders import NOW_MS, config, customer, provider, route

CLINIC, ACME, OTHER = customer(), provider(), provider("other")
UK, GERMANY = route("uk", prefix="44"), route("de", ["other"], country="DE")
OLD = config(CLINIC, ACME, OTHER, UK, GERMANY, route("fr", prefix="33"))


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """To the UK, two messages were sent and three wait. One to Germany is scheduled. France was used long ago."""
    database = Database(f"sqlite:///{tmp_path_factory.mktemp('home')}/heliograph.db")
    traffic = [("447400123456", NOW_MS, status) for status in ("delivered", "sent", None, None, None)]
    traffic += [("4915123456789", NOW_MS - USED_MS - 1, "scheduled"), ("33612345678", NOW_MS - USED_MS - 1, "sent")]
    with database.transaction(write=True) as connection:
        for id_, (to, at, status) in zip("abcdefg", traffic, strict=True):
            rows.put(connection, schema.messages, [(id_, False, "clinic", "Clinic", to, at, 1, None)], "fail")
            if status:
                row = {"id": id_, "status": status, "provider": "", "accepted_at": at, "partition": 0, "trail": b""}
                connection.execute(schema.outcomes.insert(), row)
            if status == "scheduled":
                connection.execute(schema.scheduled.insert(), {"id": id_, "accepted_at": at, "due_at": NOW_MS + 1})
    return database


@pytest.mark.parametrize(
    ("entries", "waiting", "used"),
    [
        ((ACME, OTHER, UK, GERMANY), None, None),
        ((OTHER, route("all", ["other"])), None, None),
        ((ACME, OTHER, route("uk", prefix="43"), GERMANY), None, "5 of clinic to GB"),  # acme still sends its queue
        ((OTHER, GERMANY), "3 of clinic to GB", "5 of clinic to GB"),
        ((provider(enabled=False), OTHER, UK, GERMANY), "3 of clinic to GB", "5 of clinic to GB"),
        ((provider(denied_prefixes=["447"]), OTHER, UK, GERMANY), None, "5 of clinic to GB"),
        ((ACME, OTHER, UK), "1 of clinic to DE", None),
    ],
)
def test_only_traffic_that_loses_its_way_is_warned_of(database, entries, waiting, used):
    new = config(CLINIC, *entries)
    warnings = route_warnings(database, OLD, new, differences(OLD, new), NOW_MS)
    found = {"waiting" in text: text.partition(": ")[2].partition(". ")[0] for text in warnings}
    assert (found.get(True), found.get(False)) == (waiting, used)


def test_a_queue_whose_route_went_earlier_is_counted_when_its_provider_goes(database):
    old, new = config(CLINIC, ACME, OTHER, GERMANY), config(CLINIC, OTHER, GERMANY)
    (warning,) = route_warnings(database, old, new, differences(old, new), NOW_MS)
    assert warning.startswith("3 messages waiting would have no route")
