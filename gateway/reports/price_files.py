"""Reads a price list from CSV or a workbook: all of it, or none, with the line and cause of each mistake."""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import phonenumbers

from gateway.model.errors import OperatorError
from gateway.model.mobile_networks import countries_of, network_name
from gateway.model.price_keys import ANYWHERE, NO_COVERAGE, dated, split_key
from gateway.model.prices import Prices
from gateway.registry.document import refuse
from gateway.reports import price_cells as cells
from gateway.reports.country_names import country_named
from gateway.reports.price_headers import OTHER_SERVICE, Destinations, Header, find_header
from gateway.reports.price_headers import Reading as Reading
from gateway.runtime.sheets import SEPARATORS, Row, Sheet, csv_sheets, open_sheets, words

_TOTALS = ("total", "totals", "grand total", "sum", "average")
_EVERYWHERE_ELSE = ("rest of world", "rest of the world", "all other countries", "other countries", "default")
_BLANK = ("", "-", "–", "—")
_CALLING_CODES = {str(code) for code in phonenumbers.COUNTRY_CODE_TO_REGION_CODE}


class PriceFile(NamedTuple):
    """A price list as read, and what its reader should know about that reading."""

    prices: Prices
    currency: str  # empty if neither the file nor the operator names one
    columns: list[str]  # the headings of those that were used: the destination's, and last the price's
    sheet: str
    dearest_of_several: list[str]  # destinations with several rows, such as one for each network's name
    left_out: list[str]  # rows that fit nowhere or are for another service, each with its line


class _Entry(NamedTuple):
    """One row's price for one destination."""

    destination: str
    since: int
    price: Decimal
    row: Row
    is_alias: bool = False


def read_price_file(path: Path, reading: Reading) -> PriceFile:
    return _read(open_sheets(path, reading.encoding), str(path), reading)


def parse_prices(text: str, source: str, reading: Reading) -> PriceFile:
    return _read(csv_sheets(text, source), source, reading)


def _read(sheets: list[Sheet], source: str, reading: Reading) -> PriceFile:
    header = find_header(sheets, source, reading)
    rows = [row for row in header.sheet.rows() if _is_entry(row, header)]
    _ask_about_delivery(header, rows)
    reader = _RowReader(header, reading, rows)
    for row in rows:
        reader.read(row)
    return reader.result()


def networks_in(row: Row, where: Destinations) -> list[str]:
    mcc = cells.read_codes(row.cell(where.mcc))
    apart = [network_name(mcc[0], mnc) for mnc in cells.read_codes(row.cell(where.mnc))] if len(mcc) == 1 else []
    return apart or cells.read_networks(row.cell(where.network))


