"""The providers, handsets and customers around a cluster. They judge it by what they sent and what they got."""

import base64
import itertools
from collections import Counter
from decimal import Decimal
from typing import NamedTuple

import aiohttp

from gateway.runtime.clock import wall_ms
from gateway.simulator.esme import Esme, text_messages
from gateway.simulator.habits import Habits, Reaction
from gateway.simulator.smsc import Smsc
from gateway.smpp.receipts import build_receipt
from tests.integration.platform import until
from tests.integration.upgrade.customers import SmppCustomer, WebhookCustomer, texts_shown

# Prefixes, named after the provider that a message to them must reach.
VIA_ALPHA, VIA_BETA, VIA_GAMMA = "44770", "44771", "44772"
PRICES = {
    "alpha": {"4477": "0.031", VIA_ALPHA: "0.011"},
    "beta": {"4477": "0.047", VIA_BETA: "0.0205"},
    "gamma": {"44": "0.09"},
}
ROUTES = [
    {"name": "cheapest", "prefix": "44", "providers": ["alpha", "beta"], "strategy": "least-cost"},
    {"name": "only-gamma", "prefix": VIA_GAMMA, "providers": ["gamma"]},
]


class Message(NamedTuple):
    """One that a customer sends, with the provider that must get it. No two have the same handset."""

    customer: object
    handset: str
    text: str
    provider: str
    price: Decimal  # of a segment

    def parts(self):
        reference = int(self.handset) % 256
        return text_messages(self.customer.number, self.handset, self.text, reference, registered_delivery=1)


