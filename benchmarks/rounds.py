"""Peak rates, with Kannel and Heliograph in alternating short rounds, as the machine's speed drifts.

Each round gives its own ratio: ours to Kannel's of the same round.
"""

import asyncio
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from benchmarks.rivals import through_kannel
from benchmarks.table import row, spread, whole
from gateway.runtime.clock import monotonic
from gateway.simulator.habits import Habits
from gateway.simulator.measure import Shape

KANNEL_CONNECTIONS = (20, 100)  # its rate in a round is the better of the two
_IDLE_CORES = 0.25  # what our platform may take while Kannel is measured
_WARMING_MESSAGES = 400_000  # the broker is several times dearer until its JIT is warm


class Way(NamedTuple):
    """One way into Heliograph, and how many times Kannel's rate it should reach."""

    title: str
    shape: Shape
    target: float | None = None


WAYS = {
    "smpp": Way("SMPP in, 4 binds of window 100", Shape(0), 2.5),
    "http": Way("HTTP in, 100 connections", Shape(0, "http", 100), 1.25),
    "sendsms": Way("`sendsms` in, 100 connections", Shape(0, "sendsms", 100), 1.25),
    "batches": Way("HTTP in, batches of 100", Shape(0, "http", 100, batch=100), 2),
    "receipts": Way("SMPP in, with receipts returned", Shape(0, receipts=True), 3),
    "reports": Way("`sendsms` in, with its `dlr-url` called", Shape(0, "sendsms", 100, receipts=True)),
}


async def warm_up(ours, count):
    await ours.provide(Habits(receipts=False), receipts="none")
    for _ in range(min(8, _WARMING_MESSAGES // count)):
        await ours.carry(Shape(count))


async def compare(ours, names, count, rounds, suffix=""):
    """Prints a row for Kannel and for each named way. Returns the median rates, by the chart's names."""
    medians = {}
    for receipts, rival, title in ((False, "kannel", "Kannel"), (True, "kannel receipts", "Kannel, with receipts")):
        ways = {name: WAYS[name] for name in names if WAYS[name].shape.receipts == receipts}
        if not ways:
            continue
        await ours.provide(Habits(receipts=receipts), receipts="all" if receipts else "none")
        for way in ways.values():
            await ours.carry(replace(way.shape, count=count))
        theirs, runs = [], {name: [] for name in ways}
        for _ in range(rounds):
            shapes = [Shape(count, "sendsms", number, receipts=receipts) for number in KANNEL_CONNECTIONS]
            theirs.append(max([await _kannel_undisturbed(ours, shape) for shape in shapes]))
            for name, way in ways.items():
                await ours.calm()
                runs[name].append(await ours.carry(replace(way.shape, count=count)))
        row(f"{title}, `sendsms` in", spread(theirs))
        medians[rival] = median(theirs)
        medians |= {name: _report(way, runs[name], theirs, suffix) for name, way in ways.items()}
    return medians


def _report(way, runs, theirs, suffix):
    measures, delays = zip(*runs, strict=True)
    rates = [measure.per_second for measure in whole(measures)]
    ratios = [rate / other for rate, other in zip(rates, theirs, strict=True)]
    result = f"{spread(rates)}; {spread(ratios, '{:.2f}', ' × Kannel')}; tracked {median(delays):.1f} s later"
    if way.target and not suffix:
        row(way.title, result, f"{way.target} ×", median(ratios) >= way.target)
    else:
        row(way.title + suffix, result)
    return median(rates)


async def _kannel_undisturbed(ours, shape):
    """Kannel's rate in a run that did not share the cores with our work, such as the archive's next batch."""
    for _ in range(10):
        await await_idle(ours)
        cores, measure = await _cores_taken(ours, through_kannel(shape))
        if cores <= _IDLE_CORES:
            return whole([measure])[0].per_second
    raise AssertionError("Heliograph was never idle for as long as one of Kannel's runs")


async def await_idle(ours):
    """Returns after a second in which the platform took hardly any CPU."""
    while (await _cores_taken(ours, asyncio.sleep(1)))[0] > _IDLE_CORES:
        pass


async def _cores_taken(ours, work):
    before, began_at = ours.cpu(), monotonic()
    result = await work
    used = ours.cpu() - before
    return (used.total() - used["generator"]) / (monotonic() - began_at), result