class _RowReader:
    """Turns the rows under one header into prices, and collects what is wrong with them."""

    def __init__(self, header: Header, reading: Reading, rows: list[Row]) -> None:
        self._header, self._where, self._reading = header, header.where, reading
        self._prefix = header.where.prefixes[0] if header.where.prefixes else None
        self._has_networks = (header.where.network, header.where.mnc) != (None, None)
        marks = {cells.evident_mark(row.cell(header.price)) for row in rows} - {None}
        if not marks and header.sheet.separator in (",", ""):
            marks = {"."}
        self._presumed_mark = marks.pop() if len(marks) == 1 else None
        orders = {cells.evident_order(date) for date in {row.cell(header.date) for row in rows}} - {None}
        self._day_first = orders.pop() if reading.day_first is None and len(orders) == 1 else reading.day_first
        heading = header.row.cell(header.price)
        # Each currency, and where it was first named.
        named = (reading.currency, "--currency"), (cells.currency_in(heading, reading.currency), "the heading")
        self._currencies = {currency: place for currency, place in named if currency}
        self._entries: list[_Entry] = []
        self._used: set[int] = set()
        self._problems: list[str] = []
        self._left_out: list[str] = []
        if len(self._currencies) > 1:
            self._complain(header.row, f"the heading says {named[1][0]}, but --currency says {reading.currency}")

    def read(self, row: Row) -> None:
        header = self._header
        try:
            _check_shape(row, header)
            if row.is_total:
                self._leave_out(row, "it is a total")
            elif _is_other_service(row, header):
                self._leave_out(row, "it is not for outbound SMS")
            elif destinations := self._destinations(row):
                price = self._price(row)
                since = cells.read_date(f"{row.cell(header.date)} {row.cell(header.time)}".strip(), self._day_first)
                self._entries += [_Entry(destination, since, price, row) for destination in destinations]
                if header.aliases is not None:
                    aliases = cells.read_networks(row.cell(header.aliases))
                    self._entries += [_Entry(alias, since, price, row, is_alias=True) for alias in aliases]
            else:
                self._leave_out(row, "it names no prefix, network or country that is known")
        except ValueError as error:
            self._complain(row, str(error))

    def result(self) -> PriceFile:
        header = self._header
        prices, several = self._one_price_each(self._countries_apart())
        if not self._problems and not any(price.is_finite() for price in prices.values()):
            self._complain(header.row, "no prices follow the header; add some")
            self._problems += [f"{header.sheet.source}, {row}" for row in self._left_out]
        refuse(self._problems)
        return PriceFile(
            prices=dict(sorted(prices.items())),
            currency=next(iter(self._currencies), ""),
            columns=[header.row.cell(column) for column in (*sorted(self._used), header.price)],
            sheet=header.sheet.name,
            dearest_of_several=several,
            left_out=self._left_out,
        )

    def _destinations(self, row: Row) -> list[str]:
        """The narrowest that the row names."""
        where, typed = self._where, row.cell(self._prefix)
        networks = networks_in(row, where) if self._has_networks else []
        has_other = self._has_networks or (not typed and (where.countries or where.mcc is not None))
        if self._prefix is not None and (typed or not has_other):
            prefix = cells.read_prefix(typed)
            # Beside a column of networks, a prefix that is only the country's says less than the rest of the row.
            is_whole_country = prefix in _CALLING_CODES or (len(prefix) == 4 and prefix[0] == "1")
            if not (self._has_networks and is_whole_country and (networks or self._country(row))):
                self._used.add(self._prefix)
                return [prefix]
        if networks:
            self._used.update(c for c in (where.network, where.mcc, where.mnc) if c is not None)
            return networks
        if country := self._country(row):
            self._used.update(where.countries[:1] or ([] if where.mcc is None else [where.mcc]))
            return [country]
        names = [row.cell(column) for column in where.countries]
        return [ANYWHERE] if any(name == ANYWHERE or words(name) in _EVERYWHERE_ELSE for name in names) else []

    def _country(self, row: Row) -> str | None:
        names = sorted((row.cell(column) for column in self._where.countries), key=len)  # a code before a name
        mcc = cells.read_codes(row.cell(self._where.mcc) or row.cell(self._where.network))
        by_mcc = countries_of(str(mcc[0])) if len(mcc) == 1 else ()
        return next(filter(None, (*map(country_named, names), *by_mcc)), None)

    def _price(self, row: Row) -> Decimal:
        typed = row.cell(self._header.price)
        if len(row.cells) == 1:
            raise ValueError("the price is missing; give one, or remove the row")
        if typed in _BLANK:
            return NO_COVERAGE
        price, sign = cells.read_price(typed, self._reading.decimal_mark, self._presumed_mark)
        for named in filter(None, (row.cell(self._header.currency), sign)):
            if (currency := cells.currency_code(named, next(iter(self._currencies), None))) not in self._currencies:
                self._note_currency(currency, row)
        return price

    def _note_currency(self, currency: str, row: Row) -> None:
        if not re.fullmatch("[A-Z]{3}", currency):
            # A sign such as ¥ is several currencies'.
            if not self._currencies:
                raise ValueError(f"{currency!r} is not one currency; write its three letters, or give --currency")
            return
        self._currencies[currency] = f"line {row.line}"
        if (first := next(iter(self._currencies))) != currency:
            raise ValueError(
                f"this price is in {currency}, but {self._currencies[first]} is in {first}; use one currency"
            )

    def _countries_apart(self) -> Iterable[_Entry]:
        """The entries, but by country where a calling code stands for several, as 1 does for the US and Canada."""
        sharing: defaultdict[str, set[str | None]] = defaultdict(set)
        for entry in self._entries:
            if entry.destination in _CALLING_CODES:
                sharing[entry.destination].add(self._country(entry.row))
        for entry in self._entries:
            if len(sharing.get(entry.destination, ())) > 1 and (country := self._country(entry.row)):
                yield entry._replace(destination=country)
            else:
                yield entry

    def _one_price_each(self, entries: Iterable[_Entry]) -> tuple[Prices, list[str]]:
        """Rows for one destination may differ if they describe different things. The dearest then counts."""
        chosen: dict[str, _Entry] = {}
        several = set()
        for entry in sorted(entries, key=lambda entry: entry.is_alias):
            earlier = chosen.setdefault(key := dated(entry.destination, entry.since), entry)
            if earlier.price == entry.price or entry.price == NO_COVERAGE or entry.is_alias > earlier.is_alias:
                continue
            if earlier.price != NO_COVERAGE:
                if self._description(entry.row) == self._description(earlier.row):
                    kind = "prefix " * entry.destination.isdecimal()
                    costs = f"costs {entry.price:f} here and {earlier.price:f} on line {earlier.row.line}"
                    self._complain(entry.row, f"{kind}{entry.destination} {costs}; remove one")
                several.add(split_key(key)[0])
            if earlier.price == NO_COVERAGE or entry.price > earlier.price:
                chosen[key] = entry
        return {key: entry.price for key, entry in chosen.items()}, sorted(several)

    def _description(self, row: Row) -> list[str]:
        where = self._where
        return [row.cell(column) for column in (*self._header.descriptions, *where.countries, where.network, where.mnc)]

    def _leave_out(self, row: Row, why: str) -> None:
        self._left_out.append(f"line {row.line}: {why}: {', '.join(filter(None, row.cells))[:100]}")

    def _complain(self, row: Row, problem: str) -> None:
        self._problems.append(f"{self._header.sheet.source}, line {row.line}: {problem}.")


