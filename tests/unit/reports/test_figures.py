import csv
from datetime import date
from decimal import Decimal

import pytest

from gateway.database.engine import Database
from gateway.reports.export import as_plain, write_csv
from gateway.reports.figures import (
    Day,
    Discrepancy,
    Results,
    Usage,
    percentile,
    show_costs,
    start_of,
    summarise,
    time_bucket,
)
from gateway.reports.stored import daily_reports, save_days, stored_report

FIRST, SECOND = date(2026, 1, 1), date(2026, 1, 2)


def day(on=FIRST, as_of=1, customer="clinic", cost="0.1", **results):
    usage = Usage(customer, "acme", "GB", 1, 2, Decimal(cost))
    return Day(on, as_of, usage=[usage], results=[Results("acme", "GB", **results)])


def test_days_add_up_to_a_span_with_percentiles_of_the_whole():
    first = day(statuses={"delivered": 90, "in_flight": 7}, delivery_ms={100: 90})
    second = day(
        SECOND,
        cost="0.20",
        statuses={"delivered": 10, "rejected": 20, "unknown": 5},
        errors={"no_receipt": 5, "barred": 20},
        delivery_ms={9000: 10},
    )
    report = summarise(FIRST, SECOND, [first, second])
    (quality,) = report.quality
    assert (quality.delivery_rate, quality.p50_ms, quality.p95_ms, quality.failed) == (0.8, 100, 9000, 20)
    assert list(quality.top_errors) == ["barred", "no_receipt"]
    assert (report.reconciliation.accepted, report.reconciliation.in_flight) == (132, 7)
    assert as_plain(report)["usage"][0]["cost"] == "0.3"


@pytest.mark.parametrize("cost", ["0.00000001", "1000", "0", "12345678901234567890.12345678901234567891"])
def test_a_cost_keeps_every_digit_through_the_database(cost, tmp_path):
    database = Database(f"sqlite:///{tmp_path / 'test.db'}")
    save_days(database, [day(cost=cost)])
    assert as_plain(stored_report(database, FIRST, FIRST))["usage"][0]["cost"] == cost


def test_a_rerun_replaces_its_days_unless_it_knows_less(tmp_path):
    database = Database(f"sqlite:///{tmp_path / 'test.db'}")
    later = day(as_of=9, customer="bank", statuses={"delivered": 1}, delivery_ms={5: 1})
    save_days(database, [day(as_of=5), day(SECOND)])
    save_days(database, [later])
    save_days(database, [day(as_of=7)])
    assert daily_reports(database, FIRST, SECOND) == [summarise(d.day, d.day, [d]) for d in (later, day(SECOND))]


def test_times_keep_three_digits_and_percentiles_go_by_rank():
    assert [time_bucket(ms) for ms in (-3, 999, 1009, 86_399_999)] == [0, 999, 1000, 86_300_000]
    assert [percentile(dict.fromkeys(range(1, 21), 1), percent) for percent in (50, 95)] == [10, 19]
    assert percentile({}, 50) is None


def test_only_a_day_that_could_still_change_is_said_to_be_behind():
    fresh, settled = Day(FIRST, start_of(SECOND)), Day(FIRST, start_of(date(2026, 1, 6)))
    fresh.note_behind()
    settled.note_behind()
    assert [summarise(FIRST, FIRST, [one]).complete for one in (fresh, settled)] == [False, True]


@pytest.mark.parametrize("text", ["=1+1", "+44", "-x", "@SUM(A1)", "\t=1", "007", "1e5", "MARCH1", "true"])
def test_text_stays_text_in_a_spreadsheet(text, tmp_path):
    figures = day(customer=text, cost="0.00000001")
    figures.exceptions = [Discrepancy(text, "no_outcome", 'a, "b"')]
    files = write_csv(summarise(FIRST, FIRST, [figures]), tmp_path)
    usage, _, exceptions = (list(csv.reader(path.read_text().splitlines())) for path in files)
    assert usage[1][:6] == [f"'{text}", "acme", "GB", "1", "2", "0.00000001"]
    assert exceptions[1] == [f"'{text}", "no_outcome", 'a, "b"']


def test_costs_in_two_currencies_are_stored_and_never_added(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/test.db")
    rows = [Usage("clinic", "acme", "GB", 1, 1, Decimal(cost), currency=c) for c, cost in (("EUR", 1), ("USD", 2))]
    save_days(database, [Day(FIRST, 1, usage=rows)])
    assert stored_report(database, FIRST, FIRST).usage == rows
    unnamed = Usage("clinic", "bolt", "GB", cost=Decimal(4))
    assert (show_costs([*rows, unnamed]), show_costs([rows[0], unnamed])) == ("4 + 1 EUR + 2 USD", "5 EUR")
