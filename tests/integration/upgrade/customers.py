"""Customers' applications. Each notes the receipts and replies that it is owed, and those that it took."""

import asyncio
import contextlib
import secrets
from collections import Counter

from aiohttp import web

from gateway.runtime.link import BindFailed
from gateway.simulator.esme import Esme, whole_texts
from gateway.smpp.codec import decode_short_message
from gateway.smpp.constants import Status
from gateway.smpp.receipts import is_receipt, parse_receipt


class Customer:
    """A delivery's key is a receipt's message id, or the number that a reply came from."""

    def __init__(self, name):
        self.name, self.password = name, secrets.token_hex(4)
        self.number = f"1555{secrets.randbelow(10**7):07}"
        self.owed = {}  # key -> "delivered", or the reply's text
        self.postponed = set()  # keys to which it answers "try again later"

    def entry(self):
        """For `apply`."""
        return {"name": self.name, "password": self.password, "numbers": [self.number]}

    def taken(self):
        """Counts each (key, status or text) that it acknowledged."""
        raise NotImplementedError

    def missing(self):
        return self.owed.keys() - {key for key, _ in self.taken()}


class SmppCustomer(Customer):
    """Takes its deliveries over receiver binds, which it opens again whenever a node closes them."""

    def __init__(self, name):
        super().__init__(name)
        self._receipts, self._reply_parts, self._tasks = Counter(), {}, []

    def entry(self):
        return super().entry() | {"deliver_by": "smpp"}

    def listen(self, address):
        self._tasks.append(asyncio.create_task(self._stay_bound(address)))

    async def stop_listening(self):
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def taken(self):
        return self._receipts + Counter(
            (handset, text) for handset, parts in self._reply_parts.items() for text in texts_shown(parts)
        )

    async def _stay_bound(self, address):
        while True:
            bind = Esme()
            bind.on_delivery = self._take
            with contextlib.suppress(BindFailed):
                await bind.bind(address, self.name, self.password, "receiver")
                try:
                    await bind.lost.wait()
                finally:
                    bind.close("the customer leaves")
            await asyncio.sleep(0.2)

    def _take(self, pdu):
        message = decode_short_message(pdu.body)
        receipt = parse_receipt(message) if is_receipt(message) else None
        key = receipt.message_id if receipt else message.source
        if key in self.postponed:
            return Status.TEMPORARY_ERROR
        if receipt:
            self._receipts[key, "delivered" if receipt.state == "DELIVRD" else receipt.state] += 1
        else:
            self._reply_parts.setdefault(key, []).append(message)
        return Status.OK


class WebhookCustomer(Customer):
    """Takes its deliveries at a webhook on loopback."""

    def __init__(self, name, port):
        super().__init__(name)
        self._port, self._runner, self._taken = port, None, Counter()

    def entry(self):
        return super().entry() | {"deliver_by": "webhook", "webhook": f"http://127.0.0.1:{self._port}/"}

    async def listen(self):
        self._runner = web.ServerRunner(web.Server(self._take))
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()

    async def stop_listening(self):
        runner, self._runner = self._runner, None
        if runner:
            await runner.cleanup()

    def taken(self):
        return self._taken

    async def _take(self, request):
        body = await request.json()
        key, value = (body["id"], body["status"]) if body["type"] == "receipt" else (body["from"], body["text"])
        if key in self.postponed:
            return web.Response(status=503)
        self._taken[key, value] += 1
        return web.Response(status=204)


def texts_shown(parts):
    """The whole texts in one message's PDUs. A handset would hide a repeated part; here it adds an entry."""
    distinct = {part.data for part in parts}
    texts = whole_texts(parts)
    return texts + ["a repeated part"] * (len(texts) == 1 and len(distinct) < len(parts))
