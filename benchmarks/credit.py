"""The SMPP rate with prices, prepaid credit, daily caps and a million opt-outs, against the rate without."""

import asyncio
from statistics import median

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

OPT_OUTS_A_MESSAGE = 10  # a million at the usual size of a run
_WARM_UP_RUNS, _WRITTEN_AT_ONCE = 4, 50_000
# A price for each thousandth of the range that the load sends to.
_PRICES = {f"447{number:03}": f"0.0{300 + number % 97}" for number in range(1000)}


async def measure_credit(ours, count, runs):
    """The runs without come first, as a node that holds any list does a little more for every message."""
    await ours.provide(Habits(receipts=False), receipts="none")
    without = (await _rates(ours, count, _WARM_UP_RUNS + runs))[-runs:]
    trial = Trial(Shape(count))
    destinations = [trial.destination(number) for number in range(count)]
    last_listed = await asyncio.to_thread(_begin_business, ours, set(destinations), OPT_OUTS_A_MESSAGE * count)
    for node in (1, 2):
        bind = await Esme().bind(ours.platform.smpp(node), NAME, PASSWORD)

        async def is_refused(bind=bind):
            return (await bind.submit(ShortMessage(SENDER, last_listed, b"probe")))[0] == Status.INVALID_DESTINATION

        await until(is_refused, 300)
        bind.close("done")
    await asyncio.to_thread(_top_up, ours)
    with_all = (await _rates(ours, count, 1 + runs))[-runs:]

    def is_all_charged():
        kafka = ours.platform.kafka()
        return Accounts.read(kafka, published_config(kafka)).of(NAME).purse("").charged == due

    due = (1 + runs) * sum(parse_amount(_PRICES[destination[:6]]) for destination in destinations)
    await until(is_all_charged)
    ratio = median(with_all) / median(without)
    spans = [f"{median(rates):,.0f}/s ({min(rates):,.0f} to {max(rates):,.0f})" for rates in (with_all, without)]
    title = f"SMPP in with 1,000 prices, prepaid credit, a daily cap and {OPT_OUTS_A_MESSAGE * count:,} opt-outs"
    row(title, f"{spans[0]}, against {spans[1]} without: {ratio:.0%}", "85%", ratio >= 0.85)


async def _rates(ours, count, runs):
    measures = [(await ours.carry(Shape(count)))[0] for _ in range(runs)]
    assert not any(measure.lost or measure.duplicated for measure in measures), measures
    return [measure.per_second for measure in measures]


def _begin_business(ours, destinations, listed):
    """Lists numbers among the destinations, but none of them. Returns the last. Until a top-up, nothing is sent."""
    kafka, entry = ours.platform.kafka(), OptOut(at=wall_ms(), origin="operator")
    numbers = (str(447_000_000_000 + number * 104_729 % 10**9) for number in range(1, 2 * listed))
    numbers = [number for number in numbers if number not in destinations][:listed]
    for start in range(0, listed, _WRITTEN_AT_ONCE):
        some = numbers[start : start + _WRITTEN_AT_ONCE]
        kafka.write([opt_out_record(kafka.topics.opt_outs, list_of(NAME, 0), number, entry) for number in some])
    terms = {"prices": _PRICES, "prepaid": True, "daily_cap": {"messages": 10**9, "money": 10**8}}
    customer = Customer(name=NAME, password=PASSWORD, window=100, numbers=[SENDER], opt_out=True, **terms)
    apply(ours.settings, document_of(customer))
    return numbers[-1]


def _top_up(ours):
    config = published_config(kafka := ours.platform.kafka())
    add_credit(kafka, config, new_top_up(config, NAME, "10000000", None, "benchmark"))
