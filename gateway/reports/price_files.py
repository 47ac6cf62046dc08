"""Reads a provider's price list from CSV: all of it, or none, with the line and cause of each mistake."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gateway.model.errors import OperatorError
from gateway.registry.document import refuse
from gateway.reports.price_cells import currency_code, evident_mark, read_prefix, read_price, tidy

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 100  # rows

# Matched against a heading's words. The first pattern that matches any heading decides.
_PREFIX_HEADINGS = (r"(.* )?prefix(es)?( .*)?", r"(dial|diall?ing|calling) ?codes?|e ?164", r"(country ?)?code|cc")
_PRICE_HEADING = r"(?!.*\b(old|previous|change|date|type|status|currency|valid)\b).*(price|\brate|\bcost|tariff)s?\b.*"
_TOTALS = ("total", "totals", "grand total", "sum", "average")
_OTHER_UNIT = r".*\b(cents?|eurocents?|ct|pence|thousand|hundred|10(0| 0)+|1k)\b.*"


@dataclass(frozen=True)
class Reading:
    """The operator's options for reading a price file, for what the file itself leaves open."""

    encoding: str = "utf-8"
    decimal_mark: str | None = None
    prefix_column: str | None = None
    price_column: str | None = None


class PriceFile(NamedTuple):
    """A price list as read, by prefix, with the headings of the two columns that were used."""

    prices: dict[str, Decimal]
    prefix_column: str
    price_column: str


class _Row(NamedTuple):
    """One CSV row, with the line on which it begins."""

    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class _Header(NamedTuple):
    """The header row, the file's separator, and the indexes of the columns that matter."""

    row: _Row
    separator: str
    prefix: int
    price: int
    currency: int | None


def read_price_file(path: Path, reading: Reading) -> PriceFile:
    try:
        # Only digits are read, so a country's name in another encoding does no harm.
        text = path.read_text(reading.encoding, errors="replace")
    except OSError as error:
        raise OperatorError(f"{path} cannot be read: {error.strerror}.") from None
    except (LookupError, UnicodeError):
        raise OperatorError(f"{path} cannot be read as {reading.encoding}. Give another --encoding.") from None
    return parse_prices(text, str(path), reading)


def parse_prices(text: str, source: str, reading: Reading) -> PriceFile:
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise OperatorError(
            f"{source}, line {line}: a zero byte, so this is not UTF-8 text. "
            "Save it as CSV in UTF-8, or give --encoding, such as utf-16."
        )
    text = text.removeprefix("\ufeff")
    header = _find_header(text, source, reading)
    rows = [row for row in _rows(text, header.separator, source) if _is_entry(row, header)]
    marks = {evident_mark(row.cell(header.price)) for row in rows} - {None}
    if not marks and header.separator == ",":
        marks = {"."}
    presumed = marks.pop() if len(marks) == 1 else None

    entries: dict[str, tuple[Decimal, int]] = {}
    currencies: dict[str, int] = {}
    problems = []
    for row in rows:
        try:
            _check_shape(row, header)
            prefix = read_prefix(row.cell(header.prefix))
            price, currency = read_price(row.cell(header.price), reading.decimal_mark, presumed)
            earlier, line = entries.setdefault(prefix, (price, row.line))
            if earlier != price:
                raise ValueError(f"prefix {prefix} costs {price:f} here and {earlier:f} on line {line}; remove one")
            _check_currency(currency_code(row.cell(header.currency)) or currency, row.line, currencies)
        except ValueError as error:
            problems.append(f"{source}, line {row.line}: {error}.")
    if not rows:
        problems.append(f"{source}, line {header.row.line}: no prices follow the header; add some.")
    refuse(problems)
    prices = {prefix: price for prefix, (price, _) in sorted(entries.items())}
    return PriceFile(prices, header.row.cell(header.prefix), header.row.cell(header.price))


