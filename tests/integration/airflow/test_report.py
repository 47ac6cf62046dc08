from asyncio import to_thread
from datetime import UTC, datetime
from decimal import Decimal

import pytest


@pytest.mark.long
async def test_the_report_runs_on_spark_and_reconciles(platform, airflow, scene):
    await scene.start(prices={"44": Decimal("0.0125")})
    for id_ in await scene.send_many(["one", "two", "three"]):
        await scene.status(id_)
    run = await to_thread(airflow.succeed, "daily_report")
    first, last = run.results["report"]
    assert first < datetime.now(UTC).date().isoformat()
    usage = (await to_thread(platform.json, "report", "--stored", "--from", first, "--to", last))["usage"]
    assert [(row["messages"], Decimal(row["cost"])) for row in usage if row["customer"] == scene.name] == [
        (3, Decimal("0.0375"))
    ]
    assert run.results["reconcile"]["messages"] >= 3
