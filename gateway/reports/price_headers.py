"""Finds a price list's sheet and header, and what each column holds. Where that is in doubt, it asks. No I/O."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from gateway.model.errors import OperatorError
from gateway.reports.price_cells import currency_in
from gateway.runtime.sheets import Row, Sheet, columns, words

# Each is matched against a heading's `words`. Of several patterns, the first that matches any heading decides.
_PREFIX = (
    r"(.* )?prefix(es)?( .*)?",
    r"(country )?(dial|diall?ing|calling|phone) ?codes?|e ?164",
    r"(country ?)?code|cc",
)
_NETWORK = (r"mcc ?mnc( code)?|plmn( id)?|hni|nnc|e ?212", r"(network|operator)( code| id)?")
_COUNTRY = (
    r"(country )?(iso|alpha)( ?(3166|alpha|[123]))*( country)?( code)?|country( ?code| ?name)?|code|cc|destination"
)
_DESCRIPTION = r"(.* )?(description|network|operator|carrier|type|destination|product|service|direction)( ?name)?"
_DATE = (
    r"(.* )?(effective|valid|validity|applies|start|starts|starting)( (from|since|on|at|as of))?( ?date)?( ?time)?"
    r"(?<!effective time)(?<!start time)( utc| gmt)?",
    r"(effective|start) time( utc| gmt)?|(date )?from( date)?|date effective",
)
_TIME = r"((effective|start) )?time( utc| gmt)?"

_MONEY = r".*(price|\brate|\bcost|tariff)(s|submit|delivered)?\b.*"  # PRICESUBMIT has no words to tell apart
_NOT_ITS_PRICE = r".*\b(old|prev|previous|change|diff|difference|date|type|status|currency|valid)\b.*"
OTHER_SERVICE = r".*\b(voice|calls?|minutes?|min|mms|whats ?app|rcs|viber|inbound|incoming|receiv\w+|mo|hlr|lookup)\b.*"
_NOT_MONEY = (
    r".*\b(multipl\w+|factor|coefficient|ratio|index|percent\w*|pct|credits?|units|points|weight|discount|markup|margin"
    r"|surcharge|id|code|plan|zone|band|tier|group|class|category|level|cent(re|er)|monthly|month|setup|rental)\b.*"
)
# A rate may be of delivery, of tax or of exchange, so it counts as a price only among these words and a currency.
_WITH_RATE = (
    "rates?|sms|text|messages?|msg|mt|outbound|segment|part|unit|per|in|a2p|new|current|net|our|your|buy(ing)?"
    "|sell(ing)?|standard|wholesale|retail|termination|submit|euros?|dollars|excl?|vat"
)
_ON_DELIVERY = r".*deliver(ed|y)\b.*"
_OTHER_UNIT = r".*\b(cents?|eurocents?|ct|pence|thousand|hundred|10(0| ?0)+|1k)\b.*"
_OTHER_SHEET = OTHER_SERVICE + r"|.*\b(numbers?|verify|insight|sip|old|previous|changes?|history)\b.*"


@dataclass(frozen=True)
class Reading:
    """The operator's options for reading a price file, for what the file itself leaves open."""

    encoding: str = "utf-8"
    decimal_mark: str | None = None
    prefix_column: str | None = None
    price_column: str | None = None
    country_column: str | None = None
    network_column: str | None = None
    sheet: str | None = None
    currency: str | None = None
    day_first: bool | None = None


class Destinations(NamedTuple):
    """The columns of a header that can say where a row is about."""

    prefixes: list[int]
    countries: list[int]
    network: int | None  # MCC and MNC in one
    mcc: int | None
    mnc: int | None

    @property
    def all(self) -> list[int]:
        return [*self.prefixes, *self.countries, *(c for c in (self.network, self.mcc, self.mnc) if c is not None)]


class Header(NamedTuple):
    """A price list's header row, and the columns that matter."""

    sheet: Sheet
    row: Row
    where: Destinations
    price: int
    on_delivery: list[int]  # prices that are charged for a delivered message only
    currency: int | None
    date: int | None
    time: int | None
    aliases: int | None  # further networks at the row's price
    descriptions: list[int]


def first(found: list[int]) -> int | None:
    return found[0] if found else None


def chosen_or(row: Row, chosen: str | None, *patterns: str) -> list[int]:
    return columns(row, *patterns) if chosen is None else columns(row, re.escape(words(chosen)))


def destinations_in(sheet: Sheet, row: Row, reading: Reading) -> Destinations:
    """A column that the operator has named is the only one of any kind."""
    if reading.prefix_column or reading.country_column or reading.network_column:
        prefixes, countries, networks = (
            chosen_or(row, name) for name in (reading.prefix_column, reading.country_column, reading.network_column)
        )
        return Destinations(prefixes=prefixes, countries=countries, network=first(networks), mcc=None, mnc=None)
    below = [other for other in sheet.top if other.line > row.line]

    def holds(column: int, pattern: str) -> bool:
        return any(re.fullmatch(pattern, other.cell(column)) for other in below)

    # A "country code" may be 44 or GB, and a "network" 23410 or a name.
    prefixes = [c for c in columns(row, *_PREFIX) if holds(c, r"\W*\d.*") or not holds(c, "[A-Za-z]{2,3}")]
    networks = columns(row, _NETWORK[0]) or [c for c in columns(row, _NETWORK[1]) if holds(c, r"[2-9]\d\W?\d\W?\d.*")]
    return Destinations(
        prefixes=prefixes,
        countries=[column for column in columns(row, _COUNTRY) if column not in prefixes],
        network=first(networks),
        mcc=first(columns(row, "mcc|mobile country code")),
        mnc=first(columns(row, "mncs?|mobile network code")),
    )


