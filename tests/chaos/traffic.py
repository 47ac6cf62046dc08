"""The world outside the gateway: one customer, six providers, and handsets that reply. Each keeps its own notes.

The last provider speaks HTTP.
"""

import asyncio
import base64
import contextlib
import itertools
import secrets
from dataclasses import dataclass, field

import aiohttp

from gateway.kafka.blocking import Kafka
from gateway.model.config import Customer, Provider, Route
from gateway.operations.configure import apply, document_of
from gateway.operations.http_providers import callback_addresses
from gateway.registry.secrets import Vault
from gateway.registry.store import published_config
from gateway.runtime.clock import monotonic
from gateway.runtime.link import BindFailed
from gateway.simulator.esme import Esme, text_messages
from gateway.smpp.codec import decode_short_message
from gateway.smpp.receipts import is_receipt, parse_receipt
from tests.chaos.http_provider import BalancedKannel
from tests.chaos.payer import ChoosySmsc, Payer

RATE = 300
PROVIDERS = [f"p{number}" for number in range(6)]
HTTP_PROVIDER = PROVIDERS[-1]
WINDOW = 10  # the default
SENDER = "15550100"
_REPLY_EVERY = 30
_CUSTOMER_WINDOW = 50


@dataclass
class Sent:
    """One message that the customer sent. `ids` has an entry for each part: the id that we were given, or None."""

    provider: str
    destination: str
    pieces: list[bytes]
    at: float
    ids: list[str | None] = field(default_factory=list)
    answered_at: float = 0
    refusals: list[int] = field(default_factory=list)

    @property
    def acknowledged(self):
        return bool(self.ids) and None not in self.ids


def pieces_of(number, parts):
    """Each begins with its own name. A part is full, so the gateway cuts where we did."""
    return [
        f"m{number}/{part} ".ljust(153 if parts > 1 else 60, chr(97 + number % 26)).encode() for part in range(parts)
    ]


