"""The audit's and the console's SQL passes on PostgreSQL the tests that it passes on SQLite."""

import pytest

from gateway.database import schema
from gateway.database.engine import Database
from tests.integration.platform import free_base_port
from tests.integration.postgres import Postgres
from tests.unit.audit.test_database import *  # noqa: F403
from tests.unit.audit.test_searching import *  # noqa: F403


@pytest.fixture(scope="module")
def postgres():
    with Postgres(free_base_port() + 99) as server:
        yield server


@pytest.fixture
def database(postgres):
    database = Database(postgres.url)
    yield database
    with database.transaction(write=True) as connection:
        for table in (schema.messages, schema.outcomes, schema.audits):
            connection.execute(table.delete())
    database.engine.dispose()
