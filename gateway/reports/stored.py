"""Reports in the database: the latest for each day. Any span is added up from its days."""

from collections.abc import Sequence
from datetime import date

import msgspec
import sqlalchemy as sa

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
            figures = msgspec.to_builtins(msgspec.structs.replace(day, usage=[]), str_keys=True)
            connection.execute(report_days.insert().values(day=day.day, as_of=day.as_of, figures=figures))
            if rows := [msgspec.structs.asdict(row) | {"day": day.day, "cost": f"{row.cost:f}"} for row in day.usage]:
                connection.execute(report_usage.insert(), rows)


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
            days[row.day].usage.append(msgspec.convert(row, Usage, from_attributes=True))
    return list(days.values())
