"""Follows `gateway-config`, and keeps the node's live configuration current."""

import asyncio
import contextlib
import math
from collections.abc import Callable

from confluent_kafka import OFFSET_BEGINNING, KafkaException

from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Feed, Reader
from gateway.model.config import Config, PriceListRef
from gateway.model.errors import OperatorError
from gateway.model.prices import PriceIndex
from gateway.registry.config_record import ConfigDecoder, ParsedRecord, Superseded, parse_record, recency
from gateway.registry.price_topic import read_lists
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table, lists_for_routing
from gateway.runtime.logs import log
from gateway.runtime.memory import release_freed_memory

# Changes made at the same time may be published out of order, so the newest is sought among the last few records.
_CANDIDATES = 3
_RETRY_S = 1


class ConfigFollower:
    """Reads published configurations, and puts the newest into `live` once it has the prices that its routes need.

    Decoding and compiling happen on a thread. Until they are done, the node runs on the configuration that it has.
    """

    def __init__(self, kafka: Kafka, reader: Reader, live: LiveConfig) -> None:
        self._kafka, self._reader, self._live = kafka, reader, live
        self._decoder = ConfigDecoder()
        self._newest = live.config  # decoded, and not necessarily adopted
        self._prices: dict[tuple[str, PriceListRef], PriceIndex] = {}
        self._last_published: float = math.inf
        self._caught_up = False
        # The lists that the newest configuration waits for, by provider. Whoever publishes them again empties it.
        self.missing_lists: dict[str, PriceListRef] = {}

    @property
    def caught_up(self) -> bool:
        """Whether the node runs on what was published before it started, or on something newer."""
        return self._caught_up

    @property
    def published_version(self) -> float:
        """Of the newest record, 0 if that is unreadable, and infinite while that is not yet known."""
        return self._last_published

    @property
    def published_format(self) -> int:
        return self._newest.format

    async def run(self, changed: Callable[[Config], None]) -> None:
        """Calls `changed` with the former configuration, in the same turn of the loop as each adoption."""
        partition, arrived = (self._kafka.topics.config, 0), asyncio.Event()
        end_at_start = (await asyncio.to_thread(self._kafka.end_offsets, [partition], 20))[partition]
        records = self._reader.open(Feed(*partition, OFFSET_BEGINNING, arrived.set)).records
        unread: list[tuple[int, bytes]] = []
        read_to = 0
        if not end_at_start:
            self._last_published = 0
        while True:
            arrived.clear()
            while records:
                offset, value, _ = records.popleft()
                unread.append((offset, value or b""))
                read_to = offset + 1
            if read_to >= end_at_start:
                if unread:
                    await asyncio.to_thread(self._decode_newest, unread)
                    unread = []
                if self._is_behind() and (table := await asyncio.to_thread(self._compile)):
                    former = self._live.config
                    self._live.adopt(table)
                    changed(former)
                    await asyncio.to_thread(release_freed_memory)
                self._caught_up |= not self._is_behind()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(arrived.wait(), _RETRY_S if self._is_behind() else None)

    def _is_behind(self) -> bool:
        return self._newest is not self._live.config

    def _decode_newest(self, records: list[tuple[int, bytes]]) -> None:
        readable: dict[int, ParsedRecord] = {}  # by offset, the latest first
        for offset, value in reversed(records):
            try:
                readable[offset] = parse_record(value)
            except Superseded:
                continue
            except ValueError:
                log.error("ignored an unreadable configuration", offset=offset)
            if len(readable) == _CANDIDATES:
                break
        for offset in sorted(readable, key=lambda offset: recency(readable[offset].header), reverse=True):
            if recency(readable[offset].header) > recency(self._newest):
                try:
                    self._newest = self._decoder.decode(readable[offset])
                except ValueError:
                    log.error("ignored an unreadable configuration", offset=offset)
                    del readable[offset]
        last = readable.get(records[-1][0])
        self._last_published = last.header.version if last and last.header.format == self._newest.format else 0

    def _compile(self) -> Table | None:
        """None while a price list is missing. Routing without it would send messages to the wrong provider."""
        config = self._newest
        needed = lists_for_routing(config)
        self._prices = {key: index for key, index in self._prices.items() if needed.get(key[0]) == key[1]}
        wanted = {name: ref for name, ref in needed.items() if (name, ref) not in self._prices}
        try:
            found = read_lists(self._kafka, wanted)
        except (OperatorError, KafkaException) as error:
            log.error("cannot read the prices of a new configuration", version=config.version, reason=str(error))
            return None
        self._prices |= {(name, wanted[name]): index for name, index in found.items()}
        self.missing_lists = {name: ref for name, ref in wanted.items() if name not in found}
        if len(found) < len(wanted):
            missing = sorted(wanted.keys() - found.keys())
            log.error("a configuration waits for prices that Kafka lacks", version=config.version, providers=missing)
            return None
        return Table(config, {name: index for (name, _), index in self._prices.items()}, former=self._live.table)
