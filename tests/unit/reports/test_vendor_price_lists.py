"""The layouts in which vendors publish prices. The rows are made up."""

from decimal import Decimal

import pytest

from gateway.model.errors import OperatorError
from gateway.reports.network_files import read_network_file
from gateway.reports.price_files import Reading, parse_prices, read_price_file
from tests.unit.reports.workbooks import write_workbook

NEW_YEAR = 1_798_761_600_000  # 2027-01-01 00:00 UTC
BLANK = "Infinity"


def parse(*lines, **reading):
    return parse_prices("\n".join(lines), "rates.csv", Reading(**reading))


def texts(found):
    return {key: str(price) for key, price in found.prices.items()}


def test_a_country_with_several_named_networks_costs_its_dearest_and_rows_that_fit_nowhere_are_listed():
    found = parse(
        "ISO,Country,Description,Price / msg",
        "FR,France,Outbound SMS - Other,0.0798",
        "FR,France,Outbound SMS - Voice Mobile,0.09",
        "FR,France,Inbound SMS,0.5",
        ',"Korea, Republic of",Outbound SMS - Other,0.05',
        ",Ivory Coast,Outbound SMS - Other,0.3",
        ",Satellite,Outbound SMS - Other,1.5",
    )
    assert (texts(found), found.dearest_of_several) == ({"CI": "0.3", "FR": "0.09", "KR": "0.05"}, ["FR"])
    assert [row.split(":")[0] for row in found.left_out] == ["line 4", "line 7"]
    assert "Satellite" in found.left_out[1]


def test_na_is_namibia_and_the_heading_gives_the_currency():
    found = parse(
        "ISO Country,Country Name,CarrierName,Number Type,Price ($USD)",
        "KE,Kenya,All Networks,All number types,0.11",
        "NA,Namibia,All Networks,All number types,0.04",
        "US,United States,All Networks,10DLC,0.005",
        "CA,Canada,All Networks,Long code,0.007",
    )
    assert (texts(found), found.currency) == ({"CA": "0.007", "KE": "0.11", "NA": "0.04", "US": "0.005"}, "USD")


def test_countries_that_share_a_calling_code_keep_their_own_prices():
    found = parse("Country,Dial code,Rate", "USA,1,0.005", "Canada,1,0.007", "Jamaica,1876,0.2", "Peru,51,0.1")
    assert texts(found) == {"1876": "0.2", "51": "0.1", "CA": "0.007", "US": "0.005"}


HEADER = [
    "Country Code",
    "Country Name",
    "Network",
    "Network Aliases",
    "Network Name",
    "Prefix",
    "Price (EUR) / message",
]


def test_of_a_workbook_the_sheet_of_outbound_sms_is_read_by_network(tmp_path):
    other = [HEADER, ["AT", "Austria", 23203, "", "Magenta", 43, 9]]
    rows = [
        ["Prices from May"],
        HEADER,
        ["AT", "Austria", 23203, "23207, 23201", "Magenta", 43, 0.061],
        ["AT", "Austria", 23201, "", "A1", 43, 0.1 + 0.2],
        ["AT", "Austria", "AT-FIXED", "", "Landline", 43, 1.125],
    ]
    sheets = {"Inbound SMS": other, "Outbound SMS": rows, "Outbound Voice": other, "Notes": [["Excludes VAT"]]}
    found = read_price_file(write_workbook(tmp_path / "rates.xlsx", sheets), Reading())
    assert texts(found) == {"232/01": "0.3", "232/03": "0.061", "232/07": "0.061", "AT": "1.125"}
    assert (found.currency, found.sheet) == ("EUR", "Outbound SMS")


def test_two_likely_sheets_are_asked_about(tmp_path):
    sheets = {name: [["prefix", "price"], [44, price]] for name, price in (("Direct", 2), ("Wholesale", 1))}
    path = write_workbook(tmp_path / "rates.xlsx", sheets)
    with pytest.raises(OperatorError, match=r"'Direct' or 'Wholesale'. Choose with --sheet"):
        read_price_file(path, Reading())
    assert texts(read_price_file(path, Reading(sheet="wholesale"))) == {"44": "1"}
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(OperatorError, match="not a workbook that can be read"):
        read_price_file(path, Reading())


