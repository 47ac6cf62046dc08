"""Reads a provider's usage file, a log of messages or a table of totals: all of it, or none, with each bad line."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import phonenumbers

from gateway.model.errors import OperatorError
from gateway.model.mobile_networks import countries_of
from gateway.model.numbers import country_of, digits_of
from gateway.registry.document import MAX_PROBLEMS
from gateway.reports.country_names import country_named
from gateway.reports.figures import EXACT, day_of
from gateway.reports.invoices.comparison import Billed
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.usage_columns import Layout, find_layout
from gateway.reports.price_cells import (
    currency_code,
    currency_in,
    evident_mark,
    evident_order,
    read_date,
    read_networks,
    read_price,
)
from gateway.runtime.sheets import Row, open_sheets, words

_T = TypeVar("_T")

_TOTALS = re.compile(r"(grand |sub ?)?(totals?|sum)\b.*")
_INBOUND = re.compile(r"in|inbound.*|incoming|received|mo", re.IGNORECASE)
_TIME = re.compile(
    r"[T ,]*\b[0-9]{1,2}:[0-9]{2}[0-9:.]* ?([AP]M)? ?(Z|[A-Z]{3,4}\b)? ?([+-][0-9:]{1,5})?|T[0-9:.+Z-]+$"
)
_MINUS = re.compile(r"^(\D{0,4})[-−(](.*?)\)?$|^()(.*)-$")
_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")
_NOTHING = ("", "-", "n/a", "null", "none")


@dataclass(frozen=True)
class Reading:
    """The operator's options for reading a usage file, for what the file itself leaves open."""

    encoding: str = "utf-8"
    decimal_mark: str | None = None
    day_first: bool | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # headings, by their keys in `usage_columns.HEADINGS`


class UsageFile:
    """One file. Once `rows` has been read to its end, `currencies`, `days` and `inbound` say what it held."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.layout: Layout = find_layout(open_sheets(path, reading.encoding), reading.columns)
        layout, self._name, self._reading = self.layout, path.name, reading
        self._money = next((name for name in ("cost", "price") if name in layout.found), "")
        self.has_costs = bool(self._money)
        self.currencies = {currency_in(layout.cell(layout.header, self._money))} - {""}
        self.days: set[date] = set()
        self.inbound = 0  # rows that were left out, as they are replies
        # A cell such as 1.250 or 03/04/2026 is read as the rest of its column shows.
        marks, orders, signs = set(), set(), set()
        for row in self._entries():
            amount = layout.cell(row, self._money)
            marks.add(evident_mark(amount))
            orders.add(evident_order(layout.cell(row, "date")))
            if re.search("[1-9]", amount):
                signs.add(-1 if _MINUS.match(amount) else 1)
        presumed = "." if layout.sheet.separator in ("", ",") else None
        self._mark = _the_one(marks - {None} or {presumed})
        self._day_first = _the_one(orders - {None}) if reading.day_first is None else reading.day_first
        self._sign = -1 if signs == {-1} else 1  # some providers write what they take as negative

    def rows(self) -> Iterator[Billed]:
        """Raises OperatorError at the end if any row is bad."""
        source, problems, count = self.layout.sheet.source, list[str](), 0
        for count, row in enumerate(self._entries(), 1):  # noqa: B007
            try:
                if _INBOUND.fullmatch(self.layout.cell(row, "direction")):
                    self.inbound += 1
                else:
                    yield self._read(row)
            except ValueError as error:
                problems.append(f"{source}, line {row.line}: {error}.")
                if len(problems) == MAX_PROBLEMS:
                    break
        if not count:
            problems.append(f"{source}, line {self.layout.header.line}: no rows follow the header.")
        if problems:
            raise OperatorError("\n".join([*problems, "Nothing was compared."]))

    def _entries(self) -> Iterator[Row]:
        """Leaves out repeated headers, totals, notes, and rows with neither a figure nor an id."""
        layout, header = self.layout, self.layout.header
        separator = layout.sheet.separator or "\0"
        for row in layout.sheet.rows():
            filled = [cell for cell in row.cells if cell]
            if row.line <= header.line or row.cells == header.cells or row.is_comment:
                continue
            if not (re.search("[0-9]", "".join(filled)) or re.search(r"\w", layout.cell(row, "id"))):
                continue
            is_note = len(filled) == 1 and " " in filled[0] and filled[0].count(separator) < len(layout.found) - 1
            if not (is_note or self._is_total(row, filled[0])):
                yield row

    def _is_total(self, row: Row, label: str) -> bool:
        """A message's sender or text may be Total too. That stands in a column that is not read, beside an id."""
        layout = self.layout
        if label[0] not in "GSTgst" or not _TOTALS.fullmatch(words(label)):
            return False
        is_in_place_of_a_value = row.is_total and row.cells.index(label) in layout.found.values()
        return is_in_place_of_a_value or not re.search("[0-9]", layout.cell(row, "id") + layout.cell(row, "to"))

    def _read(self, row: Row) -> Billed:
        layout = self.layout
        if any(row.cells[len(layout.header.cells) :]):
            raise ValueError(f"the row has more cells than the header; quote any that holds {layout.sheet.separator!r}")
        if len(row.cells) <= max(layout.found.get(name, 0) for name in ("id", "to", "segments", self._money)):
            raise ValueError("the row has fewer cells than the header; is the file cut short?")
        if any("\n" in layout.cell(row, name) for name in layout.found):
            raise ValueError("a quoted cell runs on into the next rows; look for a lone quotation mark")
        id_ = layout.cell(row, "id")
        if _ROUNDED.fullmatch(id_):
            raise ValueError(f"a spreadsheet has rounded the id to {id_}; use the provider's own file")
        segments = _read_count(layout.cell(row, "segments")) if "segments" in layout.found else 1
        day = None
        if "date" in layout.found:
            day, last = _read_days(_TIME.sub(" ", layout.cell(row, "date"), 1).strip(), self._day_first)
            self.days.update((day, last))
        return Billed(
            place=f"{self._name}, line {row.line}",
            provider_id=re.sub(r"(?<=[0-9])[.,]00?$", "", id_),
            day=day,
            country=self._country(row),
            segments=segments,
            cost=EXACT.multiply(self._amount(row), segments if self._money == "price" else 1),
        )

    def _amount(self, row: Row) -> Decimal:
        cell, sign = self.layout.cell(row, self._money), self._sign
        if cell.casefold() in _NOTHING:
            return Decimal(0)
        if negative := _MINUS.match(cell):
            cell, sign = "".join(filter(None, negative.groups())), -sign
        amount, beside = _read_price(cell, self._reading.decimal_mark, self._mark)
        if named := self.layout.cell(row, "currency") or beside:
            currency = currency_code(named, next(iter(self.currencies), None))
            if not re.fullmatch("[A-Z]{3}", currency):
                raise ValueError(f"{named[:40]!r} is not one currency; write its three letters, such as EUR")
            self.currencies.add(currency)
        return amount.copy_sign(sign) if amount else amount

    def _country(self, row: Row) -> str:
        """Empty if the row names none that is known. A number decides first, as it does for our own figures."""
        to, country, network = (self.layout.cell(row, name) for name in ("to", "country", "network"))
        digits = digits_of(re.sub(r"[\s().,-]", "", to))
        if digits.isdecimal() and len(digits) > 6 and (found := country_of(digits)):
            return found
        return _country_of(country or ("" if digits.isdecimal() else to[:100]), network)


