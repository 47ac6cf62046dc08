"""Sends numbered messages through a gateway to a simulated provider, and judges them as they arrive there."""

import asyncio
import base64
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from gateway.runtime.clock import monotonic
from gateway.runtime.settings import split_address
from gateway.simulator.load import HttpSender, Load, SmppSender
from gateway.simulator.smsc import Smsc, Submit
from gateway.smpp import constants as c
from gateway.smpp.codec import ShortMessage, encode_short_message
from gateway.text import udh

SENDER = "15550100"
_PATIENCE_S = 30  # without a new arrival; what is missing then is lost


@dataclass(frozen=True)
class Shape:
    """The size, protocol and concurrency of a load."""

    count: int  # PDUs at the provider: messages, or their parts
    protocol: str = "smpp"
    connections: int = 4
    window: int = 100
    batch: int = 1
    parts: int = 1
    receipts: bool = False
    rate: float | None = None


@dataclass(frozen=True)
class Measure:
    """The result of a load.

    Rates run from the first send to the last arrival, of a receipt if those were asked for.
    """

    per_second: float
    p50_ms: float
    p99_ms: float
    lost: int
    duplicated: int
    refusals: int
    receipts_missing: int


class Trial:
    """One measured load. It builds numbered requests, and notes when each arrives at the simulated provider."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.arrived_at = [0.0] * shape.count
        self.arrivals = self.duplicated = 0
        self._tag = "x" + secrets.token_hex(4)

    def text(self, number: int) -> str:
        return f"{self._tag}{number:09}".ljust(60 if self.shape.parts == 1 else 153, "a")

    def destination(self, number: int) -> str:
        return str(447000000000 + number // self.shape.parts * 7919 % 10**9)

    def smpp_requests(self) -> list[bytes]:
        shape, requests = self.shape, []
        for number in range(shape.count):
            m = ShortMessage(
                source=SENDER,
                destination=self.destination(number),
                data=self.text(number).encode(),
                source_ton=1,
                source_npi=1,
                destination_ton=1,
                destination_npi=1,
            )
            m.registered_delivery = int(shape.receipts)
            if shape.parts > 1:
                reference, place = divmod(number, shape.parts)
                header = udh.write_header(udh.concatenation_element(reference, shape.parts, place + 1, wide=False))
                m.data, m.esm_class = header + m.data, c.ESM_UDH
            requests.append(encode_short_message(m))
        return requests

    def http_requests(self, name: str, password: str) -> list[bytes]:
        count, size = self.shape.count, self.shape.batch
        messages = [{"from": SENDER, "to": self.destination(n), "text": self.text(n)} for n in range(count)]
        bodies = messages if size == 1 else [{"messages": messages[at : at + size]} for at in range(0, count, size)]
        head = (
            f"POST /v1/messages{'' if size == 1 else '/batch'} HTTP/1.1\r\nHost: gateway\r\n"
            f"Authorization: Basic {base64.b64encode(f'{name}:{password}'.encode()).decode()}\r\n"
            "Content-Type: application/json\r\n"
        ).encode()
        return [b"%bContent-Length: %d\r\n\r\n%b" % (head, len(b), b) for b in map(msgspec.json.encode, bodies)]

    def watch(self, smsc: Smsc) -> None:
        def arrived(submit: Submit) -> None:
            at = submit.body.find(tag)
            if at >= 0 and not submit.status:
                number = int(submit.body[at + 9 : at + 18])
                if self.arrived_at[number]:
                    self.duplicated += 1
                else:
                    self.arrived_at[number] = submit.at
                    self.arrivals += 1

        tag, smsc.on_submit = self._tag.encode(), arrived

    async def connect(self, addresses: Sequence[str], name: str, password: str, requests: Sequence[bytes] = ()) -> Load:
        """Opens the load's connections. Give `requests` to replace ours, for a gateway with another API."""
        shape, smpp = self.shape, self.shape.protocol == "smpp"
        requests = requests or (self.smpp_requests() if smpp else self.http_requests(name, password))
        load = Load(requests, shape.rate and shape.rate / shape.batch, in_turn=shape.parts > 1)
        for number in range(shape.connections):
            address = addresses[number % len(addresses)]
            sender = SmppSender(load, shape.window) if smpp else HttpSender(load)
            if isinstance(sender, SmppSender):
                await sender.bind(address, name, password)
            else:
                await asyncio.get_running_loop().create_connection(lambda s=sender: s, *split_address(address))  # type: ignore[misc]
            load.senders.append(sender)
        return load

    async def run(self, load: Load) -> Measure:
        try:
            await load.run()
            return await self.finish(load)
        finally:
            for sender in load.senders:
                sender.close("the load is over")

    async def finish(self, load: Load) -> Measure:
        shape = self.shape
        await _until(lambda: self.arrivals, shape.count)
        receipts = shape.count if shape.receipts else 0
        await _until(lambda: load.deliveries, receipts)
        await asyncio.sleep(0.3)  # lets a duplicate of the last messages arrive
        ended_at = max(*self.arrived_at, load.delivered_at if receipts else 0)
        # A message's latency runs from the sending of its last part until all of its parts have arrived.
        waits = sorted(
            max(self.arrived_at[first : first + shape.parts]) - load.sent_at[(first + shape.parts - 1) // shape.batch]
            for first in range(0, shape.count, shape.parts)
            if all(self.arrived_at[first : first + shape.parts])
        ) or [0.0]
        return Measure(
            per_second=self.arrivals / (ended_at - load.sent_at[0]) if self.arrivals else 0,
            p50_ms=1000 * waits[len(waits) // 2],
            p99_ms=1000 * waits[len(waits) * 99 // 100],
            lost=shape.count - self.arrivals,
            duplicated=self.duplicated,
            refusals=load.refusals,
            receipts_missing=max(0, receipts - load.deliveries),
        )


async def _until(count: Callable[[], int], wanted: int) -> None:
    last, moved_at = count(), monotonic()
    while last < wanted and monotonic() - moved_at < _PATIENCE_S:
        await asyncio.sleep(0.05)
        if count() != last:
            last, moved_at = count(), monotonic()
