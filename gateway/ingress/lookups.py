"""Answers customers' questions about their own messages."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from gateway.database.engine import Database
from gateway.kafka.blocking import Kafka
from gateway.routing.live import LiveConfig
from gateway.tracking.search import MessageView, Page, Query, look_up, search


class Lookups:
    """Reads the message store off the event loop. Raises OperatorError when a later try may succeed."""

    def __init__(self, database: Database, kafka: Kafka, live: LiveConfig) -> None:
        self._database, self._kafka, self._live = database, kafka, live
        # Its own threads, so that a database that hangs cannot hold up name resolution or Kafka's admin calls.
        self._threads = ThreadPoolExecutor(8, "lookups")

    async def look_up(self, customer: str, id_: str) -> MessageView | None:
        """None for an unknown id, and for another customer's message."""
        arguments = self._database, self._kafka, self._live.config.partitions, id_
        found = await asyncio.get_running_loop().run_in_executor(self._threads, look_up, *arguments)
        return found if found and found.customer == customer else None

    async def search(self, query: Query) -> Page:
        return await asyncio.get_running_loop().run_in_executor(self._threads, search, self._database, query)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
