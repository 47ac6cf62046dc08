from decimal import Decimal

import pytest
from alembic import command
from alembic.config import Config

from gateway.database import schema
from gateway.database.engine import MIGRATIONS, Database
from gateway.registry.changes import merge
from gateway.registry.document import parse_document
from gateway.registry.prices import lists_in_force, record_prices
from gateway.registry.secrets import Vault
from gateway.reports.pricing import PriceHistory
from gateway.runtime.settings import Settings
from tests.unit.builders import config, provider


@pytest.fixture
def database(tmp_path):
    return Database(f"sqlite:///{tmp_path / 'test.db'}")


def test_a_segment_costs_the_longest_prefix_of_the_list_in_force(database):
    changes = {100: {"44": "0.1"}, 200: {"44": "0.10"}, 300: {"44": "0.2", "447": "0.3"}, 400: {}}
    for version, (at, prices) in enumerate(changes.items(), 1):
        with database.transaction(write=True) as connection:
            record_prices(connection, config(provider(prices=prices), provider("bolt"), version=version), at)

    assert [found.since for found in lists_in_force(database, 0, 999)] == [100, 300, 400]
    assert [found.since for found in lists_in_force(database, 350, 399)] == [300]
    history = PriceHistory(lists_in_force(database, 0, 999))
    prices = [history.price("acme", "447700", at) for at in (99, 100, 299, 300, 400)]
    assert prices == [None, Decimal("0.1"), Decimal("0.1"), Decimal("0.3"), None]
    assert history.price("acme", "4420", 300) == Decimal("0.2")
    assert history.price("bolt", "4420", 300) is None


@pytest.mark.parametrize("prune", [False, True])
@pytest.mark.parametrize(("given", "kept"), [("", {"44": 1}), (", prices: {}", {}), (", prices: {33: 2}", {"33": 2})])
def test_a_file_that_is_silent_on_prices_keeps_them(given, kept, prune, tmp_path):
    text = f"providers: [{{name: acme, host: h, port: 1, system_id: s, password: p{given}}}]"
    old, document = config(provider(prices={"44": 1})), parse_document(text.encode(), "file", {})
    assert merge(old, document, Vault(Settings(home=tmp_path)), 0, prune=prune).providers["acme"].prices == kept


def test_prices_from_before_the_history_count_from_the_beginning(database):
    with database.engine.begin() as connection:
        migration = Config(attributes={"connection": connection})
        migration.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(migration, "1")
        entry = {"section": "providers", "name": "acme", "settings": {"prices": {"44": "0.5"}}}
        connection.execute(schema.registry_entries.insert(), entry)
    assert lists_in_force(database, 5, 6) == [("acme", 0, {"44": Decimal("0.5")}, "")]
