"""Opens the database, SQLite or PostgreSQL, and brings its schema up to date.

There are two series of Alembic migrations. A process refuses a database whose *revision* is newer than its own.
*Additions* have a version table of their own, and only add what older processes can ignore, so those run on.
"""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from gateway.model.errors import OperatorError
from gateway.runtime.clock import monotonic

# The newest migration of each series. Knowing them here spares each command the import of Alembic.
REVISION = "2"
ADDITION = "3"
MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x48454C494F


class DatabaseDown(OperatorError):
    """The database could not be reached, or refused a statement. Trying again later may succeed."""


def parse_url(url: str, setting: str = "HELIOGRAPH_DATABASE_URL") -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed and parsed.get_backend_name() in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed and parsed.get_backend_name() == "sqlite" and parsed.database:
        return parsed
    raise OperatorError(f"{setting} must be postgresql://user:password@host/name or sqlite:///path.")


class Database:
    """The platform's SQL database, SQLite or PostgreSQL.

    It connects and migrates at first use, so that a node can start while the database is down.
    """

    def __init__(self, url: str) -> None:
        self.url = parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._current = False
        if self.is_sqlite:
            self.engine = sa.create_engine(self.url, connect_args={"timeout": 30, "isolation_level": None})
            sa.event.listen(self.engine, "connect", _tune_sqlite)
        else:
            options = {"connect_timeout": 3, "tcp_user_timeout": 15_000}
            self.engine = sa.create_engine(self.url, pool_pre_ping=True, connect_args=options)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sa.Connection]:
        """A transaction that commits when the block ends. Raises DatabaseDown for any error of the database."""
        try:
            if not self._current:
                self._migrate()
            with self._begin(write=write) as connection:
                yield connection
        except DBAPIError as error:
            self._current = False  # it may come back as an older copy
            reason = str(error.orig).strip().splitlines()[0]
            where = self.url.render_as_string().partition("?")[0]
            raise DatabaseDown(f"The database at {where} is not usable: {reason}") from None

    @contextmanager
    def _begin(self, *, write: bool) -> Iterator[sa.Connection]:
        with self.engine.begin() as connection:
            if self.is_sqlite:
                # Upgrading a read transaction fails at once if another process wrote meanwhile, so lock first.
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            elif write:
                # A client that freezes or vanishes must not keep its locks from its successor.
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '20s'")
            yield connection

    def _migrate(self) -> None:
        if self.is_sqlite:
            Path(str(self.url.database)).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with self._begin(write=False) as connection:
            revision, addition = _version(connection, "alembic_version"), _version(connection, "alembic_additions")
        if revision > int(REVISION):
            raise OperatorError("A newer Heliograph has upgraded this database. Upgrade this installation too.")
        if revision < int(REVISION) or addition < int(ADDITION):
            with self._begin(write=True) as connection:
                if not self.is_sqlite:
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                _upgrade(connection, "versions", "alembic_version", REVISION)
                _upgrade(connection, "additions", "alembic_additions", ADDITION)
        self._current = True


@contextmanager
def time_limit(connection: sa.Connection, seconds: float) -> Iterator[None]:
    """Within the block, a statement that runs for longer fails as if the database were down."""
    driver, deadline = connection.connection.driver_connection, monotonic() + seconds
    if not isinstance(driver, sqlite3.Connection):
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = {math.ceil(1000 * seconds)}")
        yield
        return
    driver.set_progress_handler(lambda: monotonic() > deadline, 100_000)
    try:
        yield
    finally:
        driver.set_progress_handler(None, 0)


def _version(connection: sa.Connection, table: str) -> int:
    if not sa.inspect(connection).has_table(table):
        return 0
    return int(connection.scalar(sa.select(sa.table(table, sa.column("version_num")))) or 0)


def _upgrade(connection: sa.Connection, folder: str, version_table: str, target: str) -> None:
    if _version(connection, version_table) >= int(target):
        return
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": version_table})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", str(MIGRATIONS / folder).replace("%", "%%"))
    command.upgrade(config, target)


def _tune_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    # With synchronous=NORMAL a power cut may undo the last transactions. That is safe: their Kafka positions are
    # undone with them, so the tracker reads those records again.
    for pragma in (
        "journal_mode=WAL",
        "synchronous=NORMAL",
        "cache_size=-65536",
        "temp_store=MEMORY",
        "wal_autocheckpoint=10000",
    ):
        connection.execute(f"PRAGMA {pragma}")
