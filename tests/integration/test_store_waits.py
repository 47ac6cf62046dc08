"""What the message store says of waiting and failed messages, on SQLite and on PostgreSQL."""

from gateway.model.records import Ended, Events, Fragment, MessageSummary, Part
from gateway.model.resending import FAILED_STATUSES
from gateway.model.selections import Selection
from gateway.operations.resending import stored_failures
from gateway.text.udh import Concatenation
from gateway.tracking import search
from gateway.tracking.locating import Location, wait_at, with_time_left
from gateway.tracking.outlook import Backlog, ProviderOutlook
from gateway.tracking.row_keys import Owner
from tests.integration.test_store import TOPICS, postgres, store  # noqa: F401 (fixtures)
from tests.unit.builders import NOW_MS, message, messages


def test_a_part_waits_for_the_others_until_they_are_joined(store):  # noqa: F811
    parts = [Fragment(message(f"p{n}"), Concatenation(reference="7", total=2, number=n), 60_000, 10) for n in (1, 2)]
    store.read(TOPICS.parts, *parts)
    view = with_time_left(search.get(store.database, "p2"), NOW_MS, 60)
    assert (view.segments, view.waiting.cause, view.waiting.until) == (1, "part", "2026-01-01T12:01:00.000Z")
    store.read(TOPICS.messages, message("p1", parts=(Part(("p1",), b"a"), Part(("p2",), b"b")), segments=2))
    view = search.get(store.database, "p2")
    assert (view.segments, view.waiting.cause) == (2, "provider")


def test_those_ahead_leave_out_what_has_ended_and_failures_are_found_by_provider(store):  # noqa: F811
    batch = messages(10)
    store.read(TOPICS.messages, *batch, message("other", customer="shop"))
    failed = zip(batch, ("acme", "acme", "backup"), strict=False)
    store.read(TOPICS.events, Events([Ended(MessageSummary.of(m), NOW_MS, "rejected", provider=p) for m, p in failed]))
    backlog = Backlog("acme", ProviderOutlook(is_up=True, rate=2, depth=7), depth=7, oldest_at=NOW_MS)
    location = Location(backlog, router_depth=0, is_requeued=False)
    waiting = wait_at(store.database, search.get(store.database, "m8"), Owner("clinic", 0), location)
    assert (waiting.ahead, waiting.seconds) == (5, 3)
    found = stored_failures(store.database, Selection(customer="clinic", provider="acme"), FAILED_STATUSES)
    assert sorted(found) == [("m0", NOW_MS), ("m1", NOW_MS)]
