from decimal import Decimal

import pytest

from gateway.model.errors import OperatorError
from gateway.reports.price_files import Reading, parse_prices, read_price_file

CLEAN = {"1": Decimal("0.0075"), "44": Decimal("0.04"), "4915": Decimal("1.125")}


def parse(text, **reading):
    return parse_prices(text, "rates.csv", Reading(**reading)).prices


@pytest.mark.parametrize(
    "text",
    [
        "prefix,price\n1,0.0075\n44,0.04\n4915,1.125\n",
        "\ufeffprefix;price\r\n1;0,0075\r\n44;0,04\r\n4915;1,125",
        "Price\tPrefix\r0.0075\t+1\r0.04\t0044\r1.125\t+49 (0)15\r",
        'prefix,price\n1,"0,0075"\n44,"0,04"\n4915,"1,125"\n',
        "sep=|\nprefix|price\n1|7.5E-03\n44|.04\n4915|1.125\n",
        "Prefix list, price valid from 1 May\n\n,\nPrefix, Price\n1, 0.0075\n\n44, 0.04\n,\n4915, 1.125\n",
        "Country;Dial code;Old rate;Rate (EUR)\nUS;1;9;€0.0075\nUK;44;9;0.04 EUR\nDE;49-15;9;1.125 €\nTotal;;;1.17\n",
        'prefix,price\n1.0,0.0075\n\'44,0.04\nprefix,price\n"=""004915""",1.125\n44,0.040\nExcludes VAT\n# 33,0.5\n',
        "MCC,Country code,Prefix,Price\n310,1,1,0.0075\n234,44,\u200e44\u00a0,0.04\n262,49,4915,1.125\n",
    ],
)
def test_a_file_as_providers_send_it_equals_the_clean_one(text):
    assert parse(text) == CLEAN


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("44,n/a", "line 3: 'n/a' is not a price"),
        ("44,NaN", "line 3: 'NaN' is not a price"),
        ("44", "line 3: the price is missing"),
        (",0.04", "line 3: the prefix is missing"),
        ("44,-0.04", "line 3: the price '-0.04' is negative"),
        ("44,0,04", "line 3: a comma splits the price"),
        ("44;0.04", "line 3: '44;0.04' is not a prefix"),
        ("44,0.04.1", "line 3: '0.04.1' is not a price"),
        ("Others,0.04", "line 3: 'Others' is not a prefix"),
        ("07700,0.04", "line 3: the prefix '07700' looks national"),
        ("4.477E+11,0.04", "line 3: a spreadsheet has rounded"),
        ("4470-4479,0.04", "line 3: the prefix '4470-4479' looks like a range"),
        ("+1,0.6", "line 3: prefix 1 costs 0.6 here and 0.5 on line 2"),
        ('44,"1,234"', "line 3: the price '1,234' could be 1.234 or 1234"),
        ("44,$0.04\n33,€0.04", "line 4: this price is in EUR, but line 3 is in USD"),
        ('44,"0.04\n33,0.05\n34,0.06', "line 3: a quoted cell runs on"),
    ],
)
def test_one_bad_row_refuses_the_file_and_names_its_line(rows, complaint):
    with pytest.raises(OperatorError) as refusal:
        parse(f"prefix,price\n1,0.5\n{rows}\n")
    assert complaint in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "line 1: the file is empty"),
        ("\n44,0.04\n", "line 2: no header"),
        ("prefix,price\n", "line 1: no prices follow"),
        ("Rates\nprefix,Price,New price\n44,1,2\n", "line 2: the price could be 'Price' or 'New price'"),
        ("prefix,price per 1000\n44,40\n", "line 1: 'price per 1000' is in another unit"),
        ("prefix;price\n44;1.250\n", "line 2: the price '1.250' could be"),
    ],
)
def test_an_unusable_or_ambiguous_file_is_refused(text, complaint):
    with pytest.raises(OperatorError, match=complaint):
        parse(text)


def test_the_operator_settles_what_the_file_leaves_open():
    text = "Vorwahl;Preis\n62;1.250\n"
    columns = {"prefix_column": "vorwahl", "price_column": "Preis"}
    assert parse(text, decimal_mark=",", **columns) == {"62": 1250}
    assert parse(text, decimal_mark=".", **columns) == {"62": Decimal("1.25")}
    with pytest.raises(OperatorError, match="with ',' as the decimal mark"):
        parse("prefix;price\n44;0.045\n", decimal_mark=",")


def test_only_the_digits_need_the_right_encoding(tmp_path):
    path, text = tmp_path / "rates.csv", "country,prefix,price\nCôte d'Ivoire,225,0.1\n"
    path.write_text(text, "cp1252")
    assert read_price_file(path, Reading()).prices == {"225": Decimal("0.1")}
    path.write_text(text, "utf-16")
    with pytest.raises(OperatorError, match="--encoding"):
        read_price_file(path, Reading())
    assert read_price_file(path, Reading("utf-16")).prices == {"225": Decimal("0.1")}
