"""Reads the topic `opt-outs` into lists: once for a command, or from then on for a node."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING

from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Feed, Reader
from gateway.model.last_check import Ending, LastCheck
from gateway.model.opt_outs import Change, NumberList, OptOuts, read_record
from gateway.model.records import UNREADABLE, Message
from gateway.routing.live import LiveConfig
from gateway.routing.opt_outs import opt_out_refusal
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

_RECORDS_A_TURN = 10_000  # that the event loop hands to a thread
_ON_THE_LOOP = 20  # so few records take less time than a thread's turn does


class Loaded(NamedTuple):
    """The lists as they stood at some offset of the topic."""

    opt_outs: OptOuts
    next_offset: int


def changed_lists(opt_outs: OptOuts, records: Iterable[tuple[bytes | None, bytes | None]]) -> dict[str, NumberList]:
    """The lists that these keys and values change, as they then are. It leaves `opt_outs` as it is."""
    changes: defaultdict[str, list[Change]] = defaultdict(list)
    unreadable = 0
    for key, value in records:
        try:
            name, change = read_record(key, value)
        except UNREADABLE:
            unreadable += 1
        else:
            changes[name].append(change)
    if unreadable:
        log.error("ignored unreadable opt-outs", count=unreadable)
    return {name: opt_outs.named(name).changed(some) for name, some in changes.items()}


def load(kafka: Kafka, *, names: Container[str] | None = None, numbers: Container[str] | None = None) -> Loaded:
    """Blocks. It keeps only the lists and the numbers that are asked for, which is quicker."""
    opt_outs, next_offset = OptOuts(), OFFSET_BEGINNING
    for batch in kafka.read_batches(kafka.topics.opt_outs):
        next_offset = (batch[-1].offset() or 0) + 1
        if names is not None or numbers is not None:
            keys = ((record.key() or b"").decode("latin-1").rpartition(":") for record in batch)
            batch = [
                record
                for record, (name, _, number) in zip(batch, keys, strict=True)
                if (names is None or name in names) and (numbers is None or number in numbers)
            ]
        opt_outs.adopt(changed_lists(opt_outs, ((record.key(), record.value()) for record in batch)))
    return Loaded(opt_outs=opt_outs, next_offset=next_offset)


class OptOutFollower:
    """Keeps `live.opt_outs` current, and stops queued messages through the last check.

    Until it has read what the topic held at the node's start, the last check is not ready: the node takes no
    customers and no units.
    """

    def __init__(self, kafka: Kafka, reader: Reader, live: LiveConfig, last_check: LastCheck) -> None:
        self._kafka, self._reader, self._live, self._last_check = kafka, reader, live, last_check
        self._loaded = last_check.await_data("opt-outs")
        self._read_to = 0
        self._advanced = asyncio.Condition()

    async def run(self) -> None:
        started, opt_outs = monotonic(), self._live.opt_outs
        loaded = await asyncio.to_thread(load, self._kafka)
        await self._adopt(loaded.opt_outs.lists, loaded.next_offset)
        if opt_outs.count:
            log.info("read the opt-out lists", numbers=opt_outs.count, seconds=round(monotonic() - started, 1))
        self._loaded()
        arrived = asyncio.Event()
        records = self._reader.open(Feed(self._kafka.topics.opt_outs, 0, loaded.next_offset, arrived.set)).records
        del loaded  # it would keep the first version of every list alive
        while True:
            await arrived.wait()
            arrived.clear()
            while records:
                batch = [records.popleft() for _ in range(min(len(records), _RECORDS_A_TURN))]
                pairs = [(key, value) for _, value, key in batch if value is not None]  # None is a jump, no tombstone
                if len(pairs) <= _ON_THE_LOOP:
                    lists = changed_lists(opt_outs, pairs)
                else:
                    lists = await asyncio.to_thread(changed_lists, opt_outs, pairs)
                await self._adopt(lists, batch[-1][0] + 1)

    async def has_read(self, offset: int, timeout_s: float) -> None:
        """Returns once the lists include the record at this offset, or after the timeout."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s), self._advanced:
                await self._advanced.wait_for(lambda: self._read_to > offset)

    async def _adopt(self, lists: dict[str, NumberList], read_to: int) -> None:
        opt_outs = self._live.opt_outs
        opt_outs.adopt(lists)
        self._last_check.switch(self._stop_queued, on=bool(opt_outs.lists))
        metrics.OPT_OUTS.set(opt_outs.count)
        async with self._advanced:
            self._read_to = read_to
            self._advanced.notify_all()

    def _stop_queued(self, message: Message, now_ms: int) -> Ending | None:
        live = self._live
        customer = live.config.customers.get(message.customer)
        if not ((customer is not None and customer.opt_out) or live.opt_outs.for_all):
            return None
        why = opt_out_refusal(live.opt_outs, live.table, customer, message)
        return Ending(status="rejected", error="opted_out", detail=why) if why else None
