"""Bulk reads and writes by primary key, for both databases.

Rows go to and from the driver as tuples, which is several times cheaper than through SQLAlchemy's own types. One
statement writes many rows, as both databases charge much for each statement.
"""

import sqlite3
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import chain
from types import NoneType
from typing import Any, Literal, cast

import sqlalchemy as sa
from msgspec import json
from sqlalchemy.exc import DBAPIError

Existing = Literal["keep", "replace", "fail"]

_ROWS_A_STATEMENT = 100  # on SQLite
_ROWS_WORTH_A_COPY = 100  # it takes three round trips more


def speed_up_sqlite_parameters() -> None:
    """For the whole process. The driver looks long for an adapter before it takes a value of these types as it is."""
    sqlite3.register_adapter(bool, int)
    sqlite3.register_adapter(bytes, bytes)
    sqlite3.register_adapter(NoneType, lambda _: None)


def storable(text: str) -> str:
    return text.replace("\0", "\ufffd")  # PostgreSQL refuses NUL


def _names(columns: Sequence[sa.Column[Any]]) -> str:
    return ", ".join(f'"{column.name}"' for column in columns)


def _types(dialect: sa.Dialect, table: sa.Table) -> list[str]:
    return [column.type.compile(dialect).partition(" COLLATE")[0] for column in table.c]


@lru_cache(maxsize=200)
def _insert(dialect: sa.Dialect, table: sa.Table, existing: Existing, fixed: tuple[str, ...], count: int) -> str:
    if dialect.name == "sqlite":
        source = "VALUES " + ", ".join([f"({', '.join('?' * len(table.c))})"] * count)
    else:
        source = f"SELECT * FROM unnest({', '.join(f'%b::{name}[]' for name in _types(dialect, table))})"
    changed = ", ".join(f'"{c.name}" = excluded."{c.name}"' for c in table.c if not (c.primary_key or c.name in fixed))
    conflict = {
        "keep": "ON CONFLICT DO NOTHING",
        "replace": f"ON CONFLICT ({_names(list(table.primary_key))}) DO UPDATE SET {changed}",
        "fail": "",
    }
    return f"INSERT INTO {table.name} ({_names(list(table.c))}) {source} {conflict[existing]}"


def put(
    connection: sa.Connection,
    table: sa.Table,
    rows: list[tuple[Any, ...]],
    existing: Existing,
    fixed: tuple[str, ...] = (),
) -> None:
    """Inserts rows, given in the table's column order. `existing` says what happens to a key that is already there.

    With "replace", no two of the rows may have the same key, and the `fixed` columns are left as they are, which spares
    their indexes.
    """
    dialect, size = connection.dialect, _ROWS_A_STATEMENT
    if rows and dialect.name != "sqlite":
        connection.exec_driver_sql(
            _insert(dialect, table, existing, fixed, 1), tuple(map(list, zip(*rows, strict=True)))
        )
        return
    whole = len(rows) - len(rows) % size
    if groups := [tuple(chain.from_iterable(rows[at : at + size])) for at in range(0, whole, size)]:
        connection.exec_driver_sql(_insert(dialect, table, existing, fixed, size), groups)
    if rest := rows[whole:]:
        connection.exec_driver_sql(_insert(dialect, table, existing, fixed, 1), rest)


def put_new(connection: sa.Connection, table: sa.Table, rows: list[tuple[Any, ...]], existing: Existing) -> None:
    """As `put`, for rows whose keys are nearly always new. PostgreSQL takes those faster by COPY.

    COPY cannot pass over a key that is there. It is then undone, with an error in PostgreSQL's log, and `put` decides.
    """
    if connection.dialect.name == "sqlite" or len(rows) < _ROWS_WORTH_A_COPY or not _copy(connection, table, rows):
        put(connection, table, rows, existing)


def _copy(connection: sa.Connection, table: sa.Table, rows: list[tuple[Any, ...]]) -> bool:
    import psycopg  # an installation on SQLite never loads it

    driver = cast(psycopg.Connection[Any], connection.connection.driver_connection)
    statement = f"COPY {table.name} ({_names(list(table.c))}) FROM STDIN (FORMAT BINARY)"
    try:
        with driver.transaction(), driver.cursor() as cursor, cursor.copy(statement.encode()) as copy:
            copy.set_types([name.lower() for name in _types(connection.dialect, table)])
            for row in rows:
                copy.write_row(row)
    except psycopg.errors.UniqueViolation:
        return False
    except psycopg.Error as error:
        raise DBAPIError(statement, None, error) from error
    return True


def fetch(
    connection: sa.Connection, columns: Sequence[sa.Column[Any]], keys: Collection[str], *, lock: bool = True
) -> Sequence[Any]:
    """The rows with these keys, of which the first column is the key.

    With `lock`, on PostgreSQL they stay locked until the transaction ends.
    """
    if not keys:
        return []
    key = _names(columns[:1])
    select = f"SELECT {_names(columns)} FROM {columns[0].table.name} WHERE {key}"
    if connection.dialect.name == "sqlite":
        listed = json.encode(list(keys)).decode()
        return connection.exec_driver_sql(f"{select} IN (SELECT value FROM json_each(?))", (listed,)).all()
    locking = f"ORDER BY {key} FOR UPDATE" if lock else ""
    return connection.exec_driver_sql(f"{select} = ANY(%b::text[]) {locking}", (list(keys),)).all()


def remove(connection: sa.Connection, key: sa.Column[Any], keys: Collection[str]) -> None:
    if keys:
        connection.execute(key.table.delete().where(key == sa.bindparam("gone")), [{"gone": k} for k in keys])


def is_empty(connection: sa.Connection, table: sa.Table) -> bool:
    return connection.exec_driver_sql(f"SELECT 1 FROM {table.name} LIMIT 1").first() is None
