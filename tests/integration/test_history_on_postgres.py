"""The history's SQL, and that of the warnings, passes on PostgreSQL the tests that it passes on SQLite."""

import pytest

from gateway.database import schema
from gateway.registry import store
from gateway.runtime.settings import Settings
from tests.integration.platform import free_base_port
from tests.integration.postgres import Postgres
from tests.unit.registry.conftest import kafka  # noqa: F401
from tests.unit.registry.test_forms_change_only_what_is_asked import (  # noqa: F401
    operator,
    test_a_connection_does_not_bring_back_what_apply_has_replaced,
    test_retiring_stops_before_it_has_messages_rejected,
)
from tests.unit.registry.test_history import (  # noqa: F401
    _no_nodes,
    test_a_version_beyond_a_gap_is_refused_and_not_guessed,
    test_each_change_has_its_author_and_can_be_found_by_its_entry,
    test_prices_go_back_on_the_nodes_and_in_the_price_history,
)

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def postgres():
    with Postgres(free_base_port() + 96) as server:
        yield server


@pytest.fixture
def registry(kafka, postgres, tmp_path):  # noqa: F811
    registry = store.Registry(Settings(home=tmp_path, secret_key="k" * 32, database_url=postgres.url))
    yield registry
    with registry.database.transaction(write=True) as connection:
        schema.metadata.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
    registry.database.engine.dispose()
