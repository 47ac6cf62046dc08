"""The SMPP rate with prices, prepaid credit, daily caps and a million opt-outs, against the rate without."""

import asyncio
from statistics import median
from typing import NamedTuple

from benchmarks.rivals import NAME, PASSWORD
from benchmarks.table import row
from gateway.model.config import Customer
from gateway.model.money import parse_amount
from gateway.model.opt_outs import OptOut, list_of, opt_out_record
from gateway.operations.configure import apply, document_of
from gateway.operations.credit import Accounts, add_credit, new_top_up
from gateway.registry.store import published_config
from gateway.runtime.clock import wall_ms
from gateway.simulator.esme import Esme
from gateway.simulator.habits import Habits
from gateway.simulator.measure import SENDER, Shape, Trial
from gateway.smpp.codec import ShortMessage
from gateway.smpp.constants import Status
from tests.integration.platform import until

OPT_OUTS = 1_000_000
_WARM_UP_RUNS, _WRITTEN_AT_ONCE = 3, 50_000
# A price for each thousandth of the range that the load sends to.
_PRICES = {f"447{number:03}": f"0.0{300 + number % 97}" for number in range(1000)}
_TERMS = {"prices": _PRICES, "prepaid": True, "daily_cap": {"messages": 10**9, "money": 10**8}, "opt_out": True}


async def measure_credit(ours, count, runs):
    """Runs with and without take turns, so that a machine whose speed drifts favours neither.

    The nodes hold the list in both, so a run before they have it is shown too.
    """
    await ours.provide(Habits(receipts=False), receipts="none")
    before_list = [await _run(ours, count) for _ in range(_WARM_UP_RUNS + 1)][-1:]
    trial = Trial(Shape(count))
    destinations = [trial.destination(number) for number in range(count)]
    last_listed = await asyncio.to_thread(_write_list, ours, set(destinations))
    await _set_terms(ours, _TERMS)
    for node in (1, 2):  # nothing is sent meanwhile, as there is no credit yet
        bind = await Esme().bind(ours.platform.smpp(node), NAME, PASSWORD)

        async def is_refused(bind=bind):
            return (await bind.submit(ShortMessage(SENDER, last_listed, b"probe")))[0] == Status.INVALID_DESTINATION

        await until(is_refused, 300)
        bind.close("done")
    await asyncio.to_thread(_top_up, ours)
    await asyncio.sleep(1)  # until both nodes know of it
    with_all, without = [], []
    for turn in range(2 * runs):
        is_with = turn % 4 in (0, 3)
        await _set_terms(ours, _TERMS if is_with else {"prices": {}})  # left out, the prices would stay
        (with_all if is_with else without).append(await _run(ours, count))

    def is_all_charged():
        kafka = ours.platform.kafka()
        return Accounts.read(kafka, published_config(kafka)).of(NAME).purse("").charged == due

    due = runs * sum(parse_amount(_PRICES[destination[:6]]) for destination in destinations)
    await until(is_all_charged)
    ratio = median(run.rate for run in with_all) / median(run.rate for run in without)
    title = f"SMPP in with 1,000 prices, prepaid credit, a daily cap and {OPT_OUTS:,} opt-outs"
    row(title, f"{_summary(with_all)}: {ratio:.0%} of the rate without", "85%", ratio >= 0.85)
    row("The same without, in turn with those", _summary(without))
    row("The same before the nodes held the list", _summary(before_list))


class _Run(NamedTuple):
    """Messages a second, and the CPU microseconds for each of the nodes and of their tracking processes."""

    rate: float
    node_us: float
    tracker_us: float


async def _run(ours, count):
    before = ours.cpu()
    measure, _ = await ours.carry(Shape(count))
    assert (measure.lost, measure.duplicated) == (0, 0), measure
    used = ours.cpu() - before
    return _Run(measure.per_second, 1e6 * used["node"] / count, 1e6 * used["tracker"] / count)


def _summary(runs):
    rates, node_us, tracker_us = zip(*runs, strict=True)
    spread = f"{median(rates):,.0f}/s ({min(rates):,.0f} to {max(rates):,.0f})"
    return f"{spread}; {median(node_us):.0f} µs of the nodes' CPU each, and {median(tracker_us):.0f} of the trackers'"


def _write_list(ours, destinations):
    """Lists numbers among the destinations, but none of them. Returns the last."""
    kafka, entry = ours.platform.kafka(), OptOut(at=wall_ms(), origin="operator")
    numbers = (str(447_000_000_000 + number * 104_729 % 10**9) for number in range(1, 2 * OPT_OUTS))
    numbers = [number for number in numbers if number not in destinations][:OPT_OUTS]
    for start in range(0, OPT_OUTS, _WRITTEN_AT_ONCE):
        some = numbers[start : start + _WRITTEN_AT_ONCE]
        kafka.write([opt_out_record(kafka.topics.opt_outs, list_of(NAME, 0), number, entry) for number in some])
    return numbers[-1]


async def _set_terms(ours, terms):
    customer = Customer(name=NAME, password=PASSWORD, window=100, numbers=[SENDER], **terms)
    await asyncio.to_thread(apply, ours.settings, document_of(customer))


def _top_up(ours):
    config = published_config(kafka := ours.platform.kafka())
    add_credit(kafka, config, new_top_up(config, NAME, "10000000", None, "benchmark"))
