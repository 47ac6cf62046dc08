"""Bulk reads and writes by primary key, for both databases.

SQLAlchemy builds the statements; rows go to the driver as tuples, which is several times cheaper.
"""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, Literal

import sqlalchemy as sa
from msgspec import json
from sqlalchemy.dialects import postgresql, sqlite

Existing = Literal["keep", "replace", "fail"]


@cache
def _insert(dialect: str, table: sa.Table, existing: Existing) -> str:
    module = sqlite if dialect == "sqlite" else postgresql
    statement = module.insert(table)
    if existing == "replace":
        changed = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
        statement = statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)
    elif existing == "keep":
        statement = statement.on_conflict_do_nothing()
    style = "qmark" if dialect == "sqlite" else "format"
    return str(statement.compile(dialect=module.dialect(paramstyle=style), for_executemany=True))


def put(connection: sa.Connection, table: sa.Table, rows: list[tuple[Any, ...]], existing: Existing) -> None:
    """Inserts rows, given in the table's column order. `existing` says what happens to a key that is already there."""
    if rows:
        connection.exec_driver_sql(_insert(connection.dialect.name, table, existing), rows)


def fetch(connection: sa.Connection, columns: Sequence[sa.Column[Any]], keys: Collection[str]) -> list[Any]:
    """The rows with these keys, of which the first column is the key.

    On PostgreSQL they stay locked until the transaction ends.
    """
    if not keys:
        return []
    key = columns[0]
    if connection.dialect.name == "sqlite":
        listed = sa.func.json_each(json.encode(list(keys)).decode()).table_valued("value")
        query = sa.select(*columns).where(key.in_(sa.select(listed.c.value)))
    else:
        wanted = key == sa.any_(sa.literal(list(keys), postgresql.ARRAY(sa.Text)))
        query = sa.select(*columns).where(wanted).order_by(key).with_for_update()
    return list(connection.execute(query).all())


def remove(connection: sa.Connection, key: sa.Column[Any], keys: Collection[str]) -> None:
    if keys:
        connection.execute(key.table.delete().where(key == sa.bindparam("gone")), [{"gone": k} for k in keys])
