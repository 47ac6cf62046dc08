"""What a node hands to the work that it owns."""

import asyncio
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gateway.cluster.agent import Agent
from gateway.cluster.member import Grant
from gateway.kafka.reader import Reader
from gateway.kafka.topics import Topics
from gateway.kafka.writer import Writer
from gateway.model.config import Config
from gateway.model.records import Fragment, Message, Outgoing, encode
from gateway.queues.checkpoints import Checkpoints
from gateway.registry.secrets import Vault
from gateway.runtime.settings import Settings
from gateway.text.udh import Concatenation


@dataclass
class Context:
    settings: Settings
    topics: Topics
    vault: Vault
    agent: Agent
    writer: Writer  # waits for Kafka forever and leaves no gap
    readers: dict[str, Reader]  # by stage, or by queue class
    checkpoints: Checkpoints
    live: Any

    @property
    def config(self) -> Config:
        config: Config = self.live.config
        return config

    def fragment_record(self, topic: str, message: Message, place: Concatenation) -> Outgoing:
        """For assembly: the parts of one message meet in one partition, whichever node took them."""
        settings, partitions = self.settings, self.config.hashed_partitions
        max_open = -(-settings.assembly_max_open // partitions)
        fragment = Fragment(message, place, int(settings.assembly_timeout_seconds * 1000), max_open)
        return topic, zlib.crc32(fragment.key.encode()) % partitions, encode(fragment), None


@dataclass
class Assignment:
    """One unit's tenure. When `ending` is set the work hands over; if the grant is void it stops at once."""

    grant: Grant
    ending: bool = False
    # Set whenever there may be something to do: records, a new configuration, the end.
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    depth: Callable[[], dict[str, int]] = dict
    problem: str = ""

    async def wait(self, timeout_s: float | None = None) -> None:
        loop = asyncio.get_running_loop()
        timer = None if timeout_s is None else loop.call_later(timeout_s, self.wake.set)
        await self.wake.wait()
        self.wake.clear()
        if timer:
            timer.cancel()
