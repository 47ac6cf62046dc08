import pytest

from gateway.model.errors import OperatorError
from gateway.model.opt_outs import EMPTY, OptOut
from gateway.registry.opt_out_files import CSV_HEADER, Reading, csv_lines, read_numbers
from gateway.runtime.sheets import csv_sheets, open_sheets
from tests.unit.builders import NOW_MS
from tests.unit.reports.workbooks import write_workbook

A, B = "447700900123", "33612345678"


def read(text, **options):
    return read_numbers(csv_sheets(text, "list.csv"), Reading(**{"now_ms": NOW_MS, "most": 100} | options))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"{A}\n{B}", {}),
        ("\ufeff+44 (0)7700 900123\r\n\r\n0033 6 12 34 56 78\r\n+447700900123\r\n", {}),
        (f"Phone numbers;;\nExported 2026-01-05;;\n\nId;Mobile;Date\n10000001;{A};05.01.2026\n10000002;{B};\n", {}),
        (f'name\tMSISDN\nAnn\t\'{A}\nname\tMSISDN\nBo\t="+{B}"\nTotal\t2 rows\n', {}),
        (f"{A}\nphone\n{B}\n", {}),
        (f'number\n{A}.0\n"33,612,345,678"\n', {}),
        (f"# Exported: 2026-01-05\n4.47700900123E+11\n{B}\n", {}),
        (f"Name,Mobile\nAnn,{A}\nBo,{B}\nTotal,481313245801\n", {}),
        (f"2026-01-05,{A},Ann\n2026-01-06,{B},Bo\n", {}),
        (f"Teléfono\n07700 900123\n{B}\n", {"country": "GB"}),
        ("country code,phone\n44,7700900123\n+33,0612345678\n", {"country": "US"}),
        (f"from,by\n{A},15550001111\n{B},15550001111\n", {"column": "From"}),
        (f"15550001111,{A}\n15550001111,{B}\n", {"column": "2"}),
    ],
)
def test_a_list_is_read_as_people_keep_it(text, options):
    found = read(text, **options)
    assert (list(found.entries), found.unreadable) == ([A, B], [])


@pytest.mark.parametrize(
    ("cell", "why"),
    [("4.47701E+11", "rounded"), ("07700900123", "national"), ("7700900123", "national"), ("2025550123", "national"),
     ("44770O900123", "only digits"), ("12345", "7 to 15")],
)  # fmt: skip
def test_a_number_that_cannot_be_read_for_sure_is_named_with_its_line(cell, why):
    found = read(f"number\n{A}\n{cell}\n")
    assert list(found.entries) == [A]
    assert found.unreadable[0].startswith("line 3")
    assert why in found.unreadable[0]


@pytest.mark.parametrize(
    ("text", "options", "why"),
    [
        (f"phone,mobile\n{A},{B}\n", {}, "column 'phone' or 'mobile'"),
        (f"{A},{B}\n", {}, "column 1 or 2"),
        ("name\nAnn\n", {}, "no column with phone numbers"),
        (f"phone\n{A}\n", {"column": "mobile"}, "no column with the heading 'mobile'"),
        (f"{A}\n{B}\n", {"most": 1}, "more than 1 numbers"),
    ],
)
def test_an_unclear_file_is_refused(text, options, why):
    with pytest.raises(OperatorError, match=why):
        read(text, **options)


def test_an_export_is_read_back_with_its_times_and_only_the_operator_may_give_origins():
    entries = {B: OptOut(at=86_400_000, origin="reply"), A: OptOut(at=NOW_MS, origin="operator")}
    text = CSV_HEADER + "".join(csv_lines(EMPTY.changed(entries.items()).after()))
    assert read(text).entries == entries
    assert {entry.origin for entry in read(text, origin="customer").entries.values()} == {"customer"}
    assert read(CSV_HEADER).entries == {}


def test_rows_and_dates_that_were_not_used_are_counted():
    found = read(f"name,phone,since\nAnn,{A},01/02/2024\nBo,,\n")
    assert (found.entries[A].at, found.undated, found.passed_over) == (NOW_MS, 1, [3])


def test_a_workbook_gives_the_sheet_that_has_numbers_or_asks_which(tmp_path):
    path, reading = tmp_path / "list.xlsx", Reading(now_ms=NOW_MS, most=100)
    sheets = {"Notes": [["Phone"], ["ask Ann"]], "May": [["Name", "Phone"], ["Ann", int(A)]]}
    write_workbook(path, sheets)
    assert list(read_numbers(open_sheets(path, "utf-8"), reading).entries) == [A]
    write_workbook(path, sheets | {"June": [[f"+{B}"]]})
    with pytest.raises(OperatorError, match="sheets May, June"):
        read_numbers(open_sheets(path, "utf-8"), reading)
    assert list(read_numbers(open_sheets(path, "utf-8"), reading._replace(sheet="june")).entries) == [B]
