"""A prepaid customer that sends at every node, and always a little more than it can pay for. It keeps its own books."""

import asyncio
import contextlib
import itertools
import re
from collections import Counter
from dataclasses import dataclass, field

import aiohttp
from confluent_kafka import KafkaException

from gateway.audit.accounts import recent_entries
from gateway.billing.records import account_partition
from gateway.kafka.blocking import Kafka
from gateway.model.config import Customer
from gateway.model.errors import OperatorError
from gateway.model.money import format_amount, parse_amount
from gateway.model.records import encode
from gateway.operations.credit import Accounts, new_top_up
from gateway.registry.store import published_config
from gateway.runtime.clock import monotonic
from gateway.runtime.link import BindFailed
from gateway.simulator.esme import Esme, text_messages
from gateway.simulator.habits import Reaction
from gateway.simulator.smsc import Smsc
from gateway.smpp.codec import decode_short_message
from gateway.smpp.constants import Status
from gateway.smpp.receipts import parse_receipt

NAME = "payer"
PAID_PART = re.compile(rb"paid(\d+)/(\d+) ")
_RATE, _PRICE = 25, "0.0731"
_TOP_UP, _TOP_UP_S = "3.3001", 2  # it asks for about 4.40 in that time
_SENDER, _UNWANTED = "15550199", "unwanted"


class ChoosySmsc(Smsc):
    """A provider that refuses a message with the word `unwanted`, whatever else it is told to do."""

    def take(self, link, pdu, now):
        if _UNWANTED.encode() not in pdu.body:
            return super().take(link, pdu, now)
        script, self.script = self.script, lambda _: Reaction(status=Status.INVALID_DESTINATION, receipts=())
        super().take(link, pdu, now)
        self.script = script
        return None


@dataclass
class Order:
    """One message. `ids` has the id that each part was given, or None."""

    destination: str
    segments: int
    ids: list = field(default_factory=list)
    is_answered: bool = False


