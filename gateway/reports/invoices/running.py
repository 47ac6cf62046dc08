"""Runs the invoice job on Spark. The job stores a month's figures and writes its files."""

from pathlib import Path

import msgspec

from gateway.database.engine import Database
from gateway.local.spark import INVOICE, Submission, submission
from gateway.model.errors import OperatorError
from gateway.reports.invoices.books import Books, check_order, obstacles_to_closing
from gateway.reports.invoices.files import month_folder
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.stored import closed_months, load_books
from gateway.reports.running import require_platform
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings


class Order(msgspec.Struct, frozen=True, tag=True):
    """What the invoice job is asked for. As JSON, it is the job's one argument."""

    month: Month
    folder: str
    close: bool = False
    accept_missing: bool = False


def new_order(settings: Settings, month: Month, out: Path | None, *, close: bool, accept_missing: bool) -> Order:
    """Raises OperatorError for what can be refused without starting Spark."""
    require_platform(settings)
    if month.start_ms > wall_ms():
        raise OperatorError(f"{month} has not begun.")
    if close and str(month) not in (closed := closed_months(Database(settings.database))):
        check_order(month, closed, wall_ms())
    folder = month_folder(settings, month, out)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return Order(month=month, folder=str(folder), close=close, accept_missing=accept_missing)


def invoice_submission(settings: Settings, order: Order) -> Submission:
    """The job succeeds even if it must leave the month a draft. `require_done` says so afterwards."""
    return submission(settings, INVOICE, [msgspec.json.encode(order).decode()])


def stored_books(settings: Settings, month: Month) -> Books:
    if (books := load_books(Database(settings.database), month)) is None:
        raise OperatorError(f"Nothing is stored for {month}. Run `heliograph invoice make {month}`.")
    return books


def require_done(books: Books, *, close: bool, accept_missing: bool) -> None:
    """Raises OperatorError if a month that was to be closed is not, or if a draft lacks something."""
    if books.summary.closed:
        return
    if close:
        reasons = obstacles_to_closing(books, accept_missing=accept_missing)
        raise OperatorError("\n".join([f"{books.summary.month} was not closed, and is stored as a draft.", *reasons]))
    if books.missing:
        raise OperatorError(f"The draft of {books.summary.month} is incomplete.")
