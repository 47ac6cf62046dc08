"""Turns providers' receipts and replies into records, whichever transport or node they came by. No I/O."""

import secrets

from gateway.kafka.topics import Topics
from gateway.model.config import Provider
from gateway.model.records import DeadLetter, Reported, encode
from gateway.providers.transport import Arrival, Reply
from gateway.queues.effects import Effects
from gateway.routing.live import LiveConfig
from gateway.routing.parts import fragment_record
from gateway.routing.return_path import events_partition
from gateway.runtime.settings import Settings


class Inbound:
    """The way in for all that providers send us.

    Where a record goes depends on the provider's account alone, so the node needs to own nothing. A connection passes
    its backlog as `effects`, which keeps a receipt behind the answer that it follows. Any other caller passes new
    `Effects`, and writes `take_records` of them before it acknowledges.
    """

    def __init__(self, settings: Settings, topics: Topics, live: LiveConfig) -> None:
        self._settings, self._topics, self._live = settings, topics, live

    def partition(self, provider: Provider) -> int:
        return events_partition(provider.account or provider.name, self._live.config.hashed_partitions)

    def add(self, provider: Provider, arrivals: list[Arrival], effects: Effects) -> None:
        effects.events_partition = self.partition(provider)
        for arrival in arrivals:
            if isinstance(arrival, Reported):
                effects.events.append(arrival)
            elif isinstance(arrival, Reply):
                self._add_reply(arrival, effects)
            else:
                # Refusing it would only make the provider repeat it, or drop it where nobody sees.
                letter = DeadLetter(
                    topic=f"provider:{provider.name}",
                    partition=0,
                    offset=secrets.randbits(48),  # it has none, and its name must be unique
                    value=arrival.value,
                    reason=arrival.reason,
                    at=0,
                )
                effects.dead_letters.append(letter)

    def _add_reply(self, reply: Reply, effects: Effects) -> None:
        message, topics = reply.message, self._topics
        message.customer = self._live.table.owner(message.destination) or ""
        if reply.place is None:
            effects.writes.append((topics.replies, effects.events_partition, encode(message), None))
        else:
            effects.writes.append(
                fragment_record(topics.reply_parts, message, reply.place, self._settings, self._live.config)
            )
