"""The sustained rate: the highest rate with receipts at which no lag and no memory grows, for ten minutes."""

import asyncio
import contextlib
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from benchmarks.rivals import KannelGateway
from benchmarks.table import row
from gateway.runtime.clock import monotonic
from gateway.simulator.habits import Habits
from gateway.simulator.measure import Shape, Trial
from tests.integration.platform import until

_RECIPIENTS = 100_000  # a load goes round this many requests, which are built beforehand
_SAMPLE_S = 2
_STEP = 0.85  # from a rate that was not held to the next
_TRIES = 6
_HOPELESS_S = 10  # receipts that are this far behind end a try early


class Sample(NamedTuple):
    """How far behind a gateway is at one moment."""

    receipts: int  # messages that were due, and whose receipt has not come back
    stages: dict[str, int]  # Kafka records that the tracker and each Spark app have yet to read
    megabytes: float


class _Repeated(Sequence):
    """Some requests, over and over."""

    def __init__(self, requests, length):
        self._requests, self._length = requests, length

    def __len__(self):
        return self._length

    def __getitem__(self, index):
        return self._requests[index % len(self._requests)]


def what_grew(samples, rate):
    """Compares the last third of a run with the middle one. Returns "" if the rate was held."""
    third = len(samples) // 3
    middle, last = samples[third : 2 * third], samples[2 * third :]
    if median(sample.receipts for sample in last) > rate:
        return "receipts are over a second behind"
    for stage in last[-1].stages:
        # Peaks, as Spark reads in batches. Lag that grows steadily from the start peaks half as high again.
        before, after = (max(sample.stages.get(stage, 0) for sample in some) for some in (middle, last))
        if after > 1.25 * before + rate:
            return f"the lag of {stage} grows"
    before, after = (median(sample.megabytes for sample in some) for some in (middle, last))
    return "memory grows" if after > 1.1 * before else ""


async def _hold(gateway, shape, rate, seconds):
    """Sends at this rate, and returns what grew, if anything. Every message and receipt must come in the end."""
    count, arrivals, samples = int(rate * seconds), 0, []
    requests = _Repeated(gateway.requests(Trial(shape)), count)
    load = await gateway.connect(Trial(Shape(0, shape.protocol, shape.connections, rate=rate)), requests)

    def arrived(_):
        nonlocal arrivals
        arrivals += 1

    gateway.smsc.on_submit = arrived
    sending, began_at, verdict = asyncio.create_task(load.run()), monotonic(), ""
    while not verdict and (elapsed_s := monotonic() - began_at) < seconds:
        behind = int(rate * elapsed_s) - load.deliveries
        samples.append(Sample(behind, await gateway.lags(), await asyncio.to_thread(gateway.megabytes)))
        if behind > _HOPELESS_S * rate:
            verdict = f"receipts were {_HOPELESS_S} s behind after {elapsed_s:.0f} s"
        await asyncio.sleep(_SAMPLE_S)
    load.stop()
    await sending
    await until(lambda: load.deliveries >= len(load.sent_at), 300)
    assert arrivals == load.deliveries == len(load.sent_at), (arrivals, load.deliveries, len(load.sent_at))
    for sender in load.senders:
        sender.close("done")
    return verdict or what_grew(samples, rate)


async def _highest_held(title, running, shape, peak, seconds):
    """Tries the peak rate, and then ever lower ones. `running` gives a gateway with no backlog."""
    rate = peak
    for _ in range(_TRIES):
        async with running() as gateway:
            verdict = await _hold(gateway, shape, rate, seconds)
        row(f"{title}, {rate:,.0f}/s with receipts for {seconds:g} s", f"Not held: {verdict}" if verdict else "Held")
        if not verdict:
            return rate
        rate *= _STEP
    return 0


async def measure_sustained(ours, peaks, seconds):
    """`peaks` has each gateway's peak rate with receipts. Returns the sustained rates, by the chart's names."""

    @contextlib.asynccontextmanager
    async def caught_up():
        await ours.calm()
        yield ours
        await ours.tracked()
        await ours.archived()

    await ours.provide(Habits(), receipts="all")
    await ours.archived()
    by_http, by_smpp = Shape(_RECIPIENTS, "sendsms", 20, receipts=True), Shape(_RECIPIENTS, receipts=True)
    theirs = await _highest_held(
        "Kannel", lambda: KannelGateway().running(by_http), by_http, peaks["kannel receipts"], seconds
    )
    rate = await _highest_held("Heliograph", caught_up, by_smpp, peaks["receipts"], seconds)
    ratio = f"{rate / theirs:.2f} × Kannel" if theirs else "Kannel held no rate"
    row("Sustained, with receipts", f"{rate:,.0f}/s; {ratio}", "2 ×", bool(theirs) and rate >= 2 * theirs)
    return {"kannel sustained": theirs, "sustained": rate}
