"""Reads the topic `opt-outs` into lists: once for a command, or from then on for a node."""

import asyncio
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from confluent_kafka import KafkaException

from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Feed, Reader
from gateway.kafka.writer import WriteFailed, Writer
from gateway.model.errors import OperatorError
from gateway.model.last_check import Ending, LastCheck
from gateway.model.opt_outs import Change, ListBuilder, NumberList, OptOuts, opt_out_record, read_record
from gateway.model.records import UNREADABLE, Message
from gateway.routing.live import LiveConfig
from gateway.routing.opt_outs import opt_out_refusal
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

# They hold the event loop for about 3 ms. A thread would be worse: it takes the interpreter for 5 ms at every turn.
RECORDS_A_TURN = 400
_ANSWER_S = 4
_LOAD_TIMEOUT_S = 20


class Loaded(NamedTuple):
    """The lists as they stood at some offset of the topic."""

    opt_outs: OptOuts
    next_offset: int


def _readable(records: Iterable[tuple[bytes | None, bytes | None]]) -> Iterator[tuple[str, Change]]:
    unreadable = 0
    for key, value in records:
        try:
            yield read_record(key, value)
        except UNREADABLE:
            unreadable += 1
    if unreadable:
        log.error("ignored unreadable opt-outs", count=unreadable)


def changed_lists(opt_outs: OptOuts, records: Iterable[tuple[bytes | None, bytes | None]]) -> dict[str, NumberList]:
    """The lists that these keys and values change, as they then are. It leaves `opt_outs` as it is."""
    changes: defaultdict[str, list[Change]] = defaultdict(list)
    for name, change in _readable(records):
        changes[name].append(change)
    return {name: opt_outs.named(name).changed(some) for name, some in changes.items()}


def load(kafka: Kafka, *, names: Container[str] | None = None, numbers: Container[str] | None = None) -> Loaded:
    """Blocks. It keeps only the lists and the numbers that are asked for."""
    topic, builders = kafka.topics.opt_outs, defaultdict[str, ListBuilder](ListBuilder)
    # Compaction may have removed the last records, so the end can lie beyond all that is read.
    next_offset = kafka.end_offsets([(topic, 0)], _LOAD_TIMEOUT_S)[topic, 0] if kafka.partition_count(topic) else 0
    for batch in kafka.read_batches(topic) if next_offset else ():
        next_offset = max(next_offset, (batch[-1].offset() or 0) + 1)
        for name, (number, entry) in _readable([(record.key(), record.value()) for record in batch]):
            if (names is None or name in names) and (numbers is None or number in numbers):
                builders[name].note(number, entry)
    opt_outs = OptOuts()
    opt_outs.adopt({name: builder.build() for name, builder in builders.items()})
    return Loaded(opt_outs=opt_outs, next_offset=next_offset)


class OptOutFollower:
    """Keeps `live.opt_outs` current, stops queued messages through the last check, and stores customers' changes.

    Until it has read what the topic held at the node's start, the last check is not ready: the node takes no
    customers and no units.
    """

    def __init__(self, kafka: Kafka, reader: Reader, writer: Writer, live: LiveConfig, last_check: LastCheck) -> None:
        """`writer` must give up in time, because a customer waits for each write."""
        self._writer = writer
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
                batch = [records.popleft() for _ in range(min(len(records), RECORDS_A_TURN))]
                pairs = [(key, value) for _, value, key in batch if value is not None]  # None is a jump, no tombstone
                offset, value, _ = batch[-1]
                await self._adopt(changed_lists(opt_outs, pairs), offset + (value is not None))
                await asyncio.sleep(0)

    async def catch_up(self) -> None:
        """Returns once the lists have all that is stored. Raises OperatorError."""
        partition = self._kafka.topics.opt_outs, 0
        try:
            ends = await asyncio.to_thread(self._kafka.end_offsets, [partition], _ANSWER_S)
        except KafkaException:
            raise OperatorError("This node cannot reach Kafka.") from None
        await self._has_read_to(ends[partition])

    async def store(self, name: str, changes: Sequence[Change]) -> None:
        """Returns once Kafka has the changes, and the lists too. Raises OperatorError, after which some may hold."""
        topic, last = self._kafka.topics.opt_outs, -1
        try:
            for at in range(0, len(changes), RECORDS_A_TURN):
                records = [opt_out_record(topic, name, *change) for change in changes[at : at + RECORDS_A_TURN]]
                last = await self._writer.store(records)
        except WriteFailed:
            raise OperatorError("Kafka did not confirm the write.") from None
        await self._has_read_to(last + 1)

    async def _has_read_to(self, offset: int) -> None:
        try:
            async with asyncio.timeout(_ANSWER_S), self._advanced:
                await self._advanced.wait_for(lambda: self._read_to >= offset)
        except TimeoutError:
            raise OperatorError("This node is behind with the opt-out lists.") from None

    async def _adopt(self, lists: dict[str, NumberList], read_to: int) -> None:
        opt_outs = self._live.opt_outs
        opt_outs.adopt(lists)
        self._last_check.switch(self._stop_queued, on=bool(opt_outs.lists))
        metrics.OPT_OUTS.set(opt_outs.count)
        metrics.OPT_OUTS_OFFSET.set(read_to)
        async with self._advanced:
            self._read_to = read_to
            self._advanced.notify_all()

    def _stop_queued(self, message: Message, now_ms: int) -> Ending | None:
        live = self._live
        customer = live.config.customers.get(message.customer)
        if customer is not None and message.generation != live.config.generation(message.customer):
            customer = None  # the message is its namesake's, who was removed
        if not (customer is None or customer.opt_out or live.opt_outs.for_all):
            return None
        why = opt_out_refusal(live.opt_outs, live.table, customer, message)
        return Ending(status="rejected", error="opted_out", detail=why) if why else None