def _ask_about_delivery(header: Header, rows: list[Row]) -> None:
    for column in header.on_delivery:
        if charged := next((row for row in rows if re.search("[1-9]", row.cell(column))), None):
            raise OperatorError(
                f"{header.sheet.source}, line {charged.line}: {header.row.cell(column)!r} is not 0, so the price could "
                f"be that or {header.row.cell(header.price)!r}. A segment has one price: choose with --price-column."
            )


def _is_other_service(row: Row, header: Header) -> bool:
    """As in `Inbound SMS` or `Outbound MMS - Orange`. What follows the dash is a name, which may hold any word."""
    names = r".*\b(network|operator|carrier|destination)\b.*"
    return any(
        re.fullmatch(OTHER_SERVICE, words(row.cell(column)[:200].partition(" - ")[0]))
        and not re.fullmatch(names, words(header.row.cell(column)))
        for column in header.descriptions
    )


def _is_entry(row: Row, header: Header) -> bool:
    """Whether a row might hold a price. Blank rows, repeated headers, totals and notes in words do not."""
    filled = [cell for cell in row.cells if cell]
    if row.line <= header.row.line or not filled or row.cells == header.row.cells or row.is_comment:
        return False
    where, price = header.where, row.cell(header.price)
    if any(re.match(r"[+(]*\s*\d", row.cell(c)) for c in (*where.prefixes, where.network, where.mcc)):
        return True
    if any(words(cell) in _TOTALS for cell in (row.cells if where.prefixes else filled[:1])):
        return False
    if any("\n" in cell and re.search(rf"\n.*[{SEPARATORS}].*\d", cell) for cell in filled):
        return True
    has_amount = re.search(r"\d", price) and not re.search(r"[^\W\d]{4}", price)
    has_country = len(filled) > 1 and any(country_named(row.cell(column)) for column in where.countries)
    in_one_cell = re.match(rf"(.*[{SEPARATORS}])?([+\s]*\d+\s*|[A-Z]{{2}})[{SEPARATORS}].*\d", " ".join(filled)[:500])
    return bool(has_amount or has_country or in_one_cell)


def _check_shape(row: Row, header: Header) -> None:
    if not (separator := header.sheet.separator):
        return
    if any("\n" in cell and re.search(rf"\n.*{re.escape(separator)}.*\d", cell) for cell in row.cells):
        raise ValueError("a quoted cell runs on into the next rows; look for a lone quotation mark")
    width, price, following = len(header.row.cells), row.cell(header.price), row.cell(header.price + 1)
    spills = (
        len(row.cells) > width or not header.row.cell(header.price + 1) or (price == "0" and not header.on_delivery)
    )
    if separator == "," and price.isdecimal() and following.isdecimal() and spills:
        raise ValueError(
            f"a comma splits the price {price},{following}; write {price}.{following}, or put it in quotes"
        )
    if any(row.cells[width:]):
        raise ValueError(f"the row has more cells than the header; quote any cell that holds {separator!r}")
