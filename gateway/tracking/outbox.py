"""Turns an entry of the outbox into Kafka records. No I/O."""

from collections.abc import Iterator

from gateway.billing.records import account_partition
from gateway.kafka.topics import Topics
from gateway.model.config import Config
from gateway.model.records import Outgoing, Stamp, encode
from gateway.queues.effects import encode_events
from gateway.queues.journal import dead_letter_record
from gateway.routing.return_path import delivery_record, receipt_way
from gateway.tracking.store_requests import OutboxEntry

_ENTRY_SPAN = 2**24  # a stamp is its entry's number times this, plus its place in the entry


def records_of(entry: OutboxEntry, row_number: int, slot: int, topics: Topics, config: Config) -> Iterator[Outgoing]:
    """The same entry always gets the same stamps, and no other entry gets those.

    So they do not come from the row's number, which a restored database gives out again. Only an entry that an older
    tracker wrote has nothing else.
    """
    for letter in entry.dead_letters:
        yield dead_letter_record(topics.dead_letters, letter)
    for partition in {partition for partition, _ in entry.reworded}:
        for value in encode_events([receipt for at, receipt in entry.reworded if at == partition]):
            yield topics.events, partition, value, None
    for refund in entry.refunds:
        yield topics.accounts, account_partition(refund.customer, config), encode(refund), None
    source, number = f"tracker{slot}@{config.version}", row_number
    if entry.origin is not None:
        source, number = f"{source}.{entry.origin.source}", entry.origin.number
    for place, item in enumerate(entry.receipts):
        customer = config.customers.get(item.customer)
        if customer and item.receipt.generation >= config.generation(item.customer):
            item.receipt.stamp = Stamp(source, number * _ENTRY_SPAN + place)
            if (report := item.receipt.report) is not None and (provider := config.providers.get(report.provider)):
                report.provider = provider.smsc_id or provider.name
            way = receipt_way(customer, item.receipt, over_http=item.over_http)
            yield delivery_record(topics, config, customer.name, way, item.receipt)
