"""A short chaos run. It holds the promises; `make chaos` also holds the targets in seconds."""

import os
from unittest import mock

import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.run import ROUND_TRIP_FAULTS, running
from tests.integration.platform import Platform


@pytest.fixture(autouse=True)
def _alone():
    if Platform.current:
        Platform.current.down()
    with mock.patch.dict(os.environ):
        yield


@pytest.mark.timeout(600)
async def test_the_promises_hold_under_faults(tmp_path):
    async with running(tmp_path, assembly_timeout_seconds=10) as run:
        for name in ("drain-and-join", "kill-rebalancer", "cut"):
            outcome = await run.suffer(FAULTS[name])
            assert outcome.verdict.acknowledged > 500
            assert (name, outcome.broken) == (name, [])
        counts = await run.round_trip()
        assert [name for name in ROUND_TRIP_FAULTS if counts[name]] == []
        assert min(counts["ids"], counts["replies"]) > 100
        assert all(run.traffic.payer.totals[what] for what in ("messages charged", "refunded", "refused for credit"))


@pytest.mark.long
@pytest.mark.timeout(600)
async def test_the_checker_catches_a_node_that_breaks_a_promise(tmp_path):
    async with running(tmp_path) as run:
        assert max((await run.suffer(FAULTS["cut"], "no-fence")).verdict.peak_binds.values()) == 2
        assert (await run.suffer(FAULTS["cut"], "ack-before-store")).verdict.lost > 0