def _rows(text: str, separator: str, source: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield _Row(line, [tidy(cell) for cell in cells])
            line = reader.line_num + 1
    except csv.Error:
        raise OperatorError(f"{source}, line {line}: a cell never ends; look for a lone quotation mark.") from None


def _words(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", heading).casefold()))


def _columns(row: _Row, chosen: str | None, patterns: tuple[str, ...]) -> list[int]:
    headings = [_words(cell) if len(cell) < 80 else "" for cell in row.cells]
    for pattern in patterns if chosen is None else (re.escape(_words(chosen)),):
        if found := [column for column, heading in enumerate(headings) if re.fullmatch(pattern, heading)]:
            return found
    return []


def _find_header(text: str, source: str, reading: Reading) -> _Header:
    candidates = []
    for separator in _SEPARATORS:
        for row in islice(_rows(text[:100_000], separator, source), _HEADER_WITHIN):
            prefixes = _columns(row, reading.prefix_column, _PREFIX_HEADINGS)
            prices = [c for c in _columns(row, reading.price_column, (_PRICE_HEADING,)) if [c] != prefixes]
            if prefixes and prices:
                candidates.append((row, separator, prefixes, prices))
            elif candidates and candidates[-1][1] == separator and _has_prefix(row, candidates[-1][2]):
                break
    if not candidates:
        first = next((n for n, line in enumerate(text.split("\n"), 1) if line.strip()), None)
        if first is None:
            raise OperatorError(f"{source}, line 1: the file is empty. It needs the columns prefix and price.")
        raise OperatorError(
            f"{source}, line {first}: no header here or below has the columns {reading.prefix_column or 'prefix'} "
            f"and {reading.price_column or 'price'}. Add one, or name the file's own with --prefix-column and "
            "--price-column. Cells are separated by commas, semicolons, tabs or bars."
        )
    # A title can hold the same words as the header, but it stands further from the first price.
    row, separator, prefixes, prices = max(candidates, key=lambda found: (found[0].line, len(found[0].cells)))
    for what, columns in (("prefix", prefixes), ("price", prices)):
        if len(columns) > 1:
            names = " or ".join(repr(row.cells[column]) for column in columns)
            raise OperatorError(f"{source}, line {row.line}: the {what} could be {names}. Choose with --{what}-column.")
    if re.fullmatch(_OTHER_UNIT, _words(row.cells[prices[0]])):
        raise OperatorError(
            f"{source}, line {row.line}: {row.cells[prices[0]]!r} is in another unit. "
            "Give the price of one segment, in whole units of the currency."
        )
    currency = next(iter(_columns(row, None, ("currency|curr|ccy",))), None)
    return _Header(row=row, separator=separator, prefix=prefixes[0], price=prices[0], currency=currency)


def _has_prefix(row: _Row, columns: list[int]) -> bool:
    return any(_looks_numeric(row.cell(column)) for column in columns)


def _looks_numeric(cell: str) -> bool:
    return re.match(r"[+(]*\s*\d", cell) is not None


def _is_entry(row: _Row, header: _Header) -> bool:
    """Whether a row might hold a price. Blank rows, repeated headers, totals and notes in words do not."""
    if row.line <= header.row.line or row.cells == header.row.cells:
        return False
    if not _looks_numeric(row.cell(header.prefix)) and any(_words(cell) in _TOTALS for cell in row.cells):
        return False
    if any("\n" in cell and re.search(rf"\n.*\d.*[{_SEPARATORS}].*\d", cell) for cell in row.cells):
        return True
    has_amount = re.search(r"\d", row.cell(header.price)) and not re.search(r"[^\W\d]{4}", row.cell(header.price))
    in_one_cell = re.match(rf"(.*[{_SEPARATORS}])?[+\s]*\d+\s*[{_SEPARATORS}].*\d", " ".join(row.cells))
    return bool(_looks_numeric(row.cell(header.prefix)) or has_amount or in_one_cell) and not row.cell(0).startswith(
        "#"
    )


def _check_shape(row: _Row, header: _Header) -> None:
    if any(re.search(rf"\n.*\d.*{re.escape(header.separator)}.*\d", cell) for cell in row.cells):
        raise ValueError("a quoted cell runs on into the next rows; look for a lone quotation mark")
    width, price, following = len(header.row.cells), row.cell(header.price), row.cell(header.price + 1)
    spills = len(row.cells) > width or not header.row.cell(header.price + 1) or price == "0"
    if header.separator == "," and price.isdecimal() and following.isdecimal() and spills:
        raise ValueError(
            f"a comma splits the price {price},{following}; write {price}.{following}, or put it in quotes"
        )
    if any(row.cells[width:]):
        raise ValueError(f"the row has more cells than the header; quote any cell that holds {header.separator!r}")


def _check_currency(currency: str, line: int, seen: dict[str, int]) -> None:
    if currency and currency not in seen:
        seen[currency] = line
        first = next(iter(seen))
        if first != currency:
            raise ValueError(f"this price is in {currency}, but line {seen[first]} is in {first}; use one currency")
