from datetime import date
from decimal import Decimal

import pyarrow.parquet as pq

from gateway.database import rows, schema
from gateway.database.engine import Database
from gateway.kafka.topics import Topics
from gateway.registry import store
from gateway.registry.prices import lists_in_force
from gateway.reports.figures import Day, Results, Usage, summarise
from gateway.reports.stored import save_days, stored_report
from spark_apps.report.sources import copy_outcomes
from tests.integration.platform import free_base_port
from tests.integration.postgres import Postgres
from tests.unit.builders import config, provider


def test_prices_outcomes_and_reports_pass_through_postgresql(tmp_path):
    with Postgres(free_base_port() + 99) as server:
        database = Database(server.url)
        for version, price in enumerate(("0.1", "0.1", "0.2")):
            assert store.save(database, config(provider(prices={"44": price}), version=version + 1), version)
        assert [str(found.prices["44"]) for found in lists_in_force(database, 0, 2**60)] == ["0.1", "0.2"]

        tracked = [("0a", "delivered", 5), ("0b", "sent", 5), ("0c", "expired", 1), ("k1", "expired", 1)]
        with database.transaction(write=True) as connection:
            rows.put(connection, schema.outcomes, [(i, s, "", at, None, 0, b"") for i, s, at in tracked], "fail")
        copy_outcomes(database, Topics(), 5, 6, tmp_path / "tracked.parquet")
        assert pq.read_table(tmp_path / "tracked.parquet")["id"].to_pylist() == ["0a", "k1"]

        on, usage = date(2026, 1, 1), Usage("clinic", "acme", "GB", 1, 1, Decimal("0.00000001"))
        day = Day(on, 1, usage=[usage], results=[Results("acme", "GB", {"delivered": 1}, {}, {250: 1})])
        save_days(database, [day])
        save_days(database, [day])
        assert stored_report(database, on, on) == summarise(on, on, [day])
        database.engine.dispose()
