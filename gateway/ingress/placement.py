"""Chooses the Kafka topic and partition of an admitted message."""

import random
import zlib

from gateway.billing.records import account_partition
from gateway.kafka.topics import Topics
from gateway.model.config import Config
from gateway.model.records import Message, Outgoing, encode
from gateway.routing.parts import fragment_record
from gateway.runtime.settings import Settings
from gateway.text.udh import Concatenation


class Placement:
    """Makes the Kafka record for a message, whichever way it came in."""

    def __init__(self, topics: Topics, settings: Settings) -> None:
        self._topics, self._settings = topics, settings
        self._shift = random.randrange(256)  # so that nodes do not all write to one partition at a time

    def record(
        self, message: Message, config: Config, place: Concatenation | None = None, *, keyed: bool = False
    ) -> Outgoing:
        """`place` is given for one part of several. `keyed` says that the id comes from an idempotency key."""
        if place is not None:
            return fragment_record(self._topics.parts, message, place, self._settings, config)
        if keyed:
            # Repeats meet in one partition, whose router drops all but the first.
            partition = zlib.crc32(message.id.encode()) % config.hashed_partitions
            return self._topics.keyed_messages, partition, encode(message), None
        if message.charge is not None:
            # Keyed messages and parts get there through the router, once repeats are dropped and parts are joined.
            return self._topics.accounts, account_partition(message.customer, config), encode(message), None
        # One partition for 32 ms on end, so that a burst travels as one Kafka batch.
        partition = ((message.accepted_at >> 5) + self._shift) % config.partitions
        return self._topics.messages, partition, encode(message), None
