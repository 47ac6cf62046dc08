"""A customer that sends flat out, and its provider, in a process of their own.

It prints its provider's port, and waits for the customer's password on its input. Then it sends for as long as it was
told to, awaits its receipts, and prints one JSON object with what it counted.
"""

import argparse
import asyncio
import json
import sys

import uvloop

from gateway.runtime.clock import monotonic
from gateway.simulator.load import Load, SmppSender
from gateway.simulator.measure import Shape, Trial
from gateway.simulator.smsc import Smsc

NAME = "flood"
_PATIENCE_S = 15


class Flood(Load):
    """Repeats a few requests on full windows while `sending` is set."""

    def __init__(self):
        super().__init__(Trial(Shape(count=1000, receipts=True)).smpp_requests())
        self.sending, self.sent, self.acknowledged = True, 0, 0

    def pump(self, sender):
        now = monotonic()
        while self.sending and sender.room:
            self.sent += 1
            sender.send(0, self._requests[self.sent % len(self._requests)], now)
        sender.flush()

    def accepted(self, count):
        self.acknowledged += count

    def refused(self, index, status, described):
        self.refusals += 1

    def fail(self, reason):
        """A lost bind is counted at the end."""


async def main(arguments):
    smsc = await Smsc(remember=False).start()
    print(smsc.port, flush=True)
    while password := (await asyncio.to_thread(sys.stdin.readline)).strip():
        print(json.dumps(await send(smsc, password, arguments)), flush=True)


async def send(smsc, password, arguments):
    flood, seconds, before = Flood(), [], smsc.submit_count
    for address in arguments.addresses:
        flood.senders.append(await SmppSender(flood, arguments.window).bind(address, NAME, password))
    for sender in flood.senders:
        flood.pump(sender)
    for _ in range(arguments.seconds):
        await asyncio.sleep(1)
        seconds.append((flood.acknowledged, smsc.submit_count - before, flood.deliveries))
    flood.sending, stopped_at = False, monotonic()
    while (
        flood.deliveries + flood.refusals < flood.sent
        and monotonic() < max(stopped_at, flood.delivered_at) + _PATIENCE_S
    ):
        await asyncio.sleep(0.1)
    counted = {
        "acknowledged": flood.acknowledged,
        "refused": flood.refusals,
        "receipts": flood.deliveries,
        "binds_lost": sum(not sender.usable for sender in flood.senders),
        "finished_after_s": flood.delivered_at - stopped_at,
        "seconds": seconds,  # running totals: acknowledged, at the provider, and receipts
    }
    for sender in flood.senders:
        sender.close("the flood is over")
    return counted


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=int)
    parser.add_argument("addresses", nargs="+", help="one for each bind")
    parser.add_argument("--window", type=int, default=100)
    uvloop.run(main(parser.parse_args()))
