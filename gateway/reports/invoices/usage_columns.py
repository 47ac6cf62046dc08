"""Finds the header of a provider's usage file, and which column holds what. No I/O."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gateway.model.errors import OperatorError
from gateway.runtime.sheets import Row, Sheet, columns, words

_MONEY = r"( in)?( [a-z]{3})?"  # a heading may end in its currency
_SMS = r"(sms |messages? |msg )?"
# What a column can hold, and the patterns for its heading's words. The first that fits any heading decides.
HEADINGS = {
    "id": (r"(message|msg|sms) ?(id|sid|uuid)", r"sid|uuid", r"id"),
    "to": (r"(to|destination|dest|recipient|phone|mobile)( (number|address|addr|msisdn))?|msisdn|dst", r"number"),
    "country": (
        r"(country )?iso( ?2| ?3| code| country)?",
        r"(destination |to )?country( name)?",
        r"country code|cc|dial code",
    ),
    "network": (r"mcc ?mnc|network( code)?|mcc",),
    "segments": (
        rf"((num|number of|no of|total|billed|billable) ?)?{_SMS}(segment|part|unit)s?( count)?",
        r"((number of|total|billed|billable) )?(sms|messages?) ?count|count|quantity|qty|volume",
        r"((number of|total|billed|billable) )?(sms|messages)( sent| submitted)?|submitted",
    ),
    "cost": (rf"total (price|cost|amount|charges?){_MONEY}", rf"(net )?(amount|cost|charges?|charged){_MONEY}"),
    "price": (rf"(unit (price|cost)|rate|(price|cost|rate) (per )?(sms|message|msg|segment|part)){_MONEY}",),
    "currency": (r"currency( code)?|curr|ccy|price unit",),
    "date": (
        r"(date|time) (sent|submitted)|(sent|send|submit|submitted)( at| on| date| time)+( utc)?",
        r"(date|day|timestamp|date ?time)( utc)?",
        r"(date )?(received|created)( at| on| date)?|(message )?time( utc)?|month|period",
    ),
    "direction": (r"direction",),
}
_PLAIN_PRICE = rf"price(?! unit){_MONEY}"
_PLAIN_TOTAL = rf"total(?! sms){_MONEY}"


class Layout(NamedTuple):
    """A sheet's header, and the index of each column that was found, by its key in HEADINGS."""

    sheet: Sheet
    header: Row
    found: dict[str, int]

    @property
    def lists_messages(self) -> bool:
        """Whether a row is one message or segment, rather than a total."""
        return "id" in self.found or "segments" not in self.found

    def cell(self, row: Row, name: str) -> str:
        return row.cell(self.found.get(name))


def find_layout(sheets: Sequence[Sheet], chosen: Mapping[str, str]) -> Layout:
    """`chosen` has the headings that the operator has named; an empty one says that there is no such column."""
    candidates = []
    for sheet in sheets:
        for row in sheet.top:
            found = {name: some for name in HEADINGS if (some := _columns(row, name, chosen))}
            has_chosen = all(name in found for name, heading in chosen.items() if heading)
            size = len(found) + bool(columns(row, _PLAIN_PRICE, _PLAIN_TOTAL))
            if has_chosen and size > 1 and found.keys() & {"id", "to", "segments"}:
                candidates.append((size, sheet, row, found))
    if not candidates:
        wanted = "".join(f", and the column {heading!r}" for heading in chosen.values() if heading)
        raise OperatorError(
            f"{sheets[0].source if sheets else 'The file'}: no header has a message's id or recipient, or a count of "
            f"segments, beside a cost, country or date{wanted}. Name the file's own, as in --column segments=Units."
        )
    _, sheet, header, found = max(candidates, key=lambda candidate: candidate[0])
    where = f"{sheet.source}, line {header.line}"
    if others := [s.name for size, s, row, _ in candidates if s.name != sheet.name and row.cells == header.cells]:
        raise OperatorError(f"{where}: the sheet {others[0]!r} has the same header. Save each sheet as a file.")
    for name, some in found.items():
        if len(some) > 1 and name not in ("country", "network"):
            names = " or ".join(repr(header.cells[column]) for column in some)
            raise OperatorError(f"{where}: the {name} could be {names}. Choose with --column {name}=HEADING.")
    layout = Layout(sheet=sheet, header=header, found={name: some[0] for name, some in found.items()})
    if "cost" not in found and not chosen.keys() & {"cost", "price"}:
        _find_plain_amount(layout, where)
    return layout


def _columns(row: Row, name: str, chosen: Mapping[str, str]) -> list[int]:
    if name in chosen:
        return columns(row, re.escape(words(chosen[name]))) if chosen[name] else []
    if name == "cost" and chosen.get("price"):
        return []
    taken = {words(heading) for heading in chosen.values()}
    return [column for column in columns(row, *HEADINGS[name]) if words(row.cells[column]) not in taken]


def _find_plain_amount(layout: Layout, where: str) -> None:
    """A column that is headed only "price" or "total" is the row's cost where it can be nothing else."""
    price, total = (
        [column for column in columns(layout.header, pattern) if column not in layout.found.values()]
        for pattern in (_PLAIN_PRICE, _PLAIN_TOTAL)
    )
    if len(total) == 1 and ("segments" in layout.found or layout.lists_messages):
        layout.found["cost"] = total[0]
    elif len(price) == 1 and layout.lists_messages:
        layout.found["cost"] = price[0]
    elif price and "price" not in layout.found:
        heading = layout.header.cells[price[0]]
        raise OperatorError(
            f"{where}: {heading!r} could be the price of a segment or the cost of the row. "
            f"Say which, with --column 'price={heading}' or --column 'cost={heading}'."
        )