def find_header(sheets: list[Sheet], source: str, reading: Reading) -> Header:
    found = [(sheet, row) for sheet in chosen_sheets(sheets, source, reading) if (row := _header_row(sheet, reading))]
    if not found:
        raise OperatorError(_no_header(chosen_sheets(sheets, source, reading), source, reading))
    if not found[0][0].name:
        return _header(*max(found, key=lambda pair: (pair[1].line, len(pair[1].cells))), reading)
    likely = [pair for pair in found if reading.sheet or not re.fullmatch(_OTHER_SHEET, words(pair[0].name))]
    likely = [pair for pair in likely if "sms" in words(pair[0].name).split()] or likely
    if len(likely) != 1:
        names = " or ".join(repr(sheet.name) for sheet, _ in likely or found)
        raise OperatorError(f"{source}: the prices of outbound SMS could be in the sheet {names}. Choose with --sheet.")
    return _header(*likely[0], reading)


def chosen_sheets(sheets: list[Sheet], source: str, reading: Reading) -> list[Sheet]:
    chosen = [sheet for sheet in sheets if reading.sheet is None or words(sheet.name) == words(reading.sheet)]
    if not chosen:
        names = ", ".join(repr(sheet.name) for sheet in sheets if sheet.name) or "none"
        raise OperatorError(f"{source} has no sheet {reading.sheet!r}. It has {names}.")
    return chosen


def _header_row(sheet: Sheet, reading: Reading) -> Row | None:
    """A title can hold the same words as the header, but it stands further from the first price."""
    header, watched = None, list[int]()
    for row in sheet.top:
        if any(re.match(r"\W*\d", row.cell(column)) for column in watched):
            break
        if money := chosen_or(row, reading.price_column, _MONEY):
            where = destinations_in(sheet, row, reading)
            if where.all and len({*where.all, *money}) > 1:
                header, watched = row, [*where.all, *money]
    return header


def _no_header(sheets: list[Sheet], source: str, reading: Reading) -> str:
    rows = [(sheet, row) for sheet in sheets for row in sheet.top if any(row.cells)]
    if not rows:
        return f"{source}, line 1: the file is empty. It needs the columns prefix and price."
    for sheet, row in rows:
        if len(row.cells) > 1 and (where := destinations_in(sheet, row, reading).all):
            others = [column for column, cell in enumerate(row.cells) if cell and column not in where]
            return _which_price(sheet, row, others)
    named = reading.prefix_column or reading.country_column or reading.network_column
    return (
        f"{source}, line {rows[0][1].line}: no header here or below has the columns "
        f"{named or 'prefix (or country, or MCCMNC)'} and {reading.price_column or 'price'}. Add one, or name the "
        "file's own with --price-column and one of --prefix-column, --country-column and --network-column. "
        "Cells are separated by commas, semicolons, tabs or bars."
    )


def _which_price(sheet: Sheet, row: Row, among: list[int]) -> str:
    names = " or ".join(repr(row.cells[column]) for column in among[:20])
    return (
        f"{sheet.source}, line {row.line}: which column is the price of an SMS? None is surely that. "
        f"{f'If it is {names}, name' if names else 'Add one, or name'} it with --price-column."
    )


def _is_surely_a_price(heading: str) -> bool:
    said = words(heading)
    if "%" in heading or any(re.fullmatch(other, said) for other in (_NOT_ITS_PRICE, OTHER_SERVICE, _NOT_MONEY)):
        return False
    is_plain_rate = all(re.fullmatch(_WITH_RATE, word) for word in set(said.split()) - {currency_in(heading).lower()})
    return bool(re.search("price|cost|tariff", said)) or (is_plain_rate and said != "vat rate")


def _header(sheet: Sheet, row: Row, reading: Reading) -> Header:
    where, at = destinations_in(sheet, row, reading), f"{sheet.source}, line {row.line}"
    money = [c for c in chosen_or(row, reading.price_column, _MONEY) if [c] != where.prefixes]
    prices, on_delivery = money, []
    if reading.price_column is None:
        if other_unit := [c for c in money if re.fullmatch(_OTHER_UNIT, words(row.cells[c]))]:
            money = [column for column in money if column not in other_unit]
        sure = [column for column in money if _is_surely_a_price(row.cells[column])]
        on_delivery = [column for column in sure if re.fullmatch(_ON_DELIVERY, words(row.cells[column]))]
        prices = [column for column in sure if column not in on_delivery] or other_unit[:1]
        prices = [column for column in prices if currency_in(row.cells[column]) == reading.currency] or prices
    if not prices:
        raise OperatorError(_which_price(sheet, row, money))
    for what, found in (("prefix", where.prefixes), ("price", prices)):
        if len(found) > 1:
            names = " or ".join(repr(row.cells[column]) for column in found)
            raise OperatorError(f"{at}: the {what} could be {names}. Choose with --{what}-column.")
    if re.fullmatch(_OTHER_UNIT, words(row.cells[prices[0]])):
        raise OperatorError(
            f"{at}: {row.cells[prices[0]]!r} is in another unit. "
            "Give the price of one segment, in whole units of the currency."
        )
    date = first([column for column in columns(row, *_DATE) if column != prices[0]])
    return Header(
        sheet=sheet,
        row=row,
        where=where,
        price=prices[0],
        on_delivery=on_delivery,
        currency=first(columns(row, "(price |rate )?(currency( code)?|curr?|ccy)")),
        date=date,
        time=first([column for column in columns(row, _TIME) if date not in (None, column)]),
        aliases=first(columns(row, "network alias(es)?")),
        descriptions=[column for column in columns(row, _DESCRIPTION) if column != where.network],
    )
