"""Answers customers' questions about their own messages."""

import asyncio
import dataclasses
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from gateway.database.engine import Database
from gateway.ingress.sharing import Allowance, Semaphores
from gateway.kafka.blocking import Kafka
from gateway.model.errors import OperatorError
from gateway.routing.live import LiveConfig
from gateway.runtime.clock import monotonic, wall_ms
from gateway.tracking.locating import is_queued, locate, wait_at, with_time_left
from gateway.tracking.outlook import QueuePicture
from gateway.tracking.search import MessageView, Owner, Page, Query, look_up, search

T = TypeVar("T")

MAX_WAITING = 500  # of one customer's look-ups, and of its searches
MAX_WAIT_S = 10
MAX_PERCENT = 20  # of a core, for one customer, once it has used a second
_THREADS = 12
# What one customer may have running. Building a page is Python's work, and competes with the event loop.
_LOOK_UPS_AT_ONCE, _SEARCHES_AT_ONCE = 4, 1
_TOO_MANY = "Too many of your look-ups are waiting. Ask less often, or take receipts by webhook."


class TooManyLookups(OperatorError):
    """A customer asks faster than its share of the node can answer."""


class Lookups:
    """Reads the message store off the event loop. Raises OperatorError when a later try may succeed.

    A customer finds only its own messages, and none of a removed customer that had its name.
    """

    def __init__(
        self,
        database: Database,
        kafka: Kafka,
        live: LiveConfig,
        picture: Callable[[], QueuePicture] | None = None,
        assembly_timeout_s: float = 0,
    ) -> None:
        self._picture, self._assembly_timeout_s = picture, assembly_timeout_s
        self._database, self._kafka, self._live = database, kafka, live
        # Its own threads, so that a database that hangs cannot hold up name resolution or Kafka's admin calls.
        self._threads = ThreadPoolExecutor(_THREADS, "lookups")
        self._look_ups, self._searches = Semaphores(_LOOK_UPS_AT_ONCE), Semaphores(_SEARCHES_AT_ONCE)
        self._allowance = Allowance(percent=MAX_PERCENT, burst_s=1)

    async def look_up(self, customer: str, id_: str) -> MessageView | None:
        """None for an unknown id, and for another customer's message."""
        return await self.own(
            customer, lambda database, kafka, count, owner: look_up(database, kafka, count, id_, owner=owner)
        )

    async def locate(self, customer: str, id_: str) -> MessageView | None:
        """Like `look_up`, but a waiting message also says where it is and about how long it will wait."""
        if (view := await self.look_up(customer, id_)) is None:
            return None
        if self._picture is not None and is_queued(view):
            location = locate(view, self._live.table, self._picture())
            view.waiting = await self.own(
                customer, lambda database, _, __, owner: wait_at(database, view, owner, location)
            )
        return with_time_left(view, wall_ms(), self._assembly_timeout_s)

    async def own(self, customer: str, read: Callable[[Database, Kafka, int, Owner], T]) -> T:
        """Runs any reading of the customer's messages as a look-up. It is also given the count of partitions."""
        config = self._live.config
        owner = Owner(name=customer, generation=config.generation(customer))
        return await self._run(
            self._look_ups, customer, partial(read, self._database, self._kafka, config.partitions, owner)
        )

    async def search(self, query: Query) -> Page:
        assert query.customer is not None
        own = dataclasses.replace(query, generation=self._live.config.generation(query.customer))
        return await self._run(self._searches, query.customer, partial(search, self._database, own))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _run(self, shares: Semaphores, customer: str, work: Callable[[], T]) -> T:
        deadline, cost_s = monotonic() + MAX_WAIT_S, 0.0

        def timed() -> T:
            nonlocal cost_s
            started = time.thread_time()
            try:
                return work()
            finally:
                cost_s = time.thread_time() - started

        async def in_turn() -> T:
            if shares.users(customer) >= MAX_WAITING:
                raise TooManyLookups(_TOO_MANY)
            async with shares.hold(customer):
                if monotonic() > deadline:
                    raise TooManyLookups(_TOO_MANY)
                try:
                    return await asyncio.get_running_loop().run_in_executor(self._threads, timed)
                finally:
                    await asyncio.sleep(self._allowance.spend(customer, cost_s, monotonic()))

        # A thread cannot be stopped, so a caller that gives up must not free its place for another.
        return await asyncio.shield(in_turn())
