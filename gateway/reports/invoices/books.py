"""A month's statements and margin together, and the rules for closing it. No I/O, no clock."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct, field

from gateway.model.errors import OperatorError
from gateway.reports.invoices.margin import MarginRow
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.statements import Statement

_SHOWN = 20  # problems in one error


class Summary(Struct, tag="invoice-month/1"):
    """All that is stored for a month beside its statements."""

    month: str
    closed: bool
    as_of: int
    margin: list[MarginRow]
    rates: dict[str, Decimal] = field(default_factory=dict)  # as stated at the month's end; see `Rates.stated`
    gaps: list[str] = field(default_factory=list)  # what could not be read from the archive or Kafka
    # By partition of message-events, the next offset and the time of the record before it. Later submits are late.
    events_read: dict[int, tuple[int, int]] = field(default_factory=dict)


class Books(NamedTuple):
    """One month's figures, as a draft or closed."""

    summary: Summary
    statements: list[Statement]

    @property
    def missing(self) -> list[str]:
        """What the figures should hold, and do not."""
        return [*self.summary.gaps, *(f"{s.account}: {what}." for s in self.statements for what in s.problems)]

    @property
    def unconverted(self) -> str:
        """Says which rates the margin lacks, if any."""
        names = sorted({row.currency or "no currency" for row in self.summary.margin if row.unconverted_segments})
        return f"No stated rate links {' and '.join(names)}. Add one under exchange_rates." if names else ""

    @property
    def warnings(self) -> list[str]:
        unpriced = sum(row.unpriced_segments for row in self.summary.margin)
        no_cost = f"The cost leaves out {unpriced:,} segments, for which their provider had no price." * (unpriced > 0)
        return [*self.missing, *filter(None, (self.unconverted, no_cost))]


def check_order(month: Month, closed: Sequence[str], now_ms: int) -> None:
    """Raises OperatorError unless this month may be closed next. `closed` are the closed months, in order."""
    if now_ms < month.end_ms:
        raise OperatorError(f"{month} has not ended in UTC, so it cannot be closed yet.")
    if closed and closed[-1] >= str(month):
        raise OperatorError(f"{closed[-1]} is closed already, so {month} cannot be closed now.")
    if closed and closed[-1] != str(month.previous):
        raise OperatorError(f"Months close in order. Close {Month.of(Month.parse(closed[-1]).end_ms)} first.")


def obstacles_to_closing(books: Books, *, accept_missing: bool) -> list[str]:
    """The sentences that say why the month must stay a draft."""
    found = [books.unconverted] if books.unconverted else []
    if (missing := books.missing) and not accept_missing:
        more = [f"... and {len(missing) - _SHOWN:,} more."] * (len(missing) > _SHOWN)
        way_out = "Restore what is missing. If it is lost for good, close with --accept-missing."
        found += [*missing[:_SHOWN], *more, way_out]
    return found
