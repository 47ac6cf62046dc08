"""Invoiced months in the database. A draft replaces the one before it, and a closed month is never written again."""

import msgspec
import sqlalchemy as sa

from gateway.database.engine import Database
from gateway.database.schema import invoice_months, invoice_statements
from gateway.model.errors import OperatorError
from gateway.reports.invoices.books import Books, Summary
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.statements import AccountId, Statement

_SAVE_LOCK = 0x494E564F4943


def closed_months(database: Database) -> list[str]:
    """In order."""
    with database.transaction() as connection:
        return _closed(connection)


def _closed(connection: sa.Connection) -> list[str]:
    return sorted(connection.scalars(sa.select(invoice_months.c.month).where(invoice_months.c.closed)))


def save_books(database: Database, books: Books, closed_before: list[str]) -> None:
    """All or nothing. `closed_before` is what `closed_months` said when work on these figures began."""
    summary, month = books.summary, books.summary.month
    with database.transaction(write=True) as connection:
        if not database.is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SAVE_LOCK)))
        closed = _closed(connection)
        if closed != closed_before or month in closed:
            raise OperatorError(f"Another run has closed {closed[-1]}, so this one stored nothing. Run it again.")
        for table in (invoice_months, invoice_statements):
            connection.execute(table.delete().filter_by(month=month))
        figures = msgspec.to_builtins(summary, str_keys=True)
        connection.execute(invoice_months.insert().values(month=month, closed=summary.closed, figures=figures))
        rows = [
            {
                "month": month,
                "customer": one.customer,
                "generation": one.generation,
                "figures": msgspec.to_builtins(one),
            }
            for one in books.statements
        ]
        if rows:
            connection.execute(invoice_statements.insert(), rows)


def latest_summaries(database: Database, most: int) -> list[Summary]:
    """Of the newest months that are stored, the newest first."""
    query = sa.select(invoice_months.c.figures).order_by(invoice_months.c.month.desc()).limit(most)
    with database.transaction() as connection:
        return [msgspec.convert(figures, Summary, str_keys=True) for figures in connection.scalars(query)]


def summary_of(database: Database, month: Month) -> Summary | None:
    with database.transaction() as connection:
        figures = connection.scalar(sa.select(invoice_months.c.figures).filter_by(month=str(month)))
    return None if figures is None else msgspec.convert(figures, Summary, str_keys=True)


def statements_of(database: Database, account: AccountId) -> dict[str, tuple[Statement, bool]]:
    """By month, the newest first: each statement that has something to tell, and whether its month is closed."""
    months, statements = invoice_months.c, invoice_statements.c
    query = (
        sa.select(months.month, months.closed, statements.figures)
        .join_from(invoice_months, invoice_statements, months.month == statements.month)
        .where(statements.customer == account.customer, statements.generation == account.generation)
        .order_by(months.month.desc())
    )
    with database.transaction() as connection:
        rows = [(month, closed, msgspec.convert(one, Statement)) for month, closed, one in connection.execute(query)]
    return {month: (statement, closed) for month, closed, statement in rows if not statement.is_idle}


def load_books(database: Database, month: Month) -> Books | None:
    with database.transaction() as connection:
        if not database.is_sqlite:  # both tables as of one moment
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        figures = connection.scalar(sa.select(invoice_months.c.figures).filter_by(month=str(month)))
        if figures is None:
            return None
        stored = connection.scalars(sa.select(invoice_statements.c.figures).filter_by(month=str(month)))
        statements = sorted((msgspec.convert(one, Statement) for one in stored), key=lambda one: one.account)
    return Books(summary=msgspec.convert(figures, Summary, str_keys=True), statements=statements)
