"""Chooses the queue by which a receipt or a reply goes back to a customer. No I/O."""

import zlib
from enum import StrEnum

from gateway.kafka.topics import BY_SMPP, BY_WEBHOOK, Topics
from gateway.model.config import Config, Customer
from gateway.model.records import CustomerReceipt, Delivery, Outgoing, encode


class Way(StrEnum):
    """How a delivery reaches its customer. The values are in stored keys, and in metrics."""

    SMPP = "smpp"
    WEBHOOK = "webhook"


# In configuration format 1, the partitions of a customer's own topic.
OWN_PARTITIONS = {Way.SMPP: BY_SMPP, Way.WEBHOOK: BY_WEBHOOK}


def receipt_way(customer: Customer, receipt: CustomerReceipt, *, over_http: bool) -> Way:
    """Unless the message or the customer says otherwise, a receipt goes back the way that its message came."""
    if receipt.callback or customer.deliver_by == "webhook":
        return Way.WEBHOOK
    return Way.WEBHOOK if customer.deliver_by == "auto" and over_http else Way.SMPP


def reply_way(customer: Customer) -> Way:
    return Way.WEBHOOK if customer.webhook and customer.deliver_by != "smpp" else Way.SMPP


def queue_key(customer: str, way: Way) -> str:
    """The key of the customer's subqueue in `customer-deliveries`."""
    return f"{customer}/{way}"


def parse_queue_key(key: str) -> tuple[str, Way]:
    """Raises ValueError."""
    customer, _, way = key.partition("/")
    return customer, Way(way)


def delivery_record(topics: Topics, config: Config, customer: str, way: Way, item: Delivery) -> Outgoing:
    if config.format == 1:
        return topics.customer(customer), OWN_PARTITIONS[way], encode(item), None
    partition = zlib.crc32(customer.encode()) % config.hashed_partitions
    return topics.deliveries, partition, encode(item), queue_key(customer, way).encode()


def events_partition(account: str, partitions: int) -> int:
    """Of `message-events`, for a provider's account. Its answers and its receipts must meet in one tracker."""
    return zlib.crc32(account.encode()) % partitions
