"""One test's own customer, providers and routes on a platform that other tests share."""

import asyncio
import base64
import secrets
from typing import NamedTuple

import aiohttp

from gateway.model.config import Customer, Provider, Route
from gateway.operations import configure
from gateway.operations.status import await_bound
from gateway.simulator.esme import Esme, whole_texts
from gateway.simulator.habits import Habits
from gateway.simulator.smsc import Smsc
from gateway.smpp.receipts import is_receipt, parse_receipt
from tests.integration.platform import until

HANDSET = "447700900123"


class Answer(NamedTuple):
    status: int
    body: object
    headers: object


def accepted(smsc):
    return [submit.message for submit in smsc.submits if not submit.status]


def texts(smsc):
    return whole_texts(accepted(smsc))


def receipts(*binds):
    return [parse_receipt(m) for bind in binds for m in bind.delivered if is_receipt(m)]


def replies(*binds):
    return whole_texts([m for bind in binds for m in bind.delivered if not is_receipt(m)])


class Scene:
    def __init__(self, platform):
        self.platform = platform
        self.name, self.password = f"c{secrets.token_hex(4)}", secrets.token_hex(4)
        self.number = f"1555{secrets.randbelow(10**7):07}"
        self.entries = {}
        self.smscs, self._binds = [], []
        self._session = aiohttp.ClientSession()

    async def start(self, habits=None, *, customer=None, **provider):
        """The usual cast: the customer, and one bound provider that takes all that it sends."""
        smsc = await self.smsc(habits)
        await self.apply(self.customer(**customer or {}), self.provider(smsc, **provider), self.route(smsc))
        await self.bound(smsc)
        return smsc

    async def smsc(self, habits=None, **listen):
        smsc = await Smsc(habits or Habits()).start(**listen)
        smsc.name = f"{self.name}-p{len(self.smscs)}"
        self.smscs.append(smsc)
        return smsc

    def customer(self, **settings):
        return Customer(**{"name": self.name, "password": self.password, "numbers": [self.number]} | settings)

    def provider(self, smsc, **settings):
        address = {"host": "127.0.0.1", "port": smsc.port, "system_id": "heliograph", "password": f"p{self.password}"}
        return Provider(name=smsc.name, **address | settings)

    def route(self, *smscs, name="", **settings):
        return Route(name=self.name + name, customer=self.name, providers=[smsc.name for smsc in smscs], **settings)

    async def apply(self, *entries):
        document = configure.document_of(*entries)
        for section, named in document.entries.items():
            self.entries.setdefault(section, set()).update(named)
        applied = await asyncio.to_thread(configure.apply, self.platform.settings, document)
        assert not applied.behind

    async def bound(self, *smscs):
        for smsc in smscs:
            await asyncio.to_thread(await_bound, self.platform.settings, smsc.name)

    async def bind(self, node=1, kind="transceiver", password=None):
        self._binds.append(await Esme().bind(self.platform.smpp(node), self.name, password or self.password, kind))
        return self._binds[-1]

    async def http(self, method, path, *, node=1, login=None, headers=None, **request):
        token = base64.b64encode((login or f"{self.name}:{self.password}").encode()).decode()
        headers = {"Authorization": f"Basic {token}"} | (headers or {})
        async with self._session.request(method, self.platform.url(path, node), headers=headers, **request) as response:
            body = await response.json(content_type=None) if "json" in response.content_type else await response.text()
            return Answer(response.status, body, response.headers)

    async def post(self, text="hello", *, node=1, headers=None, **fields):
        body = {"from": self.number, "to": HANDSET, "text": text} | fields
        return await self.http("POST", "/v1/messages", node=node, headers=headers, json=body)

    async def send(self, text="hello", **fields):
        answer = await self.post(text, **fields)
        assert answer.status == 202, answer.body
        return answer.body["id"]

    async def send_many(self, texts, **fields):
        ids = []
        for at in range(0, len(texts), 1000):
            batch = [{"from": self.number, "to": HANDSET, "text": text} | fields for text in texts[at : at + 1000]]
            answer = await self.http("POST", "/v1/messages/batch", json={"messages": batch})
            assert answer.status == 202, answer.body
            ids += [message["id"] for message in answer.body["messages"]]
        return ids

    async def status(self, id_, *wanted):
        """The message, once it has one of these statuses, or else a final one."""

        async def reached():
            body = (await self.http("GET", f"/v1/messages/{id_}")).body
            return body if body.get("done_at") or body["status"] in wanted else None

        return await until(reached)

    async def steps(self, id_, *events):
        """The message's timeline, once it has all of these events.

        The router, the scheduler and each provider write to partitions of their own, which the tracker reads in no set
        order. A final status therefore does not show that the earlier steps are there.
        """

        async def complete():
            timeline = (await self.http("GET", f"/v1/messages/{id_}")).body.get("timeline", ())
            return timeline if {step["event"] for step in timeline} >= set(events) else None

        return await until(complete)

    async def detail(self, id_, event):
        """Of the first such step in the message's timeline, once it is there."""
        return next(step["detail"] for step in await self.steps(id_, event) if step["event"] == event)

    async def cli(self, *arguments, **options):
        return await asyncio.to_thread(self.platform.run, *arguments, **options)

    async def close(self):
        await self._session.close()
        for bind in self._binds:
            bind.close("the test is over")
        try:
            if self.entries:
                await asyncio.to_thread(configure.remove, self.platform.settings, **self.entries)
        finally:
            for smsc in self.smscs:
                smsc.stop()
