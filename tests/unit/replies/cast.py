"""Replies, what the router makes of them, and an answerer around an intake in memory."""

import asyncio
from types import SimpleNamespace

from gateway.delivery.calls import Context, Result
from gateway.ingress.admission import Known
from gateway.ingress.answers.answerer import Answerer
from gateway.ingress.placement import Placement
from gateway.kafka.topics import Topics
from gateway.model.conversion import text_of
from gateway.model.records import Stamp, decode_delivery, decode_message
from gateway.queues.effects import Effects
from gateway.routing.live import LiveConfig
from gateway.routing.opt_out_topic import changed_lists
from gateway.routing.replies import route_reply
from gateway.routing.table import Table
from gateway.text import alphabets
from tests.unit.builders import HANDSET, HOUR_MS, NOW_MS, config, customer, message, provider, queue_of, route

TOPICS, SHORT_CODE = Topics(), "61234"


def reply(text, id_="r1", **fields):
    data, coding = alphabets.encode(text)
    usual = {"source": HANDSET, "source_ton": 1, "destination": SHORT_CODE, "provider": "acme", "coding": coding}
    return message(id_, **{"data": data} | usual | fields)


def clinic(*services, **settings):
    return customer(**{"numbers": [SHORT_CODE], "services": services} | settings)


def table(*entries, **settings):
    return Table(config(provider(), route(), *entries, format=2, partitions=1, hashed_partitions=1, **settings))


def routed(one, routes):
    effects, job = Effects(), queue_of([one]).take()
    job.item.stamp = Stamp("router2.0@1", 0)
    route_reply(job, routes, TOPICS, effects, NOW_MS)
    deliveries = [decode_delivery(value) for topic, _, value, _ in effects.writes if topic == TOPICS.deliveries]
    opt_outs = [(key, value) for topic, _, value, key in effects.writes if topic == TOPICS.opt_outs]
    return SimpleNamespace(deliveries=deliveries, opt_outs=opt_outs, events=effects.events)


def response(body=b"ok", kind="text/plain", status=200, **headers):
    named = {f"x-kannel-{name.replace('_', '-')}": value for name, value in headers.items()}
    return Result(failure="", status=status, body=body, headers=named | ({"content-type": kind} if kind else {}))


class Gateway:
    """Takes a reply through the router's decision and the answerer. The application gives `responses` in turn."""

    def __init__(self, *entries):
        self.live, self.placement = LiveConfig(table(*entries)), Placement(TOPICS, None)
        self.responses, self.calls, self.sent, self.steps = [response()], [], [], []
        self.conditions, self.store_error = {}, ""
        self.topics, self.counts = TOPICS, []
        self.answerer = Answerer(self)

    async def restart(self):
        """A new process takes over, which knows only what was stored."""
        self.answerer = Answerer(self)
        following = asyncio.create_task(self.answerer.follow_counts(self))
        await asyncio.sleep(0)
        following.cancel()

    def open(self, feed):
        feed.records.extend((at, value, None) for at, value in enumerate([b"junk", *self.counts]))
        feed.wake()
        return feed

    def known(self):
        return Known(
            table=self.live.table,
            default_validity_ms=HOUR_MS,
            check_callback=len,
            opt_outs=self.live.opt_outs,
            **self.conditions,
        )

    def store(self, records, done, _customer):
        *records, (topic, _, counted, _) = records
        assert ({topic for topic, *_ in records}, topic) == ({TOPICS.keyed_messages}, TOPICS.answer_counts)
        self.counts += [] if self.store_error else [counted]
        self.sent += [] if self.store_error else [decode_message(value) for _, _, value, _ in records]
        asyncio.get_running_loop().call_soon(done, SimpleNamespace(error=self.store_error))

    async def _send(self, call, *, trusted=False):
        self.calls.append(call)
        return self.responses.pop(0) if len(self.responses) > 1 else self.responses[0]

    async def receive(self, one, *responses):
        """The failures of its deliveries, of which those to a webhook or a bind are left out."""
        self.responses = list(responses) or self.responses
        made, effects, failures = routed(reply(one) if isinstance(one, str) else one, self.live.table), Effects(), []
        self.live.opt_outs.adopt(changed_lists(self.live.opt_outs, made.opt_outs))
        for item in made.deliveries:
            failures += [await self.deliver(item, effects)] if item.callback_style else []
        self.steps = [(event.event, event.detail) for event in (*made.events, *effects.events)]
        return list(filter(None, failures))

    async def deliver(self, item, effects):
        entry = self.live.config.customers[item.customer]
        context = Context(customer=entry, url=item.callback, secret="s", now_s=0, options="", decrypt=str.upper)
        return (await self.answerer.respond(item, item.callback_style, context, self._send, effects)).failure

    @property
    def texts(self):
        return [text_of(one) for one in self.sent]
