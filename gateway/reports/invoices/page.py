"""A statement as one printable HTML page, which loads nothing and runs nothing."""

from collections.abc import Callable
from decimal import Decimal
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import jinja2

from gateway.model.money import format_amount
from gateway.reports.figures import day_of
from gateway.reports.invoices.books import Summary
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.statements import Line, Section, Statement
from gateway.reports.invoices.wording import describe

_TITLES = {"top-up": "Top-ups", "charge": "Messages", "refund": "Refunds", "missing": "Not itemised"}


class _Group(NamedTuple):
    """One table of the page. Its last row is its total."""

    title: str
    has_messages: bool
    rows: list[list[str]]


class _Shown(NamedTuple):
    """A section as the template takes it."""

    currency: str
    summary: list[tuple[str, str]]
    groups: list[_Group]


def statement_page(statement: Statement, summary: Summary, issuer: str) -> str:
    month = Month.parse(summary.month)
    return _template().render(
        statement=statement,
        sections=[_shown(section) for section in statement.sections],
        month=summary.month,
        period=f"{month.first_day:%B %Y}",
        last_day=month.last_day.day,
        closed=summary.closed,
        as_of=day_of(summary.as_of),
        issuer=issuer,
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(files(__package__).joinpath("statement.html").read_text("utf-8"))


def _shown(section: Section) -> _Shown:
    # The same number of decimals throughout, so that the points line up.
    amounts = (section.opening, *(amount for line in section.lines for amount in (line.amount, line.price)))
    decimals = max(len(format_amount(amount).partition(".")[2]) for amount in amounts)

    def money(units: int) -> str:
        return f"{Decimal(format_amount(units)):,.{decimals}f}".replace("-", "−")

    titled: dict[str, list[Line]] = {}
    for line in section.lines:
        title = f"Adjustments for {Month.parse(line.adjusts).first_day:%B %Y}" if line.adjusts else _TITLES[line.kind]
        titled.setdefault(title, []).append(line)
    groups = [_group(title, lines, money) for title, lines in titled.items()]
    summary = [
        ("Opening balance", money(section.opening)),
        *((group.title, group.rows[-1][-1]) for group in groups),
        ("Closing balance", money(section.closing)),
    ]
    return _Shown(currency=section.currency, summary=summary, groups=groups)


def _group(title: str, lines: list[Line], money: Callable[[int], str]) -> _Group:
    has_messages = any(line.messages for line in lines)

    def counts(line: Line) -> list[str]:
        return [f"{line.messages:,}", f"{line.segments:,}", money(line.price)] if line.messages else [""] * 3

    rows = [[describe(line), *counts(line) * has_messages, money(line.amount)] for line in lines]
    total = ["Total", *[""] * 3 * has_messages, money(sum(line.amount for line in lines))]
    if has_messages and len({line.kind for line in lines}) == 1:
        total[1:3] = f"{sum(line.messages for line in lines):,}", f"{sum(line.segments for line in lines):,}"
    return _Group(title=title, has_messages=has_messages, rows=[*rows, total])