class Payer:
    """Of eight messages, one is in three parts, one is refused by its provider, and two are posted twice with a key."""

    def __init__(self, traffic, providers):
        self._traffic, self._rig, self._providers = traffic, traffic.rig, providers
        self.entry = Customer(
            name=NAME, password=traffic.password, deliver_by="smpp", prepaid=True, prices={"44": _PRICE}, currency="EUR"
        )
        self.orders, self.states, self.totals = [], {}, Counter()
        self._binds, self._turn = {}, itertools.count()
        self._paid_in, self._is_paying = 0, False

    async def start(self, spawn):
        self._spawn, self._kafka = spawn, await asyncio.to_thread(Kafka, self._rig.settings)
        self._config = await asyncio.to_thread(published_config, self._kafka)
        login = aiohttp.encode_basic_auth(NAME, self._traffic.password)
        self._http = aiohttp.ClientSession(headers={"Authorization": login}, timeout=aiohttp.ClientTimeout(total=8))
        for node in range(1, self._rig.layout.nodes + 1):
            spawn(self._stay_bound(node))
        spawn(self._send_forever())
        spawn(self._pay_forever())

    async def stop(self):
        await self._http.close()
        for bind in self._binds.values():
            bind.close("the run is over")

    async def audit(self, judge, patience_s):
        """What is wrong with its account, once its messages have ended or the time is up."""
        deadline = monotonic() + patience_s
        while True:
            await asyncio.sleep(0.5)
            entries, account = await asyncio.to_thread(self._read_books)
            judge.read()
            if not (faults := self._faults(entries, account, judge.paid_segments())) or monotonic() > deadline:
                return faults

    def _read_books(self):
        batches = recent_entries(self._kafka, self._config, None)
        entries = [entry for batch in batches if batch.customer == NAME for entry in batch.entries]
        return entries, Accounts.read(self._kafka, self._config).of(NAME)

    def _faults(self, entries, account, arrived):
        """`arrived` has, by an order's number, how many different segments of it a provider accepted."""
        numbered = {entry.number: entry for entry in entries}
        sums, charges, cost = Counter(), Counter(), Counter()
        for entry in numbered.values():
            sums[entry.kind] += abs(entry.amount)
            charges[entry.destination] += entry.kind == "charge"
            cost[entry.destination] -= entry.amount
        price, balance, orders = parse_amount(_PRICE), account.purse("EUR").balance, list(enumerate(self.orders))
        accepted = [(n, order) for n, order in orders if order.ids and None not in order.ids]
        self.totals["messages charged"] = sum(charges.values())
        self.totals["refunded"] = sum(entry.kind == "refund" for entry in numbered.values())
        self.totals["rejected in the race"] = sum(not charges[order.destination] for _, order in accepted)
        counts = {
            "entries differ from another of their number": sum(numbered[e.number] != e for e in entries),
            "entries leave a balance below zero": sum(entry.balance < 0 for entry in entries),
            "messages were charged twice": sum(count > 1 for count in charges.values()),
            "messages cost other than what left": sum(cost[o.destination] != price * arrived[n] for n, o in orders),
            "accepted messages lack their true receipt": sum(
                self.states.get(order.ids[0]) != {"DELIVRD" if arrived[n] else "REJECTD"} for n, order in accepted
            ),
            "requests are unanswered": sum(not order.is_answered for order in self.orders) + self._is_paying,
        }
        faults = [f"{count} of the payer's {what}" for what, count in counts.items() if count]
        if (due := self._paid_in - sums["charge"] + sums["refund"]) != balance:
            faults.append(f"the payer's balance is {format_amount(balance)}, not {format_amount(due)}")
        if price * sum(arrived.values()) > self._paid_in:
            faults.append("the payer had more sent than it paid for")
        return faults

    async def _stay_bound(self, node):
        while True:
            bind = Esme()
            bind.on_delivery = self._delivered
            with contextlib.suppress(BindFailed):
                address = f"127.0.0.1:{self._rig.layout.node_ports(node)[0]}"
                self._binds[node] = await bind.bind(address, NAME, self._traffic.password)
                await bind.lost.wait()
            await asyncio.sleep(0.2)

    def _delivered(self, pdu):
        receipt = parse_receipt(decode_short_message(pdu.body))
        self.states.setdefault(receipt.message_id, set()).add(receipt.state)
        return 0

    async def _pay_forever(self):
        """Each top-up is stored twice, and for as long as Kafka does not confirm it, as by an unsure operator."""
        place = self._kafka.topics.accounts, account_partition(NAME, self._config)
        for number in itertools.count():
            while not self._traffic.flowing:
                await asyncio.sleep(0.1)
            self._is_paying = True
            self._paid_in += parse_amount(_TOP_UP)
            while self._is_paying:
                orders = [new_top_up(self._config, NAME, _TOP_UP, f"payment-{number}", who) for who in ("one", "two")]
                with contextlib.suppress(OperatorError, KafkaException):
                    await asyncio.to_thread(self._kafka.write, [(*place, encode(order), None) for order in orders])
                    self._is_paying = False
            await asyncio.sleep(_TOP_UP_S)

    async def _send_forever(self):
        while True:
            await asyncio.sleep(1 / _RATE)
            if self._traffic.flowing:
                self._spawn(self._send(len(self.orders)))

    async def _send(self, number):
        kind, provider = number % 8, self._providers[number % len(self._providers)]
        order = Order(destination=f"4477{provider[1]}9{number:06}", segments=3 if kind == 0 else 1)
        self.orders.append(order)
        filler, size = _UNWANTED * (kind == 1), 153 if kind == 0 else 40
        text = "".join(f"paid{number}/{part} {filler}".ljust(size, ".") for part in range(order.segments))
        if kind in (2, 6):
            ids = await asyncio.gather(*(self._post(order, text) for _ in range(2)))
            order.ids = [ids[0] or ids[1]]
        else:
            parts = text_messages(_SENDER, order.destination, text, number, registered_delivery=1)
            order.ids = await asyncio.gather(*map(self._submit, parts))
        order.is_answered = True

    def _next_node(self):
        usable = [node for node, bind in self._binds.items() if bind.usable]
        return usable[next(self._turn) % len(usable)] if usable else None

    async def _submit(self, part):
        with contextlib.suppress(ConnectionError):
            if node := self._next_node():
                status, id_ = await self._binds[node].submit(part)
                self.totals["refused for credit"] += status == Status.SUBMIT_FAILED
                return None if status else id_
        return None

    async def _post(self, order, text):
        body, key = {"from": _SENDER, "to": order.destination, "text": text}, {"Idempotency-Key": order.destination}
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            if node := self._next_node():
                url = f"http://127.0.0.1:{self._rig.layout.node_ports(node)[1]}/v1/messages"
                async with self._http.post(url, json=body, headers=key) as response:
                    return (await response.json()).get("id")
        return None
