"""Providers' usage files, and how their rows compare with ours."""

from datetime import UTC, date
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from gateway.model.errors import OperatorError
from gateway.registry.prices import PriceList
from gateway.reports.invoices.comparing import prepare
from gateway.reports.invoices.comparison import Comparison, Question
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.usage_files import Reading, UsageFile
from spark_apps.invoice.costs import Costs
from spark_apps.invoice.usage import UsageRow, compare_rows

MARCH = Month(2026, 3)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "usage.csv").write_text(text.replace(" // ", "\n"))
        return path

    return save


def read(path, **options):
    file = UsageFile(path, Reading(**options))
    rows = [(r.provider_id, r.day and r.day.day, r.country, r.segments, r.cost) for r in file.rows()]
    return rows, file.currencies


@pytest.mark.parametrize(
    "text",
    [
        "From,To,Body,Status,SentDate,NumSegments,AccountSid,Sid,Direction,Price,PriceUnit // "
        'Shop,+447400123456,"Hi,\nyou",delivered,2026-03-14T23:10:00-07:00,2,AC1,A1,outbound-api,-0.08,EUR // '
        "+447400123456,Shop,STOP,received,2026-03-15T08:00:00-07:00,1,AC1,A2,inbound,-0.0075,EUR",
        "account_id,message_id,to,network,country,date_received,parts,total_price,currency // "
        "x,A1,447400123456,23410,GB,2026-03-14 10:00:00 UTC,2,0.0800,eur",
        "Usage for March //  // Date;Message ID;Destination;SMS parts;Unit price (EUR) // "
        "14.03.2026 10:00;A1;United Kingdom;2;0,04 // ;;;; // Total;;;2; // Prices exclude VAT.",
        'ID\tMCCMNC\tSent at\tSegments\tCost // A1\t23410\t"Sat, 14 Mar 2026 10:00:00 +0000"\t2.0\t€0.08',
        "msg id,country code,date,count,amount eur // A1,44,3/14/26 9:05 PM,2,(0.08)",
        "id,to,date,parts,cost // ,-,,-,€ // A1,447400123456,2026-03-14,2,€0.08 // Total,447400123456,,2,0.08 // ```",
        "from,id,to,date,parts,cost // TOTAL,A1,447400123456,2026-03-14,2,€0.08",
    ],
)
def test_logs_of_messages_read_alike(saved, text):
    assert read(saved(text)) == ([("A1", 14, "GB", 2, Decimal("0.08"))], {"EUR"})


def test_a_table_of_totals_may_group_thousands_and_hold_a_credit(saved):
    text = 'Country,SMS count,Rate,Total // Namibia,"12,000",0.1,"1,200.00" // NA,0,0.1,-5.00 // Atlantis,1,0.1,0.10'
    assert read(saved(text))[0] == [
        ("", None, "NA", 12_000, Decimal(1200)),
        ("", None, "NA", 0, Decimal(-5)),
        ("", None, "", 1, Decimal("0.1")),
    ]


