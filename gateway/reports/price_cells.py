"""Reads the two cells that matter in a price list, as people and spreadsheets write them. No I/O.

Each function raises ValueError, with the cause and the fix.
"""

import re
import unicodedata
from decimal import Decimal

_GROUPING = re.compile(r"[\s'’]")
_CURRENCY = r"[A-Za-z]{3}|[A-Z]{0,2}[$€£¥₹₽₦₺₩]"
_AMOUNT = re.compile(rf"(?:({_CURRENCY})\s*)?([0-9.,][0-9.,\s'’]*?(?:[eE][+-]?[0-9]{{1,2}})?)\s*({_CURRENCY})?")
_SYMBOLS = {"€": "EUR", "£": "GBP", "$": "USD", "US$": "USD"}


def tidy(cell: str) -> str:
    """The cell without padding, invisible marks, or the quoting that keeps a spreadsheet from reading a number."""
    if not cell.isascii():
        cell = "".join(ch for ch in unicodedata.normalize("NFKC", cell) if unicodedata.category(ch) != "Cf")
    cell = cell.strip()
    quoted = re.fullmatch(r'=?"(.*)"|\'(.*?)\'?', cell)
    return (quoted[1] or quoted[2] or "").strip() if quoted else cell


def read_prefix(cell: str) -> str:
    if not cell:
        raise ValueError("the prefix is missing; give one, or remove the row")
    if re.fullmatch(r"[0-9.,]+[eE][+-]?[0-9]+", cell):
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


def currency_code(name: str) -> str:
    name = name.rstrip(".").upper()
    return _SYMBOLS.get(name, name)


def read_price(cell: str, decimal_mark: str | None, presumed_mark: str | None) -> tuple[Decimal, str]:
    """The amount, and its currency if it names one.

    `decimal_mark` is what the operator has said. Without it, `presumed_mark` decides an amount such as 1.234.
    """
    if not cell:
        raise ValueError("the price is missing; give one, or remove the row")
    if re.match(r"\D{0,4}[-−(].*[0-9]|[0-9.,]+-$", cell):
        raise ValueError(f"the price {cell!r} is negative; write 0 or more")
    found = _AMOUNT.fullmatch(cell.removeprefix("+"))
    if found is None:
        raise ValueError(f"{cell!r} is not a price; write a number, such as 0.045, or remove the row")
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
    return Decimal(f"{price:f}"), currency_code(found[1] or found[3] or "")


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
