"""Follows `message-stops`, and says in heartbeats how far this node's connections have acted on it."""

import asyncio
from collections.abc import Callable, Iterable

from confluent_kafka import OFFSET_BEGINNING

from gateway.cluster.signals import StopReport, Unit
from gateway.kafka.reader import Feed, Reader
from gateway.kafka.writer import Writer
from gateway.model.last_check import LastCheck
from gateway.model.records import UNREADABLE
from gateway.model.stops import decode_stop
from gateway.routing.live import LiveConfig
from gateway.runtime.clock import wall_ms
from gateway.runtime.logs import log
from gateway.scheduling.stops import Stops

_RECORDS_A_TURN = 500
# The first wait also lets schedulers apply the orders that lapsed while the whole cluster was down.
_TIDY_S = 3600
_MAX_UNSURE = 500  # names in one heartbeat


class StopTopic:
    """Keeps `stops` current. Each of the node's connections keeps its entry in `reports`, and then calls `announce`."""

    def __init__(
        self,
        topic: str,
        reader: Reader,
        writer: Writer,
        last_check: LastCheck,
        live: LiveConfig,
        announce: Callable[[], None],
    ) -> None:
        self.topic, self.announce = topic, announce
        self.stops = Stops(last_check, live)
        # A connection that has yet to act on an order holds back `settled`. None: it is up to date.
        self.reports: dict[Unit, StopReport | None] = {}
        self._writer, self._loaded = writer, last_check.await_data("stops")
        self._moved = asyncio.Event()
        self._feed = reader.open(Feed(topic, 0, OFFSET_BEGINNING, self._take))

    async def run(self) -> None:
        await self.catch_up()
        self._loaded()
        while True:
            await asyncio.sleep(_TIDY_S)
            while lapsed := self.stops.take_lapsed(wall_ms(), _RECORDS_A_TURN):
                await self._writer.store([(self.topic, 0, None, key) for key in lapsed])

    async def catch_up(self) -> None:
        """Returns once everything that was stored before the call has been read."""
        barrier = await self._writer.store([(self.topic, 0, None, b"barrier")])
        while self.stops.read_to < barrier:
            self._moved.clear()
            await self._moved.wait()

    def report(self, held: Iterable[Unit]) -> StopReport:
        """For the heartbeat that lists these units."""
        settled, unsure = self.stops.read_to, list[str]()
        for unit in held:
            if unit.kind == "provider" and (report := self.reports.get(unit, StopReport())) is not None:
                settled = min(settled, report.settled)
                unsure += report.unsure
        return StopReport(settled=settled, unsure=unsure) if len(unsure) <= _MAX_UNSURE else StopReport()

    def _take(self) -> None:
        records, stops, has_orders = self._feed.records, self.stops, False
        for _ in range(min(len(records), _RECORDS_A_TURN)):
            offset, value, key = records.popleft()
            if value:
                has_orders = True
                try:
                    stops.put(decode_stop(value), offset)
                except UNREADABLE:
                    log.error("ignored an unreadable record", topic=self.topic, offset=offset)
            elif key:
                stops.delete(key)
            stops.read_to = offset if value is not None else offset - 1
        if records:
            asyncio.get_running_loop().call_soon(self._take)
        if has_orders and not self.reports:
            self.announce()
        self._moved.set()