@pytest.mark.parametrize(
    "lines",
    [
        ("MCCMNC,PriceSubmit,PriceDelivered,Currency,Effective", "23203,0.021,0,GBP,2027-01-01T00:00:00+00:00"),
        ("MCCMNC,PRICESUBMIT,PRICEDELIVERED,CURRENCY,EFFECTIVE", "23203,0.021,0,GBP,2027-01-01"),
        ("MCC;MNC;Country;Old rate;New rate (£);Effective date", "232;3;Austria;1;0,021;01.01.2027"),
        ("mcc,mnc,price_gbp,valid_from", '232,003,0.021,"Jan 1, 2027 01:00 GMT+1"'),
        ("PLMN,Cost,Ccy,Start date,Time", "232-03,0.021,gbp,12/31/2026,19:00 -05:00"),
        ("Network,Price,Effective from", "2323,£0.021,46388"),
    ],
)
def test_a_network_has_its_price_from_a_date(lines):
    found = parse(*lines)
    assert (texts(found), found.currency) == ({f"232/03@{NEW_YEAR}": "0.021"}, "GBP")


def test_the_sms_column_is_read_and_a_blank_is_no_coverage():
    found = parse(
        "country, type, prefix, voice price, sms price",
        "Chad,Fixed Line,235,0.41,",
        "Chad,Mobile,2356,0.5,0.2",
        "Peru,Fixed Line,51,0.1,",
        "Peru,Mobile,51,0.1,0.03",
    )
    assert texts(found) == {"235": BLANK, "2356": "0.2", "51": "0.03"}


@pytest.mark.parametrize(
    "heading", ["rate_multiplier", "Price factor", "Delivery rate", "VAT rate", "Voice price", "Cost (credits)", "SMS"]
)
def test_a_column_that_may_not_be_a_price_is_asked_about(heading):
    lines = f"country,country_code,{heading}", "Peru,51,4"
    with pytest.raises(OperatorError, match=r"line 1: which column is the price.*--price-column"):
        parse(*lines)
    assert texts(parse(*lines, price_column=heading)) == {"51": "4"}


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        (("MCCMNC,PriceSubmit,PriceDelivered", "23410,0,0.02"), "line 2: 'PriceDelivered' is not 0"),
        (("MCCMNC,Price,Effective", "23410,1,01/02/2027"), "line 2: the date '01/02/2027' could be 01 February or"),
        (("MCCMNC,Price,Effective", "23410,1,March"), "line 2: 'March' is not a date"),
        (("MCCMNC,Price,Effective", "23410,1,2027-01-01 10:00 CST"), "line 2: .* is not a date"),
        (("MCCMNC,Price", "23410,1", "23410,2"), "line 3: 234/10 costs 2 here and 1 on line 2"),
        (("Country,Price (EUR)", "Peru,$1"), "line 2: this price is in USD, but the heading is in EUR"),
        (("Country,Price EUR,Price USD", "Peru,1,2"), "could be 'Price EUR' or 'Price USD'"),
        (("Country,Price", "Peru,ask us"), "line 2: 'ask us' is not a price"),
        (("Country,Price", "Atlantis,1"), "no prices follow(.|\n)*Atlantis"),
    ],
)
def test_what_is_in_doubt_refuses_the_file(lines, complaint):
    with pytest.raises(OperatorError, match=complaint):
        parse(*lines)


def test_a_total_that_adds_up_even_the_prefixes_is_no_price():
    found = parse("Country,Prefix,Price", "Peru,51,0.1", "Chad,2.356E+03,0.2", "Total,2407,0.3")
    assert (texts(found), found.left_out) == ({"51": "0.1", "2356": "0.2"}, ["line 4: it is a total: Total, 2407, 0.3"])


@pytest.mark.parametrize("lines", [("Country,Price ($)", "Peru,1"), ("Country,Price", "Peru,$1")])
def test_a_dollar_sign_is_the_us_dollar_unless_another_is_stated(lines):
    assert [parse(*lines, currency=stated).currency for stated in (None, "CAD")] == ["USD", "CAD"]
    with pytest.raises(OperatorError, match="USD, but --currency"):
        parse(*lines, currency="EUR")


def test_the_order_of_day_and_month_comes_from_another_row_or_from_the_operator():
    lines = "Country,Price,Effective", "Peru,1,02/01/2027"
    second = f"PE@{NEW_YEAR + 86_400_000}"
    assert second in parse(*lines, day_first=True).prices
    assert second in parse(*lines, "Chad,1,31/01/2027").prices


def test_a_table_of_networks_gives_each_prefix_one(tmp_path):
    path = tmp_path / "networks.csv"
    path.write_text("Ranges\nOperator;Prefix;MCC;MNC\nO2;+447802;234;10\nA1;43664;232;1\nTotal;491466;466;11\n")
    assert read_network_file(path, Reading()) == {"447802": Decimal(234_010), "43664": Decimal(232_001)}
    path.write_text("prefix,mccmnc\n447802,23410\n447802,23415\n4479,\n#REF!,23410\n")
    with pytest.raises(OperatorError, match=r"line 3: prefix 447802 is in 234/15 here.*\n.*line 4: give.*\n.*line 5"):
        read_network_file(path, Reading())
