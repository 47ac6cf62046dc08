"""Reads the cells of a price list, as people and spreadsheets write them. No I/O.

Each function raises ValueError, with the cause and the fix.
"""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import cache

import pycountry
from dateutil import parser

from gateway.model.mobile_networks import network_name

_GROUPING = re.compile(r"[\s'’]")
_CURRENCY = r"[A-Za-z]{3}|[A-Z]{0,2}[$€£¥₹₽₦₺₩]"
_AMOUNT = re.compile(rf"(?:({_CURRENCY})\s*)?([0-9.,][0-9.,\s'’]*?(?:[eE][+-]?[0-9]{{1,2}})?)\s*({_CURRENCY})?")
_SYMBOLS = {"€": "EUR", "£": "GBP", "$": "USD", "US$": "USD", "EURO": "EUR", "EUROS": "EUR"}
_SYMBOLS |= {"₹": "INR", "₽": "RUB", "₦": "NGN", "₺": "TRY", "₩": "KRW", "A$": "AUD", "C$": "CAD", "R$": "BRL"}
_WRITTEN_AS_DOLLARS = ("ARS", "AUD", "CAD", "CLP", "COP", "HKD", "MXN", "NZD", "SGD", "TWD")
_ALSO_WORDS = {"ALL", "TOP", "TRY", "CUP", "PEN", "GEL", "MAD", "SOS", "BOB", "MOP", "RUB"}
_AT_ONCE = ("", "-", "now", "immediate", "immediately", "current")
_TWO_DAYS = datetime(2001, 1, 1, tzinfo=UTC), datetime(2002, 3, 3, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


def read_prefix(cell: str) -> str:
    if not cell:
        raise ValueError("the prefix is missing; give one, or remove the row")
    scientific = re.fullmatch(r"([1-9])[.,]([0-9]+)[eE]\+?([0-9]{1,2})", cell)
    if scientific and len(scientific[2]) == int(scientific[3]):  # every digit is still there
        cell = scientific[1] + scientific[2]
    elif re.fullmatch(r"[0-9.,]+[eE][+-]?[0-9]+", cell):
        raise ValueError(f"a spreadsheet has rounded the prefix to {cell}; export that column as text")
    # A spreadsheet may write 44 as 44.0, and a trunk prefix in brackets is not dialled from abroad.
    bare = re.sub(r"[.,]00?$", "", cell).replace("(0)", "")
    if re.fullmatch(r"\+?[0-9]{3,}\s*[-–]\s*[0-9]{3,}", bare) and _is_range(*re.findall(r"[0-9]+", bare)):
        raise ValueError(f"the prefix {cell!r} looks like a range; give each prefix its own row")
    digits = re.sub(r"^(\+|00)", "", re.sub(r"[\s().\-‐-―]", "", bare))
    if not re.fullmatch(r"[0-9]{1,15}", digits):
        raise ValueError(f"{cell!r} is not a prefix; write one to a row, as 44, +44 or 0044")
    if digits[0] == "0":
        raise ValueError(f"the prefix {cell!r} looks national; begin with the country code, as in 44, +44 or 0044")
    return digits


def _is_range(low: str, high: str) -> bool:
    return len(low) == len(high) and low[:2] == high[:2]


def currency_code(name: str, known: str | None = None) -> str:
    """A bare $ is the US dollar, unless the currency that is `known` already is also written so."""
    name = name.rstrip(".").upper()
    return known if name == "$" and known in _WRITTEN_AS_DOLLARS else _SYMBOLS.get(name, name)


def currency_in(heading: str, known: str | None = None) -> str:
    """The currency that a heading such as `Price ($USD)` or `rate_eur` names, if any."""
    for word in re.findall(r"[A-Z]{2,}(?![a-z])|[A-Za-z][a-z]+", heading):
        code = currency_code(word)
        if (word.isupper() or code not in _ALSO_WORDS) and pycountry.currencies.get(alpha_3=code):
            return code
    symbol = re.search(r"(\b[A-Z]{1,2})?\$|[€£₹₽₦₺₩]", heading)
    return currency_code(symbol[0], known) if symbol and symbol[0] in _SYMBOLS else ""


def read_networks(cell: str) -> list[str]:
    """Of a cell such as 23410, 234-10 or `23410, 23411`. Empty if it holds anything else, such as a name."""
    one = r"([2-9][0-9]{2})[ /_.-]?([0-9]{1,3})"
    cell = re.sub(r"(?<=[0-9]{4})[.,]00?$", "", cell)
    if grouped := re.fullmatch(r"([2-9][0-9])[.,\s'’]([0-9]{3})|([2-9][0-9]{2})[,'’]([0-9]{3})", cell):
        cell = "".join(filter(None, grouped.groups()))  # a spreadsheet has taken it for thousands
    if len(cell) > 2000 or not re.fullmatch(rf"{one}([\s,;|/]+{one})*", cell):
        return []
    return [network_name(int(mcc), int(mnc)) for mcc, mnc in re.findall(one, cell)]


def read_codes(cell: str) -> list[int]:
    """Of a cell with an MCC, or with one MNC or several. Empty if it holds anything else, such as `all`."""
    cell = re.sub(r"(?<=[0-9])\.00?$|(?<=[0-9]),0$", "", cell)
    is_codes = re.fullmatch(r"[0-9]{1,3}([\s,;|/]+[0-9]{1,3})*", cell)
    return [int(code) for code in re.findall("[0-9]+", cell)] if is_codes else []


def evident_order(cell: str) -> bool | None:
    """Whether the day comes before the month, if this date alone shows it."""
    found = re.match(r"([0-9]{1,2})([./-])([0-9]{1,2})\2[0-9]", cell)
    if found is None or max(int(found[1]), int(found[3])) <= 12:
        return True if found and found[2] == "." else None
    return int(found[1]) > 12


@cache
def read_date(cell: str, day_first: bool | None) -> int:
    """Epoch milliseconds, or 0 for at once. A time without an offset is in UTC."""
    if cell.casefold() in _AT_ONCE:
        return 0
    if re.fullmatch(r"[3-7][0-9]{4}(\.[0-9]+)?", cell):  # a spreadsheet's count of days
        return round((_SPREADSHEET_EPOCH + timedelta(days=float(cell))).timestamp()) * 1000
    if re.fullmatch(r"[12][0-9]{9}([0-9]{3})?", cell):  # Unix time
        return int(cell[:10]) * 1000
    # dateutil reads GMT+1 as POSIX does, an hour behind.
    text = re.sub(r"(?i)(GMT|UTC)\s*(?=[+-])", "", cell[:100])
    orders = [False] if re.match(r"[0-9]{4}", text) else [True, False] if day_first is None else [day_first]
    try:
        # Two defaults show whether the cell left out its year, month or day.
        readings = [
            {parser.parse(text, default=default, dayfirst=order, tzinfos=_offset) for default in _TWO_DAYS}
            for order in orders
        ]
    except (ValueError, OverflowError):
        readings = [set()]
    if any(len(found) != 1 for found in readings):
        raise ValueError(f"{cell!r} is not a date; write it as 2027-01-31 or 2027-01-31 08:00+01:00")
    one, other = readings[0].pop(), readings[-1].pop() if readings[-1] else None
    if other not in (None, one):
        raise ValueError(f"the date {cell!r} could be {one:%d %B} or {other:%d %B}; say --dates dmy or --dates mdy")
    return max(0, round(one.replace(tzinfo=one.tzinfo or UTC).timestamp()) * 1000)


def _offset(name: str | None, seconds: int | None) -> tzinfo | int:
    if name and seconds is None:
        raise ValueError("the name of a time zone can mean several offsets")
    return seconds or UTC


def read_price(cell: str, decimal_mark: str | None, presumed_mark: str | None) -> tuple[Decimal, str]:
    """The amount, and its currency's sign or code as it is written, if any.

    `decimal_mark` is what the operator has said. Without it, `presumed_mark` decides an amount such as 1.234.
    """
    if re.match(r"\D{0,4}[-−(].*[0-9]|[0-9.,]+-$", cell):
        raise ValueError(f"the price {cell!r} is negative; write 0 or more")
    found = _AMOUNT.fullmatch(cell.removeprefix("+"))
    if found is None:
        raise ValueError(f"{cell!r} is not a price; write a number, such as 0.045, or nothing for no coverage")
    amount, _, exponent = found[2].lower().partition("e")
    mark = decimal_mark or evident_mark(cell)
    if mark is None and re.search("[.,]", amount):
        if presumed_mark is None or presumed_mark not in amount:
            plain = re.sub("[.,]", "", amount)
            raise ValueError(
                f"the price {cell!r} could be {amount.replace(',', '.')} or {plain}; "
                "say which mark is decimal, with --decimal point or --decimal comma"
            )
        mark = presumed_mark
    whole, _, fraction = amount.partition(mark or ".")
    fraction = _GROUPING.sub("", fraction)
    grouped = re.fullmatch(r"[0-9]*|[1-9][0-9]{0,2}([.,\s'’][0-9]{2,3})*[.,\s'’][0-9]{3}", whole)
    if not (grouped and re.fullmatch("[0-9]*", fraction) and (whole or fraction)):
        way = f"with {mark!r} as the decimal mark" if decimal_mark else "such as 0.045"
        raise ValueError(f"{cell!r} is not a price; write a number {way}")
    price = Decimal(f"{re.sub('[^0-9]', '', whole) or 0}.{fraction}e{exponent or 0}")
    return Decimal(f"{price:f}"), found[1] or found[3] or ""


def evident_mark(cell: str) -> str | None:
    """The decimal mark, if this amount alone shows it."""
    amount = re.search(r"[0-9.,][0-9.,\s'’]*(?<![\s'’])", cell)
    marks = re.findall("[.,]", amount[0]) if amount else []
    if amount is None or not marks:
        return None
    if len(marks) > 1 and len(set(marks)) == 1:
        return "," if marks[0] == "." else "."
    could_be_thousands = re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", amount[0]) and not re.search(
        r"\d[eE][-+\d]", cell
    )
    return None if could_be_thousands else str(marks[-1])
