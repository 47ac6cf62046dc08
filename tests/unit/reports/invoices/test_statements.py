"""From an account's entries to its statement, its record of messages and its files."""

import csv
import io
import random
from decimal import Decimal

import pytest
from msgspec.structs import replace

from gateway.database.engine import Database
from gateway.model.errors import OperatorError
from gateway.model.money import parse_amount
from gateway.reports.invoices.books import Books, Summary, check_order, obstacles_to_closing
from gateway.reports.invoices.files import write_books
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.statements import AccountId, Standing
from gateway.reports.invoices.stored import closed_months, load_books, save_books
from spark_apps.invoice import itemising
from spark_apps.invoice.bounds import AFTER, BEFORE, WITHIN, Extent, month_bounds
from spark_apps.invoice.itemising import Bounds, EntryRow, Itemiser

MARCH, SHOP = Month(2026, 3), AccountId("shop", 0)
CENT = parse_amount("0.01")
GB, FR = "447400123456", "33612345678"


def entries(*changes, opening=0, first=1):
    """Each change is a kind, an amount in cents, and perhaps other fields."""
    rows, balance = [], opening
    for number, (kind, cents, *more) in enumerate(changes, first):
        balance, at = balance + cents * CENT, MARCH.start_ms + number
        message = ("", 0, "", 0) if kind == "top-up" else (f"m{number}", at, GB, 1)
        row = EntryRow("shop", 0, number, kind, at, cents * CENT, balance, "EUR", *message, "")
        rows.append(replace(row, **(more[0] if more else {})))
    return rows


def itemise(rows, opening=None, closing=None):
    itemiser = Itemiser(MARCH, SHOP, Bounds(opening=opening or Standing(), last=0, closing=closing))
    record = list(csv.DictReader(io.StringIO("".join(itemiser.read(rows)))))
    statement = itemiser.statement()
    for section in statement.sections:
        assert section.opening + sum(line.amount for line in section.lines) == section.closing
    return statement, record


def books(statement, closed=True, month=MARCH):
    return Books(Summary(month=str(month), closed=closed, as_of=MARCH.end_ms, margin=[]), [statement])


