from decimal import Decimal

import pytest
from msgspec.structs import replace

from gateway.registry.prices import PriceList
from gateway.reports.figures import DAY_MS, MAX_LISTED, Usage, add_partial_days, day_of, summarise
from gateway.reports.pricing import PriceHistory
from spark_apps.report.tally import tally
from spark_apps.report.verdicts import Row, Scope
from tests.unit.builders import HOUR_MS, NOW_MS

EXPIRY = NOW_MS + HOUR_MS
DEADLINE = EXPIRY + HOUR_MS
SCOPE = Scope(NOW_MS - DAY_MS, NOW_MS + 9 * DAY_MS, NOW_MS + 1000, HOUR_MS, True, 0, {})
PRICES = PriceHistory([PriceList("acme", 0, {"44": Decimal("0.1")}), PriceList("bolt", 0, {"44": Decimal("0.7")})])
_USUAL = Row(
    "m", "", False, "clinic", "447400123456", NOW_MS, EXPIRY, NOW_MS, "acme", "a", 1, 0, -1, "", "", 0, 0, NOW_MS
)


def row(kind, status="", **fields):
    return replace(_USUAL, kind=kind, status=status, **fields)


ACCEPTED, SUBMITTED, DELIVERED = row("accepted"), row("submitted"), row("receipt", "delivered", at=NOW_MS + 250)


def report(*rows, **scope):
    return summarise(day_of(NOW_MS), day_of(NOW_MS), tally(rows, replace(SCOPE, **scope), PRICES))


def verdict(*rows, **scope):
    found = report(*rows, **scope).reconciliation
    statuses = found.outcomes | {"in_flight": found.in_flight, "unresolved": found.unresolved}
    return [status for status, count in statuses.items() for _ in range(count)] + [e.problem for e in found.exceptions]


def test_a_repeated_event_costs_nothing_but_a_second_acceptance_by_a_provider_does():
    again = row("submitted", provider="bolt", key="b")
    found = report(ACCEPTED, ACCEPTED, SUBMITTED, SUBMITTED, again, DELIVERED, DELIVERED)
    assert found.usage == [
        Usage("clinic", "acme", "GB", 0, 1, Decimal("0.1")),
        Usage("clinic", "bolt", "GB", 1, 1, Decimal("0.7"), resent_segments=1),
    ]
    assert [(q.provider, q.delivered, q.p50_ms) for q in found.quality] == [("bolt", 1, 250)]


def test_a_receipt_that_is_overdue_counts_against_its_provider():
    rows = ACCEPTED, SUBMITTED, DELIVERED, row("accepted", id="n"), row("submitted", id="n", key="b")
    found = [report(*rows, as_of=NOW_MS + seconds * 1000).quality[0] for seconds in (59, 61)]
    assert [(q.delivery_rate, q.in_flight, q.overdue) for q in found] == [(1, 1, 0), (0.5, 1, 1)]


def test_a_message_refused_halfway_costs_the_segment_that_was_taken():
    found = report(ACCEPTED, row("submitted", segments=2), row("ended", "rejected", error="barred"))
    assert found.usage == [Usage("clinic", "acme", "GB", 1, 1, Decimal("0.1"))]
    assert found.quality[0].top_errors == {"barred": 1}


def test_parts_count_only_until_they_are_joined_and_replies_never():
    assert verdict(row("part")) == ["in_flight"]
    assert verdict(row("joined"), row("part")) == []
    assert verdict(row("part"), row("ended", "expired")) == ["expired"]
    assert verdict(row("accepted", inbound=True), row("ended", "delivered")) == []


def test_a_key_makes_a_second_message_only_after_its_window():
    def again(after, offset=1):
        return row("accepted", accepted_at=NOW_MS + after, offset=offset)

    assert verdict(ACCEPTED, again(5), again(DAY_MS)) == ["in_flight"]
    assert verdict(ACCEPTED, again(DAY_MS + 1)) == ["in_flight"] * 2
    assert verdict(ACCEPTED, again(5, offset=200_000)) == ["in_flight"] * 2


def test_without_a_receipt_a_message_is_unknown_after_validity_and_grace_and_stays_so():
    assert verdict(ACCEPTED, SUBMITTED, as_of=DEADLINE) == ["in_flight"]
    assert verdict(ACCEPTED, SUBMITTED, as_of=DEADLINE + 1) == ["unknown"]
    late = replace(DELIVERED, logged_at=DEADLINE + 1)
    for swept_first in ("unknown", "delivered"):
        assert verdict(row("tracked", swept_first), ACCEPTED, SUBMITTED, late, as_of=DEADLINE + 9) == ["unknown"]


@pytest.mark.parametrize(
    ("rows", "scope", "expected"),
    [
        ([ACCEPTED], {"as_of": DEADLINE + 1}, ["unresolved", "no_outcome"]),
        ([row("tracked", "delivered"), ACCEPTED, SUBMITTED], {}, ["unresolved", "outcome_not_archived"]),
        ([row("tracked", "delivered"), ACCEPTED, SUBMITTED], {"caught_up": False}, ["in_flight"]),
        ([row("tracked", "delivered")], {}, ["not_archived"]),
        ([row("tracked", "expired"), ACCEPTED, SUBMITTED, DELIVERED], {}, ["delivered", "outcomes_differ"]),
        ([ACCEPTED, SUBMITTED, DELIVERED], {"tracker_positions": {0: 1}}, ["delivered", "outcome_not_tracked"]),
        ([ACCEPTED, SUBMITTED, DELIVERED], {"tracker_positions": {0: 0}}, ["delivered"]),
        ([ACCEPTED, SUBMITTED, DELIVERED], {"tracker_positions": {0: 1}, "tracked_since": EXPIRY}, ["delivered"]),
        (
            [row("tracked", "rejected"), ACCEPTED, SUBMITTED, DELIVERED, row("ended", "rejected", partition=1)],
            {},
            ["delivered"],
        ),
    ],
)
def test_only_what_lag_retention_and_order_cannot_explain_is_an_exception(rows, scope, expected):
    assert verdict(*rows, **scope) == expected


def test_the_same_exceptions_are_listed_however_the_messages_are_shared_out():
    stuck, scope = [row("accepted", id=f"{n:04}") for n in reversed(range(1500))], replace(SCOPE, as_of=DEADLINE + 1)
    (whole,), (odd,), (even,) = (tally(rows, scope, PRICES) for rows in (stuck, stuck[::2], stuck[1::2]))
    assert add_partial_days(odd, even) == whole
    assert (whole.exception_count, len(whole.exceptions), whole.exceptions[0].id) == (1500, MAX_LISTED, "0000")


def test_each_use_of_a_key_is_compared_with_its_own_outcome_in_the_tracker():
    later = {"accepted_at": NOW_MS + 5, "offset": 200_000}
    second = row("accepted", **later), row("ended", "rejected", **later)
    rows = row("tracked", "delivered"), ACCEPTED, SUBMITTED, DELIVERED, *second
    assert sorted(verdict(row("tracked", "rejected", **later), *rows)) == ["delivered", "rejected"]
    assert verdict(row("tracked", "expired", **later), *rows)[-1] == "outcomes_differ"


def test_an_ambiguous_receipt_ends_a_message_as_unknown():
    assert verdict(row("tracked", "unknown"), ACCEPTED, SUBMITTED, row("ambiguous", "delivered")) == ["unknown"]
