"""The period of an invoice. No I/O, no clock."""

import re
from datetime import date, timedelta
from typing import NamedTuple

from gateway.model.errors import OperatorError
from gateway.reports.figures import day_of, start_of


class Month(NamedTuple):
    """A calendar month in UTC. Its text, as in 2026-03, sorts as it does."""

    year: int
    number: int

    @staticmethod
    def of(at_ms: int) -> "Month":
        day = day_of(at_ms)
        return Month(day.year, day.month)

    @staticmethod
    def parse(text: str) -> "Month":
        found = re.fullmatch(r"(2[0-9]{3})[-/](0?[1-9]|1[0-2])", text.strip())
        if found is None:
            raise OperatorError(f"{text[:40]!r} is not a month. Write it as YYYY-MM, such as 2026-03.")
        return Month(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.year}-{self.number:02}"

    @property
    def first_day(self) -> date:
        return date(self.year, self.number, 1)

    @property
    def last_day(self) -> date:
        return date(self.year + self.number // 12, self.number % 12 + 1, 1) - timedelta(days=1)

    @property
    def start_ms(self) -> int:
        return start_of(self.first_day)

    @property
    def end_ms(self) -> int:
        """Not included."""
        return start_of(self.last_day + timedelta(days=1))

    @property
    def previous(self) -> "Month":
        return Month.of(self.start_ms - 1)