class Peers:
    """Three providers, of which gamma is down until `start_provider`, and the customers that a test adds."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.smscs = {name: Smsc(Habits(password="secret")) for name in PRICES}
        self.prices = dict(PRICES)
        self.customers, self.messages = [], []
        self._serial, self._transmitters = itertools.count(), {}
        self._ports = {name: cluster.layout.simulator_port(5 + number) for number, name in enumerate(PRICES)}
        self._without_receipt = set()  # handsets
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))

    async def start(self):
        await self.start_provider("alpha")
        await self.start_provider("beta")
        # A slow restart must not move a message to the dearer provider.
        login = {"host": "127.0.0.1", "system_id": "heliograph", "password": "secret", "failover_seconds": 900}
        providers = [{"name": name, "port": port, "binds": 2} | login for name, port in self._ports.items()]
        await self.cluster.old.apply(providers=providers, routes=ROUTES)
        for name, prices in PRICES.items():
            await self.cluster.old.import_prices(name, prices)

    async def start_provider(self, name):
        smsc = await self.smscs[name].start(self._ports[name])
        smsc.script = lambda s: Reaction(receipts=()) if s.message.destination in self._without_receipt else None

    async def close(self):
        await self._http.close()
        for customer in self.customers:
            await customer.stop_listening()
        for bind in self._transmitters.values():
            bind.close("the test is over")
        for smsc in self.smscs.values():
            smsc.stop()

    def smpp_customer(self, name):
        self.customers.append(SmppCustomer(name))
        return self.customers[-1]

    def webhook_customer(self, name):
        port = self.cluster.layout.simulator_port(8)  # 5 to 7 are the providers', and 9 is the audit's
        self.customers.append(WebhookCustomer(name, port))
        return self.customers[-1]

    def message(self, customer, prefix, *, long=False):
        """From now on it is expected at its provider. A long one has two parts."""
        handset = f"{prefix}{next(self._serial):07}"
        able = ["gamma"] if prefix == VIA_GAMMA else ["alpha", "beta"]
        price, provider = min((self._price(name, handset), name) for name in able)
        text = _text(f"to {handset}", long)
        self.messages.append(Message(customer=customer, handset=handset, text=text, provider=provider, price=price))
        return self.messages[-1]

    async def submit(self, message, node=1, parts=slice(None)):
        """Over SMPP. Returns an id for each part."""
        customer, ids = message.customer, []
        bind = self._transmitters.get((customer, node))
        if bind is None or not bind.usable:
            bind = await Esme().bind(self.cluster.smpp(node), customer.name, customer.password, "transmitter")
            self._transmitters[customer, node] = bind
        for part in message.parts()[parts]:
            status, id_ = await bind.submit(part)
            assert status == 0
            customer.owed[id_] = "delivered"
            ids.append(id_)
        return ids

    async def post(self, message, node=1, key=None):
        """Over HTTP. Returns its id."""
        body = {"from": message.customer.number, "to": f"+{message.handset}", "text": message.text}
        headers = {"Idempotency-Key": key} if key else {}
        status, answer = await self.request(message.customer, "POST", "/v1/messages", node, json=body, headers=headers)
        assert status == 202, answer
        message.customer.owed[answer["id"]] = "delivered"
        return answer["id"]

    async def request(self, customer, method, path, node=1, **options):
        login = "Basic " + base64.b64encode(f"{customer.name}:{customer.password}".encode()).decode()
        headers = {"Authorization": login} | options.pop("headers", {})
        async with self._http.request(method, self.cluster.url(path, node), headers=headers, **options) as response:
            return response.status, await response.json(content_type=None)

    async def await_status(self, customer, id_, status):
        async def reached():
            return (await self.request(customer, "GET", f"/v1/messages/{id_}"))[1]["status"] == status

        await until(reached)

    def compose_reply(self, customer, *, long=False):
        """Returns the handset and the PDUs, for a provider to deliver. The customer is owed it from now on."""
        serial = next(self._serial)
        handset = f"44779{serial:07}"
        customer.owed[handset] = _text(f"from {handset}", long)
        return handset, text_messages(handset, customer.number, customer.owed[handset], serial % 256)

    def reply(self, customer, provider="alpha", *, long=False):
        """Returns the handset."""
        handset, parts = self.compose_reply(customer, long=long)
        self.smscs[provider].deliver(*parts)
        return handset

    def withhold_receipt(self, message):
        self._without_receipt.add(message.handset)

    def release_receipt(self, message):
        smsc, now_ms = self.smscs[message.provider], wall_ms()
        (submit,) = (submit for submit in smsc.submits if submit.message.destination == message.handset)
        _, id_ = smsc.ids_of(submit)
        smsc.deliver(build_receipt(message.handset, message.customer.number, id_, "DELIVRD", 0, now_ms, now_ms))

    def costs(self):
        """(customer, provider) -> what the messages so far must cost."""
        costs = Counter()
        for message in self.messages:
            costs[message.customer.name, message.provider] += message.price * len(message.parts())
        return dict(costs)

    async def all_delivered(self):
        """Waits until each customer has all that it is owed."""
        try:
            await until(lambda: not any(customer.missing() for customer in self.customers), 90)
        except AssertionError:
            self.assert_nothing_lost_or_repeated()  # says what is missing
            raise

    def assert_nothing_lost_or_repeated(self):
        expected = Counter((message.provider, message.handset, message.text) for message in self.messages)
        problems = _differences("providers", expected, self._arrivals())
        for customer in self.customers:
            problems |= _differences(customer.name, Counter(customer.owed.items()), customer.taken())
        assert not problems, problems

    def _arrivals(self):
        parts = {}
        for name, smsc in self.smscs.items():
            for submit in smsc.submits:
                parts.setdefault((name, submit.message.destination), []).append(submit.message)
        return Counter((*way, text) for way, pdus in parts.items() for text in texts_shown(pdus) or ["only a part"])

    def _price(self, provider, handset):
        prices = self.prices[provider]
        return Decimal(prices[max(filter(handset.startswith, prices), key=len)])


def _text(words, long):
    return words.ljust(200, ".") if long else words


def _differences(who, expected, got):
    found = {f"{who} never got": expected - got, f"{who} got in excess": got - expected}
    return {what: (entries.total(), list(entries)[:5]) for what, entries in found.items() if entries}
