"""Bulk reads and writes by primary key, for both databases.

Rows go to and from the driver as tuples, which is several times cheaper than through SQLAlchemy's own types. On
PostgreSQL a write is one statement with an array for each column, as a statement for each row costs far more.
"""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, Literal

import sqlalchemy as sa
from msgspec import json

Existing = Literal["keep", "replace", "fail"]


def storable(text: str) -> str:
    return text.replace("\0", "\ufffd")  # PostgreSQL refuses NUL


def _names(columns: Sequence[sa.Column[Any]]) -> str:
    return ", ".join(f'"{column.name}"' for column in columns)


@cache
def _insert(dialect: sa.Dialect, table: sa.Table, existing: Existing) -> str:
    if dialect.name == "sqlite":
        source = f"VALUES ({', '.join('?' * len(table.c))})"
    else:
        types = (column.type.compile(dialect).partition(" COLLATE")[0] for column in table.c)
        source = f"SELECT * FROM unnest({', '.join(f'%b::{name}[]' for name in types)})"
    changed = ", ".join(f'"{c.name}" = excluded."{c.name}"' for c in table.c if not c.primary_key)
    conflict = {
        "keep": "ON CONFLICT DO NOTHING",
        "replace": f"ON CONFLICT ({_names(list(table.primary_key))}) DO UPDATE SET {changed}",
        "fail": "",
    }
    return f"INSERT INTO {table.name} ({_names(list(table.c))}) {source} {conflict[existing]}"


def put(connection: sa.Connection, table: sa.Table, rows: list[tuple[Any, ...]], existing: Existing) -> None:
    """Inserts rows, given in the table's column order. `existing` says what happens to a key that is already there.

    With "replace", no two of the rows may have the same key.
    """
    if rows:
        values = rows if connection.dialect.name == "sqlite" else tuple(map(list, zip(*rows, strict=True)))
        connection.exec_driver_sql(_insert(connection.dialect, table, existing), values)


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
