"""Turns an account's entries into its statement and its record of messages, and finds what is missing. No Spark."""

import csv
import io
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct

from gateway.model.money import format_amount
from gateway.model.numbers import country_of, digits_of
from gateway.reports.country_names import name_of_country
from gateway.reports.export import csv_cell
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.statements import AccountId, Line, Section, Standing, Statement
from gateway.runtime.clock import iso_time

MAX_TOP_UPS = 1000  # that a statement lists one by one
MAX_PROBLEMS = 10  # that a statement names
_ROWS_A_CHUNK = 200
_COLUMNS = (
    "entry", "time", "kind", "message_id", "accepted_at", "destination", "country", "segments", "amount", "balance",
    "currency", "detail",
)  # fmt: skip
_ORDER = ("top-up", "charge", "refund", "missing")


class EntryRow(Struct, gc=False):
    """An archived entry of an account."""

    customer: str
    generation: int
    number: int
    kind: Any
    at: int
    amount: int
    balance: int
    currency: str
    id: str
    accepted_at: int
    destination: str
    segments: int
    detail: str


class Bounds(NamedTuple):
    """Where an account's month begins and ends."""

    opening: Standing
    last: int  # the highest number that was found within the month
    # The state before the next entry, by that entry or by the ledger. It shows whether the last ones are missing.
    closing: Standing | None = None


class Itemiser:
    """Builds one statement. It holds the lines, and never the entries."""

    def __init__(self, month: Month, account: AccountId, bounds: Bounds) -> None:
        self._account, self._bounds, self._start_ms = account, bounds, month.start_ms
        self._number = bounds.opening.number
        self._sections = {
            currency: Section(currency=currency, opening=balance, closing=balance)
            for currency, balance in bounds.opening.balances.items()
        }
        self._lines: dict[tuple[object, ...], Line] = {}  # by their section's identity, and what their entries share
        self._top_ups = 0
        self._problems: list[str] = []
        self._problem_count = 0

    def read(self, entries: Iterable[EntryRow]) -> Iterator[str]:
        """Yields the record of messages as pieces of CSV. `entries` are in the order of their numbers."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(_COLUMNS)
        for count, entry in enumerate(self._once_each(entries), 1):
            digits = digits_of(entry.destination)
            country = (digits and country_of(digits)) or ""
            self._add(entry, country)
            writer.writerow(_record(entry, country))
            if not count % _ROWS_A_CHUNK:
                yield text.getvalue()
                text.seek(0)
                text.truncate()
        yield text.getvalue()

    def statement(self) -> Statement:
        """Call it once, after any `read`."""
        closing = self._bounds.closing
        if closing is not None and closing.number >= self._number:
            had_gap = self._skip_to(closing.number)
            for currency, balance in closing.balances.items():
                self._settle(self._section(currency), balance, had_gap)
        for section in self._sections.values():
            section.lines.sort(key=_place_of)
        unnamed = self._problem_count - len(self._problems)
        return Statement(
            customer=self._account.customer,
            generation=self._account.generation,
            after=self._bounds.opening.number,
            last=self._number,
            sections=[self._sections[currency] for currency in sorted(self._sections)],
            problems=self._problems + [f"there are {unnamed:,} more such problems"] * (unnamed > 0),
        )

    def _once_each(self, entries: Iterable[EntryRow]) -> Iterator[EntryRow]:
        """A crash repeats entries. Addresses are not compared, as only one copy may have been erased."""
        previous = None
        for entry in entries:
            if entry.number <= self._bounds.opening.number:
                self._note(f"entry {entry.number} is of this month, but an earlier statement has that number")
            elif previous is None or entry.number != previous.number:
                previous = entry
                yield entry
            elif (entry.id, entry.amount, entry.balance) != (previous.id, previous.amount, previous.balance):
                self._note(f"two different entries have the number {entry.number}")

    def _add(self, entry: EntryRow, country: str) -> None:
        section = self._sections.get(entry.currency) or self._section(entry.currency)
        had_gap = entry.number != self._number + 1 and self._skip_to(entry.number - 1)
        if section.closing + entry.amount != entry.balance:
            self._settle(section, entry.balance - entry.amount, had_gap)
        self._number, section.closing = entry.number, entry.balance

        belongs_at = entry.accepted_at or entry.at
        adjusts = str(Month.of(belongs_at)) if belongs_at < self._start_ms else ""
        if entry.kind == "top-up":
            self._top_ups += 1
            if self._top_ups <= MAX_TOP_UPS:
                line = Line(kind="top-up", amount=entry.amount, adjusts=adjusts, at=entry.at, detail=entry.detail)
                section.lines.append(line)
                return
            line = self._line(section, "top-up", adjusts)
        else:
            price = abs(entry.amount) // max(entry.segments, 1)
            line = self._line(section, entry.kind, adjusts, country, price, entry.detail)
            line.messages += 1
            line.segments += entry.segments
        line.amount += entry.amount

    def _line(
        self, section: Section, kind: Any, adjusts: str = "", country: str = "", price: int = 0, detail: str = ""
    ) -> Line:
        key = id(section), kind, adjusts, country, price, detail
        if (line := self._lines.get(key)) is None:
            line = self._lines[key] = Line(kind=kind, adjusts=adjusts, country=country, price=price, detail=detail)
            section.lines.append(line)
        return line

    def _section(self, currency: str) -> Section:
        """As in the ledger, money that named no currency takes the first name that it meets."""
        if currency not in self._sections:
            section = self._sections.pop("", None) or Section(currency=currency, opening=0, closing=0)
            section.currency, self._sections[currency] = currency, section
        return self._sections[currency]

    def _skip_to(self, number: int) -> bool:
        """Whether any entries up to this one are missing."""
        first, self._number = self._number + 1, number
        if first <= number:
            self._note(f"entry {first} is missing" if first == number else f"entries {first} to {number} are missing")
        return first <= number

    def _settle(self, section: Section, balance: int, had_gap: bool) -> None:
        """Takes the ledger's word for the balance. What the entries do not explain gets a line, so the lines add up."""
        if difference := balance - section.closing:
            self._line(section, "missing").amount += difference
            section.closing = balance
            if not had_gap:
                self._note(
                    f"after entry {self._number} the balance differs by {format_amount(difference)} from the sum"
                )

    def _note(self, problem: str) -> None:
        self._problem_count += 1
        if len(self._problems) < MAX_PROBLEMS:
            self._problems.append(problem)


def _place_of(line: Line) -> tuple[str, int, str, int]:
    return line.adjusts, _ORDER.index(line.kind), line.country and name_of_country(line.country), line.price


@lru_cache(maxsize=1024)
def _second(at_s: int) -> str:
    return iso_time(at_s * 1000)[:-4]


def _time(at_ms: int) -> str:
    return f"{_second(at_ms // 1000)}{at_ms % 1000:03}Z"


def _record(entry: EntryRow, country: str) -> tuple[object, ...]:
    return (
        entry.number,
        _time(entry.at),
        entry.kind,
        csv_cell(entry.id),
        _time(entry.accepted_at) if entry.id else "",
        csv_cell(entry.destination),
        country,
        entry.segments or "",
        format_amount(entry.amount),
        format_amount(entry.balance),
        entry.currency,
        entry.detail and csv_cell(entry.detail),
    )