class Traffic:
    """The simulated customer and providers. While `flowing`, it sends `rate` messages a second."""

    def __init__(self, rig):
        self.rig, self.password = rig, secrets.token_hex(4)
        self.rate = RATE
        self.smscs = {name: ChoosySmsc() for name in PROVIDERS}
        self._http_ports = [rig.layout.node_ports(node + 1)[1] for node in range(rig.layout.nodes)]
        self.smscs[HTTP_PROVIDER] = BalancedKannel(self._http_ports)
        self.allowed_binds = dict.fromkeys(PROVIDERS, 1)
        self.sent = []
        self.receipts = {}  # id -> the states that came for it
        self.replies_sent, self.reply_parts = {}, []
        self.flowing = False
        self._binds, self._tasks = {}, set()
        self._turn = itertools.count()
        self.payer = Payer(self, PROVIDERS[:-1])

    async def start(self):
        for smsc in self.smscs.values():
            await smsc.start()
        customer = Customer(name="chaos", password=self.password, numbers=[SENDER], deliver_by="smpp")
        routes = [Route(name=name, prefix=f"4477{name[1]}", providers=[name]) for name in PROVIDERS]
        await self.configure(customer, self.payer.entry, *map(self.provider, PROVIDERS), *routes)
        await self.rig.owners()
        config = await asyncio.to_thread(lambda: published_config(Kafka(self.rig.settings)))
        self.smscs[HTTP_PROVIDER].reply_url = callback_addresses(
            config, HTTP_PROVIDER, Vault(self.rig.settings)
        ).replies
        login = {"Authorization": "Basic " + base64.b64encode(f"chaos:{self.password}".encode()).decode()}
        self._http = aiohttp.ClientSession(headers=login, timeout=aiohttp.ClientTimeout(total=40))
        for node in range(1, self.rig.layout.nodes + 1):
            self._spawn(self._stay_bound(node))
        self._spawn(self._send_forever())
        await self.payer.start(self._spawn)

    async def stop(self):
        for task in self._tasks:
            task.cancel()
        await self._http.close()
        await self.payer.stop()
        for bind in self._binds.values():
            bind.close("the run is over")
        for name in set(PROVIDERS) - {HTTP_PROVIDER}:
            self.smscs[name].stop()
        await self.smscs[HTTP_PROVIDER].close()

    def provider(self, name, **settings):
        if name == HTTP_PROVIDER:
            return Provider(name=name, **self.smscs[name].entry(f"http://127.0.0.1:{self._http_ports[0]}"), **settings)
        return Provider(
            name=name, host="127.0.0.1", port=self.smscs[name].port, system_id="x", password="x", **settings
        )

    async def configure(self, *entries):
        await asyncio.to_thread(apply, self.rig.settings, document_of(*entries))

    def _spawn(self, work):
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _stay_bound(self, node):
        while True:
            bind = Esme()
            bind.on_delivery = self._delivered
            bind.waiting = 0
            with contextlib.suppress(BindFailed):
                address = f"127.0.0.1:{self.rig.layout.node_ports(node)[0]}"
                self._binds[node] = await bind.bind(address, "chaos", self.password)
                await bind.lost.wait()
            await asyncio.sleep(0.2)

    def _delivered(self, pdu):
        m = decode_short_message(pdu.body)
        if is_receipt(m):
            receipt = parse_receipt(m)
            self.receipts.setdefault(receipt.message_id, []).append(receipt.state)
        else:
            self.reply_parts.append(m)
        return 0

    async def _send_forever(self):
        due_at = monotonic()
        while True:
            await asyncio.sleep(0.005)
            due_at = max(due_at, monotonic() - 0.1)
            while due_at < monotonic():
                due_at += 1 / self.rate
                if self.flowing:
                    self._send_one(len(self.sent))

    def _send_one(self, number):
        """Of eleven messages, one is in three parts and one goes over HTTP. Nothing is ever sent twice."""
        name = PROVIDERS[number % len(PROVIDERS)]
        sent = Sent(name, f"4477{name[1]}{number:07}", pieces_of(number, 3 if number % 11 == 0 else 1), monotonic())
        self.sent.append(sent)
        self._spawn(self._post(sent) if number % 11 == 5 else self._submit(sent, number))
        if number % (_REPLY_EVERY + 1) == 0:
            text = self.replies_sent[sent.destination] = f"reply {number} " * (1 if number % 5 else 20)
            self.smscs[name].deliver(*text_messages(sent.destination, SENDER, text, number))

    def _next_node(self):
        """As a load balancer would: in turn, past those that are unbound or not answering."""
        usable = [node for node, bind in self._binds.items() if bind.usable and bind.waiting < _CUSTOMER_WINDOW]
        return usable[next(self._turn) % len(usable)] if usable else None

    async def _submit(self, sent, number):
        async def submit(part):
            if (bind := self._binds.get(self._next_node())) is None:
                return None
            bind.waiting += 1
            try:
                status, id_ = await bind.submit(part)
            except ConnectionError:
                return None
            finally:
                bind.waiting -= 1
            sent.refusals += [status] if status else []
            return None if status else id_

        parts = text_messages(SENDER, sent.destination, b"".join(sent.pieces).decode(), number, registered_delivery=1)
        sent.ids, sent.answered_at = await asyncio.gather(*map(submit, parts)), monotonic()

    async def _post(self, sent):
        id_, body = None, {"from": SENDER, "to": sent.destination, "text": sent.pieces[0].decode()}
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            if node := self._next_node():
                url = f"http://127.0.0.1:{self.rig.layout.node_ports(node)[1]}/v1/messages"
                async with self._http.post(url, json=body) as response:
                    id_ = (await response.json()).get("id")
                    sent.refusals += [] if id_ else [response.status]
        sent.ids, sent.answered_at = [id_], monotonic()
