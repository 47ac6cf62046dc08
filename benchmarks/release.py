"""Peak rates of today's code against those of the first release.

The two take turns on a new platform each time, and the one that ended a round begins the next, so that a steady drift
of the machine favours neither.
"""

import asyncio
import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.rivals import NAME, PASSWORD, Heliograph
from benchmarks.rounds import WAYS, await_idle
from benchmarks.table import row, spread, whole
from gateway.simulator.habits import Habits
from tests.integration.installation import RELEASES, install_release, without_checkout
from tests.integration.platform import HELIOGRAPH, Platform, until
from tests.integration.upgrade.cluster import CommandLine

_WAYS = ("smpp", "http", "batches", "receipts")  # those that the release has
_WARMING_RUNS = 6
_RUNS = 3  # of each way in a turn, which counts with their median


class _Installed(Heliograph):
    """Either version, set up by its own command line. Today's code must not open a release's database."""

    def __init__(self, platform, command_line):
        super().__init__(platform)
        self._command_line = command_line

    async def provide(self, habits, receipts):
        async def is_bound():
            return any(one["state"] == "bound" for one in (await self._command_line.json("status"))["connections"])

        await self._command_line.apply(
            customers=[{"name": NAME, "password": PASSWORD, "window": 100}],
            providers=[await self.simulated_provider(habits) | {"receipts": receipts}],
            routes=[{"name": NAME, "providers": [NAME]}],
        )
        await until(is_bound)


@contextlib.asynccontextmanager
async def _running(program):
    with tempfile.TemporaryDirectory(prefix="heliograph-bench-") as home:
        platform = Platform(home, program=program)
        command_line = CommandLine(program, without_checkout(platform.environment), platform)
        try:
            await command_line.up()
            yield _Installed(platform, command_line)
        finally:
            await asyncio.to_thread(platform.down)


async def _turn(program, count):
    """One version's rate by each way."""
    async with _running(program) as gateway:
        await gateway.provide(Habits(receipts=False), receipts="none")
        for _ in range(_WARMING_RUNS):
            await gateway.measure(replace(WAYS["smpp"].shape, count=count))
        rates = {}
        for name in _WAYS:
            shape, measures = replace(WAYS[name].shape, count=count), []
            if shape.receipts:
                await await_idle(gateway)
                await gateway.provide(Habits(), receipts="all")
            for _ in range(_RUNS):
                await await_idle(gateway)
                await gateway.calm()
                measures.append(await gateway.measure(shape))
            rates[name] = median(measure.per_second for measure in whole(measures))
        gateway.stop_peers()
        return rates


async def measure_against_release(count, rounds):
    release = RELEASES[0]
    with tempfile.TemporaryDirectory(prefix="heliograph-release-") as folder:
        released = await asyncio.to_thread(install_release, release, Path(folder))
        turns = {released: [], HELIOGRAPH: []}
        for number in range(rounds):
            for program in reversed(turns) if number % 2 else turns:
                turns[program].append(await _turn(program, count))
    for name in _WAYS:
        former, today = ([turn[name] for turn in turns[program]] for program in (released, HELIOGRAPH))
        ratios = [ours / theirs for ours, theirs in zip(today, former, strict=True)]
        result = f"{spread(today)} against {spread(former)}: {spread(ratios, '{:.2f}', ' ×')}"
        row(f"{WAYS[name].title}, against release {release.commit}", result, "1 ×", median(ratios) >= 1)
