"""Follows `gateway-config`, and keeps the node's live configuration current."""

import asyncio
import math
from collections.abc import Callable

from confluent_kafka import OFFSET_BEGINNING

from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Feed, Reader
from gateway.model.config import Config
from gateway.registry.store import decode_config
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table
from gateway.runtime.logs import log


class ConfigFollower:
    """Reads published configurations, and puts each newer one into `live`."""

    def __init__(self, kafka: Kafka, reader: Reader, live: LiveConfig) -> None:
        self._kafka, self._reader, self._live = kafka, reader, live
        self._read_to = self._last_published = 0
        self._end_at_start: float = math.inf

    @property
    def caught_up(self) -> bool:
        """Whether it has read all that was published before the node started."""
        return self._read_to >= self._end_at_start

    @property
    def published_version(self) -> float:
        """Of the newest record, 0 if that is unreadable, and infinite while that is not yet known."""
        return self._last_published if self.caught_up else math.inf

    async def run(self, changed: Callable[[Config], None]) -> None:
        """Calls `changed` with the former configuration, in the same turn of the loop as each adoption."""
        partition, arrived = (self._kafka.topics.config, 0), asyncio.Event()
        self._end_at_start = (await asyncio.to_thread(self._kafka.end_offsets, [partition], 20))[partition]
        records = self._reader.open(Feed(*partition, OFFSET_BEGINNING, arrived.set)).records
        while True:
            await arrived.wait()
            arrived.clear()
            while records:
                offset, value, _ = records.popleft()
                self._read_to = offset + 1
                try:
                    config = decode_config(value or b"")
                except ValueError:
                    log.error("ignored an unreadable configuration", offset=offset)
                    self._last_published = 0
                    continue
                self._last_published = config.version
                if config.version > (former := self._live.config).version:
                    self._live.adopt(Table(config))
                    changed(former)
