"""Steady traffic from many customers to many providers, with an account of what arrived and what came back."""

import asyncio
import itertools
import random
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web

from gateway.runtime.clock import monotonic
from gateway.runtime.link import BindFailed
from gateway.simulator.esme import Esme
from gateway.simulator.measure import SENDER
from gateway.smpp.codec import ShortMessage, decode_short_message
from gateway.smpp.receipts import parse_receipt
from tests.integration.platform import until

PASSWORD = "bench"
# Each round sends one message to each watched provider, so no gap can measure less than the time between rounds. The
# others share a few messages in each round. Traffic that is spread this thinly is not batched, and a message for every
# provider in every round would leave two cores no time for anything else.
ROUNDS_PER_S = 5
OTHERS_A_ROUND = 3
WARM_UP_S = 10  # for the clients to learn the topics, and for the broker's JIT


class Receipts:
    """The ids of the messages whose receipts have come, by bind or by webhook."""

    def __init__(self):
        self.by_bind, self.by_webhook = set(), set()

    async def listen(self):
        self._runner = web.ServerRunner(web.Server(self._take_call, access_log=None), shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/"

    async def close(self):
        await self._runner.cleanup()

    def take_delivery(self, pdu):
        self.by_bind.add(parse_receipt(decode_short_message(pdu.body)).message_id)
        return 0

    async def _take_call(self, request):
        self.by_webhook.add((await request.json())["id"])
        return web.Response()


class SmppSender:
    """A customer with one transceiver. When its node goes, it binds to the next."""

    def __init__(self, name, platform, receipts, node):
        self._name, self._platform, self._receipts, self._node = name, platform, receipts, node
        self._bind, self._binding = None, asyncio.Lock()

    async def send(self, destination, text):
        """The message's id, or None if it was not accepted."""
        with suppress(ConnectionError, BindFailed):
            await self.connect()
            status, id_ = await self._bind.submit(
                ShortMessage(SENDER, destination, text.encode(), registered_delivery=1)
            )
            return None if status else id_
        return None

    async def connect(self):
        async with self._binding:
            if not (self._bind and self._bind.usable):
                self._node = self._node % self._platform.layout.nodes + 1
                bind = Esme()
                bind.on_delivery = self._receipts.take_delivery
                self._bind = await bind.bind(self._platform.smpp(self._node), self._name, PASSWORD)

    def close(self):
        if self._bind:
            self._bind.close("done")


class HttpSender:
    """A customer that posts its messages, and gets receipts by webhook. When its node goes, it turns to the next."""

    def __init__(self, name, platform, session, node):
        self._platform, self._session, self._node = platform, session, node
        self._headers = {"Authorization": aiohttp.encode_basic_auth(name, PASSWORD)}

    async def send(self, destination, text):
        """The message's id, or None if it was not accepted."""
        node, body = self._node, {"from": SENDER, "to": destination, "text": text}
        try:
            url = self._platform.url("/v1/messages", node)
            async with self._session.post(url, json=body, headers=self._headers) as answer:
                return (await answer.json())["id"] if answer.status == 202 else None
        except aiohttp.ClientError:
            self._node = node % self._platform.layout.nodes + 1
            return None

    async def connect(self):
        """Logs in once, so that the node has verified the password before anything is measured."""
        async with self._session.get(self._platform.url("/v1/messages/none", self._node), headers=self._headers):
            pass

    def close(self):
        pass


class Traffic:
    """Sends rounds of messages, each message as a customer drawn at random."""

    def __init__(self, senders, watched, others):
        """`watched` has lists of destinations, which the rounds take in turn."""
        self._senders, self._watched, self._others = senders, itertools.cycle(watched), itertools.cycle(others)
        self.accepted = {}  # text -> id
        self.not_accepted = 0
        self.sending = True

    async def run(self):
        chance, started = random.Random(0), monotonic()
        async with asyncio.TaskGroup() as group:
            for number in itertools.count():
                await asyncio.sleep(started + number / ROUNDS_PER_S - monotonic())
                if not self.sending:
                    return
                for destination in (*next(self._watched), *itertools.islice(self._others, OTHERS_A_ROUND)):
                    text = f"{started:.0f}/{number}/{destination}"
                    group.create_task(self._send(chance.choice(self._senders), destination, text))

    async def _send(self, sender, destination, text):
        if id_ := await sender.send(destination, text):
            self.accepted[text] = id_
        else:
            self.not_accepted += 1


@asynccontextmanager
async def steady_traffic(platform, smscs, receipts, customers, watched, others):
    """Runs traffic while the block does, and then fails unless every accepted message arrived and had its receipt.

    `customers` says of each name whether it has a webhook.
    """
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        senders = [
            HttpSender(name, platform, session, node) if webhook else SmppSender(name, platform, receipts, node)
            for (name, webhook), node in zip(customers.items(), itertools.cycle(range(1, platform.layout.nodes + 1)))
        ]
        for smsc in smscs:
            smsc.submits.clear()
        for start in range(0, len(senders), 10):
            await asyncio.gather(*(sender.connect() for sender in senders[start : start + 10]))
        traffic = Traffic(senders, watched, others)
        running = asyncio.create_task(traffic.run())
        try:
            await until(lambda: all(smsc.submits for smsc in smscs))
            await asyncio.sleep(WARM_UP_S)
            yield traffic
            traffic.sending = False
            await running
            await asyncio.gather(*(sender.connect() for sender in senders))
            ids = set(traffic.accepted.values())
            await until(lambda: not ids - receipts.by_bind - receipts.by_webhook, 120)
            assert ids & receipts.by_bind, "no receipt came by bind"
            assert ids & receipts.by_webhook, "no receipt came by webhook"
            arrived = {submit.message.data.decode() for smsc in smscs for submit in smsc.submits}
            assert traffic.accepted.keys() <= arrived, f"{len(traffic.accepted.keys() - arrived)} messages were lost"
        finally:
            running.cancel()
            for sender in senders:
                sender.close()


def longest_gap(smscs, start, end):
    """The longest time for which some provider got no message, among the silences that touch that span."""
    longest = 0
    for smsc in smscs:
        times = [submit.at for submit in smsc.submits] + [monotonic()]
        longest = max(longest, *(b - a for a, b in itertools.pairwise(times) if b > start and a < end))
    return longest


def longest_unbound(smscs, start):
    """The longest time for which some provider had no bind, among those that ended after `start`."""
    spans = ((old.closed_at, new.opened_at) for smsc in smscs for old, new in itertools.pairwise(smsc.binds))
    return max((opened - closed for closed, opened in spans if opened > start), default=0)
