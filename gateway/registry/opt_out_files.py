"""Reads lists of numbers as people keep them, and writes an opt-out list as CSV. No I/O, no clock."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Final, NamedTuple, cast, get_args

import phonenumbers

from gateway.model.errors import OperatorError
from gateway.model.numbers import MAX_TYPED, BadNumber, from_national, normalise
from gateway.model.opt_outs import Listed, OptOut, Origin, shown
from gateway.model.price_keys import read_time
from gateway.runtime.clock import iso_time
from gateway.runtime.sheets import Row, Sheet, columns, words

CSV_HEADER: Final = "number,since,origin\n"

_NUMBER_HEADINGS = (
    r"(.* )?(msisdns?|e ?164|(tele|cell|mobile)?phones?|phonenumber|mobiles?|cell|tel|gsm|handset|t[eé]l[eé]\w+)( .*)?",
    r"(opted out |opt out |sms )?(numbers?|to|recipients?|destinations?|contacts?|n[uú]m[eé]ro|nummer)",
)
_COUNTRY_HEADING = r"(country|calling|dial(ling|ing)?) (code|prefix)|country|iso"
_SINCE_HEADING = r"since|(opted|opt) out( at| on| date)?|date"
_DATE = re.compile(r"\b(\d{4}([-./])\d\d?\2\d\d?|\d\d?([-./])\d\d?\3\d{4})([ T]\d\d?:\d\d.*|(?![-./\d]))")
_TOTAL = re.compile(r"(grand |sub ?)?totals?:?|sum", re.IGNORECASE)
# What a spreadsheet makes of a number that it takes for a figure.
_WITH_EXPONENT = re.compile(r"([0-9])(?:[.,]([0-9]+))?[eE]\+?([0-9]{1,2})")
_FIGURE = re.compile(r"(\+?[0-9]{7,})[.,]0{1,2}|([0-9]{1,3}(?:,[0-9]{3}){2,})(?:\.00?)?")
_NATIONAL_DIGITS = 10  # bare digits that are no longer are more often a national number than a whole one


class Reading(NamedTuple):
    """What the caller knows of a file."""

    now_ms: int
    most: int  # numbers
    country: str | None = None  # of those in national form
    column: str | None = None  # a heading, or a place counted from 1
    sheet: str | None = None
    origin: Origin = "operator"  # only the operator's files may name another
    how_to_choose: str = "Choose one with --column."


@dataclass
class NumberFile:
    """The numbers of one file, and the rows that gave none."""

    column: str
    entries: dict[str, OptOut] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)  # each names its line and the cause
    passed_over: list[int] = field(default_factory=list)  # the lines of rows that have text and no number
    undated: int = 0  # numbers whose date could not be read


class _Layout(NamedTuple):
    """Where a sheet has its numbers."""

    sheet: Sheet
    header: Row  # without cells, if there is none
    choices: list[int]  # the columns that may hold them
    score: tuple[int, int]  # the highest is the right separator


def read_number(typed: str, country: str | None) -> str:
    """International digits. Raises BadNumber.

    It is stricter than a message's recipient: a number that is misread here is not noticed, and gets messages.
    """
    if len(typed) > MAX_TYPED:
        raise BadNumber(f"it is longer than {MAX_TYPED} characters")
    if not typed.isdecimal():
        if figure := _WITH_EXPONENT.fullmatch(typed):
            typed = figure[1] + (figure[2] or "")
            if len(typed) != int(figure[3]) + 1:
                raise BadNumber("a spreadsheet has rounded it; format the column as text, and export the list again")
        elif figure := _FIGURE.fullmatch(typed):
            typed = figure[1] or figure[2].replace(",", "")
    is_bare = typed.isascii() and typed.isdecimal() and not typed.startswith("00")
    if country and is_bare and (found := from_national(typed, country, surely_national=False)):
        return found
    digits = normalise(typed, country)
    is_marked = "+" in typed or typed.startswith("00")
    if not (country or is_marked or _is_whole(digits[:7].ljust(len(digits), "5"))):
        raise BadNumber("it looks national, so its country is unknown; add the country code, as in +44")
    return digits


@lru_cache(maxsize=50_000)
def _is_whole(digits: str) -> bool:
    try:
        number = phonenumbers.parse("+" + digits)
    except phonenumbers.NumberParseException:
        return False
    if len(digits) <= _NATIONAL_DIGITS:
        return phonenumbers.is_valid_number(number)
    return phonenumbers.is_possible_number(number)


def read_numbers(sheets: Sequence[Sheet], reading: Reading) -> NumberFile:
    """Raises OperatorError if it cannot tell where the numbers are, or if they are too many."""
    layout = _choose_layout(sheets, reading)
    header, column = layout.header, layout.choices[0]
    country_at, since_at, origin_at = (
        next(iter(columns(header, pattern)), None) for pattern in (_COUNTRY_HEADING, _SINCE_HEADING, "origin")
    )
    found, usual = NumberFile(column=_name_of(header, column)), OptOut(at=reading.now_ms, origin=reading.origin)
    for row in layout.sheet.rows():
        if row.line <= header.line or not any(row.cells):
            continue
        if _is_note(cell := row.cell(column)) or (column and _TOTAL.fullmatch(row.cells[0])):
            found.passed_over.append(row.line)
            continue
        try:
            number = read_number(cell, _country_in(row.cell(country_at)) or reading.country)
        except BadNumber as error:
            found.unreadable.append(f"line {row.line}: {cell[:MAX_TYPED]!r}: {error}")
        else:
            entry = _entry(usual, row.cell(since_at), row.cell(origin_at))
            found.undated += entry is None
            found.entries.setdefault(number, entry or usual)
        if len(found.entries) + len(found.unreadable) > reading.most:
            raise OperatorError(f"{layout.sheet.source} has more than {reading.most:,} numbers.")
    return found


def _entry(usual: OptOut, since: str, origin: str) -> OptOut | None:
    """None if the date is not in ISO 8601. Other spellings are ambiguous, and the number matters more."""
    if not since:
        return usual
    with suppress(ValueError, OverflowError):
        is_kept = usual.origin == "operator" and origin.lower() in get_args(Origin)
        return OptOut(
            at=min(read_time(since), usual.at), origin=cast(Origin, origin.lower()) if is_kept else usual.origin
        )
    return None


@lru_cache(maxsize=1000)
def _country_in(cell: str) -> str | None:
    """From a calling code or two letters."""
    code = re.fullmatch(r"(?:\+|00)?([0-9]{1,3})", cell)
    region = phonenumbers.region_code_for_country_code(int(code[1])) if code else cell.upper()
    return region if region in phonenumbers.SUPPORTED_REGIONS else None


def _is_note(cell: str) -> bool:
    """Such as a repeated heading or "Total: 12". A cell of a few digits alone is a wrong number, and no note."""
    if cell.lstrip("+").isdecimal():
        return False
    digits = sum(map(str.isdecimal, _DATE.sub("", cell[:200])))
    return not digits or (digits < 7 and sum(map(str.isalpha, cell[:200])) > 2)


def _resembles_a_number(cell: str) -> bool:
    if len(cell) > MAX_TYPED or _DATE.fullmatch(cell):
        return False
    digits, letters = sum(map(str.isdecimal, cell)), sum(map(str.isalpha, cell))
    return (digits >= 7 and letters <= 2) or bool(_WITH_EXPONENT.fullmatch(cell))


def _choose_layout(sheets: Sequence[Sheet], reading: Reading) -> _Layout:
    source = sheets[0].source.partition(", sheet ")[0] if sheets else "The workbook"
    if reading.sheet and not (sheets := [one for one in sheets if one.name.casefold() == reading.sheet.casefold()]):
        raise OperatorError(f"{source} has no sheet {reading.sheet!r}.")
    layouts = [layout for sheet in sheets if (layout := _layout_of(sheet, reading.column))]
    if not layouts:
        wanted = f"the heading {reading.column!r}" if reading.column else "phone numbers"
        raise OperatorError(f"{source} has no column with {wanted}.")
    if len(filled := [one.sheet.name for one in layouts if one.sheet.name and one.score[0]]) > 1:
        raise OperatorError(f"{source} has numbers in the sheets {', '.join(filled)}. Choose one with --sheet.")
    layout = max(layouts, key=lambda one: one.score)
    if len(layout.choices) > 1:
        names = " or ".join(_name_of(layout.header, column) for column in layout.choices[:5])
        raise OperatorError(f"{layout.sheet.source}: the numbers could be in column {names}. {reading.how_to_choose}")
    return layout


def _layout_of(sheet: Sheet, asked: str | None) -> _Layout | None:
    rows = [row for row in sheet.top if any(row.cells)]
    counts = Counter(at for row in rows for at, cell in enumerate(row.cells) if _resembles_a_number(cell))
    header, choices = Row(0, []), sorted(counts)
    is_place = asked is not None and asked.isdecimal() and int(asked) > 0
    patterns = (re.escape(words(asked)),) if asked and not is_place else _NUMBER_HEADINGS
    # A title can resemble a heading, so the header is the one that is nearest above the numbers.
    for row, below in pairwise([*rows, Row(0, [])]):
        named = [at for at in columns(row, *patterns) if not _resembles_a_number(row.cells[at])]
        if filled := [at for at in named if counts[at] or not counts]:
            header, choices = row, filled
            if any(_resembles_a_number(below.cell(at)) for at in filled):
                break
        elif header.cells and any(_resembles_a_number(row.cell(at)) for at in choices):
            break
    if asked and is_place:
        choices = [int(asked) - 1]
    elif asked and not header.cells:
        return None
    if not choices:
        return None
    # A heading far down is one that a page break repeats, and the numbers above it count too.
    if any(row.line < header.line and _resembles_a_number(row.cell(choices[0])) for row in rows):
        header = Row(0, [])
    width = max((len(row.cells) for row in rows if _resembles_a_number(row.cell(choices[0]))), default=0)
    return _Layout(sheet=sheet, header=header, choices=choices, score=(max(counts[at] for at in choices), width))


def _name_of(header: Row, column: int) -> str:
    return repr(header.cell(column)[:80]) if header.cell(column) else str(column + 1)


def csv_lines(listed: Iterable[Listed]) -> Iterator[str]:
    """The rows below `CSV_HEADER`. Importing them gives the same list."""
    return (f"{shown(one.number)},{since_text(one.at_ms)},{one.origin}\n" for one in listed)


@lru_cache(maxsize=16)  # the numbers of one import share their time
def since_text(at_ms: int) -> str:
    return iso_time(at_ms)[:-5] + "Z"