@pytest.mark.parametrize(
    ("text", "said", "options", "expected"),
    [
        ("country,count,price // GB,2,0.04", "price of a segment or the cost", {"columns": {"price": "Price"}}, "0.08"),
        ("country,count,cost,date // GB,2,0.08,03/04/2026", "line 2: .* --dates dmy", {"day_first": True}, "0.08"),
        ("country;count;cost // GB;2;1.250", "line 2: .* could be 1.250 or 1250", {"decimal_mark": ","}, "1250"),
        ("land,n,eur // GB,2,0.08", "no header has", {"columns": {"segments": "n", "cost": "eur"}}, "0.08"),
        ("country,count,cost,charge // GB,2,1,2", "'cost' or 'charge'", {"columns": {"cost": "charge"}}, "2"),
    ],
)
def test_what_a_file_leaves_open_is_asked(saved, text, said, options, expected):
    with pytest.raises(OperatorError, match=said):
        read(saved(text))
    assert read(saved(text), **options)[0][0][3:] == (2, Decimal(expected))


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("1.23457E+15,1,0.04", "rounded the id"),
        ("a,1.5,0.04", "not a count"),
        ("a,1,0,04", "more cells"),
        ("a,1", "fewer cells"),
        ("a,1,free", "not a price"),
        ("a,1,¥4", "not one currency"),
        ("#N/A,1,#N/A", "not a price"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_compared(saved, row, said):
    with pytest.raises(OperatorError, match=f"line 3: .*{said}"):
        read(saved(f"id,parts,cost // b,1,0.04 // {row}"))


def test_the_span_is_that_of_the_file_unless_it_is_given(saved, tmp_path):
    def asked(text, span=None, zone=UTC):
        question, _ = prepare("acme", [saved(text)], Reading(), span, zone, tmp_path)
        return question.start_ms, question.end_ms

    assert asked("month,count // March 2026,5") == (MARCH.start_ms, MARCH.end_ms)
    in_berlin = asked("date,count // 2026-03-31,5 // 2026-03-01,5", zone=ZoneInfo("Europe/Berlin"))
    assert in_berlin == (MARCH.start_ms - 3_600_000, MARCH.end_ms - 7_200_000)
    asked("date,count // 2026-02-28,5 // 2026-03-01,5", (date(2026, 3, 1), date(2026, 3, 31)))
    assert len((tmp_path / "billed.jsonl").read_text().splitlines()) == 1
    with pytest.raises(OperatorError, match="has no dates"):
        asked("country,count // GB,5")
    with pytest.raises(OperatorError, match="in EUR and USD"):
        asked("month,count,cost // 2026-03,5,$1 // 2026-03,5,€1")


def test_rows_of_an_unknown_country_are_named(saved, tmp_path):
    path = saved("month,country,count // 2026-03,Peru,5 // 2026-03,Atlantis,5")
    _, notes = prepare("acme", [path], Reading(), None, UTC, tmp_path)
    assert "Rows that name no known country: 1. The first is usage.csv, line 3." in notes


QUESTION = Question("acme", 100, 200, "", has_ids=True, has_countries=True, has_costs=True, has_totals=False, folder="")
COSTS = Costs([PriceList("acme", 0, {"44": Decimal("0.0375")})])
SUBMIT = UsageRow("m", 1, "submitted", "447400123456", 150, "a", "a", 0, "", "", 0, "")
BILLED = UsageRow("m", 1, "billed", "", 0, "a", "", 0, "line 2", "GB", 1, "0.0375")


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ([SUBMIT, SUBMIT, BILLED], None),
        ([SUBMIT, replace(SUBMIT, segment=1), replace(BILLED, segments=2, cost="0.075")], None),
        ([replace(SUBMIT, at=99), BILLED], None),
        ([replace(SUBMIT, at=200)], None),
        ([replace(BILLED, cost="0")], None),
        ([BILLED], "not_ours"),
        ([SUBMIT], "not_billed"),
        ([SUBMIT, BILLED, BILLED], "segments_differ"),
        ([SUBMIT, replace(BILLED, cost="0.04")], "cost_differs"),
    ],
)
def test_a_message_is_compared_as_a_whole(rows, problem):
    findings = compare_rows(rows, QUESTION, COSTS, by_message=True)
    assert findings.counts == ({problem: 1} if problem else {})
    assert Comparison(QUESTION, "", True, findings, []).agrees == (problem is None)


@pytest.mark.parametrize(("cost", "agrees"), [("0.04", True), ("0.05", False)])
def test_totals_may_be_rounded_to_the_cent(cost, agrees):
    question = replace(QUESTION, has_ids=False, has_totals=True)
    findings = compare_rows([SUBMIT, replace(BILLED, id="line 2", cost=cost)], question, COSTS, by_message=False)
    assert Comparison(question, "", False, findings, []).agrees == agrees
