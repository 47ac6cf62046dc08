"""Reports in the database: the latest for each day. Any span is added up from its days."""

from collections.abc import Sequence
from datetime import date

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from gateway.database.engine import Database
from gateway.database.schema import report_days, report_usage
from gateway.reports.figures import Day, Report, Usage, summarise

_SAVE_LOCK = 0x5245504F5254


def save_days(database: Database, days: Sequence[Day]) -> None:
    """All or none. A day that a run with later knowledge has stored stays as it is."""
    with database.transaction(write=True) as connection:
        if not database.is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SAVE_LOCK)))
        known = {row.day: row.as_of for row in connection.execute(sa.select(report_days.c.day, report_days.c.as_of))}
        for day in days:
            if known.get(day.day, 0) > day.as_of:
                continue
            for table in (report_days, report_usage):
                connection.execute(table.delete().filter_by(day=day.day))
            # The table has one row for a provider and country. If a currency changed, the figures keep the other row.
            currencies = {row.provider: row.currency for row in day.usage}
            others = [row for row in day.usage if row.currency != currencies[row.provider]]
            rest = replace(day, usage=others, currencies={p: c for p, c in currencies.items() if c})
            figures = msgspec.to_builtins(rest, str_keys=True)
            connection.execute(report_days.insert().values(day=day.day, as_of=day.as_of, figures=figures))
            if rows := [_usage_row(day.day, row) for row in day.usage if row.currency == currencies[row.provider]]:
                connection.execute(report_usage.insert(), rows)


def _usage_row(day: date, usage: Usage) -> dict[str, object]:
    row = msgspec.structs.asdict(usage) | {"day": day, "cost": f"{usage.cost:f}"}
    del row["currency"]
    return row


def stored_report(database: Database, first_day: date, last_day: date) -> Report:
    """The sum of those days of the span, both ends included, that have been reported on."""
    return summarise(first_day, last_day, load_days(database, first_day, last_day))


def daily_reports(database: Database, first_day: date, last_day: date) -> list[Report]:
    """One report for each day of the span that has been reported on, oldest first."""
    return [summarise(day.day, day.day, [day]) for day in load_days(database, first_day, last_day)]


def load_days(database: Database, first_day: date, last_day: date) -> list[Day]:
    with database.transaction() as connection:
        if not database.is_sqlite:  # both tables as of one moment
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        stored = connection.execute(
            sa.select(report_days).where(report_days.c.day.between(first_day, last_day)).order_by(report_days.c.day)
        )
        days = {row.day: msgspec.convert(row.figures, Day, str_keys=True) for row in stored}
        for row in connection.execute(sa.select(report_usage).where(report_usage.c.day.between(first_day, last_day))):
            fields = {str(name): value for name, value in row._mapping.items()}
            fields["currency"] = days[row.day].currencies.get(row.provider, "")
            days[row.day].usage.append(msgspec.convert(fields, Usage))
    return list(days.values())
