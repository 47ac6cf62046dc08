"""Turns providers' receipts and replies into records, whichever transport or node they came by. No I/O."""

import secrets

from gateway.kafka.topics import Topics
from gateway.model.addresses import reply_address
from gateway.model.config import Provider
from gateway.model.records import DeadLetter, Reported, encode
from gateway.providers.receipt_copies import copy_of
from gateway.providers.transport import Arrival, Reply
from gateway.queues.effects import Effects
from gateway.routing.live import LiveConfig
from gateway.routing.parts import fragment_record
from gateway.routing.replies import fate_of
from gateway.routing.return_path import Way, delivery_record, events_partition
from gateway.runtime import metrics
from gateway.runtime.settings import Settings


class Inbound:
    """The way in for all that providers send us.

    Where a record goes depends on the provider's account alone, so the node needs to own nothing. A connection passes
    its backlog as `effects`, which keeps a receipt behind the answer that it follows. Any other caller passes new
    `Effects`, and writes `take_records` of them before it acknowledges.
    """

    def __init__(self, settings: Settings, topics: Topics, live: LiveConfig) -> None:
        self._settings, self._topics, self._live = settings, topics, live

    def direct_events(self, provider: Provider, effects: Effects) -> None:
        """Says in which partitions the events of this provider's account belong."""
        partitions = self._live.config.hashed_partitions
        effects.events_partition = events_partition(provider.account_name, partitions)
        effects.spread_over = partitions if provider.spread_tracking else 0

    def add(self, provider: Provider, arrivals: list[Arrival], effects: Effects) -> None:
        self.direct_events(provider, effects)
        for arrival in arrivals:
            if isinstance(arrival, Reported):
                effects.events.append(arrival)
                if customer := provider.copy_receipts_to:
                    config = self._live.config
                    copy = copy_of(arrival, provider, config.generation(customer))
                    effects.writes.append(delivery_record(self._topics, config, customer, Way.SMPP, copy))
            elif isinstance(arrival, Reply):
                self._add_reply(provider, arrival, effects)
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

    def _add_reply(self, provider: Provider, reply: Reply, effects: Effects) -> None:
        message, topics, table = reply.message, self._topics, self._live.table
        metrics.REPLIES_RECEIVED.labels(provider.name).inc()
        if provider.country is not None:
            m = message
            m.source, m.source_ton, m.source_npi = reply_address(provider, m.source, m.source_ton, m.source_npi)
            to = reply_address(provider, m.destination, m.destination_ton, m.destination_npi)
            # A customer may have listed the number as it comes, as with a long short code or a freephone number.
            if table.owner(to[0]) or not table.owner(m.destination):
                m.destination, m.destination_ton, m.destination_npi = to
        message.customer = table.reply_owner(message) or ""
        # The tracker files it under this name. Of a part, the keyword is not known yet.
        is_shared = (keywords := table.keywords.get(message.customer)) and keywords.other_customers
        if is_shared and reply.place is None and (fate := fate_of(message, table)):
            message.customer = fate.customer.name
        message.generation = table.config.generation(message.customer)
        if reply.place is None:
            effects.writes.append((topics.replies, effects.events_partition, encode(message), None))
        else:
            effects.writes.append(
                fragment_record(topics.reply_parts, message, reply.place, self._settings, self._live.config)
            )
