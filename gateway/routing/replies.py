"""Decides what becomes of a reply: whose it is, which service takes it, and whether it opts out. No I/O, no clock.

The result depends on the reply and the configuration alone, so a replay writes the same records. Automatic answers
are only asked for here, by a record in the customer's delivery queue. `gateway.ingress.answers` sends them.
"""

from collections.abc import Iterator
from typing import Final, NamedTuple
from urllib.parse import quote

from msgspec import structs

from gateway.kafka.topics import Topics
from gateway.model.config import Customer
from gateway.model.handsets import sender_numbers
from gateway.model.opt_outs import OptOut, list_of, opt_out_record
from gateway.model.records import ANSWER_STYLE, Ended, Message, MessageSummary, Noted, Stamp, encode
from gateway.model.services import Service
from gateway.model.stop_words import Wish, vocabulary
from gateway.queues.backlog import Job
from gateway.queues.effects import Effects
from gateway.routing.keywords import readable_text
from gateway.routing.return_path import Way, delivery_record, reply_way
from gateway.routing.table import Table
from gateway.runtime import metrics

# The `callback_style` of a reply that a service takes. Which service is looked up again when it is delivered, so a
# corrected address also serves the replies that wait, and no record holds an address with a token in it.
SERVICE_STYLE: Final = "service"
REPLIES_A_BATCH: Final = 100  # matching a reply takes far longer than routing a message


class Fate(NamedTuple):
    """What the configuration makes of one reply."""

    customer: Customer  # who gets it
    service: Service | None = None  # one that calls an address or has a text
    wish: Wish | None = None  # as `customer` understands it
    wishes: tuple[tuple[Customer, Wish], ...] = ()  # for each customer whose list it changes

    @property
    def confirmation(self) -> str:
        texts = {Wish.STOP: self.customer.opt_out_confirmation, Wish.START: self.customer.opt_in_confirmation}
        return texts[self.wish] if self.wish else ""


def fate_of(reply: Message, table: Table) -> Fate | None:
    """None if nobody owns the reply."""
    if (name := table.reply_owner(reply)) is None:
        return None
    customers = table.config.customers
    owner, keywords = customers[name], table.keywords.get(name)
    if keywords is None and not owner.opt_out:
        return Fate(customer=owner)
    text = readable_text(reply)
    if keywords is None:
        wish = _wish(owner, text)
        return Fate(customer=owner, wish=wish, wishes=((owner, wish),) if wish else ())

    service = keywords.find(reply, text)
    customer = customers.get(service.customer, owner) if service and service.customer else owner
    wishes = tuple(_wishes(owner, table, text))
    if len(wishes) == 1 and not _wish(wishes[0][0], text):
        customer = wishes[0][0]  # STOP SHOP is for the shop
    if customer is not owner:
        service = table.keywords[customer.name].find(reply, text) if customer.name in table.keywords else None
    if service and service.url is None and service.text is None:
        service = None
    wish = next((wish for one, wish in wishes if one is customer), None)
    return Fate(customer=customer, service=service, wish=wish, wishes=wishes)


def _wish(customer: Customer, text: str) -> Wish | None:
    if not customer.opt_out:
        return None
    return vocabulary(customer.opt_out_languages, customer.opt_out_words, customer.opt_in_words).wish_in(text)


def _wishes(owner: Customer, table: Table, text: str) -> Iterator[tuple[Customer, Wish]]:
    """On a shared number, a bare STOP is for all who share it. Before or after one's keyword, it is for that one."""
    customers, keywords = table.config.customers, table.keywords[owner.name]
    first, _, rest = text.strip().partition(" ")
    for keyed, before in ((text, ""), (rest, first)) if keywords.other_customers else ():
        named = keywords.customer_named_by(keyed)
        if named and (customer := customers.get(named[0])) and (wish := _wish(customer, f"{before} {named[1]}")):
            yield customer, wish
            return
    by_words: dict[tuple[object, ...], Wish | None] = {}
    for name in dict.fromkeys((owner.name, *keywords.other_customers)):
        if (customer := customers.get(name)) and customer.opt_out:
            words = customer.opt_out_languages, customer.opt_out_words, customer.opt_in_words
            if words not in by_words:
                by_words[words] = _wish(customer, text)
            if wish := by_words[words]:
                yield customer, wish


def route_reply(job: Job[Message], table: Table, topics: Topics, effects: Effects, now_ms: int) -> None:
    """The reply must have its stamp."""
    reply, config = job.item, table.config
    if reply.missing_parts:
        metrics.PARTIAL_REPLIES.labels(reply.provider).inc()
    if (fate := fate_of(reply, table)) is None:
        reason = f"no customer has the number {reply.destination}"
        job.queue.set_aside(job.offset, encode(reply), reason)
        effects.events.append(
            Ended(MessageSummary.of(reply), at=now_ms, status="rejected", error="no_route", detail=reason)
        )
        return
    customer, service = fate.customer, fate.service
    reply.customer, reply.generation = customer.name, config.generation(customer.name)
    if fate.wishes:
        _change_lists(reply, fate, table, topics, effects, now_ms)

    # "Unknown keyword" is no answer to a STOP.
    if service and service.text is not None and fate.wish and not (service.keyword or service.pattern):
        service = None
    # A fixed text does not stand in for the customer when the reply is a STOP or a START: that must reach it.
    is_taken = service is not None and bool(service.url or not (service.also_deliver or fate.wish))
    if fate.confirmation or (service and not is_taken):
        assert reply.stamp is not None
        # The two records may share a queue, which would drop the second as a replay if they shared a stamp too.
        stamp = Stamp(source=f"answer-{reply.stamp.source}", number=reply.stamp.number)
        request = structs.replace(reply, callback="answer://text", callback_style=ANSWER_STYLE, stamp=stamp)
        effects.writes.append(delivery_record(topics, config, customer.name, Way.WEBHOOK, request))
    if service and is_taken:
        # Never called. It gives each service its own limits, and its share of the customer's queues.
        reply.callback, reply.callback_style = f"service://{quote(service.label[:40], safe='')}", SERVICE_STYLE
    way = Way.WEBHOOK if is_taken else reply_way(customer)
    effects.writes.append(delivery_record(topics, config, customer.name, way, reply))


def _change_lists(reply: Message, fate: Fate, table: Table, topics: Topics, effects: Effects, now_ms: int) -> None:
    stop = OptOut(at=reply.accepted_at, origin="reply", reply_id=reply.id)
    for customer, wish in fate.wishes:
        name = list_of(customer.name, table.config.generation(customer.name))
        numbers = sender_numbers(reply.source, reply.source_ton, customer)
        entry, event = (stop, "opted out") if wish is Wish.STOP else (None, "opted in")
        effects.writes += [opt_out_record(topics.opt_outs, name, number, entry) for number in numbers]
        if numbers:
            metrics.OPT_OUT_REPLIES.labels(customer.name, wish.name.lower()).inc()
        if numbers and customer is fate.customer:
            detail = f"of messages from {customer.name}" if entry else f"to messages from {customer.name}"
            effects.events.append(Noted(MessageSummary.of(reply), at=now_ms, event=event, detail=detail))