def test_like_charges_share_a_line_and_a_repeated_entry_counts_once():
    rows = entries(
        ("top-up", 1000, {"detail": "wire 7"}),
        ("charge", -7),
        ("charge", -14, {"segments": 2}),
        ("charge", -9, {"destination": FR}),
        ("refund", 7, {"detail": "cancelled"}),
        ("refund", 5, {"accepted_at": MARCH.start_ms - 1}),
        opening=50 * CENT,
        first=11,
    )
    statement, record = itemise([*rows[:3], *rows[2:]], Standing(10, {"EUR": 50 * CENT}))
    (section,) = statement.sections
    assert [(x.kind, x.adjusts, x.country, x.messages, x.segments, x.amount // CENT) for x in section.lines] == [
        ("top-up", "", "", 0, 0, 1000),
        ("charge", "", "FR", 1, 1, -9),
        ("charge", "", "GB", 2, 3, -21),
        ("refund", "", "GB", 1, 1, 7),
        ("refund", "2026-02", "GB", 1, 1, 5),
    ]
    assert (statement.after, statement.last, statement.problems) == (10, 16, [])
    assert [row["amount"] for row in record] == ["10.00", "-0.07", "-0.14", "-0.09", "0.07", "0.05"]
    assert (record[1]["destination"], record[1]["time"]) == (f"'{GB}", "2026-03-01T00:00:00.012Z")


@pytest.mark.parametrize("seed", range(20))
def test_whichever_entries_are_lost_they_are_named_and_the_lines_still_add_up(seed):
    chance = random.Random(seed)
    # Free messages too: their loss does not show in the balance.
    rows = entries(*[("charge", -chance.choice((0, 7))) for _ in range(8)])
    lost = sorted(chance.sample(range(1, 9), chance.randint(1, 8)))
    kept = [row for row in rows if row.number not in lost]
    statement, _ = itemise(kept, closing=Standing(8, {"EUR": rows[-1].balance}))
    spans = [[int(word) for word in problem.split() if word.isdecimal()] for problem in statement.problems]
    assert [number for span in spans for number in range(span[0], span[-1] + 1)] == lost
    assert statement.closing == Standing(8, {"EUR": rows[-1].balance})
    assert statement.sections[0].total("missing") == sum(rows[number - 1].amount for number in lost)
    assert obstacles_to_closing(books(statement), accept_missing=False)
    assert not obstacles_to_closing(books(statement), accept_missing=True)


def test_entries_that_contradict_each_other_are_problems():
    one, two = entries(("charge", -7), ("charge", -7))
    assert itemise([one, replace(one, id="other"), two])[0].problems == ["two different entries have the number 1"]
    assert "differs by 0.07" in itemise([one, replace(two, balance=one.balance)])[0].problems[0]
    assert "differs by 0.07" in itemise([one], closing=Standing(1, {"EUR": 0}))[0].problems[0]
    assert "an earlier statement has that number" in itemise([one], Standing(5, {"EUR": 0}))[0].problems[0]


def test_money_that_named_no_currency_takes_the_first_and_two_are_never_added():
    rows = entries(("top-up", 100, {"currency": ""}), ("charge", -7), ("top-up", 5, {"currency": "USD"}))
    statement, _ = itemise([*rows[:2], replace(rows[2], balance=5 * CENT)])
    assert (statement.closing.balances, statement.problems) == ({"EUR": 93 * CENT, "USD": 5 * CENT}, [])


def test_top_ups_beyond_the_limit_share_a_line(monkeypatch):
    monkeypatch.setattr(itemising, "MAX_TOP_UPS", 2)
    statement, record = itemise(entries(*[("top-up", 1)] * 5))
    assert ([line.amount // CENT for line in statement.sections[0].lines], len(record)) == ([1, 1, 3], 5)


def test_a_month_goes_on_from_the_closed_one_and_ends_where_the_next_entry_or_the_ledger_says():
    extents = [
        Extent("shop", 0, "EUR", BEFORE, 1, 0, 12, 500),  # two of them came after February was closed
        Extent("shop", 0, "EUR", WITHIN, 13, 500, 20, 400),
        Extent("shop", 0, "EUR", AFTER, 22, 390, 30, 300),
        Extent("shop", 1, "EUR", AFTER, 1, 0, 3, 9),
    ]
    idle, lost = AccountId("idle", 0), AccountId("lost", 0)
    carried = {SHOP: Standing(10, {"EUR": 520}), idle: Standing(4, {"EUR": 1})}
    ledger = {SHOP: Standing(30, {"EUR": 300}), lost: Standing(2, {"EUR": 7})}
    assert month_bounds(extents, carried, ledger) == {
        SHOP: Bounds(opening=carried[SHOP], last=20, closing=Standing(21, {"EUR": 390})),
        idle: Bounds(opening=carried[idle], last=4),
        lost: Bounds(opening=Standing(), last=0, closing=ledger[lost]),
    }
    assert month_bounds(extents, None, {})[SHOP].opening == Standing(12, {"EUR": 500})


def test_a_reference_stays_text_in_the_page_and_the_spreadsheets(tmp_path):
    reference = "=HYPERLINK(1)<script>"
    statement, record = itemise(entries(("top-up", 123456, {"detail": reference}), ("charge", -7)))
    write_books(books(statement), tmp_path, issuer="<b>Us</b>")
    page = (tmp_path / "customers/shop/statement.html").read_text()
    assert ("<script" in page, "<b>" in page, "&lt;script&gt;" in page, "1,234.49" in page) == (
        False,
        False,
        True,
        True,
    )
    assert record[0]["detail"] == f"'{reference}"
    with (tmp_path / "customers/shop/statement.csv").open() as file:
        *rows, closing = csv.DictReader(file)
    assert [row["description"] for row in rows[1:]] == [
        f"Top-up on 2026-03-01: {reference}",
        "Messages to United Kingdom",
    ]
    assert sum(Decimal(row["amount"]) for row in rows) == Decimal(closing["amount"]) == Decimal("1234.49")


@pytest.mark.parametrize(
    ("closed", "now_ms", "said"),
    [
        ([], MARCH.end_ms - 1, "has not ended"),
        (["2026-04"], MARCH.end_ms, "2026-04 is closed already"),
        (["2025-12"], MARCH.end_ms, "Close 2026-01 first"),
    ],
)
def test_months_close_in_order_once_they_have_ended(closed, now_ms, said):
    check_order(MARCH, ["2026-02"], MARCH.end_ms)
    with pytest.raises(OperatorError, match=said):
        check_order(MARCH, closed, now_ms)


def test_a_draft_is_replaced_and_a_closed_month_is_not(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/heliograph.db")
    first, second = (itemise(entries(("top-up", cents)))[0] for cents in (1, 2))
    save_books(database, books(first, closed=False), [])
    save_books(database, books(second), [])
    for late, seen in (books(first), []), (books(first), ["2026-03"]), (books(first, month=Month(2026, 4)), []):
        with pytest.raises(OperatorError, match="Another run has closed 2026-03"):
            save_books(database, late, seen)
    assert (closed_months(database), load_books(database, MARCH)) == (["2026-03"], books(second))
    database.engine.dispose()
