"""Stores what HTTP requests submit, many requests to one Kafka write."""

import asyncio
from collections import Counter
from functools import partial

from msgspec import Struct

from gateway.ingress.http.dialect import Answer, Reply
from gateway.ingress.intake import Intake
from gateway.kafka.writer import Batch
from gateway.model.records import Message, Outgoing
from gateway.runtime import metrics
from gateway.runtime.activity import note_refusal

_GATHER_S = 0.02
_MAX_RECORDS = 2000  # handing a write to the producer holds the event loop


class _Waiting(Struct, gc=False):
    """A request whose `count` records are in a write, and its two possible answers."""

    customer: str
    count: int
    reply: Reply
    accepted: Answer
    unconfirmed: Answer


class Gatherer:
    """Joins the admitted messages of every dialect into shared writes, and answers each request afterwards.

    A write takes the requests of one turn of the loop. While Kafka is busy with one, the next gathers until
    that ends, or for `_GATHER_S`.
    """

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._records: list[Outgoing] = []
        self._waiting: list[_Waiting] = []
        self._writes = 0
        self._due: asyncio.Handle | None = None

    def store(self, messages: list[Message], keyed: bool, reply: Reply, accepted: Answer, unconfirmed: Answer) -> None:
        """Replies `accepted` once Kafka has stored all of one request's messages, or else `unconfirmed`."""
        intake, customer = self._intake, messages[0].customer
        records = [intake.placement.record(message, intake.live.config, keyed=keyed) for message in messages]
        waiting = _Waiting(
            customer=customer, count=len(messages), reply=reply, accepted=accepted, unconfirmed=unconfirmed
        )
        if customer in intake.slowed:
            # Its write is held back, so it must not share one.
            intake.store(records, partial(_answer_alone, waiting), customer)
            return
        if not self._records:
            self._due = asyncio.get_running_loop().call_later(_GATHER_S if self._writes else 0, self._write)
        self._records += records
        self._waiting.append(waiting)
        if len(self._records) >= _MAX_RECORDS:
            self._write()

    def _write(self) -> None:
        records, waiting = self._records, self._waiting
        self._records, self._waiting = [], []
        self._writes += 1
        if self._due:
            self._due.cancel()
        self._intake.store(records, lambda batch: self._written(waiting, batch))

    def _written(self, waiting: list[_Waiting], batch: Batch) -> None:
        self._writes -= 1
        if self._records and not self._writes:
            self._write()
        for customer, count in _answer(waiting, batch).items():
            self._intake.count_shared(customer, count)


def _answer_alone(waiting: _Waiting, batch: Batch) -> None:
    _answer([waiting], batch)


def _answer(waiting: list[_Waiting], batch: Batch) -> Counter[str]:
    """Returns how many messages of each customer were stored."""
    end, stored = 0, Counter[str]()
    for request in waiting:
        start, end = end, end + request.count
        if batch.failed and any(record[2] in batch.failed for record in batch.records[start:end]):
            note_refusal(request.customer, "unavailable", f"Kafka did not store it: {batch.error}")
            request.reply(request.unconfirmed)
        else:
            stored[request.customer] += request.count
            request.reply(request.accepted)
    for customer, count in stored.items():
        metrics.ACCEPTED.labels(customer, "http").inc(count)
    return stored