_read_price = lru_cache(maxsize=10_000)(read_price)


@lru_cache(maxsize=10_000)
def _country_of(name: str, network: str) -> str:
    if found := country_named(name):
        return found
    if networks := read_networks(f"{network}0" if len(network) == 3 else network):
        return next(iter(countries_of(networks[0])), "")
    code = digits_of(name)
    return phonenumbers.COUNTRY_CODE_TO_REGION_CODE.get(int(code[:4]), [""])[0] if code.isdecimal() else ""


def _read_count(cell: str) -> int:
    whole = re.sub(r"[.,]00?$", "", cell)
    if not re.fullmatch(r"[0-9]{1,12}|[1-9][0-9]{0,2}([.,\s'’][0-9]{2,3}){0,3}[.,\s'’][0-9]{3}", whole):
        raise ValueError(f"{cell[:40]!r} is not a count of segments; write a whole number")
    return int(re.sub("[^0-9]", "", whole))


@lru_cache(maxsize=10_000)
def _read_days(cell: str, day_first: bool | None) -> tuple[date, date]:
    """The first and last day that a cell names, as it writes them: the same day, unless it names a whole month."""
    if not re.search("[0-9]", cell):
        raise ValueError(f"{cell[:40]!r} is not a date; write it as 2026-03-31, or leave dates out with --column date=")
    if re.fullmatch(r"[0-9]{4}[-/][0-9]{1,2}|[^\W\d]{3,9}[ -][0-9]{4}", cell):
        month = Month.of(read_date(f"{cell}-1" if cell[0].isdecimal() else f"1 {cell}", None))
        return month.first_day, month.last_day
    day = day_of(read_date(cell, day_first))
    return day, day


def _the_one(found: set[_T]) -> _T | None:
    return found.pop() if len(found) == 1 else None
