"""What SMPP and HTTP share: is there a route, is it within the limits, and has Kafka stored it."""

import asyncio
import random
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from gateway.database.engine import Database
from gateway.ingress.logins import Logins
from gateway.ingress.rates import Rates
from gateway.kafka.blocking import Kafka
from gateway.kafka.writer import Batch, Writer
from gateway.model.config import Customer
from gateway.model.records import Message, Outgoing, encode
from gateway.queues.context import Context
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.tracking.search import MessageView, Page, Query, look_up, search

STORE_TIMEOUT_S = 4
MAX_UNSTORED = 50_000


class Intake:
    def __init__(self, context: Context, kafka: Kafka, database: Database) -> None:
        self.context, self.database = context, database
        self.logins, self.rates = Logins(), Rates()
        self.unstored = 0
        self.closing = False
        self.validity_ms = int(context.settings.default_validity_hours * 3_600_000)
        self._kafka = kafka
        self.writer = Writer(kafka.settings, STORE_TIMEOUT_S)
        self._shift = random.randrange(256)
        # Its own threads, so that a database that hangs cannot hold up name resolution or Kafka's admin calls.
        self._lookups = ThreadPoolExecutor(8, "lookups")

    @property
    def unavailable(self) -> str:
        """Why nothing can be accepted right now, if so."""
        if self.closing:
            return "this node is shutting down"
        if not self.context.agent.connected:
            return "this node cannot reach Kafka"
        return "this node is overloaded" if self.unstored > MAX_UNSTORED else ""

    def has_route(self, message: Message) -> bool:
        return self.context.live.table.route(message.customer, message.source, message.destination) is not None

    def throttle(self, customer: Customer, segments: int) -> float:
        """0, or the seconds until the customer's rate allows these segments."""
        return self.rates.take(customer.name, customer.rate, segments, monotonic()) if customer.rate else 0

    def partition(self, now_ms: int) -> int:
        """The same for a few milliseconds on end, so that a burst travels as one batch."""
        return ((now_ms >> 5) + self._shift) % self.context.config.partitions

    def keyed_record(self, message: Message) -> Outgoing:
        partition = zlib.crc32(message.id.encode()) % self.context.config.hashed_partitions
        return self.context.topics.keyed_messages, partition, encode(message), None

    def store(self, records: Sequence[Outgoing], done: Callable[[Batch], None]) -> None:
        def finished(batch: Batch) -> None:
            self.unstored -= len(records)
            metrics.STORE_SECONDS.observe(monotonic() - started)
            done(batch)

        started = monotonic()
        self.unstored += len(records)
        self.writer.write(records, finished)

    async def look_up(self, customer: str, id_: str) -> MessageView | None:
        """Another customer's message does not exist. Raises OperatorError when a later try may succeed."""
        arguments = self.database, self._kafka, self.context.config.partitions, id_
        found = await asyncio.get_running_loop().run_in_executor(self._lookups, look_up, *arguments)
        return found if found and found.customer == customer else None

    async def search(self, query: Query) -> Page:
        return await asyncio.get_running_loop().run_in_executor(self._lookups, search, self.database, query)

    def close(self) -> None:
        self.writer.close()
        self._lookups.shutdown(wait=False, cancel_futures=True)
