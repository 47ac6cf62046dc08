from asyncio import to_thread
from decimal import Decimal
from pathlib import Path

import pytest

from gateway.reports.invoices.month import Month
from gateway.runtime.clock import wall_ms
from tests.integration.platform import wait_past_a_near_midnight


@pytest.mark.long
async def test_the_dag_drafts_a_statement_that_ends_on_the_customers_balance(platform, airflow, scene):
    wait_past_a_near_midnight()  # it may be the month's last
    await scene.start(prices={"44": Decimal("0.08")}, customer={"prices": {"44": Decimal("0.07")}})
    await scene.cli("credit", "add", scene.name, "5")
    for id_ in await scene.send_many(["one", "two", "long " * 40]):
        await scene.status(id_)
    month = str(Month.of(wall_ms()))
    result = (await to_thread(airflow.succeed, "monthly_invoices", month=month)).results["check"]
    assert (result["month"], result["closed"]) == (month, False)
    assert "4.72" in Path(result["folder"], "customers", scene.name, "statement.html").read_text()

    shown = await to_thread(platform.json, "invoice", "show", month)
    assert [one["closing"] for one in shown["statements"] if one["customer"] == scene.name] == ["4.72"]
    losing = [row for row in shown["losing_routes"] if row["customer"] == scene.name]
    assert [(row["messages"], row["revenue"], row["cost"]) for row in losing] == [(3, "0.28", "0.32")]
