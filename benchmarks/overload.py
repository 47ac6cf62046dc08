"""The measure `overload`: one customer sends flat out for minutes, beside a neighbour that sends little."""

import asyncio
import json
import sys
from statistics import median

from benchmarks.rivals import PASSWORD
from benchmarks.table import row
from gateway.model.config import Customer, Provider, Route
from gateway.operations.configure import apply, document_of, remove
from gateway.operations.status import await_bound
from gateway.runtime.clock import monotonic
from gateway.simulator.esme import Esme
from gateway.simulator.habits import Habits
from gateway.simulator.measure import SENDER, Shape
from gateway.simulator.smsc import Smsc
from gateway.smpp.codec import ShortMessage
from tests.chaos import flood
from tests.integration.platform import until

NEIGHBOUR = "neighbour"
KEPT_SHARE = 0.7
RECEIPT_S = 2


def account(name, port):
    """A customer with a provider of its own."""
    return (
        Customer(name=name, password=PASSWORD, window=100),
        Provider(name=name, host="127.0.0.1", port=port, system_id=name, password=PASSWORD, window=100),
        Route(name=name, customer=name, providers=[name]),
    )


async def measure_overload(ours, count, seconds):
    """The unloaded rate is that of bursts of `count` messages, just before the flood and just after it."""
    await ours.provide(Habits(), receipts="all")
    burst = Shape(count, receipts=True)
    await ours.carry(burst)
    before, _ = await ours.carry(burst)
    counted, waits = await flood_beside_neighbour(ours.platform, seconds)
    # A burst is slowed like a flood while any other customer has sent within a minute.
    await asyncio.sleep(61)
    after, _ = await ours.carry(burst)
    assert counted["receipts"] == counted["acknowledged"], counted
    assert not counted["binds_lost"], counted

    unloaded = (before.per_second + after.per_second) / 2
    accepted, sent, receipts = (total / seconds for total in counted["seconds"][-1])
    row(
        f"A customer sends flat out for {seconds} s",
        f"{accepted:,.0f}/s accepted, {sent:,.0f}/s sent and {receipts:,.0f}/s receipts, which is "
        f"{receipts / unloaded:.0%} of the unloaded {unloaded:,.0f}/s; {counted['refused']:,} refused",
        f"{KEPT_SHARE:.0%}",
        receipts >= KEPT_SHARE * unloaded,
    )
    slowest_s, at_s = max(waits)
    result = f"median {median(wait for wait, _ in waits):.2f} s; slowest {slowest_s:.2f} s, {at_s:.0f} s into the flood"
    row("A neighbour's receipts meanwhile", result, f"{RECEIPT_S} s", slowest_s <= RECEIPT_S)


async def flood_beside_neighbour(platform, seconds):
    """Returns what the flood counted, and for each of the neighbour's messages its receipt's delay and its start."""
    addresses, pipe = [platform.smpp(node) for node in (1, 2, 1, 2)], asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", flood.__name__, str(seconds), *addresses, stdin=pipe, stdout=pipe, start_new_session=True
    )
    smsc, names = await Smsc().start(), [flood.NAME, NEIGHBOUR]
    try:
        entries = *account(flood.NAME, int(await process.stdout.readline())), *account(NEIGHBOUR, smsc.port)
        await asyncio.to_thread(apply, platform.settings, document_of(*entries))
        for name in names:
            await asyncio.to_thread(await_bound, platform.settings, name)
        bind = await Esme().bind(platform.smpp(), NEIGHBOUR, PASSWORD)
        await round_trip_s(bind)
        process.stdin.write(f"{PASSWORD}\n".encode())
        over, waits, began_at = asyncio.create_task(process.stdout.readline()), [], monotonic()
        while not over.done():
            at_s = monotonic() - began_at
            waits.append((await round_trip_s(bind), at_s))
            await asyncio.wait([over], timeout=0.05)
        bind.close("done")
        return json.loads(over.result()), waits
    finally:
        process.kill()
        await process.wait()
        await asyncio.to_thread(remove, platform.settings, customers=names, providers=names, routes=names)
        smsc.stop()


async def round_trip_s(bind):
    """From one message's submit to its receipt."""
    sent_at, had = monotonic(), len(bind.delivered)
    status, _ = await bind.submit(ShortMessage(SENDER, "447700900123", b"hello", registered_delivery=1))
    assert not status, f"the neighbour was refused with {status:#x}"
    await until(lambda: len(bind.delivered) > had)
    return monotonic() - sent_at
